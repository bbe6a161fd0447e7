/** Reads the tables that asc_notebook/views/core/columns.py writes. */
import { unpack, unpackText } from './packing';
import type { SavedColumn, SavedTable } from './payload';

type Numbers = Float64Array | Int32Array;

export interface SentColumn {
  type: SavedColumn['type'];
  buffer: number;
  texts: unknown[] | null;
}

export class Table {
  readonly length: number;

  constructor(readonly columns: Record<string, Numbers | unknown[]> = {}) {
    this.length = Object.values(columns)[0]?.length ?? 0;
  }

  has(column: string): boolean {
    return column in this.columns;
  }

  number(column: string, row: number): number {
    return (this.columns[column]?.[row] as number | undefined) ?? NaN;
  }

  text(column: string, row: number): string {
    return (this.columns[column]?.[row] as string | undefined) ?? '';
  }

  list(column: string, row: number): number[] {
    return (this.columns[column]?.[row] as number[] | undefined) ?? [];
  }

  rows(): number[] {
    return Array.from({ length: this.length }, (_, row) => row);
  }

  /** The rows for each value of a column. */
  grouped(column: string): Map<number, number[]> {
    const groups = new Map<number, number[]>();
    for (let row = 0; row < this.length; row++) {
      const key = this.number(column, row);
      (groups.get(key) ?? groups.set(key, []).get(key))?.push(row);
    }
    return groups;
  }
}

function column(type: string, bytes: Uint8Array, texts: unknown[] | null): Numbers | unknown[] {
  // A copy starts on a boundary, as typed arrays require.
  const { buffer } = bytes.slice();
  const numbers = type === 'float64' ? new Float64Array(buffer) : new Int32Array(buffer);
  return texts ? Array.from(numbers, code => texts[code] ?? '') : numbers;
}

async function savedColumn({ type, data, texts }: SavedColumn): Promise<Numbers | unknown[]> {
  const planes = await unpack(data);
  const size = type === 'float64' ? 8 : 4;
  const count = planes.length / size;
  const bytes = planes.map((_, at) => planes[(at % size) * count + Math.floor(at / size)] ?? 0);
  const listed = texts && (JSON.parse(await unpackText(texts)) as unknown[]);
  return column(type, bytes, listed === '' ? null : (listed ?? null));
}

async function mapped<From, To>(
  record: Record<string, From>,
  change: (value: From) => Promise<To>
): Promise<Record<string, To>> {
  const entries = Object.entries(record).map(
    async ([key, from]) => [key, await change(from)] as const
  );
  return Object.fromEntries(await Promise.all(entries));
}

export async function savedTable(table: SavedTable): Promise<Table> {
  return new Table(await mapped(table, savedColumn));
}

export function savedTables(tables: Record<string, SavedTable>): Promise<Record<string, Table>> {
  return mapped(tables, savedTable);
}

export function sentTable(table: Record<string, SentColumn>, buffers: Uint8Array[]): Table {
  const columns = Object.entries(table).map(
    ([name, { type, buffer, texts }]) =>
      [name, column(type, buffers[buffer] ?? new Uint8Array(), texts)] as const
  );
  return new Table(Object.fromEntries(columns));
}
