/** The switch for a step's critical path, its lanes, and the line that sums it up. */
import { type Context, remedy } from '../../core/context';
import { type Child, element, fill, prose, swatch, titled, tool } from '../../core/dom';
import type { Group, PathFacts } from '../../core/payload';
import { formatNs } from '../../core/units';
import { sentences, type Words } from '../../core/words';
import type { Lanes } from '../lanes';
import type { Hit, Marks } from '../painter';
import { allSteps } from '../ruler';
import type { Selection } from '../selection';
import type { Store, Wanted } from '../store';
import type { Stretch, Viewport } from '../viewport';
import { headline, inferredText, isInView, kindText, neighbour, stepInView } from './course';

// A path that fills less of the view than this is too small to read.
const LEAST_SHARE = 0.25;

export class PathHighlight {
  readonly toggle: HTMLElement;
  readonly node = element('div', 'asc-path');
  private readonly summary = element('span', 'asc-path-summary');
  private readonly piece = element('span', 'asc-path-piece');
  private readonly remarks = element('div', 'asc-note');
  /** The step to ask the kernel for. */
  private step: number | null;
  private chosen: { left: number; right: number } | null = null;

  constructor(
    private readonly saved: PathFacts,
    private readonly context: Context,
    private readonly viewport: Viewport,
    private readonly lanes: Lanes,
    private readonly store: Store,
    private readonly marks: Marks,
    private readonly selection: Selection,
    private readonly redraw: () => void
  ) {
    const { tr } = context.words;
    this.step = saved.step;
    this.toggle = titled(
      tool(tr('Critical path'), tr('Critical path'), () => this.switch()),
      tr("Highlight the chain that sets a step's length (C)")
    );
    const steppers = element(
      'span',
      'asc-tools',
      tool('‹', tr('Previous piece (,)'), () => this.walk(-1)),
      tool('›', tr('Next piece (.)'), () => this.walk(1))
    );
    this.summary.role = this.piece.role = 'status';
    fill(this.node, this.summary, element('div', 'asc-bar', steppers, this.piece), this.remarks);
    this.toggle.ariaPressed = 'false';
    this.node.hidden = true;
    viewport.listen(() => this.follow());
    context.link.listen(event => event === 'status' && this.remark());
  }

  /** What to ask the kernel for, besides a window. */
  get wanted(): Wanted['path'] {
    return this.marks.path ? { step: this.step } : undefined;
  }

  switch(): void {
    const isOn = !this.marks.path;
    this.toggle.ariaPressed = String(isOn);
    this.node.hidden = !isOn;
    this.show(isOn ? this.known : null);
    if (isOn) {
      this.lanes.node.scrollTop = 0;
      this.follow();
      const { step, stretch, kinds } = this.known;
      const isTiny = stretch[1] - stretch[0] < this.viewport.length * LEAST_SHARE;
      if (step === this.step && kinds.length && (isTiny || !isInView(stretch, this.view))) {
        this.viewport.frame(stretch, 0.02);
      }
    }
  }

  /** Takes up the kernel's latest answer. */
  update(): void {
    if (this.marks.path && this.marks.path.step !== this.known.step) {
      this.show(this.known);
    }
  }

  /** Only a kernel knows the path of another step. */
  turnTo(step: number): void {
    if (this.marks.path && this.context.link.status === 'live') {
      this.step = step;
      this.redraw();
    }
  }

  explain({ layer, bar }: Hit): Child[] {
    const { row, left, right, ...spot } = layer.spot(bar);
    const number = (column: string): number => layer.bars.number(column, bar);
    const { words } = this.context;
    const { tr, trCount } = words;
    const [name, count] = [words.shownName(spot.name), number('count')];
    const isSingle = count === 1;
    const merged = name
      ? trCount(
          '{count:,} piece, merged; mostly {name}',
          '{count:,} pieces, merged; mostly {name}',
          count,
          { name }
        )
      : trCount('{count:,} piece, merged', '{count:,} pieces, merged', count);
    const facts = [
      `${this.marks.path?.kinds[-1 - row]?.name} · ${formatNs(right - left - number('idle'))}`,
      layer.bars.text('place', bar),
      isSingle && number('inferred')
        ? tr('Its link to the next piece was inferred from times.')
        : inferredText(words, number('inferred'))
    ];
    return [
      element('b', '', isSingle ? name : merged),
      ...facts.map(fact => fact && element('div', '', fact))
    ];
  }

