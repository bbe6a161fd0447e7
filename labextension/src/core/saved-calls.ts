/**
 * Answers, from what an output saved, what the live drill-down and rankings ask of Python.
 * asc_notebook/views/drilldown/saved.py writes the tables and says what they hold.
 */
import { savedTables, Table } from './columns';
import type { Focus } from './link';
import type { CallsSide, Grouping } from './payload';
import { passesFilter } from './search';

export type Level = 'type' | 'shape' | Grouping;

/** Some calls of one kind. Without a time, they have a `timed` of 0 and a `total` of 0. */
export interface Sum {
  kind: number;
  count: number;
  timed: number;
  total: number;
  longest: number;
  /** Their row in the `layers` table, if they all lie in one layer. */
  layer?: number;
}

/** A row of the `calls` table, and how much of its time counts. */
export interface Call {
  row: number;
  time: number;
}

/** What belongs to a focus. The sums count every call, also those that were not saved singly. */
export interface Part {
  sums: Sum[];
  calls: Call[];
  /** The number of types, where the sums merge some of them. */
  types?: number;
}

/** The calls of one group, type or shape. An unknown time is NaN. */
export interface Total {
  name: string;
  color: string;
  /** Whether it stands for all the types or shapes for which there was no room. */
  isRest: boolean;
  count: number;
  total: number;
  mean: number;
  longest: number;
  share: number;
}

// A kind whose `lost` is at least this was saved without its words, its shape or its type.
const LOST = { words: 1, shape: 2, type: 3 };

/** A profile's kernels, or its host operators. */
export class Side {
  readonly calls: Table;
  readonly kinds: Table;

  constructor(
    readonly about: Omit<CallsSide, 'tables'>,
    private readonly tables: Record<string, Table>
  ) {
    [this.calls, this.kinds] = [this.table('calls'), this.table('kinds')];
  }

  get isComplete(): boolean {
    return this.about.is_complete;
  }

  whole(): Part {
    return this.part(this.table('by_whole'), id => id === 0, 'whole');
  }

  /** Null if the output does not hold enough to tell. */
  partOf(focus: Focus): Part | null {
    switch (focus.on) {
      case 'stretch':
        return this.stretch(focus.start, focus.end);
      case 'line': {
        const line = this.find('lines', { file: focus.file, line: focus.line });
        if (line < 0) {
          return this.about.has_every_line ? { sums: [], calls: [] } : null;
        }
        return this.part(this.table('by_line'), id => id === line, 'line');
      }
      case 'node':
        return this.branch('node', focus.node);
      case 'frame':
        return focus.on_host === this.about.on_host ? this.branch('frame', focus.frame) : null;
      default:
        return null;
    }
  }

  /** The same calls in sums that each lie in one group. Null if the output does not hold those. */
  divided(part: Part, by: Grouping, isWhole: boolean): Part | null {
    if (by === 'layer' && isWhole && !this.isComplete) {
      const table = this.table('by_layer');
      const sums = savedSums(table, () => true);
      return {
        ...part,
        sums: sums.map((sum, row) => ({ ...sum, layer: table.number('part', row) }))
      };
    }
    return part.sums.every(sum => this.nameOf(sum, by)) ? part : null;
  }

  /** One group of a part that was `divided`. */
  inGroup({ sums, calls }: Part, by: Grouping, name: string): Part {
    const fits = (sum: Sum): boolean => this.nameOf(sum, by) === name;
    return { sums: sums.filter(fits), calls: calls.filter(call => this.sumsOf([call]).some(fits)) };
  }

  /** The first row of a table that has these values, or -1. */
  find(table: string, wanted: Record<string, number | string>): number {
    const [rows, values] = [this.table(table), Object.entries(wanted)];
    return rows.rows().findIndex(row => values.every(([n, v]) => rows.columns[n]?.[row] === v));
  }

  table(name: string): Table {
    return this.tables[name] ?? new Table();
  }

