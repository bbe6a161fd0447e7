/** What is selected on the timeline, and what follows from it in the pane and the drill-down. */
import { type Context, drillDown, remedy, setFocus } from '../core/context';
import { button, type Child, element, fill, swatch, tool } from '../core/dom';
import type { Focus } from '../core/link';
import { callAt, type Side } from '../core/saved-calls';
import { formatMoment, formatNs } from '../core/units';
import { rankButton } from '../panels/ranks';
import {
  joinNodes,
  spanNodes,
  type SpanReport,
  stretchNodes,
  type StretchReport
} from './inspector';
import type { Lanes } from './lanes';
import type { Marks } from './painter';
import { savedInstruction, savedSpan, savedSpot, savedStretch, spotOf } from './saved-reports';
import type { Spot, Store } from './store';
import type { Stretch, Viewport } from './viewport';

// On a small screen the pane would open out of sight. The style sheet keeps this much in view.
const PEEK_PX = 60;

/** The longest call of a ranking's row, unless that call was not saved. */
function longestCall(sides: Side[], focus: Focus): [Side, number] | undefined {
  if (focus.on !== 'stretch' || focus.type === undefined) {
    return undefined;
  }
  const side = sides.find(({ about }) => about.on_host === focus.on_host);
  const part = side?.partOf(focus);
  if (!side || !part) {
    return undefined;
  }
  const { sums, calls } = side.narrowed(part, '', [focus.type]);
  const duration = (row: number): number => side.calls.number('duration', row) || 0;
  const [longest] = calls
    .map(({ row }) => row)
    .sort((one, other) => duration(other) - duration(one));
  const isSure = longest !== undefined && sums.every(sum => sum.longest <= duration(longest));
  return isSure ? [side, longest] : undefined;
}

export class Selection {
  readonly node = element('div', 'asc-inspector');
  /** Marks the drill-down's calls and goes to the longest. The panel sets this function. */
  onRanked: () => unknown = () => undefined;
  /** Answers can arrive after the user has chosen something else. */
  private turn = 0;

  constructor(
    private readonly context: Context,
    private readonly viewport: Viewport,
    private readonly lanes: Lanes,
    private readonly store: Store,
    private readonly marks: Marks,
    private readonly redraw: () => void
  ) {}

  clear(): void {
    this.mark({});
    fill(this.node);
    void setFocus(this.context, { on: 'nothing' });
  }

  zoomTo(): void {
    const { selected, stretch } = this.marks;
    const target: Stretch | null = selected ? [selected.left, selected.right] : stretch;
    if (target) {
      this.viewport.frame(target);
    }
  }

  /**
   * The drill-down is told of a click, but not of a span that it chose itself. The result is false
   * if neither the kernel nor the output knows the span.
   */
  async span(span: number | Spot, how: 'clicked' | 'revealed' | 'followed'): Promise<boolean> {
    const known = typeof span === 'number' ? null : span;
    const id = typeof span === 'number' ? span : span.span;
    const turn = this.mark({ selected: known });
    const { context } = this;
    const { link, words } = context;
    const report =
      (await link.ask<SpanReport>('span', { span: id })) ?? (await this.saved(known ?? id));
    if (!report || turn !== this.turn) {
      return turn !== this.turn;
    }
    const { spot, launcher, launched } = report;
    const arrows = launched.map((task): [Spot, Spot] => [spot, task]);
    this.mark({ selected: spot, arrows: launcher ? [[launcher, spot]] : arrows });
    if (how !== 'clicked') {
      this.lanes.unfold(spot.row);
      this.lanes.scrollTo(spot.row);
      this.viewport.reveal([spot.left, spot.right], launcher?.left);
    }
    if (report.is_scope) {
      await this.stretch([spot.left, spot.right], words.tr('During {name}', { name: spot.name }));
      return true;
    }
    if (launcher) {
      this.lanes.unfold(launcher.row);
    }
    const goToLine = (file: string, line: number): void => {
      void context.go('lines').then(view => view?.showLine?.(file, line));
    };
    const focus: Focus = { on: 'span', span: id };
    const follow = (other: Spot): void => void this.span(other, 'followed');
    const rankOf = (row: number): number | undefined => this.lanes.rankOf(row);
    const rank = rankOf(spot.row);
    const [facts, ...others] = spanNodes(
      words,
      report,
      follow,
      context.has('lines') ? goToLine : null
    );
    this.show(
      [
        swatch(spot.color),
        element('b', '', report.details.title),
        rank !== undefined && rankButton(words, rank, () => context.openRank(rank))
      ],
      report.is_call && focus,
      [facts, ...joinNodes(words, spot, this.store.joinedWith(id) ?? [], rankOf, follow), ...others]
    );
    if (report.is_call && how !== 'revealed') {
      void setFocus(context, focus);
    }
    return true;
  }

