/** Ties together the parts that several ranks have in one collective. */
import { Table } from '../core/columns';
import type { Picture } from '../core/picture';
import { ROW_PX } from './lanes';

// These two are as in Python's `palette`.
const LATE = '#e53935';
const WAITING_ALPHA = 0.6;
// Lines through collectives that are too short to see would only hide the rest.
const NARROWEST_PX = 3;

/** One rank's part. See `join_table` in asc_notebook/views/cluster/timeline.py. */
export interface Part {
  span: number;
  row: number;
  left: number;
  right: number;
  /** When the last loaded rank arrived. */
  meeting: number;
  waiting: number;
  isLate: boolean;
  /** How long it waited, and for whom. */
  text: string;
}

export class Joins {
  /** Each collective's parts, from the top down. */
  readonly all: Part[][];
  private readonly bySpan = new Map<number, Part[]>();

  constructor(table = new Table()) {
    const part = (at: number): Part => {
      const number = (column: string): number => table.number(column, at);
      return {
        span: number('span'),
        row: number('row'),
        left: number('left'),
        right: number('left') + number('width'),
        meeting: number('left') + number('lead'),
        waiting: number('waiting'),
        isLate: number('is_late') > 0,
        text: table.text('text', at)
      };
    };
    this.all = [...table.grouped('collective').values()].map(rows => rows.map(part));
    this.all.forEach(parts => parts.forEach(({ span }) => this.bySpan.set(span, parts)));
  }

  /** All parts of the collective that a span is one of. */
  around(span: number): Part[] | undefined {
    return this.bySpan.get(span);
  }
}

export interface Placing {
  x(ns: number): number;
  /** The top of a row, or undefined if it is folded away. */
  y(row: number): number | undefined;
}

export function paintJoin(picture: Picture, parts: Part[], at: Placing, isChosen: boolean): void {
  const isSeen = ({ left, right }: Part): boolean =>
    at.x(right) > 0 && at.x(left) < picture.width && at.x(right) - at.x(left) >= NARROWEST_PX;
  if (!isChosen && !parts.some(isSeen)) {
    return;
  }
  const [xs, ys]: [number[], number[]] = [[], []];
  for (const { row, left, right, meeting, waiting, isLate } of parts) {
    const top = at.y(row);
    if (top === undefined) {
      continue;
    }
    const [x, y, bottom] = [at.x(meeting), top + ROW_PX / 2 - 0.5, top + ROW_PX - 1];
    if (waiting > 0 && at.x(left + waiting) > 0 && at.x(left) < picture.width) {
      picture.box(at.x(left), top, at.x(left + waiting), bottom, 'white', WAITING_ALPHA);
    }
    if (isChosen) {
      picture.outline(at.x(left), top, at.x(right), bottom, picture.ink, 1);
    }
    if (isLate || parts.length > 1) {
      const [wide, tall] = isLate ? [5, 7] : [3, 3];
      const color = isLate ? LATE : picture.ink;
      picture.path('areas', [x - wide, x, x + wide, x], [y, y - tall, y, y + tall], color);
    }
    xs.push(x);
    ys.push(y);
  }
  if (xs.length > 1) {
    picture.path('lines', xs, ys, picture.ink, isChosen ? 1 : 0.6, isChosen ? 2 : 1);
  }
}
