/** Opens the card of one of a job's ranks: from the report, or else from the Jupyter kernel. */
import { remedy } from '../core/context';
import { button, element, fill, prose, tool } from '../core/dom';
import type { Link } from '../core/link';
import type { Job, Payload } from '../core/payload';
import type { Words } from '../core/words';
import { focusedNear } from '../keyboard/focus';
import { onKeys, rove } from '../keyboard/keys';

interface Drawn {
  node: HTMLElement;
  dispose(): void;
}

export class RankCards {
  readonly node: HTMLElement;
  private readonly place = element('section', 'asc-rank-card');
  private readonly buttons = new Map<number, HTMLElement>();
  private card: Drawn | null = null;
  private opener: Element | null = null;
  /** Answers can arrive after the user has chosen another rank. */
  private turn = 0;

  constructor(
    private readonly job: Job,
    private readonly saved: Payload['cards'],
    private readonly link: Link,
    private readonly words: Words,
    private readonly draw: (payload: Payload) => Drawn
  ) {
    for (const rank of job.notable) {
      const node = tool(String(rank), words.tr('Open rank {rank}', { rank }), () =>
        this.open(rank)
      );
      this.buttons.set(rank, node);
    }
    rove([...this.buttons.values()], ['arrowleft', 'arrowright']);
    const chooser = element(
      'div',
      'asc-bar asc-rank-chooser',
      element('span', 'asc-faint', words.tr("A rank's own card:")),
      ...this.buttons.values(),
      job.notable.length < job.ranks.length && this.field()
    );
    this.place.tabIndex = -1;
    this.node = element('div', '', chooser, this.place);
  }

  async open(rank: number): Promise<void> {
    const { link, place } = this;
    const { tr } = this.words;
    const focused = focusedNear(place);
    this.opener = place.contains(focused) ? this.opener : focused;
    const turn = this.clear(rank);
    const close = tool('✕', tr('Close rank {rank}', { rank }), () => this.close());
    const title = element('b', 'asc-summary', tr('Rank {rank}', { rank }));
    const body = element(
      'div',
      '',
      element('div', 'asc-empty', tr('Reading rank {rank}…', { rank }))
    );
    place.ariaLabel = tr('Rank {rank}', { rank });
    fill(place, element('div', 'asc-bar', title, close), body);
    place.focus({ preventScroll: true });
    place.scrollIntoView({ block: 'nearest' });
    const isLoaded = this.job.ranks.includes(rank);
    const payload =
      this.saved?.[rank] ??
      (isLoaded ? (await link.ask<{ card: Payload }>('rank', { rank }))?.card : undefined);
    if (turn !== this.turn) {
      return;
    }
    this.card = payload ? this.draw(payload) : null;
    const why = isLoaded ? this.whyNot(rank) : tr('Rank {rank} was not loaded.', { rank });
    fill(body, this.card?.node ?? element('div', 'asc-empty', ...prose(why)));
    place.scrollIntoView({ block: this.card ? 'start' : 'nearest', behavior: 'smooth' });
  }

  dispose(): void {
    this.clear();
  }

  private whyNot(rank: number): string {
    const { link, saved, words } = this;
    const { tr, trIn } = words;
    if (link.status === 'live') {
      return tr('Rank {rank} could not be opened. {error}', { rank, error: link.error });
    }
    if (saved) {
      const held = Object.keys(saved).join(', ') || trIn('cards', 'none');
      return tr(
        'This report has no card of rank {rank}; it has: {held}. Run `cluster[{rank}]` in a notebook.',
        { rank, held }
      );
    }
    const how = link.hasHost ? tr('run this cell again') : remedy({ link, words }, 'extension');
    return tr(
      'No Jupyter kernel answers this output. Run `cluster[{rank}]` in a cell, or {remedy}.',
      { rank, remedy: how }
    );
  }

  private field(): HTMLElement {
    const input = element('input', 'asc-search');
    const about = {
      type: 'number',
      min: 0,
      placeholder: this.words.tr('Another rank'),
      ariaLabel: this.words.tr('Another rank')
    };
    Object.assign(input, about);
    onKeys(input, { enter: () => input.value !== '' && this.open(Number(input.value)) });
    return input;
  }

  private close(): void {
    this.clear();
    if (this.opener instanceof HTMLElement) {
      this.opener.focus();
    }
    fill(this.place);
  }

  private clear(chosen?: number): number {
    this.card?.dispose();
    this.card = null;
    this.buttons.forEach((node, rank) => (node.ariaPressed = String(rank === chosen)));
    return ++this.turn;
  }
}

export function rankButton(
  words: Words,
  rank: number,
  open: (rank: number) => unknown
): HTMLElement {
  return button('asc-action', words.tr('Open rank {rank}', { rank }), () => open(rank));
}
