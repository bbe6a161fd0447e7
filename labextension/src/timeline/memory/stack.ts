/** What fills the memory curve: its layers, their legend, and the moment that is chosen. */
import { type Context, remedy } from '../../core/context';
import { type Child, choice, clamp, element, fill, swatch, titled, tool } from '../../core/dom';
import type { Point } from '../../core/page';
import type { MemoryStack } from '../../core/payload';
import { ACCENT, type Picture } from '../../core/picture';
import { formatBytes } from '../../core/units';
import type { Axis } from '../axis';
import type { Layer, Store } from '../store';
import type { Viewport } from '../viewport';
import { aliveTable, type Block } from './alive';
import * as painting from './painting';
import { ALLOCATED, Slice } from './slice';
import { shortName } from './words';

// A spike may be narrower than a pixel.
const REACH_PX = 4;

interface Moment {
  slice: Slice;
  point: number;
}

export class Stack {
  readonly bar = element('div', 'asc-bar asc-stack-bar');
  readonly pane = element('div', 'asc-inspector asc-stack-pane');
  private readonly legend = element('div', 'asc-legend-of-stack');
  private readonly title = element('span', 'asc-summary');
  private readonly head: HTMLElement;
  private readonly list = element('div', '');
  private readonly slices = new WeakMap<Layer, Slice>();
  private grouping = 0;
  private moment: Moment | null = null;
  private block: Block | null = null;

  constructor(
    private readonly about: MemoryStack,
    private readonly context: Context,
    private readonly viewport: Viewport,
    private readonly store: Store,
    private readonly axis: Axis,
    private readonly scales: painting.Scales,
    private readonly redraw: () => void
  ) {
    const { tr } = context.words;
    const names = about.groupings.map(({ name }) => name);
    const regroup = (at: number): void => {
      this.grouping = at;
      this.update();
    };
    const groupings = names.length > 1 && choice(names, 0, regroup);
    fill(this.bar, groupings, names.length > 0 && this.legend);
    this.title.role = 'status';
    const tools = [
      tool('‹', tr('Previous point (comma)'), () => this.step(-1)),
      tool('›', tr('Next point (period)'), () => this.step(1)),
      tool('×', tr('Close (Escape)'), () => this.clear())
    ];
    this.head = element('div', 'asc-bar', this.title, element('span', 'asc-tools', ...tools));
    this.update();
  }

  paint(picture: Picture): void {
    const { scales, block, moment, grouping, about, viewport } = this;
    const x = (ns: number): number => scales.x(clamp(ns, viewport.at(-0.1), viewport.at(1.1)));
    this.pane.dataset.life = block?.life.join(' ') ?? '';
    // Without blocks there is only the remainder, and the plain curve says as much.
    for (const piece of about.groupings.length ? this.pieces() : []) {
      painting.paintLayers(picture, piece, piece.slice.bands(grouping), scales);
      if (block) {
        painting.paintLife(picture, piece, grouping, block, scales);
      }
    }
    if (block) {
      painting.paintStretch(picture, [x(block.life[0]), x(block.life[1])], picture.ink);
      block.life.forEach(ns => painting.paintRule(picture, x(ns), picture.ink, 0.5));
    }
    painting.paintMarks(picture, about.marks, scales);
    if (moment) {
      painting.paintRule(picture, x(timeOf(moment)), ACCENT, 2);
    }
  }

  explain(at: Point, ns: number): Child[] | null {
    const moment = this.momentNear(at, ns);
    if (!moment || !this.about.groupings.length) {
      return null;
    }
    const { slice, point } = moment;
    const bands = slice.bands(this.grouping);
    const top = (count: number): number => painting.heightOf(slice, bands.slice(0, count), point);
    const band = bands.find((_, place) => this.scales.y(top(place + 1)) <= at.y);
    const size = formatBytes(band?.sizes[point] ?? 0);
    return [band && element('div', '', swatch(band.color), `${shortName(band.name)} ${size}`)];
  }

  click(at: Point, ns: number): void {
    this.choose(this.momentNear(at, ns));
  }

  listAt(ns: number): void {
    this.choose(this.momentAt(ns) ?? this.momentAt(this.saved.xs[0] ?? 0));
  }

  goToPeak(): void {
    this.reveal(this.peak);
  }

  /** Goes to the next point that is drawn, or the one before it. */
  step(direction: 1 | -1): void {
    const from = this.moment && this.momentAt(timeOf(this.moment));
    const to = from && {
      ...from,
      point: clamp(from.point + direction, 0, from.slice.xs.length - 1)
    };
    this.reveal(to ?? this.peak);
  }

  /** Returns whether there is one. */
  zoomToBlock(): boolean {
    const { xs } = this.saved;
    if (this.block) {
      const [start = 0, end = 0] = this.block.life.map(ns => clamp(ns, xs[0] ?? 0, xs.at(-1) ?? 0));
      this.viewport.frame([start, end]);
    }
    return this.block !== null;
  }

  clear(): void {
    this.choose(null);
  }

  private get saved(): Slice {
    return this.sliceOf(this.store.snapshot);
  }

  private get peak(): Moment {
    return { slice: this.saved, point: this.saved.pointAt(this.about.marks[0]?.x ?? 0) };
  }

