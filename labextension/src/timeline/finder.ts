/** Marks spans, by name or as the drill-down selects them, and steps through them in time. */
import { type Context, remedy } from '../core/context';
import { element, tool } from '../core/dom';
import {
  firstFrom,
  foundText,
  matchesInTime,
  type Merged,
  mergedMatches,
  stepped
} from '../core/search';
import type { Marks } from './painter';
import type { Selection } from './selection';
import type { Spot, Store } from './store';
import type { Stretch, Viewport } from './viewport';

interface Match {
  count: number;
  index?: number;
  span?: number;
  label?: string;
  /** Where the chosen pause lies, if it has no span. */
  stretch?: Stretch;
}

const TYPING_PAUSE_MS = 150;
const NONE_MERGED: Merged = { count: 0, isExact: true };

export class Finder {
  readonly node: HTMLElement;
  readonly input = element('input', 'asc-search');
  private readonly counter = element('span', 'asc-counter');
  private count = 0;
  private index: number | null = null;
  /** The matches among the saved bars, where there is no Jupyter kernel to ask. */
  private saved: Spot[] | null = null;
  private searched: Promise<void> = Promise.resolve();
  private searchedText = '';
  private timer = 0;

  constructor(
    private readonly context: Context,
    private readonly viewport: Viewport,
    private readonly store: Store,
    private readonly marks: Marks,
    private readonly selection: Selection,
    private readonly redraw: () => void
  ) {
    const { tr } = context.words;
    Object.assign(this.input, {
      type: 'search',
      placeholder: tr('Search'),
      ariaLabel: tr('Search spans')
    });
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
    const steppers = [
      tool('‹', tr('Previous match'), () => this.step(-1)),
      tool('›', tr('Next match'), () => this.step(1))
    ];
    this.node = element('span', 'asc-finder', this.input, ...steppers, this.counter);
  }

  clear(): void {
    this.input.value = '';
    void this.search();
  }

  /** Marks what the drill-down has selected, and may go to its call. */
  async follow(reveals: boolean): Promise<void> {
    const match = await this.context.link.ask<Match>('selection');
    if (!match) {
      if (reveals) {
        await this.selection.revealSaved();
      }
      return;
    }
    this.input.value = this.searchedText = match.label ?? '';
    [this.saved, this.marks.sought] = [null, ''];
    this.showCount(match.count, reveals ? (match.index ?? null) : null);
    this.store.refresh();
    if (reveals && match.span !== undefined) {
      await this.selection.span(match.span, 'revealed');
    } else if (reveals && match.stretch) {
      this.selection.showPause(match.stretch);
    }
  }

  private search(): Promise<void> {
    const text = this.input.value;
    if (text === this.searchedText) {
      return this.searched;
    }
    this.searchedText = text;
    return (this.searched = this.context.link.ask<Match>('search', { text }).then(match => {
      this.marks.sought = text;
      this.saved = match ? null : matchesInTime(this.store.snapshot.singles(), text);
      this.showCount(text ? (match?.count ?? this.saved?.length ?? 0) : 0, null);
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
      this.showCount(count, at);
      await this.selection.span(saved[at] ?? 0, 'followed');
      return;
    }
    const match = await this.context.link.ask<Match>('match', { index, after });
    if (match?.span !== undefined) {
      this.showCount(match.count, match.index ?? null);
      await this.selection.span(match.span, 'followed');
    }
  }

  private showCount(count: number, index: number | null): void {
    [this.count, this.index] = [count, index];
    const { words } = this.context;
    const merged = this.saved ? this.merged() : NONE_MERGED;
    this.counter.textContent = this.input.value ? foundText(words, count, index, merged) : '';
    this.counter.title =
      merged.count || !merged.isExact
        ? words.tr('Short spans were saved as merged bars: {remedy} to visit them.', {
            remedy: remedy(this.context)
          })
        : '';
  }

  private merged(): Merged {
    const { merged, snapshot } = this.store;
    if (!merged) {
      return { count: 0, isExact: !snapshot.hasMergedBars };
    }
    const names = merged
      .rows()
      .map((row): [string, number] => [merged.text('name', row), merged.number('count', row)]);
    return mergedMatches(names, this.searchedText);
  }
}
