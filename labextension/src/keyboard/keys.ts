/** Keeps keys from the notebook around a card, where A adds a cell and D twice deletes one. */
import { keepFocus } from './focus';

/** What each key does, by its name in lower case. */
export type KeyActions = Record<string, (() => unknown) | undefined>;
type Stroke = Pick<KeyboardEvent, 'key' | 'shiftKey' | 'ctrlKey' | 'metaKey' | 'altKey'>;

// JupyterLab may listen before any element does, but ignores keys from below this attribute.
const SUPPRESS = 'data-lm-suppress-shortcuts';
const EDITING_KEY = /^(Backspace|Delete|Home|End|Arrow\w+)$/;

const guarded = new WeakSet<EventTarget>();
const panelActions = new WeakMap<Element, KeyActions>();

/** Whether a key stays in the card. The others are commands that mean the same everywhere. */
export function isKept(stroke: Stroke, isTyping: boolean): boolean {
  const { key, shiftKey, ctrlKey, metaKey, altKey } = stroke;
  if (ctrlKey || metaKey || altKey) {
    // A notebook takes the chords that edit text as orders to cut, merge or move cells.
    return EDITING_KEY.test(key) || (!altKey && (shiftKey ? /^z$/i : /^[acvxyz]$/i).test(key));
  }
  return key === 'Enter' && shiftKey ? isTyping : !/^(Tab|F\d+)$/.test(key);
}

function isTyping(event: Event): boolean {
  return event.composedPath()[0] instanceof HTMLInputElement;
}

function suppressShortcuts(event: KeyboardEvent): void {
  const path = event.composedPath();
  const at = path.findIndex(node => guarded.has(node));
  // The notebook sees no further in than the host of a shadow root.
  const seen = path.slice(at).find(node => node instanceof Element && document.contains(node));
  if (at >= 0 && seen instanceof Element) {
    seen.toggleAttribute(SUPPRESS, isKept(event, isTyping(event)));
  }
}

function act(event: KeyboardEvent, actions: KeyActions | undefined): void {
  const { key, ctrlKey, metaKey, altKey, defaultPrevented } = event;
  const isPlain = !(ctrlKey || metaKey || altKey) && isKept(event, false);
  const action = isPlain && !defaultPrevented && actions?.[key.toLowerCase()];
  if (action) {
    event.preventDefault();
    action();
  }
}

/** From now on a click anywhere in `root` gives it the keyboard, until the user leaves it. */
export function guardKeys(root: HTMLElement): void {
  guarded.add(root);
  root.dataset.ascGuarded = '';
  keepFocus(root);
  window.addEventListener('keydown', suppressShortcuts, { capture: true });
  root.addEventListener('keydown', event => {
    const [target] = event.composedPath();
    if (!isTyping(event) && !(target instanceof HTMLSelectElement)) {
      const shown = [...root.querySelectorAll<HTMLElement>('[data-asc-keys]')].filter(
        panel => panel.offsetParent
      );
      const panel = shown.find(node => node.contains(target as Node)) ?? shown[0];
      act(event, panel && panelActions.get(panel));
    }
    // VS Code and the classic Notebook act on the keys that bubble up to them.
    if (isKept(event, isTyping(event))) {
      event.stopPropagation();
    }
  });
}

function guardDrillDown({ target }: Event): void {
  const drill = target instanceof Element && target.closest<HTMLElement>('.asc-drill');
  // A card, or another copy of this script, may guard it already.
  if (drill && !drill.closest('[data-asc-guarded]')) {
    guardKeys(drill);
  }
}

/** Guards each widget of `explore()` on the page, once the user turns to it. */
export function guardDrillDowns(): void {
  for (const type of ['pointerdown', 'focusin']) {
    document.addEventListener(type, guardDrillDown, { capture: true });
  }
}

/** Keys that work while the focus is in `node`. */
export function onKeys(node: HTMLElement, actions: KeyActions): void {
  node.addEventListener('keydown', event => act(event, actions));
}

/** Keys that work anywhere in the card, except in a field, while `panel` is shown. */
export function onCardKeys(panel: HTMLElement, actions: KeyActions): void {
  panel.dataset.ascKeys = '';
  panelActions.set(panel, actions);
}

/**
 * Makes `items` one stop for Tab, among which two arrows, Home and End move. Returns the function
 * that says which of them Tab stops at.
 */
export function rove(
  items: HTMLElement[],
  [back, forth]: [string, string],
  moved: (at: number) => unknown = () => undefined
): (stop: HTMLElement | undefined) => void {
  const stopAt = (stop = items[0]): void =>
    items.forEach(item => (item.tabIndex = item === stop ? 0 : -1));
  const go = (at: number) => (): void => {
    const to = (at + items.length) % items.length;
    items[to]?.focus();
    moved(to);
  };
  items.forEach((item, at) => {
    onKeys(item, { [back]: go(at - 1), [forth]: go(at + 1), home: go(0), end: go(-1) });
    item.addEventListener('focus', () => stopAt(item));
  });
  stopAt();
  return stopAt;
}
