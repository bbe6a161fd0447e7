/** Marks spans, by name or as the drill-down selects them, and steps through them in time. */
import { element, tool } from '../core/dom';
import type { Link } from '../core/link';
import { firstFrom, matchesInTime, stepped } from '../core/search';
import { formatCount } from '../core/units';
import type { Marks } from './painter';
import type { Selection } from './selection';
import type { Spot, Store } from './store';
import type { Viewport } from './viewport';

interface Match {
  count: number;
  index?: number;
  span?: number;
  label?: string;
}

const TYPING_PAUSE_MS = 150;

export class Finder {
  readonly node: HTMLElement;
  readonly input = element('input', 'asc-search');
  private readonly counter = element('span', 'asc-counter');
  private count = 0;
  private index: number | null = null;
  /** The matches among the saved bars, where there is no kernel to ask. */
  private saved: Spot[] | null = null;
  private searched: Promise<void> = Promise.resolve();
  private searchedText = '';
  private timer = 0;

  constructor(
    private readonly link: Link,
    private readonly viewport: Viewport,
    private readonly store: Store,
    private readonly marks: Marks,
    private readonly selection: Selection,
    private readonly redraw: () => void
  ) {
    Object.assign(this.input, { type: 'search', placeholder: 'Search', ariaLabel: 'Search spans' });
    this.input.addEventListener('input', () => {
      window.clearTimeout(this.timer);
      this.timer = window.setTimeout(() => void this.search(), TYPING_PAUSE_MS);
    });
    this.input.addEventListener('keydown', event => {
      if (event.key === 'Enter' && !event.isComposing) {
        // Shift and Enter would run the cell.
        event.preventDefault();
        event.stopPropagation();
        void this.step(event.shiftKey ? -1 : 1);
      }
    });
    this.input.dataset.lmSuppressShortcuts = 'true';
    const steppers = [
      tool('‹', 'Previous match', () => this.step(-1)),
      tool('›', 'Next match', () => this.step(1))
    ];
    this.node = element('span', 'asc-finder', this.input, ...steppers, this.counter);
  }

  clear(): void {
    this.input.value = '';
    void this.search();
  }

  /** Marks what the drill-down has selected, and may go to its call. */
  async follow(reveals: boolean): Promise<void> {
    const match = await this.link.ask<Match>('selection');
    if (!match) {
      return;
    }
    this.input.value = this.searchedText = match.label ?? '';
    [this.saved, this.marks.sought] = [null, ''];
    this.counted(match.count, reveals ? (match.index ?? null) : null);
    this.store.refresh();
    if (reveals && match.span !== undefined) {
      await this.selection.span(match.span, 'revealed');
    }
  }

  private search(): Promise<void> {
    const text = this.input.value;
    if (text === this.searchedText) {
      return this.searched;
    }
    this.searchedText = text;
    return (this.searched = this.link.ask<Match>('search', { text }).then(match => {
      const { snapshot } = this.store;
      const spots = match ? null : snapshot.bars.rows().map(bar => snapshot.spot(bar));
      this.marks.sought = text;
      this.saved = spots && matchesInTime(spots, text);
      this.counted(text ? (match?.count ?? this.saved?.length ?? 0) : 0, null);
      this.store.refresh();
      this.redraw();
    }));
  }

  private async step(by: number): Promise<void> {
    await this.search();
    const { count, saved } = this;
    if (!count) {
      return;
    }
    const after = this.viewport.start;
    const index = this.index === null ? null : (this.index = stepped(this.index, by, count));
    if (saved) {
      const at = index ?? firstFrom(saved, after);
      this.counted(count, at);
      await this.selection.span(saved[at] ?? 0, 'followed');
      return;
    }
    const match = await this.link.ask<Match>('match', { index, after });
    if (match?.span !== undefined) {
      this.counted(match.count, match.index ?? null);
      await this.selection.span(match.span, 'followed');
    }
  }

  private counted(count: number, index: number | null): void {
    [this.count, this.index] = [count, index];
    const whole =
      index === null
        ? `${formatCount(count)} found`
        : `${formatCount(index + 1)} of ${formatCount(count)}`;
    this.counter.textContent = this.input.value ? whole : '';
  }
}
