/** What a drawing needs to know about the page around it. */

/** Calls back once, when the node first comes near the screen. */
export function whenVisible(node: Element, signal: AbortSignal, action: () => void): void {
  const observer = new IntersectionObserver(
    entries => {
      if (entries.some(entry => entry.isIntersecting)) {
        observer.disconnect();
        action();
      }
    },
    { rootMargin: '400px' }
  );
  observer.observe(node);
  signal.addEventListener('abort', () => observer.disconnect());
}

/** A canvas does not follow the style sheets by itself. */
export function onThemeChange(signal: AbortSignal, action: () => void): void {
  const observer = new MutationObserver(action);
  observer.observe(document.body, {
    attributeFilter: ['data-jp-theme-name', 'data-jp-theme-light', 'data-vscode-theme-name']
  });
  signal.addEventListener('abort', () => observer.disconnect());
  // JupyterLab names the theme before its style sheet has loaded.
  const onLoad = (event: Event): void => {
    if (event.target instanceof HTMLLinkElement) {
      action();
    }
  };
  document.addEventListener('load', onLoad, { capture: true, signal });
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', action, { signal });
}

let lastPageScroll = -Infinity;
// A plot that slides under the pointer while the page scrolls must not start zooming.
const SCROLL_PAUSE_MS = 350;

/** `action` gets the wheel's pixels, and returns false to let the page scroll instead. */
export function onWheel(
  node: HTMLElement,
  signal: AbortSignal,
  action: (event: WheelEvent, x: number, y: number) => boolean
): void {
  const notice = (event: WheelEvent): void => {
    lastPageScroll = event.defaultPrevented ? lastPageScroll : event.timeStamp;
  };
  window.addEventListener('wheel', notice, { passive: true, signal });
  const handle = (event: WheelEvent): void => {
    const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const isFree = event.ctrlKey || event.timeStamp - lastPageScroll > SCROLL_PAUSE_MS;
    if (isFree && action(event, event.deltaX * scale, event.deltaY * scale)) {
      event.preventDefault();
    }
  };
  node.addEventListener('wheel', handle, { passive: false });
}

export interface Point {
  x: number;
  y: number;
}

export function pointIn(node: Element, event: MouseEvent): Point {
  const { left, top } = node.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

export interface Drag {
  move(to: Point, from: Point): void;
  end?(): void;
  click?(at: Point): void;
}

const CLICK_SLACK_PX = 4;

/** `begin` says what a press turns into: a drag if the pointer moves, else a click. */
export function onDrag(node: HTMLElement, begin: (at: Point, event: PointerEvent) => Drag): void {
  node.addEventListener('pointerdown', down => {
    if (down.button !== 0) {
      return;
    }
    const from = pointIn(node, down);
    const drag = begin(from, down);
    const ending = new AbortController();
    const options = { signal: ending.signal };
    let hasMoved = false;
    const move = (event: PointerEvent): void => {
      const to = pointIn(node, event);
      hasMoved ||= Math.hypot(to.x - from.x, to.y - from.y) > CLICK_SLACK_PX;
      if (hasMoved) {
        drag.move(to, from);
      }
    };
    const release = (event: PointerEvent): void => {
      ending.abort();
      if (hasMoved) {
        drag.end?.();
      } else if (event.type === 'pointerup') {
        drag.click?.(from);
      }
    };
    node.setPointerCapture(down.pointerId);
    node.addEventListener('pointermove', move, options);
    node.addEventListener('pointerup', release, options);
    node.addEventListener('pointercancel', release, options);
  });
  // With Shift held, the notebook would take the press as a selection of cells.
  node.addEventListener('mousedown', event => {
    if (event.shiftKey) {
      event.stopPropagation();
      event.preventDefault();
    }
  });
}