  private sliceOf(layer: Layer): Slice {
    const slice = this.slices.get(layer) ?? new Slice(this.about, layer.tables);
    this.slices.set(layer, slice);
    return slice;
  }

  private pieces(): painting.Piece[] {
    const [first, last] = [this.viewport.at(-0.01), this.viewport.at(1.01)];
    return this.store
      .pieces('curves', ALLOCATED)
      .filter(([, [start, end]]) => start < last && end > first)
      .map(([layer, [start, end]]) => ({
        slice: this.sliceOf(layer),
        stretch: [Math.max(start, first), Math.min(end, last)]
      }));
  }

  private momentAt(ns: number): Moment | null {
    const [layer] = this.store.pieces('curves', ALLOCATED).find(([, [, end]]) => ns <= end) ?? [];
    const slice = layer ? this.sliceOf(layer) : this.saved;
    const point = slice.pointAt(ns);
    return point < 0 ? null : { slice, point };
  }

  /** A mark draws the pointer to itself, and so does a spike if the pointer is above the curve. */
  private momentNear(at: Point, ns: number): Moment | null {
    const { scales } = this;
    const mark = this.about.marks.find(({ x }) => Math.abs(scales.x(x) - at.x) <= REACH_PX);
    const moment = this.momentAt(mark?.x ?? ns);
    if (mark || !moment) {
      return moment;
    }
    const { slice } = moment;
    const total = (point: number): number => slice.totals[point] ?? 0;
    const reach = (REACH_PX * this.viewport.length) / scales.x(this.viewport.end);
    let highest = moment.point;
    for (let point = slice.pointAt(ns - reach); point <= slice.pointAt(ns + reach); point++) {
      highest = total(point) > total(highest) ? point : highest;
    }
    const isOnSpike = at.y < scales.y(total(moment.point)) && at.y > scales.y(total(highest)) - 8;
    return isOnSpike ? { slice, point: highest } : moment;
  }

  private reveal(moment: Moment): void {
    const { viewport } = this;
    const share = viewport.share(timeOf(moment));
    if (share < 0 || share > 1) {
      viewport.pan(share - 0.5);
    }
    this.choose(moment);
  }

  private choose(moment: Moment | null): void {
    [this.moment, this.block] = [moment, null];
    this.update();
    if (moment?.slice.census(moment.point).unlisted.count) {
      void this.complete(moment);
    }
  }

  /** The Jupyter kernel has the blocks that the output had no room for. */
  private async complete(moment: Moment): Promise<void> {
    const answer = await this.context.link.ask('alive', { at: timeOf(moment) });
    if (this.moment === moment) {
      this.moment = answer ? { slice: new Slice(this.about, answer.tables), point: 0 } : moment;
      this.update(answer !== null);
    }
  }

  private update(isFromKernel = false): void {
    const { moment, about, grouping, axis } = this;
    const { link, words } = this.context;
    const { tr, trCount } = words;
    const { slice, point } = moment ?? this.peak;
    const keys = slice.bands(grouping);
    const everyKey = this.saved.bands(grouping).map(({ name, color }) => {
      const size = keys.find(key => key.name === name)?.sizes[point] ?? 0;
      const figure = element('span', 'asc-faint', formatBytes(size));
      const key = element('span', '', swatch(color), element('span', '', shortName(name)), figure);
      key.dataset.bytes = String(size);
      return titled(key, name);
    });
    const remark = about.groupings[grouping]?.note;
    const lead =
      !moment && element('span', 'asc-faint', tr('{label}:', { label: about.marks[0]?.name }));
    fill(this.legend, lead, ...everyKey, remark && element('span', 'asc-faint', remark));
    this.redraw();
    if (!moment) {
      fill(this.pane);
      return;
    }
    const ns = timeOf(moment);
    const { total, listed, unlisted } = slice.census(point);
    const mark = about.marks.find(({ x }) => x === ns);
    const when = axis.moment(ns, this.viewport.length / 10_000);
    const size = formatBytes(total);
    fill(
      this.title,
      element('b', '', tr('Alive at {when}', { when })),
      mark && ` (${mark.name})`,
      about.groupings.length
        ? trCount(
            ': {size}, with {count:,} block',
            ': {size}, with {count:,} blocks',
            listed.length + unlisted.count,
            { size }
          )
        : tr(': {size}', { size })
    );
    this.pane.dataset.bytes = String(total);
    const leftOut = (count: number): string =>
      isFromKernel
        ? trCount(
            '{count:,} block left out, the smallest',
            '{count:,} blocks left out, the smallest',
            count
          )
        : link.status === 'snapshot'
          ? trCount(
              '{count:,} block left out of this output: {remedy} to list them',
              '{count:,} blocks left out of this output: {remedy} to list them',
              count,
              { remedy: remedy(this.context) }
            )
          : trCount(
              '{count:,} block left out of this output',
              '{count:,} blocks left out of this output',
              count
            );
    const table = aliveTable({
      ...{ slice, point, grouping, axis, words, leftOut, groupings: about.groupings },
      chosen: () => this.block,
      choose: block => {
        this.block = block;
        this.redraw();
      }
    });
    fill(this.list, table);
    // The buttons stay in place, so that one of them keeps the focus.
    if (!this.head.isConnected) {
      fill(this.pane, this.head, this.list);
    }
  }
}

function timeOf({ slice, point }: Moment): number {
  return slice.xs[point] ?? 0;
}
