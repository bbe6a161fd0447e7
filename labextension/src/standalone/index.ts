/** The card without our extension and without a Jupyter kernel: in a report, or in any output. */
import { Card } from '../card';
import { element } from '../core/dom';
import type { Payload } from '../core/payload';

/** The style sheets, which scripts/bundle.mjs puts here. */
declare const STYLE: string;

/** A shadow root keeps the page's styles and MathJax out, and our styles in. */
class CardElement extends HTMLElement {
  private readonly root = this.attachShadow({ mode: 'open' });
  private card: Card | null = null;

  constructor(private readonly payload: Payload) {
    super();
  }

  connectedCallback(): void {
    if (!this.card) {
      this.card = new Card(this.payload);
      this.root.replaceChildren(element('style', '', STYLE), this.card.node);
    }
  }

  disconnectedCallback(): void {
    // A cell that is only being moved is back at once.
    window.setTimeout(() => {
      if (!this.isConnected) {
        this.card?.dispose();
        this.card = null;
      }
    });
  }
}

// A notebook can hold the scripts of several releases, and each needs a name of its own.
customElements.define(`asc-card-${Math.random().toString(36).slice(2)}`, CardElement);

/** Draws the card in place of whatever `place` holds. */
export function show(place: Element, payload: Payload): void {
  place.replaceChildren(new CardElement(payload));
}
