/** The saved drill-down, from group to type to shape to single call, by the live one's rules. */
import { type Context, remedy, setFocus } from '../core/context';
import { button, type Child, choice, element, fill, swatch, titled } from '../core/dom';
import type { Focus } from '../core/link';
import type { Grouping } from '../core/payload';
import { callAt, countOf, type Part, type Side } from '../core/saved-calls';
import { cellClass } from '../core/table';
import { formatCount, formatMoment, formatNs, formatShare } from '../core/units';
import { sentences, spaced, type Words } from '../core/words';

/** A column's title, its key in a row, and its format if it holds figures. */
type Column = [string, string, ((value: number) => string)?];

interface Row {
  cells: Record<string, string | number | boolean>;
  isChosen?: boolean;
  open?: () => void;
}

const ROWS_AT_ONCE = 200;

/** A grouping's heading, and the name for all of its groups. */
function groupingNames({ tr }: Words, by: Grouping | null): [string, string] {
  const names: Record<Grouping | 'type', [string, string]> = {
    type: [tr('Type'), tr('All types')],
    category: [tr('Category'), tr('All categories')],
    layer: [tr('Layer'), tr('All layers')],
    phase: [tr('Phase'), tr('All phases')]
  };
  return names[by ?? 'type'];
}

function totalColumns({ tr }: Words, heading: string): Column[] {
  return [
    [heading, 'name'],
    [tr('Calls'), 'count', formatCount],
    [tr('Total'), 'total', formatNs],
    [tr('Mean'), 'mean', formatNs],
    [tr('Longest'), 'longest', formatNs],
    [tr('Share'), 'share', formatShare]
  ];
}

function callColumns({ tr }: Words): Column[] {
  return [
    [tr('Call'), 'name'],
    [tr('Ran on'), 'unit'],
    [tr('Called from'), 'caller'],
    [tr('Step'), 'step', String],
    [tr('Start'), 'start', ns => formatMoment(ns, 1)],
    [tr('Time'), 'time', formatNs]
  ];
}

export function focusLabel({ tr }: Words, focus: Focus, side?: Side): string {
  switch (focus.on) {
    case 'stretch': {
      const { start, end, name } = focus;
      return (
        name ||
        tr('{length} from {start}', {
          length: formatNs(end - start),
          start: formatMoment(start, 1)
        })
      );
    }
    case 'line':
      return `${focus.file}:${focus.line}`;
    case 'node': {
      const row = side?.find('nodes', { id: focus.node }) ?? -1;
      return side && row >= 0 ? side.table('nodes').text('name', row) : tr('that node');
    }
    case 'frame':
    case 'name':
      return focus.name;
    default:
      return '';
  }
}

export class CallBrowser {
  readonly node: HTMLElement;
  private readonly switcher = element('span', '');
  private readonly grouper = element('span', '');
  private readonly trail = element('span', 'asc-trail');
  private readonly filter = element('input', 'asc-search');
  private readonly body = element('div', 'asc-scroll');
  private readonly summary = element('div', 'asc-note asc-calls-summary');
  private side: Side;
  private readonly words: Words;
  private scope: Focus | null = null;
  /** What the first table is grouped by, if not by type, and the group that is open. */
  private by: Grouping | null = null;
  private group: string | null = null;
  /** The type and the shape that are open. */
  private path: string[] = [];
  private chosen = -1;
  private order: { column: string; sign: number } | null = null;
  private limit = ROWS_AT_ONCE;

  constructor(
    private readonly sides: [Side, ...Side[]],
    private readonly context: Context
  ) {
    [this.side] = sides;
    this.words = context.words;
    this.filter.placeholder = this.filter.ariaLabel = this.words.tr('Filter');
    this.filter.title = this.words.tr('Words of a name, type, shape, core or module');
    this.filter.addEventListener('input', () => this.draw());
    this.summary.role = 'status';
    const bar = element('div', 'asc-bar', this.switcher, this.grouper, this.trail, this.filter);
    this.node = element('div', 'asc-calls', bar, this.body, this.summary);
    this.body.addEventListener('keydown', event => this.onKey(event));
    this.reset(this.side, null);
    this.follow(context.link.focus);
  }

  follow(focus: Focus): void {
    const { sides } = this;
    if (focus.on === 'span') {
      this.showCall(focus.span);
    } else if (focus.on === 'nothing') {
      this.reset(sides[0], null);
    } else if (focus.on === 'group') {
      this.reset(sides[0], null);
      this.groupBy(focus.by, focus.name);
    } else if (!('on_host' in focus)) {
      // A part that launched no kernel shows its operators.
      const side = sides.find(each => each.partOf(focus)?.sums.length !== 0);
      this.reset(side ?? sides.at(-1) ?? sides[0], focus);
    } else {
      const side = sides.find(each => each.about.on_host === focus.on_host) ?? sides[0];
      this.reset(side, focus, 'type' in focus && focus.type ? [focus.type] : []);
    }
  }

