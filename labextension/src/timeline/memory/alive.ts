/** The list of what is alive at one moment. Its rows add up to the curve. */
import { button, type Child, element, fill, swatch, titled } from '../../core/dom';
import type { StackGrouping } from '../../core/payload';
import { formatBytes, formatShare } from '../../core/units';
import type { Words } from '../../core/words';
import { rove } from '../../keyboard/keys';
import type { Axis } from '../axis';
import { type Slice, sum } from './slice';
import { lifeText, shortName } from './words';

const FIRST_ROWS = 8;
const MORE_ROWS = 100;

/** One block, apart from the table that it came from. */
export interface Block {
  size: number;
  life: [number, number];
  /** Its layer in each grouping. */
  layers: number[];
}

export interface Listing {
  slice: Slice;
  point: number;
  groupings: StackGrouping[];
  grouping: number;
  axis: Axis;
  words: Words;
  /** Says that so many blocks had no room, and how to get them. */
  leftOut: (count: number) => string;
  chosen: () => Block | null;
  choose: (block: Block) => void;
}

export function isSameBlock(one: Block | null, other: Block): boolean {
  return JSON.stringify(one) === JSON.stringify(other);
}

export function aliveTable(listing: Listing): HTMLElement {
  const { slice, point, groupings, grouping, axis, words } = listing;
  const { tr, counted } = words;
  const { blocks } = slice;
  const { total, listed, unlisted, rests, excess } = slice.census(point);
  const text = (column: string) => (row: number) => {
    const value = blocks.text(column, row);
    return titled(element('td', 'asc-cut', value), value);
  };
  const place = (row: number): HTMLElement => {
    const [where, code] = [blocks.text('place', row), blocks.text('code', row)];
    const holder = blocks.text('holder', row);
    const name = shortName(where) || (holder && tr('(held by {holder})', { holder }));
    const cell = element(
      'td',
      'asc-cut asc-origin',
      name,
      code && element('code', 'asc-code', code)
    );
    return titled(cell, `${where || name}  ${code}`.trim());
  };
  const hasKinds = groupings.some(({ by }) => by === 'kind');
  const known: [string, boolean, (row: number) => HTMLElement][] = [
    [tr('Lifetime'), true, row => element('td', '', lifeText(words, slice.lifeOf(row), axis))],
    [tr('Shape'), blocks.has('tensor'), text('tensor')],
    [tr('Allocated at'), blocks.has('place') || blocks.has('holder'), place],
    [tr('Operator'), blocks.has('op'), text('op')],
    [tr('Module'), blocks.has('module'), text('module')],
    [tr('Kind'), hasKinds, text('kind')]
  ];
  const columns = known.filter(([, isKnown]) => isKnown);
  const figure = (content: Child): HTMLElement => element('td', 'asc-figure', content);
  const share = (size: number): HTMLElement => figure(formatShare(size / (total || 1)));
  const sized = (size: number, color?: string): HTMLElement =>
    titled(
      element('span', 'asc-sized', color && swatch(color), formatBytes(size)),
      counted(size, 'byte', 'bytes')
    );

  const sumRow = (label: Child, size: number, color?: string): HTMLElement => {
    const cell = element('td', 'asc-faint', label);
    cell.colSpan = columns.length;
    const row = element('tr', 'asc-sum', figure(sized(size, color)), share(size), cell);
    row.dataset.bytes = String(size);
    return row;
  };
  const blockRow = (at: number): HTMLElement => {
    const block: Block = {
      size: blocks.number('size', at),
      life: slice.lifeOf(at),
      layers: groupings.map((_, by) => blocks.number(`layer ${by}`, at))
    };
    const color = groupings[grouping]?.layers[block.layers[grouping] ?? 0]?.color;
    // The click bubbles up to the row, so the button is only there for the keyboard.
    const opener = button('asc-block', sized(block.size, color), () => undefined);
    opener.ariaLabel = tr('{size}. Show its life on the curve', { size: formatBytes(block.size) });
    const cells = columns.map(([, , cell]) => cell(at));
    const row = element('tr', 'asc-alive', figure(opener), share(block.size), ...cells);
    row.dataset.bytes = String(block.size);
    opener.ariaPressed = String(isSameBlock(listing.chosen(), block));
    row.addEventListener('click', () => {
      openers().forEach(other => (other.ariaPressed = String(other === opener)));
      opener.focus({ preventScroll: true });
      listing.choose(block);
    });
    return row;
  };

  const body = element('tbody', '');
  const openers = (): HTMLElement[] => [...body.querySelectorAll<HTMLElement>('.asc-block')];
  const draw = (count: number): void => {
    const folded = listed.slice(count);
    const more = button('asc-more', tr('({count:,} more)', { count: folded.length }), () => {
      draw(count + MORE_ROWS);
      openers()[count]?.focus();
    });
    more.ariaExpanded = 'false';
    const others = listing.leftOut(unlisted.count);
    fill(
      body,
      ...listed.slice(0, count).map(blockRow),
      folded.length > 0 && sumRow(more, sum(folded.map(at => blocks.number('size', at)))),
      unlisted.count > 0 && sumRow(others, unlisted.size),
      ...rests.map(({ name, size, color }) => sumRow(name, size, color)),
      excess > 0 &&
        sumRow(tr('(the blocks exceed what the allocator reports by this much)'), -excess)
    );
    rove(openers(), ['arrowup', 'arrowdown']);
  };
  draw(listed.length === FIRST_ROWS + 1 ? listed.length : FIRST_ROWS);
  const headings = [
    ...[tr('Size'), tr('Share')].map(name => element('th', 'asc-figure', name)),
    ...columns.map(([name]) => element('th', '', listed.length > 0 && name))
  ];
  const head = element('thead', '', element('tr', '', ...headings));
  return element('div', 'asc-scroll', element('table', 'asc-table', head, body));
}