  /** One of the texts of a call's kind. */
  word(column: string, row: number): string {
    const kind = this.calls.number('kind', row);
    return this.kinds.text(column === 'name' && this.isPause(kind) ? 'type' : column, kind);
  }

  /** A pause is time outside operators. Only a stretch has any. */
  isPause(kind: number): boolean {
    return this.kinds.number('pause', kind) > 0;
  }

  /** The calls that match the filter and lie on a path of a type and perhaps a shape. */
  narrowed({ sums, calls }: Part, filter: string, [type, shape]: string[]): Part {
    const { kinds } = this;
    const fits = kinds
      .rows()
      .map(
        kind =>
          (type === undefined || kinds.text('type', kind) === type) &&
          (shape === undefined || kinds.text('shape', kind) === shape) &&
          passesFilter(this.words(kind), filter)
      );
    return {
      sums: sums.filter(({ kind }) => fits[kind]),
      calls: calls.filter(({ row }) => fits[this.calls.number('kind', row)])
    };
  }

  /** How many calls the filter does not match, but might if they had kept all their words. */
  unsearchable({ sums }: Part, filter: string): number {
    const isDoubtful = ({ kind }: Sum): boolean =>
      this.kinds.number('lost', kind) >= LOST.words && !passesFilter(this.words(kind), filter);
    return countOf(sums.filter(sum => !this.isPause(sum.kind) && isDoubtful(sum)));
  }

  /** Whether the calls on a path may be among those that were summed up as a rest. */
  hasRest({ sums }: Part, [type, shape]: string[]): boolean {
    return sums.some(({ kind }) => {
      const lost = this.kinds.number('lost', kind);
      const isOfType = this.kinds.text('type', kind) === type;
      return lost >= LOST.type || (lost >= LOST.shape && isOfType && shape !== undefined);
    });
  }

  /** Largest first, with the rest at the end. */
  totals({ sums }: Part, level: Level): Total[] {
    const merged = new Map<string, Sum>();
    for (const sum of sums) {
      const name = this.nameOf(sum, level);
      const other = merged.get(name);
      merged.set(name, other ? added(other, sum) : sum);
    }
    const all = sums.reduce((ns, { total }) => ns + total, 0);
    const isGroup = level !== 'type' && level !== 'shape';
    const rows = [...merged].map(([name, { kind, count, timed, total, longest }]) => ({
      name,
      color: isGroup ? '' : this.kinds.text('color', kind),
      isRest: !isGroup && this.kinds.number('lost', kind) >= LOST[level],
      count,
      total: timed ? total : NaN,
      mean: total / timed,
      longest: timed ? longest : NaN,
      share: timed ? total / all : NaN
    }));
    const rank = (row: Total): number => (row.isRest ? -2 : row.total >= 0 ? row.total : -1);
    return rows.sort((one, other) => rank(other) - rank(one) || (one.name < other.name ? -1 : 1));
  }

  /** It is empty for a group that was given up to save room. */
  private nameOf({ kind, layer = -1 }: Sum, level: Level): string {
    return level === 'layer'
      ? this.table('layers').text('name', layer)
      : this.kinds.text(level, kind);
  }

  /** A label such as "(other shapes)" is ours, and no word of the calls behind it. */
  private words(kind: number): (column: string) => string {
    const lost = this.isPause(kind) ? LOST.shape : 0;
    const level = Math.max(lost, this.kinds.number('lost', kind));
    return column =>
      (column === 'type' || column === 'shape') && level >= LOST[column]
        ? ''
        : this.kinds.text(column, kind);
  }

  /** Nodes and frames are numbered in preorder, so a branch is a run of numbers. */
  private branch(tree: 'node' | 'frame', root: number): Part | null {
    const after = this.table(`${tree}s`).number('after', this.find(`${tree}s`, { id: root }));
    const holds = (id: number): boolean => root <= id && id < after;
    return Number.isNaN(after) ? null : this.part(this.table(`by_${tree}`), holds, tree);
  }