  private showCall(span: number): void {
    const [side, row] = callAt(this.sides, span) ?? [];
    if (!side || row === undefined) {
      this.reset(this.sides[0], null);
      return;
    }
    const part = side === this.side ? this.part() : null;
    if (!part || !side.narrowed(part, this.filter.value, []).calls.some(c => c.row === row)) {
      this.reset(side, null);
    }
    if (this.listed) {
      this.groupBy(null);
    }
    const path = [side.word('type', row), side.word('shape', row)];
    if (path.some((name, level) => name !== this.path[level])) {
      [this.path, this.order] = [path, null];
    }
    this.chosen = row;
    this.draw();
  }

  private reset(side: Side, scope: Focus | null, path: string[] = []): void {
    [this.side, this.scope, this.filter.value] = [side, scope, ''];
    const names = this.sides.map(({ about }) => about.name);
    const choose = (at: number): void => {
      this.side = this.sides[at] ?? side;
      this.groupBy(this.by);
    };
    fill(this.switcher, choice(names, this.sides.indexOf(side), choose));
    this.groupBy(path.length ? null : this.by, null, path);
  }

  /** Offers the groupings that this side has, and takes this one if it is among them. */
  private groupBy(by: Grouping | null, group: string | null = null, path: string[] = []): void {
    const offered = [null, ...(this.side.about.groupings ?? [])];
    [this.by, this.group] = offered.includes(by) ? [by, group] : [null, null];
    const choose = (at: number): void => {
      [this.by, this.group] = [offered[at] ?? null, null];
      this.goTo([]);
    };
    const names = offered.map(each => groupingNames(this.words, each)[0]);
    const buttons = titled(
      choice(names, offered.indexOf(this.by), choose),
      this.words.tr('Group by')
    );
    fill(this.grouper, offered.length > 1 && buttons);
    this.grouper.hidden = offered.length === 1;
    this.goTo(path);
  }

  /** The grouping whose groups the table lists, if it does. */
  private get listed(): Grouping | null {
    return this.group === null ? this.by : null;
  }

  /** The names that are open: a group if there is a grouping, then a type and a shape. */
  private get opened(): string[] {
    return this.group === null ? this.path : [this.group, ...this.path];
  }

  private open(names: string[]): void {
    const left = this.opened[names.length];
    this.group = this.by ? (names[0] ?? null) : null;
    this.goTo(names.slice(this.by ? 1 : 0), left);
  }

  private goTo(path: string[], left?: string): void {
    [this.path, this.order, this.chosen, this.limit] = [path, null, -1, ROWS_AT_ONCE];
    this.body.scrollTop = 0;
    this.draw(left);
  }

  private part(): Part | null {
    const { side, scope, by, group } = this;
    const whole = scope ? side.partOf(scope) : side.whole();
    const part = whole && by ? side.divided(whole, by, !scope) : whole;
    return part && by && group !== null ? side.inGroup(part, by, group) : part;
  }

  /** If the keyboard's focus is drawn away, it goes to the button of this name, or to a row. */
  private draw(focusOn?: string): void {
    const hadFocus = [this.body, this.trail].some(node => node.matches(':focus-within'));
    fill(this.trail, ...this.crumbs());
    const part = this.part();
    if (part) {
      this.drawPart(part);
    } else {
      fill(this.body, element('div', 'asc-notice asc-notice-warning', this.whyUnknown()));
      fill(this.summary);
    }
    const rows = this.rowButtons();
    const all = [...this.body.querySelectorAll('button')];
    const named = focusOn === undefined ? undefined : all.find(node => node.name === focusOn);
    const chosen = this.body.querySelector<HTMLElement>('.asc-chosen button');
    const target = named ?? chosen ?? rows[0] ?? this.filter;
    // The table is one stop of the Tab key, and the arrow keys move within it.
    const stop = rows.find(row => row === target) ?? rows[0];
    rows.forEach(row => (row.tabIndex = row === stop ? 0 : -1));
    if (hadFocus) {
      target.focus();
    }
  }

