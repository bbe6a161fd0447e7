/** What is selected on the timeline, and what follows from it in the pane and the drill-down. */
import { type Context, drillDown, setFocus } from '../core/context';
import { button, type Child, element, fill, swatch, tool } from '../core/dom';
import type { Focus } from '../core/link';
import { formatMoment, formatNs } from '../core/units';
import { spanNodes, type SpanReport, stretchNodes, type StretchReport } from './inspector';
import type { Lanes } from './lanes';
import type { Marks } from './painter';
import type { Layer, Spot } from './store';
import type { Stretch, Viewport } from './viewport';

// On a small screen the pane would open out of sight. The style sheet keeps this much in view.
const PEEK_PX = 60;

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
    private readonly snapshot: Layer,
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

  /** The drill-down is told of a click, but not of a span that it chose itself. */
  async span(span: number | Spot, how: 'clicked' | 'revealed' | 'followed'): Promise<void> {
    const known = typeof span === 'number' ? null : span;
    const id = typeof span === 'number' ? span : span.span;
    const turn = this.mark({ selected: known });
    const report =
      (await this.context.link.ask<SpanReport>('span', { span: id })) ??
      (known && this.saved(known));
    if (!report || turn !== this.turn) {
      return;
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
      await this.stretch([spot.left, spot.right], spot.name);
      return;
    }
    if (launcher) {
      this.lanes.unfold(launcher.row);
    }
    const { context } = this;
    const goToLine = (file: string, line: number): void => {
      void context.go('lines').then(view => view?.showLine?.(file, line));
    };
    const focus: Focus = { on: 'span', span: id };
    this.show(
      [swatch(spot.color), element('b', '', report.details.title)],
      report.is_call && focus,
      spanNodes(
        report,
        other => void this.span(other, 'followed'),
        context.has('lines') ? goToLine : null
      )
    );
    if (report.is_call && how !== 'revealed') {
      void setFocus(context, focus);
    }
  }

  preview(stretch: Stretch): void {
    this.mark({ stretch });
  }

  async stretch(stretch: Stretch, name = ''): Promise<void> {
    const turn = this.mark({ stretch });
    const [start, end] = stretch;
    const { link } = this.context;
    const report = await link.ask<StretchReport>('stretch', { start, end });
    if (turn !== this.turn) {
      return;
    }
    const focus: Focus = { on: 'stretch', start, end, name };
    const choose = (type: string, on_host: boolean): void => {
      void setFocus(this.context, { ...focus, type, on_host }).then(this.onRanked);
    };
    const facts = [`from ${formatMoment(start, (end - start) / 100)}`, ...(report?.facts ?? [])];
    const title = element('b', '', [name, formatNs(end - start)].filter(Boolean).join(' · '));
    const absent = element(
      'div',
      'asc-faint',
      'Its top operators need the Jupyter kernel that made this output.'
    );
    this.show(
      [title, element('span', 'asc-faint', facts.join(' · '))],
      report && focus,
      report ? stretchNodes(report, choose) : [absent]
    );
    void setFocus(this.context, focus);
  }

  private mark(marks: Partial<Marks>): number {
    Object.assign(this.marks, { selected: null, arrows: [], stretch: null }, marks);
    this.redraw();
    return ++this.turn;
  }

  private show(title: Child[], focus: Focus | false | null, body: Child[]): void {
    const drill =
      focus &&
      this.context.has('operators') &&
      button('asc-action', 'Drill down', () => drillDown(this.context, focus));
    const zoom = button('asc-action', 'Zoom to it', () => this.zoomTo());
    const close = tool('✕', 'Clear the selection', () => this.clear());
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

  /** What the snapshot alone knows about a span. */
  private saved(spot: Spot): SpanReport {
    const { bars } = this.snapshot;
    const where = (column: string, wanted: number[]): number[] =>
      bars
        .rows()
        .filter(bar => bars.number(column, bar) >= 0 && wanted.includes(bars.number(column, bar)));
    const own = where('span', [spot.span]);
    const isOperator = own.some(bar => bars.number('op', bar) >= 0);
    const lane = this.lanes.laneOf(spot.row);
    const inside = bars.rows().filter(bar => {
      const { row, left, right } = this.snapshot.spot(bar);
      return (
        isOperator &&
        row >= spot.row &&
        left >= spot.left &&
        right <= spot.right &&
        this.lanes.laneOf(row) === lane
      );
    });
    const spots = (found: number[]): Spot[] => found.map(bar => this.snapshot.spot(bar));
    const launched = spots(
      where(
        'launched_by',
        inside.map(bar => bars.number('op', bar))
      )
    );
    const [launcher = null] = spots(
      where(
        'op',
        own.map(bar => bars.number('launched_by', bar))
      )
    );
    const facts: [string, string][] = [
      ['Duration', formatNs(spot.right - spot.left)],
      ['Start', formatMoment(spot.left, 1)]
    ];
    const details = { title: spot.name, facts };
    return {
      spot,
      details,
      is_call: false,
      launcher,
      launched: launched.slice(0, 60),
      launch_count: launched.length
    };
  }
}
