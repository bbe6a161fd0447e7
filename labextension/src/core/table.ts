/** A result's table. Its headings sort it, and its last row opens the rows that are folded away. */
import { savedTable } from './columns';
import { button, type Child, element, fill, note, titled } from './dom';
import { sortedRows } from './ordering';
import type { TablePanel } from './payload';
import type { Words } from './words';

const LONGEST_UNBROKEN = 14;
// An output of release 0.1.0 has such a row, but not the rows that it stands for.
const BARE_REST = /^\(([\d,]+) more\)$/;

export function cellClass(text: string, isFigure = false): string {
  return isFigure ? 'asc-figure' : text.length <= LONGEST_UNBROKEN ? 'asc-brief' : '';
}

export function tableNodes(words: Words, table: TablePanel, title = ''): Child[] {
  return [
    title && element('div', 'asc-title', title),
    ...(table.rows.length ? new TableView(words, table).nodes : []),
    table.note && note(table.note)
  ];
}

class TableView {
  readonly nodes: HTMLElement[];
  private readonly headings: HTMLElement[];
  private readonly body = element('tbody', '');
  private readonly status = note('');
  private readonly toggle = button('asc-more', '', () => this.toggled());
  private readonly sums: HTMLElement[];
  /** The rows that show at first, and the one that stands for all others. */
  private readonly first: string[][];
  private readonly rest: string[];
  private readonly folded: number;
  private whole: Promise<string[][]> | null = null;
  private isOpen = false;
  private order: { column: number; sign: number } | null = null;

  constructor(
    private readonly words: Words,
    private readonly table: TablePanel
  ) {
    const { fold, rows, columns } = table;
    const last = rows.at(-1) ?? [];
    const bare = fold ? null : BARE_REST.exec(last[0] ?? '');
    const hasRow = fold?.has_row ?? Boolean(bare);
    this.folded = fold?.count ?? Number(bare?.[1]?.replaceAll(',', '') ?? 0);
    this.first = hasRow ? rows.slice(0, -1) : rows;
    this.rest = hasRow ? last : [words.tr('({count:,} more)', { count: this.folded })];
    this.headings = columns.map((name, at) =>
      this.cell('th', name, at, name && rows.length > 1 ? this.sorter(name, at) : name)
    );
    this.sums = columns.slice(1).map((_, at) => this.cell('td', '', at + 1));
    const head = element('thead', '', element('tr', '', ...this.headings));
    const foot = element('tr', '', element('td', 'asc-brief', this.toggle), ...this.sums);
    const parts = [head, this.body, this.folded > 0 && element('tfoot', '', foot)];
    this.status.role = 'status';
    this.nodes = [
      element('div', 'asc-scroll', element('table', 'asc-table', ...parts)),
      this.status
    ];
    this.draw(this.first);
  }

  private cell(tag: 'th' | 'td', text: string, column: number, content: Child = text): HTMLElement {
    return element(tag, cellClass(text, this.table.figures[column]), content);
  }

  /** A third click restores the table's own order. */
  private sorter(name: string, column: number): HTMLElement {
    const firstSign = this.table.figures[column] ? -1 : 1;
    const sort = (): Promise<void> => {
      const sign = this.order?.column === column ? this.order.sign : 0;
      this.order = sign === -firstSign ? null : { column, sign: sign ? -sign : firstSign };
      // The largest of the first rows would pass for the largest of all.
      this.isOpen = true;
      return this.update();
    };
    return titled(
      button('asc-sort', name, sort),
      this.words.tr('Sort by {column}', { column: name })
    );
  }

  private toggled(): Promise<void> {
    this.isOpen = !this.isOpen;
    this.order = null;
    return this.update();
  }

  private async update(): Promise<void> {
    const whole = await (this.whole ??= this.unfolded());
    const { order, table } = this;
    const rows = this.isOpen ? whole : this.first;
    this.draw(
      order
        ? sortedRows(rows, order.column, order.sign, table.figures[order.column] ?? false)
        : rows
    );
  }

  private async unfolded(): Promise<string[][]> {
    const { fold, columns } = this.table;
    const saved = await savedTable(fold?.rows ?? {});
    const placed = [
      ...this.first.map((cells, at) => ({ cells, place: fold?.places[at] ?? at })),
      ...saved.rows().map(row => ({
        cells: columns.map((_, at) => saved.text(String(at), row)),
        place: saved.number('place', row)
      }))
    ];
    return placed.sort((one, other) => one.place - other.place).map(({ cells }) => cells);
  }

  private draw(rows: string[][]): void {
    const drawn = rows.map(cells => {
      const nodes = cells.map((text, at) => this.cell('td', text, at));
      return titled(element('tr', '', ...nodes), cells[0] ?? '');
    });
    fill(this.body, ...drawn);
    this.headings.forEach((heading, at) => {
      const sign = this.order?.column === at ? this.order.sign : 0;
      heading.ariaSort = sign ? (sign > 0 ? 'ascending' : 'descending') : null;
    });
    // The sums are of the folded rows, so they stay until one of those shows.
    const isSummed = rows.length === this.first.length;
    fill(this.toggle, isSummed ? this.rest[0] : this.words.tr('Show fewer'));
    this.toggle.ariaExpanded = String(this.isOpen);
    this.sums.forEach((node, at) => fill(node, isSummed && this.rest[at + 1]));
    const all = this.first.length + this.folded;
    this.status.hidden = !this.isOpen || rows.length === all;
    this.status.textContent = this.status.hidden
      ? ''
      : this.words.trCount(
          'This output holds {held:,} of the {count:,} row. The others are left out, also when you sort.',
          'This output holds {held:,} of the {count:,} rows. The others are left out, also when you sort.',
          all,
          { held: rows.length }
        );
  }
}