  private crumbs(): Child[] {
    const { scope, opened } = this;
    const widen = (): void => {
      this.scope = null;
      this.draw();
    };
    const label = scope && `✕ ${focusLabel(this.words, scope, this.side)}`;
    return [
      label && titled(button('asc-chip', label, widen), this.words.tr('Show the whole profile')),
      ...[groupingNames(this.words, this.by)[1], ...opened.map(this.words.shownName)].flatMap(
        (name, level) => [
          level > 0 && '›',
          titled(
            button('asc-action', name, () => this.open(opened.slice(0, level))),
            name
          )
        ]
      )
    ];
  }

  private drawPart(part: Part): void {
    const { side, path, words } = this;
    const shown = side.narrowed(part, this.filter.value, path);
    const rows = path.length < 2 ? this.totalRows(shown) : this.callRows(shown);
    const heading = path.length ? words.tr('Input shapes') : groupingNames(words, this.listed)[0];
    const columns = (path.length < 2 ? totalColumns(words, heading) : callColumns(words)).filter(
      ([, key, format], at) => !at || (format ?? rows.some(row => row.cells[key]))
    );
    this.sort(rows);
    this.limit = Math.max(this.limit, rows.findIndex(row => row.isChosen) + 1);
    const head = element('tr', '', ...columns.map(column => this.heading(column)));
    const body = element('tbody', '', ...rows.slice(0, this.limit).map(r => this.row(r, columns)));
    const showMore = (): void => {
      const next = String(rows[this.limit]?.cells.name);
      this.limit += ROWS_AT_ONCE;
      this.draw(next);
    };
    const more = rows.length - this.limit;
    fill(
      this.body,
      rows.length > 0 && element('table', 'asc-table', element('thead', '', head), body),
      more > 0 && button('asc-action', words.tr('Show more ({more:,} left)', { more }), showMore)
    );
    const [figures, ...remarks] = this.remarks(part, shown, rows);
    fill(this.summary, element('b', '', spaced(figures)), sentences(...remarks));
  }

  /** The figures of what is shown, and then all that is partial about them. */
  private remarks(part: Part, shown: Part, rows: Row[]): [string, ...(string | false)[]] {
    const { side, path, scope, context } = this;
    const { tr, trCount, trIn, counted } = this.words;
    const count = countOf(shown.sums);
    const pauses = countOf(shown.sums.filter(({ kind }) => side.isPause(kind)));
    const totals = side.totals(shown, 'type').filter(({ total }) => !Number.isNaN(total));
    const time = totals.length > 0 && formatNs(totals.reduce((ns, { total }) => ns + total, 0));
    const calls = side.about.on_host
      ? counted(count - pauses, 'operator call', 'operator calls')
      : counted(count - pauses, 'kernel', 'kernels');
    const parts = [count > pauses && calls, pauses > 0 && counted(pauses, 'pause', 'pauses'), time];
    const figures = parts.filter(Boolean).join(spaced(trIn('between figures', ',')));
    const isOnlyPython = scope?.on === 'line' && side.about.on_host && !part.sums.length;
    const isMerged = !count && path.length > 0 && side.hasRest(part, path);
    const doubtful = side.unsearchable(side.narrowed(part, '', path), this.filter.value);
    const hint =
      path.length < 2
        ? tr('Click a row to open it.')
        : context.has('time') && tr('Click a row to see it on the timeline.');
    return [
      count
        ? tr('{text}.', { text: figures })
        : isMerged
          ? tr('These calls were summed up with others to save room, so their totals are unknown.')
          : isOnlyPython
            ? tr("This line calls no PyTorch operator, so its time is Python's own or a wait.")
            : tr('No call matches.'),
      scope?.on === 'frame' &&
        side.about.on_host &&
        tr("The frame's time is the sum of its own self time and that of all it calls."),
      rows.some(row => row.cells.isRest) && tr('The last row sums up those that had no room.'),
      path.length === 2 &&
        shown.calls.length < count &&
        tr('Only {count:,} of them could be saved one by one.', { count: shown.calls.length }),
      doubtful > 0 &&
        trCount(
          'The filter may miss {count:,} call saved without the full name, shape or module.',
          'The filter may miss {count:,} calls saved without the full name, shape or module.',
          doubtful
        ),
      rows.some(row => row.open) && hint
    ];
  }

  private whyUnknown(): string {
    const { scope, side, by } = this;
    const { tr } = this.words;
    const what = scope ? focusLabel(this.words, scope, side) : tr('the profile');
    const values = { what, remedy: remedy(this.context) };
    if (by && (!scope || side.partOf(scope))) {
      return {
        category: tr('There was no room to save {what} by category: {remedy} to group it.', values),
        layer: tr('There was no room to save {what} by layer: {remedy} to group it.', values),
        phase: tr('There was no room to save {what} by phase: {remedy} to group it.', values)
      }[by];
    }
    return side.about.on_host
      ? tr(
          'The operators of {what} were not saved apart from the others: {remedy} to see them.',
          values
        )
      : tr(
          'The kernels of {what} were not saved apart from the others: {remedy} to see them.',
          values
        );
  }

