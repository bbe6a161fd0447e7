import { type Child, element, note, titled } from './dom';
import type { TablePanel } from './payload';

const LONGEST_UNBROKEN = 14;

export function cellClass(text: string, isFigure = false): string {
  return isFigure ? 'asc-figure' : text.length <= LONGEST_UNBROKEN ? 'asc-brief' : '';
}

export function tableNodes(table: TablePanel, title = ''): Child[] {
  const row = (tag: 'th' | 'td', cells: string[]): HTMLElement => {
    const nodes = cells.map((cell, at) => element(tag, cellClass(cell, table.figures[at]), cell));
    return titled(element('tr', '', ...nodes), cells[0] ?? '');
  };
  const head = element('thead', '', row('th', table.columns));
  const body = element('tbody', '', ...table.rows.map(cells => row('td', cells)));
  return [
    title && element('div', 'asc-title', title),
    table.rows.length > 0 &&
      element('div', 'asc-scroll', element('table', 'asc-table', head, body)),
    table.note && note(table.note)
  ];
}
