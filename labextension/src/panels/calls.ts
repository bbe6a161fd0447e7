/** A report's drill-down: tables worked out in advance, from type to shape to single call. */
import { savedTables, Table } from '../core/columns';
import type { Context, PanelView } from '../core/context';
import { button, choice, element, fill, note, titled } from '../core/dom';
import type { CallsPanel, CallsSide } from '../core/payload';
import { hasEveryWord } from '../core/search';
import { cellClass } from '../core/table';
import { formatCount, formatNs, formatShare } from '../core/units';

/** A column's title, its name in the table, and its format if it holds figures. */
type Column = [string, string, ((value: number) => string)?];

const TOTALS: Column[] = [
  ['Calls', 'count', formatCount],
  ['Total', 'total', formatNs],
  ['Mean', 'mean', formatNs],
  ['Longest', 'longest', formatNs],
  ['Share', 'share', formatShare]
];
const CALLS: Column[] = [
  ['Call', 'name'],
  ['Ran on', 'unit'],
  ['Called from', 'caller'],
  ['Step', 'step', String],
  ['Start', 'start', formatNs],
  ['Time', 'time', formatNs]
];
const LEVELS: { table: string; columns: Column[] }[] = [
  { table: 'types', columns: [['Type', 'name'], ...TOTALS] },
  { table: 'shapes', columns: [['Input shapes', 'name'], ...TOTALS] },
  { table: 'calls', columns: CALLS }
];

class CallBrowser {
  readonly node: HTMLElement;
  private readonly trail = element('span', 'asc-trail');
  private readonly filter = element('input', 'asc-search');
  private readonly body = element('div', 'asc-scroll');
  /** The row chosen at each level so far. */
  private path: number[] = [];
  private order: { column: string; sign: number } | null = null;

  constructor(
    private readonly side: CallsSide,
    private readonly tables: Record<string, Table>,
    private readonly context: Context
  ) {
    this.filter.placeholder = this.filter.ariaLabel = 'Filter';
    this.filter.addEventListener('input', () => this.draw());
    const help = context.has('time') ? ', and a call to see it on the timeline.' : '.';
    const hint = note(`Click a row to open it${help} ${side.note}`);
    const bar = element('div', 'asc-bar', this.filter, this.trail);
    this.node = element('div', 'asc-calls', bar, this.body, hint);
    this.draw();
  }

  private tableAt(level: number): Table {
    return this.tables[LEVELS[level]?.table ?? ''] ?? new Table();
  }

  private goTo(path: number[]): void {
    [this.path, this.order, this.filter.value] = [path, null, ''];
    this.draw();
  }

  private draw(): void {
    const names = this.path.map((row, level) => this.tableAt(level).text('name', row));
    const crumbs = ['All types', ...names].flatMap((name, level) => [
      level > 0 && ' › ',
      button('asc-action', name, () => this.goTo(this.path.slice(0, level)))
    ]);
    fill(this.trail, ...crumbs);
    const table = this.tableAt(this.path.length);
    const columns = (LEVELS[this.path.length]?.columns ?? []).filter(
      ([, name, format]) => format ?? table.rows().some(row => table.text(name, row))
    );
    const head = element('tr', '', ...columns.map(column => this.heading(column)));
    const rows = this.shownRows(table, columns).map(row => this.row(table, row, columns));
    const content = [element('thead', '', head), element('tbody', '', ...rows)];
    fill(this.body, element('table', 'asc-table', ...content));
  }

  private shownRows(table: Table, columns: Column[]): number[] {
    const texts = columns.filter(([, , format]) => !format).map(([, name]) => name);
    const rows = table.rows().filter(row => {
      if (this.path.length && table.number('parent', row) !== this.path.at(-1)) {
        return false;
      }
      const cells = texts.map(name => table.text(name, row));
      return hasEveryWord(cells, this.filter.value);
    });
    if (!this.order) {
      return rows;
    }
    const { column, sign } = this.order;
    const difference = (one: number, other: number): number =>
      texts.includes(column)
        ? table.text(column, one).localeCompare(table.text(column, other))
        : table.number(column, one) - table.number(column, other) || 0;
    return rows.sort((one, other) => sign * difference(one, other));
  }

  private heading([title, column, format]: Column): HTMLElement {
    const sign = this.order?.column === column ? this.order.sign : 0;
    const sort = (): void => {
      this.order = { column, sign: sign ? -sign : format ? -1 : 1 };
      this.draw();
    };
    const label = title + (sign ? (sign > 0 ? ' ▴' : ' ▾') : '');
    return element('th', format ? 'asc-figure' : '', button('', label, sort));
  }

  private row(table: Table, row: number, columns: Column[]): HTMLElement {
    const cells = columns.map(([, name, format], at) => {
      if (format) {
        const value = table.number(name, row);
        return element('td', 'asc-figure', Number.isNaN(value) ? 'n/a' : format(value));
      }
      const text = table.text(name, row);
      // The first cell is a button, so that the keyboard reaches the row. The row hears its click.
      return titled(
        element('td', cellClass(text), at ? text : button('', text, () => undefined)),
        text
      );
    });
    const node = element('tr', '', ...cells);
    node.addEventListener('click', () => void this.open(table, row));
    return node;
  }

  private async open(table: Table, row: number): Promise<void> {
    if (this.path.length < LEVELS.length - 1) {
      this.goTo([...this.path, row]);
      return;
    }
    const start = this.side.zero_ns + table.number('start', row);
    const end = start + table.number('duration', row);
    if (!Number.isNaN(end)) {
      (await this.context.go('time'))?.showStretch?.(start, end);
    }
  }
}

export async function callsView(panel: CallsPanel, context: Context): Promise<PanelView> {
  const browsers = await Promise.all(
    panel.sides.map(async side => new CallBrowser(side, await savedTables(side.tables), context))
  );
  const body = element('div', '', browsers[0]?.node);
  const names = panel.sides.map(side => side.name);
  const sides = choice(names, 0, at => fill(body, browsers[at]?.node));
  return { node: element('div', '', element('div', 'asc-bar', sides), body) };
}