  /** Selects the piece's event, or else the time that the piece takes. */
  async choose(hit: Hit): Promise<void> {
    const { span, name, left, right } = hit.layer.spot(hit.bar);
    const chosen = (this.chosen = { left, right });
    fill(this.piece, ...this.explain(hit));
    const isShown = span >= 0 && (await this.selection.span(span, 'clicked'));
    if (!isShown && chosen === this.chosen) {
      await this.selection.stretch([left, right], this.context.words.shownName(name));
    }
  }

  walk(by: 1 | -1): void {
    const rows = this.marks.path?.kinds.map((_, at) => -1 - at) ?? [];
    const bars = rows.flatMap(row =>
      this.store
        .pieces('rows', row)
        .flatMap(([layer, [start, end]]) =>
          (layer.byRow.get(row) ?? [])
            .map(bar => ({ ...layer.spot(bar), layer, bar }))
            .filter(({ left, right }) => right >= start && left <= end)
        )
    );
    const [start, end] = this.view;
    const seen = bars.filter(({ left, right }) => right > start && left < end);
    const edge = { left: -by * Infinity, right: 0 };
    const { chosen } = this;
    const next =
      chosen && chosen.right >= start && chosen.left <= end
        ? neighbour(bars, chosen, by)
        : neighbour(seen.length ? seen : bars, edge, by);
    if (next) {
      // The view moves to a piece of this step, which is no reason to turn to another.
      const { step } = this;
      this.viewport.reveal([next.left, next.right]);
      this.step = step;
      void this.choose(next);
    }
  }

  private get known(): PathFacts {
    return this.store.path ?? this.saved;
  }

  private get view(): Stretch {
    return [this.viewport.start, this.viewport.end];
  }

  /** A path stays while it is in view, since it may reach well past its step on the host. */
  private follow(): void {
    const { known, view } = this;
    const step = isInView(known.stretch, view)
      ? known.step
      : stepInView(allSteps(this.store, this.viewport), view)?.step;
    if (typeof step === 'number') {
      this.turnTo(step);
    }
  }

  private show(path: PathFacts | null): void {
    const { words } = this.context;
    [this.marks.path, this.chosen] = [path, null];
    this.lanes.lead(path && groupOf(words, path));
    if (path) {
      const kinds = path.kinds.map(kind =>
        element('span', '', swatch(kind.color), kindText(path, kind))
      );
      fill(this.summary, element('b', '', headline(words, path)), ...kinds);
      fill(
        this.piece,
        element('span', 'asc-faint', words.tr('Click a piece, or walk along the path.'))
      );
      this.remark();
    }
  }

  private remark(): void {
    const { link, words } = this.context;
    const { inferred, notes } = this.known;
    const isStuck = link.status === 'snapshot' && this.store.snapshot.steps.length > 1;
    const remarks = [
      inferredText(words, inferred),
      ...notes,
      isStuck &&
        words.tr("Only one step's path was saved: {remedy} for another.", {
          remedy: remedy(this.context, 'path')
        })
    ];
    fill(this.remarks, ...prose(sentences(...remarks)));
  }
}

function groupOf({ tr }: Words, { step, kinds }: PathFacts): Group {
  return {
    name: step === null ? tr('Critical path') : tr('Critical path, step {step}', { step }),
    open: true,
    lanes: kinds.map(({ name }, at) => ({ name, row: -1 - at, rows: 1, shown: 1 })),
    tracks: []
  };
}
