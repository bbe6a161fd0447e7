export type Child = Node | string | null | undefined | false;

/** Strings among the children become text nodes, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  node.className = className;
  fill(node, ...children);
  return node;
}

export function fill(node: Element, ...children: Child[]): void {
  node.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
}

/** What stands between backticks is code. */
export function prose(text: string): Child[] {
  return text
    .split(/`([^`]+)`/)
    .map((part, at) => (at % 2 ? element('code', 'asc-code', part) : part));
}

export function note(text: string, ...more: Child[]): HTMLElement {
  return element('div', 'asc-note', ...prose(text), ...more);
}

export function styled<Styled extends HTMLElement>(
  node: Styled,
  style: Partial<CSSStyleDeclaration>
): Styled {
  Object.assign(node.style, style);
  return node;
}

export function titled<Titled extends HTMLElement>(node: Titled, title: string): Titled {
  node.title = title;
  return node;
}

export function button(className: string, label: Child, action: () => unknown): HTMLButtonElement {
  const node = element('button', className, label);
  node.type = 'button';
  node.addEventListener('click', () => void action());
  return node;
}

/** A small button whose symbol needs words. */
export function tool(symbol: string, name: string, action: () => unknown): HTMLButtonElement {
  const node = titled(button('asc-tool', symbol, action), name);
  node.setAttribute('aria-label', name);
  return node;
}

/** A row of buttons, of which exactly one is pressed. */
export function choice(names: string[], first: number, choose: (at: number) => void): HTMLElement {
  const press = (chosen: number): void => {
    buttons.forEach((node, at) => (node.ariaPressed = String(at === chosen)));
  };
  const buttons = names.map((name, at) =>
    button('asc-tool', name, () => {
      press(at);
      choose(at);
    })
  );
  press(first);
  return element('span', 'asc-choice', ...buttons);
}

export function swatch(color: string): HTMLElement {
  return styled(element('span', 'asc-swatch'), { backgroundColor: color });
}

export function meter(share: number, color = ''): HTMLElement {
  const style = { width: `${clamp(share, 0, 1) * 100}%`, backgroundColor: color };
  return element('span', 'asc-meter', styled(element('span', ''), style));
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}
