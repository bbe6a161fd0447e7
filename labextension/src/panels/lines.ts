/** The source, with a heat bar for each thing that a line cost. */
import { type Context, drillDown, type PanelView } from '../core/context';
import { element, note, styled, titled } from '../core/dom';
import { rove } from '../keyboard/keys';
import type { HeatCell, LinesPanel } from '../core/payload';
import { spaced } from '../core/words';
import { rankNode, section } from '../timeline/inspector';

function finerNode(
  { text, rankings }: NonNullable<LinesPanel['finer']>,
  context: Context
): HTMLElement {
  const { tr, shownName } = context.words;
  const sections = rankings.map(({ title, call, by, rows, more }) => {
    const entries = rows.map(row => {
      const { name } = row;
      return by && context.has('operators')
        ? titled(
            rankNode(context.words, row, () => drillDown(context, { on: 'group', by, name })),
            tr('{name}: show its types', { name: shownName(name) })
          )
        : titled(rankNode(context.words, row), shownName(name));
    });
    const rest = more > 0 && spaced(tr('and {more} more:', { more }));
    return section(
      title,
      ...entries,
      element('div', 'asc-faint', rest, element('code', 'asc-code', call))
    );
  });
  return element(
    'div',
    'asc-finer',
    element('div', '', text),
    element('div', 'asc-sections', ...sections)
  );
}

export function linesView(panel: LinesPanel, context: Context): PanelView {
  const rows = new Map<string, HTMLElement>();

  function heat(cells: HeatCell[]): HTMLElement {
    const figures = panel.measures.map(({ color }, at) => {
      const [text, length] = cells[at] ?? ['', 0];
      const bar = { width: `${length * 100}%`, backgroundColor: color };
      return element('span', 'asc-heat', length > 0 && styled(element('i', ''), bar), text);
    });
    return element('span', 'asc-heats', ...figures);
  }

  function choose(key: string): HTMLElement | undefined {
    rows.forEach((row, other) => row.classList.toggle('asc-chosen', other === key));
    return rows.get(key);
  }

  function fileNodes({ name, has_text, lines }: LinesPanel['files'][number]): HTMLElement[] {
    const headings = panel.measures.map(measure => element('span', 'asc-heat', measure.name));
    const head = element(
      'div',
      'asc-line asc-line-head',
      titled(element('b', 'asc-code', name), name),
      element('span', 'asc-heats', ...headings)
    );
    const body = lines.map(({ number, text, cells }, at) => {
      const key = `${name}:${number}`;
      const code = has_text ? text : `${name.split(/[\\/]/).pop() ?? ''}:${number}`;
      const row = element(
        cells.length ? 'button' : 'div',
        'asc-line',
        element('span', 'asc-number', String(number)),
        titled(element('span', 'asc-code', code), has_text ? text.trim() : key),
        cells.length > 0 && heat(cells)
      );
      row.classList.toggle(
        'asc-after-gap',
        has_text && number > (lines[at - 1]?.number ?? number) + 1
      );
      if (cells.length) {
        rows.set(key, row);
        row.addEventListener('click', () => {
          choose(key);
          drillDown(context, { on: 'line', file: name, line: number });
        });
      }
      return row;
    });
    return [head, ...body];
  }

  const rest = element(
    'span',
    'asc-code asc-faint',
    context.words.tr('Other lines, and operators without one')
  );
  const list = element(
    'div',
    'asc-lines asc-scroll',
    ...panel.files.flatMap(fileNodes),
    panel.rest.length > 0 && element('div', 'asc-line asc-line-rest', rest, heat(panel.rest))
  );
  let opening = rows.get(panel.heaviest ?? '');
  const stopAt = rove([...rows.values()], ['arrowup', 'arrowdown']);
  stopAt(opening);

  function showLine(file: string, line: number): void {
    const row = choose(`${file}:${line}`);
    row?.scrollIntoView({ block: 'nearest' });
    row?.focus({ preventScroll: true });
  }

  /** A long file opens on its heaviest line. Only the list scrolls, not the notebook. */
  function shown(): void {
    const [row, view] = [opening?.getBoundingClientRect(), list.getBoundingClientRect()];
    if (row && row.bottom > view.bottom) {
      list.scrollTop += row.top - view.top - view.height / 2;
    }
    opening = undefined;
  }

  return {
    node: element(
      'div',
      '',
      list,
      note(panel.note),
      panel.finer && finerNode(panel.finer, context)
    ),
    shown,
    showLine
  };
}