  private part(totals: Table, holds: (id: number) => boolean, column: string): Part {
    const calls = this.callsWhere(column, holds);
    return { calls, sums: this.isComplete ? this.sumsOf(calls) : savedSums(totals, holds) };
  }

  private callsWhere(column: string, holds: (id: number) => boolean): Call[] {
    return this.calls
      .rows()
      .filter(row => holds(this.calls.number(column, row)))
      .map(row => ({ row, time: this.calls.number('time', row) }));
  }

  private stretch(from: number, to: number): Part | null {
    const [start, end] = [Math.floor(from), Math.ceil(to)];
    const step = this.find('steps', { left: start, right: end });
    // As `Calls.in_stretch` in Python: a step has its own kernels, wherever they ran.
    const id = this.table('steps').number('step', step);
    const calls =
      step < 0 || this.about.on_host
        ? this.within(start, end)
        : this.callsWhere('step', own => own === id);
    if (this.isComplete) {
      return { calls, sums: this.sumsOf(calls) };
    }
    if (step < 0) {
      return null;
    }
    const sums = savedSums(this.table('by_step'), id => id === step);
    return { calls, sums, types: this.table('steps').number('types', step) };
  }

  /** As `Calls.within` in Python: each call counts for the part of it that lies inside. */
  private within(start: number, end: number): Call[] {
    const { calls } = this;
    const inside = new Map<number, number>();
    for (let row = 0; row < calls.length; row++) {
      const [left, duration] = [calls.number('start', row), calls.number('duration', row)];
      if (left < end && left + Math.max(duration || 0, 1) > start) {
        inside.set(row, Math.min(left + duration, end) - Math.max(left, start));
      }
    }
    const cut = [...inside].map(([row, time]) => ({ row, time }));
    if (!this.about.on_host) {
      return cut;
    }
    if (!this.isComplete) {
      // The self time of a part of a call cannot be known without all the calls inside it.
      return cut
        .filter(({ row, time }) => time === calls.number('duration', row))
        .map(({ row }) => ({ row, time: calls.number('time', row) }));
    }
    for (const { row, time } of cut) {
      const parent = calls.number('parent', row);
      if (inside.has(parent)) {
        inside.set(parent, (inside.get(parent) ?? 0) - (time || 0));
      }
    }
    return [...inside].map(([row, time]) => ({ row, time: Math.max(time, 0) }));
  }

  private sumsOf(calls: Call[]): Sum[] {
    return calls.map(({ row, time }) => ({
      kind: this.calls.number('kind', row),
      count: 1,
      timed: Number.isNaN(time) ? 0 : 1,
      total: time || 0,
      longest: time || 0,
      layer: this.calls.number('layer', row)
    }));
  }
}

function savedSums(table: Table, holds: (id: number) => boolean): Sum[] {
  return table
    .rows()
    .filter(row => holds(table.number('part', row)))
    .map(row => ({
      kind: table.number('kind', row),
      count: table.number('count', row),
      timed: table.number('count', row) - table.number('untimed', row),
      total: table.number('total', row),
      longest: table.number('longest', row)
    }));
}

function added(one: Sum, other: Sum): Sum {
  return {
    kind: one.kind,
    count: one.count + other.count,
    timed: one.timed + other.timed,
    total: one.total + other.total,
    longest: Math.max(one.longest, other.longest)
  };
}

export function countOf(sums: Sum[]): number {
  return sums.reduce((calls, { count }) => calls + count, 0);
}

/** The side and the row of the call that a span of the timeline stands for, if it was saved. */
export function callAt(sides: Side[], span: number): [Side, number] | undefined {
  return sides
    .map((side): [Side, number] => [side, side.find('calls', { span })])
    .find(([, row]) => row >= 0);
}

export function savedSides(sides: CallsSide[]): Promise<Side[]> {
  return Promise.all(sides.map(async side => new Side(side, await savedTables(side.tables))));
}