  /** Goes to the call that the focus names, or to the longest of the type that it names. */
  async revealSaved(): Promise<void> {
    const { context } = this;
    const { focus } = context.link;
    const sides = await context.savedCalls();
    const call = focus.on === 'span' ? callAt(sides, focus.span) : longestCall(sides, focus);
    if (call && call[0].calls.number('span', call[1]) >= 0) {
      await this.span(spotOf(...call), 'revealed');
    } else if (call?.[0].isPause(call[0].calls.number('kind', call[1]))) {
      const { left, right } = spotOf(...call);
      this.showPause([left, right]);
    } else {
      // The drill-down has the type's totals, and says which of its calls were saved.
      await context.go('operators');
    }
  }

  /** A pause has no span, unless its line was recorded. */
  showPause(stretch: Stretch): void {
    this.preview(stretch);
    this.viewport.frame(stretch);
  }

  preview(stretch: Stretch): void {
    this.mark({ stretch });
  }

  async stretch(stretch: Stretch, name = '', isStep = false): Promise<void> {
    const turn = this.mark({ stretch });
    const [start, end] = stretch;
    const { link, words } = this.context;
    const { tr } = words;
    const how = remedy(this.context);
    const report =
      (await link.ask<StretchReport>('stretch', { start, end })) ??
      savedStretch(words, await this.context.savedCalls(), start, end, how);
    if (turn !== this.turn) {
      return;
    }
    const focus: Focus = { on: 'stretch', start, end, name };
    const choose = (type: string, on_host: boolean): void => {
      void setFocus(this.context, { ...focus, type, on_host }).then(this.onRanked);
    };
    const facts = [
      tr('from {start}', { start: formatMoment(start, (end - start) / 100) }),
      ...report.facts
    ];
    const title = element('b', '', [name, formatNs(end - start)].filter(Boolean).join(' · '));
    const absent = element(
      'div',
      'asc-faint',
      this.store.instructions
        ? tr('This output does not hold its top instructions: {remedy} to rank them.', {
            remedy: how
          })
        : tr('This output does not hold its top operators: {remedy} to rank them.', { remedy: how })
    );
    this.show(
      [title, element('span', 'asc-faint', facts.join(' · '))],
      report.rankings.length > 0 && focus,
      report.rankings.length
        ? stretchNodes(words, report, isStep, link.isOfProfile ? choose : null)
        : [absent]
    );
    void setFocus(this.context, focus);
  }

  private async saved(span: number | Spot): Promise<SpanReport | null> {
    const { context, store, lanes } = this;
    const sides = await context.savedCalls();
    const spot = typeof span === 'number' ? savedSpot(span, store.snapshot, sides) : span;
    if (!spot) {
      return null;
    }
    if (store.instructions) {
      return savedInstruction(context.words, spot, store.instructions, lanes);
    }
    return savedSpan(context.words, spot, store.snapshot, lanes, sides, remedy(context, 'explore'));
  }

  private mark(marks: Partial<Marks>): number {
    Object.assign(this.marks, { selected: null, arrows: [], stretch: null }, marks);
    this.redraw();
    return ++this.turn;
  }

  private show(title: Child[], focus: Focus | false, body: Child[]): void {
    const { tr } = this.context.words;
    const drill =
      focus &&
      this.context.has('operators') &&
      button('asc-action', tr('Drill down'), () => drillDown(this.context, focus));
    const zoom = button('asc-action', tr('Zoom to it'), () => this.zoomTo());
    const close = tool('✕', tr('Clear the selection'), () => this.clear());
    const head = element(
      'div',
      'asc-bar',
      element('span', 'asc-summary', ...title),
      zoom,
      drill,
      close
    );
    fill(this.node, head, element('div', 'asc-sections', ...body));
    if (head.getBoundingClientRect().bottom > window.innerHeight - PEEK_PX) {
      head.scrollIntoView({ block: 'nearest', behavior: 'smooth' });
    }
  }
}
