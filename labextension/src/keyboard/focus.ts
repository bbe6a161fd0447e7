/** Keeps the focus in a card. Left to the browser, it would fall to the page, and the keys with it. */

/** The focused element. Its ancestors are noted in time, since a redrawn one has none. */
interface Place {
  node: HTMLElement;
  className: string;
  /** From the inside out, each with the element's position among its like in there. */
  ancestors: [HTMLElement, number][];
}

/** In a shadow root, the document only knows that the host has the focus. */
export function focusedNear(node: Node): Element | null {
  return (node.getRootNode() as Partial<DocumentOrShadowRoot>).activeElement ?? null;
}

export function hasFocus(node: HTMLElement): boolean {
  return node.contains(focusedNear(node));
}

function isUsable(node: Element): boolean {
  return node.getClientRects().length > 0 && !node.matches(':disabled');
}

function alike(ancestor: HTMLElement, tag: string, className: string): HTMLElement[] {
  return [...ancestor.querySelectorAll<HTMLElement>(tag)].filter(
    other => other.className === className
  );
}

function placeOf(node: HTMLElement, root: HTMLElement): Place {
  const { tagName, className } = node;
  const ancestors: Place['ancestors'] = [];
  for (let at = node.parentElement; at && root.contains(at); at = at.parentElement) {
    ancestors.push([at, alike(at, tagName, className).indexOf(node)]);
  }
  return { node, className, ancestors };
}

/** What was drawn in the element's stead, or else the panel that held it. */
function successor({ node, className, ancestors }: Place): HTMLElement | undefined {
  const left = ancestors.filter(([ancestor]) => isUsable(ancestor));
  const holder = left.find(([ancestor]) => ancestor.hasAttribute('tabindex'))?.[0];
  const [nearest, position = 0] = left[0] ?? [];
  const like = nearest && nearest !== holder ? alike(nearest, node.tagName, className) : [];
  return [like[position], ...like].find(other => other && isUsable(other)) ?? holder;
}

export function keepFocus(root: HTMLElement): void {
  let place: Place | null = null;
  const changes = new MutationObserver(check);

  function check(): void {
    const focused = focusedNear(root);
    if (!place || (focused === place.node && isUsable(place.node))) {
      return;
    }
    if (!document.hasFocus()) {
      // Taking the focus now would take it from the editor around this frame.
      window.addEventListener('focus', check, { once: true });
      return;
    }
    const isDropped = focused === place.node || document.activeElement === document.body;
    const next = isDropped && !isUsable(place.node) && successor(place);
    place = null;
    changes.disconnect();
    if (next) {
      next.focus({ preventScroll: true });
    }
  }

  root.tabIndex = -1;
  root.addEventListener('focusin', ({ target }) => {
    place = target instanceof HTMLElement ? placeOf(target, root) : null;
    const attributeFilter = ['hidden', 'class', 'disabled'];
    changes.observe(root, { subtree: true, childList: true, attributeFilter });
  });
  root.addEventListener('focusout', () => queueMicrotask(check));
  // A press brings no focus if it was cancelled, as the notebook does to one with Shift held.
  const takeFocus = ({ target }: Event): void => {
    if (!hasFocus(root) && target instanceof Element) {
      const pressed = target.closest<HTMLElement>('button, input, [tabindex]');
      (pressed ?? root).focus({ preventScroll: true });
    }
  };
  root.addEventListener('click', takeFocus, { capture: true });
}
