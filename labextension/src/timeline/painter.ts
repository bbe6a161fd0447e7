/** Paints one frame of the timeline, and finds what lies under the pointer. */
import { type Child, clamp, element, swatch } from '../core/dom';
import type { Point } from '../core/page';
import type { PathFacts } from '../core/payload';
import { ACCENT, GREY, type Picture } from '../core/picture';
import { contains } from '../core/search';
import { formatNs, formatShare, formatValue } from '../core/units';
import { lettersIn, type Words } from '../core/words';
import type { Axis } from './axis';
import { paintTrack, valueAt } from './curves';
import { paintJoin, type Placing } from './joins';
import { type Band, type Lanes, ROW_PX } from './lanes';
import { stepsInView, ticksOf } from './ruler';
import type { Layer, Spot, Store } from './store';
import { depthOf } from './track';
import type { Stretch, Viewport } from './viewport';

const HIT_SLACK_PX = 3;
const FAR_PX = 20_000;
// About what a Latin letter of a label takes.
const LETTER_PX = 7;

export interface Marks {
  selected: Spot | null;
  /** Each arrow leads from a call on the host to the task that it launched. */
  arrows: [Spot, Spot][];
  stretch: Stretch | null;
  /** The text to pick out among bars that the kernel has not marked. */
  sought: string;
  /** The critical path, while all else is dimmed. */
  path: PathFacts | null;
}

export interface Hit {
  layer: Layer;
  bar: number;
}

export class Painter {
  width = 1;

  constructor(
    private readonly viewport: Viewport,
    private readonly lanes: Lanes,
    private readonly store: Store,
    private readonly marks: Marks,
    private readonly axis: Axis,
    private readonly words: Words
  ) {}

  /** `onTracks` paints what lies over the tracks, but under the marks. */
  paint(picture: Picture, onTracks: () => void): void {
    const { lanes, viewport } = this;
    const scroll = lanes.node.scrollTop;
    this.width = picture.width;
    const upright = (ns: number, alpha: number): void => {
      const x = Math.round(this.x(ns)) + 0.5;
      picture.path('rules', [x, x], [0, picture.height], GREY, alpha);
    };
    ticksOf(viewport, picture.width).forEach(tick => upright(tick, 0.13));
    for (const { left, right } of stepsInView(this.store, viewport, picture.width)) {
      [left, right].filter(ns => Math.abs(viewport.share(ns)) <= 1).forEach(ns => upright(ns, 0.6));
    }
    for (const { top, height } of this.inSight(lanes.headers)) {
      picture.box(0, top - scroll, picture.width, top - scroll + height, GREY, 0.12);
    }
    for (const { top } of this.inSight([...lanes.lanes, ...lanes.tracks])) {
      picture.path(
        'rules',
        [0, picture.width],
        [top - scroll + 0.5, top - scroll + 0.5],
        GREY,
        0.15
      );
    }
    for (const row of this.rowsInSight()) {
      this.paintRow(picture, row);
    }
    for (const band of this.inSight(lanes.tracks)) {
      const placed = { ...band, top: band.top - scroll };
      paintTrack(picture, this.store, band.track, placed, ns => this.x(ns));
    }
    onTracks();
    this.paintJoins(picture);
    this.paintMarks(picture);
  }

  inSight<Some extends Band>(bands: Some[]): Some[] {
    const { scrollTop, clientHeight } = this.lanes.node;
    return bands.filter(
      ({ top, height }) => top + height > scrollTop && top < scrollTop + clientHeight
    );
  }

  rowsInSight(): number[] {
    const bands = [...this.lanes.rows].map(([row, top]) => ({ row, top, height: ROW_PX }));
    return this.inSight(bands).map(({ row }) => row);
  }

  /** The bar under the point, or else one within a few pixels, since many are hairlines. */
  hit({ x, y }: Point): Hit | null {
    const row = this.lanes.rowAt(y + this.lanes.node.scrollTop);
    let [best, nearest]: [Hit | null, number] = [null, HIT_SLACK_PX];
    for (const [hit, left, right] of row === undefined ? [] : this.barsOf(row)) {
      const distance = Math.max(left - x, x - right, 0);
      if (distance < nearest) {
        [best, nearest] = [hit, distance];
      }
    }
    return best;
  }

  explain(at: Point): Child[] | null {
    const { tr, trCount } = this.words;
    const hit = this.hit(at);
    if (hit) {
      const { span, name, left, right } = hit.layer.spot(hit.bar);
      const count = hit.layer.bars.number('count', hit.bar);
      if (count === 1) {
        const part = this.store.joinedWith(span)?.find(other => other.span === span);
        return [
          element('b', '', name),
          formatNs(right - left),
          part && element('div', '', part.text)
        ];
      }
      const busy = formatShare(1 - hit.layer.bars.number('idle', hit.bar) / (right - left || 1));
      const title = name
        ? trCount(
            '{count:,} span, merged; mostly {name}',
            '{count:,} spans, merged; mostly {name}',
            count,
            { name }
          )
        : trCount('{count:,} span, merged', '{count:,} spans, merged', count);
      return [
        element('b', '', title),
        tr('{time}, {busy} busy. Click to zoom in.', { time: formatNs(right - left), busy })
      ];
    }
    const y = at.y + this.lanes.node.scrollTop;
    const band = this.lanes.tracks.find(({ top, height }) => top <= y && y < top + height);
    const ns = this.viewport.at(at.x / this.width);
    const values = band?.track.curves.map(({ id, name, color }) => {
      const value = valueAt(this.store, id, ns);
      const text = isNaN(value) ? tr('not sampled') : formatValue(value, band.track.unit);
      return element('div', '', swatch(color), `${name} ${text}`);
    });
    return values
      ? [element('b', '', this.axis.moment(ns, this.viewport.length / 100)), ...values]
      : null;
  }