  private totalRows(shown: Part): Row[] {
    const { path, opened } = this;
    return this.side.totals(shown, this.listed ?? (path.length ? 'shape' : 'type')).map(total => ({
      cells: { ...total, color: path.length ? '' : total.color },
      open: total.isRest ? undefined : () => this.open([...opened, total.name])
    }));
  }

  private callRows({ calls }: Part): Row[] {
    const { side, context } = this;
    const reveal = async (span: number): Promise<void> => {
      void setFocus(context, { on: 'span', span });
      (await context.go('time'))?.showSelection?.();
    };
    return [...calls]
      .sort((one, other) => (other.time || 0) - (one.time || 0))
      .map(({ row, time }) => {
        const span = side.calls.number('span', row);
        return {
          cells: {
            name: side.word('name', row),
            unit: side.calls.text('unit', row),
            caller: side.calls.text('caller', row),
            step: side.calls.number('step', row),
            start: side.calls.number('start', row),
            time
          },
          isChosen: row === this.chosen,
          open: span >= 0 && context.has('time') ? () => void reveal(span) : undefined
        };
      });
  }

  private sort(rows: Row[]): void {
    if (!this.order) {
      return;
    }
    const { column, sign } = this.order;
    const difference = ({ cells: one }: Row, { cells: other }: Row): number =>
      Number(one.isRest ?? 0) - Number(other.isRest ?? 0) ||
      sign *
        (typeof one[column] === 'number'
          ? (one[column] || 0) - (Number(other[column]) || 0)
          : String(one[column]).localeCompare(String(other[column]), undefined, { numeric: true }));
    rows.sort(difference);
  }

  private heading([title, column, format]: Column): HTMLElement {
    const sign = this.order?.column === column ? this.order.sign : 0;
    // eslint-disable-next-line no-restricted-syntax -- It only finds the button again.
    const name = `sort by ${column}`;
    const sort = (): void => {
      this.order = { column, sign: sign ? -sign : format && column !== 'start' ? -1 : 1 };
      this.draw(name);
    };
    const label = title + (sign ? (sign > 0 ? ' ▴' : ' ▾') : '');
    const control = Object.assign(button('', label, sort), { name });
    const node = element('th', format ? 'asc-figure' : '', control);
    node.ariaSort = sign ? (sign > 0 ? 'ascending' : 'descending') : null;
    return node;
  }

  private row({ cells, isChosen, open }: Row, columns: Column[]): HTMLElement {
    const nodes = columns.map(([, key, format], at) => {
      if (format) {
        const value = Number(cells[key]);
        return element(
          'td',
          'asc-figure',
          Number.isNaN(value) ? this.words.tr('n/a') : format(value)
        );
      }
      const text = this.words.shownName(String(cells[key]));
      const color = !at && typeof cells.color === 'string' && cells.color && swatch(cells.color);
      // The first cell is a button, so that the keyboard reaches the row. The row hears its click.
      const content =
        !at && open ? Object.assign(element('button', '', text), { name: cells[key] }) : text;
      return titled(element('td', cellClass(text), color, content), text);
    });
    const node = element('tr', isChosen ? 'asc-chosen' : '', ...nodes);
    // The second click of a double click lands on a row that the first has just drawn.
    node.addEventListener('click', event => event.detail < 2 && open?.());
    return node;
  }

  private rowButtons(): HTMLButtonElement[] {
    return [...this.body.querySelectorAll<HTMLButtonElement>('tbody button')];
  }

  private onKey(event: KeyboardEvent): void {
    const rows = this.rowButtons();
    const at = rows.findIndex(row => row === event.target);
    const up = (): void => this.open(this.opened.slice(0, -1));
    const actions: Record<string, (() => unknown) | undefined> = {
      ArrowDown: () => rows[at + 1]?.focus(),
      ArrowUp: () => rows[at - 1]?.focus(),
      Home: () => rows[0]?.focus(),
      End: () => rows.at(-1)?.focus(),
      ArrowRight: () => rows[at]?.click(),
      ArrowLeft: up,
      Backspace: up,
      Escape: () => setFocus(this.context, { on: 'nothing' })
    };
    const action = actions[event.key];
    if (action && !(event.ctrlKey || event.metaKey || event.altKey)) {
      event.preventDefault();
      event.stopPropagation();
      void action();
    }
  }
}
