/** The place of the focus among things that are painted, and so cannot take it themselves. */
import { element, styled } from '../core/dom';
import { onKeys } from './keys';

/** Where an item lies: in which layer, and from where to where in it. */
export interface Slot {
  layer: number;
  from: number;
  to: number;
}

export type Move = 'previous' | 'next' | 'first' | 'last' | 'outer' | 'inner';

export interface Marked {
  /** Tells the items apart. */
  key: number;
  name: string;
  /** Pixels from the holder's corner. */
  box: { left: number; top: number; width: number; height: number };
  /** ARIA attributes, without their prefix. */
  states: Record<string, string | number | boolean | undefined>;
}

interface Items {
  role: 'listbox' | 'tree';
  label: string;
  /** Whether the layers stand side by side, and not below one another. */
  isSideways?: boolean;
  move(move: Move): void;
  /** Does what a click on the marked item does. */
  choose(): unknown;
}

/** The slot that a move leads to. Every slot can be reached, since no move skips a layer. */
export function moved<Item extends Slot>(slots: Item[], here: Item, move: Move): Item {
  if (move === 'outer' || move === 'inner') {
    const way = move === 'inner' ? 1 : -1;
    const overlap = ({ from, to }: Slot): number =>
      Math.min(to, here.to) - Math.max(from, here.from);
    const beyond = slots.filter(({ layer }) => (layer - here.layer) * way > 0);
    beyond.sort((one, other) => (one.layer - other.layer) * way || overlap(other) - overlap(one));
    return beyond[0] ?? here;
  }
  const row = slots.filter(({ layer }) => layer === here.layer);
  const at = row.sort((one, other) => one.from - other.from).indexOf(here);
  return row[{ previous: at - 1, next: at + 1, first: 0, last: row.length - 1 }[move]] ?? here;
}

export class Cursor {
  private readonly ring = element('div', 'asc-cursor');
  // Each output may bring its own copy of this script, so a counter would repeat.
  private readonly id = `asc-${Math.random().toString(36).slice(2)}`;

  constructor(
    private readonly holder: HTMLElement,
    items: Items
  ) {
    holder.tabIndex = 0;
    holder.setAttribute('role', items.role);
    holder.setAttribute('aria-label', items.label);
    this.ring.setAttribute('role', items.role === 'tree' ? 'treeitem' : 'option');
    const go = (move: Move) => (): void => {
      items.move(move);
      this.ring.scrollIntoView({ block: 'nearest' });
    };
    const { isSideways } = items;
    onKeys(holder, {
      arrowleft: go(isSideways ? 'outer' : 'previous'),
      arrowright: go(isSideways ? 'inner' : 'next'),
      arrowup: go(isSideways ? 'previous' : 'outer'),
      arrowdown: go(isSideways ? 'next' : 'inner'),
      home: go('first'),
      end: go('last'),
      enter: () => items.choose(),
      ' ': () => items.choose()
    });
  }

  /** Rings an item, and names it to a screen reader. */
  mark(marked: Marked | null): void {
    const { ring, holder } = this;
    if (!marked) {
      ring.remove();
      holder.removeAttribute('aria-activedescendant');
      return;
    }
    ring.id = `${this.id}-${marked.key}`;
    const sides = Object.entries(marked.box).map(([side, px]) => [side, `${px}px`] as const);
    styled(ring, Object.fromEntries(sides));
    const states: Marked['states'] = { ...marked.states, label: marked.name };
    for (const [state, value] of Object.entries(states)) {
      if (value === undefined) {
        ring.removeAttribute(`aria-${state}`);
      } else {
        ring.setAttribute(`aria-${state}`, String(value));
      }
    }
    if (ring.parentNode !== holder) {
      holder.append(ring);
    }
    holder.setAttribute('aria-activedescendant', ring.id);
  }
}