  x(ns: number): number {
    return this.viewport.share(ns) * this.width;
  }

  /** Where a value of the first track is drawn. */
  level(value: number): number {
    const [band] = this.lanes.tracks;
    return band
      ? band.top - this.lanes.node.scrollTop + depthOf(value, band.track, band.height)
      : 0;
  }

  private y(row: number): number {
    return this.lanes.topOf(row) - this.lanes.node.scrollTop;
  }

  private *barsOf(row: number): Generator<[Hit, number, number]> {
    for (const [layer, stretch] of this.store.pieces('rows', row)) {
      const start = Math.max(stretch[0], this.viewport.start);
      const end = Math.min(stretch[1], this.viewport.end);
      for (const bar of start < end ? (layer.byRow.get(row) ?? []) : []) {
        const left = layer.bars.number('left', bar);
        const right = left + layer.bars.number('width', bar);
        if (right >= start && left <= end) {
          yield [{ layer, bar }, this.x(Math.max(left, start)), this.x(Math.min(right, end))];
        }
      }
    }
  }

  private paintRow(picture: Picture, row: number): void {
    const top = this.y(row);
    const { sought, path } = this.marks;
    const isNumbered = this.lanes.laneOf(row)?.is_numbered;
    let dimmedUpTo = -Infinity;
    for (const [{ layer, bar }, left, right] of this.barsOf(row)) {
      const { bars } = layer;
      const [width, count, name] = [
        right - left,
        bars.number('count', bar),
        this.words.shownName(bars.text('name', bar))
      ];
      const isSearched = bars.has('marked') || sought !== '';
      const isFound = bars.has('marked') ? bars.number('marked', bar) > 0 : contains(name, sought);
      // A search decides what stands out, even while the path is shown.
      const isMarked =
        isSearched || !path || row < 0
          ? isFound
          : layer.path?.step === path.step && bars.number('on_path', bar) > 0;
      const stands = isMarked && isSearched;
      const density = 1 - bars.number('idle', bar) / (bars.number('width', bar) || 1);
      // A bar is paler where less of it is busy, or a row of hairlines would pass for a busy one.
      const solidity = stands ? 1 : 0.35 + 0.65 * density * Math.min(1, width + 0.35);
      const alpha = Math.min(1, solidity) * (isMarked ? 1 : 0.18);
      const edge = left + Math.max(width - Math.min(1, width / 5), stands ? 2 : 1);
      // Dimmed hairlines that share a pixel would add up to a bright one.
      if (!isMarked && right < dimmedUpTo) {
        continue;
      }
      dimmedUpTo = isMarked ? dimmedUpTo : edge;
      const inset = count > 1 ? 2.5 : 0;
      const color = bars.text('color', bar);
      picture.box(
        left,
        top + inset,
        edge,
        top + ROW_PX - 1 - inset,
        color,
        alpha,
        isMarked && count > 1 && width > 4
      );
      const isBrief = isNumbered && width - 7 < lettersIn(name) * LETTER_PX;
      const text = isBrief ? (/\d+/.exec(name)?.[0] ?? '') : name;
      if (count === 1 && width > (isBrief ? text.length * LETTER_PX + 4 : 30)) {
        const room = isBrief ? Infinity : width - 7;
        picture.label(left + 3, top + ROW_PX / 2, text, room, isMarked ? undefined : GREY);
      }
    }
  }

  private paintJoins(picture: Picture): void {
    const placing: Placing = {
      x: ns => clamp(this.x(ns), -FAR_PX, FAR_PX),
      y: row => (this.lanes.rows.has(row) ? this.y(row) : undefined)
    };
    for (const parts of this.store.joins()) {
      const isChosen = parts.some(({ span }) => span === this.marks.selected?.span);
      paintJoin(picture, parts, placing, isChosen);
    }
  }

  private paintMarks(picture: Picture): void {
    const { selected, arrows, stretch } = this.marks;
    const far = (ns: number): number => clamp(this.x(ns), -FAR_PX, FAR_PX);
    if (stretch) {
      const [left, right] = [far(stretch[0]), far(stretch[1])];
      picture.path(
        'areas',
        [left, right, right, left],
        [0, 0, picture.height, picture.height],
        ACCENT,
        0.12
      );
      picture.outline(left, -2, right, picture.height + 2, ACCENT, 1);
    }
    for (const spot of new Set([...arrows.flat(), ...(selected ? [selected] : [])])) {
      const [left, top] = [far(spot.left), this.y(spot.row)];
      const right = Math.max(far(spot.right), left + 1);
      if (right > 0 && left < picture.width) {
        picture.outline(
          left,
          top,
          right,
          top + ROW_PX - 1,
          picture.ink,
          spot.span === selected?.span ? 2 : 1
        );
      }
    }
    for (const [host, device] of arrows) {
      const from = {
        x: far(Math.min((host.left + host.right) / 2, device.left)),
        y: this.y(host.row) + ROW_PX - 1
      };
      const to = { x: far(device.left), y: this.y(device.row) };
      picture.path('lines', [from.x, to.x], [from.y, to.y], picture.ink, 0.85, 1.3);
      picture.arrowHead(from, to, picture.ink, 8);
    }
  }
}
