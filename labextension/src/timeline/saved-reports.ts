/** What the pane below the timeline can say without a Jupyter kernel. */
import type { Table } from '../core/columns';
import { callAt, type Side } from '../core/saved-calls';
import { formatCount, formatMoment, formatNs } from '../core/units';
import { sentences, type Words } from '../core/words';
import type { Details, SpanReport, StretchReport } from './inspector';
import type { Lanes } from './lanes';
import type { Layer, Spot } from './store';

// These two are as in Python's `inspection` and `lanes`.
const TOP_ROWS = 8;
const LAUNCHES_SHOWN = 60;

/** `remedy` says how to get what is missing. */
export function savedStretch(
  { tr }: Words,
  sides: Side[],
  start: number,
  end: number,
  remedy: string
): StretchReport {
  const rankings = sides.map(side => {
    const { ranking: title, on_host } = side.about;
    const part = side.partOf({ on: 'stretch', start, end, name: '' });
    if (!part) {
      const lacking = side.table('steps').length
        ? tr(
            'There was room for only the longest calls and the totals of the slowest steps: {remedy} to rank this stretch.',
            { remedy }
          )
        : tr('There was room for only the longest calls: {remedy} to rank this stretch.', {
            remedy
          });
      return { title, on_host, rows: [], more: 0, lacking };
    }
    const totals = side.totals(part, 'type').filter(({ isRest }) => !isRest);
    const rows = totals.slice(0, TOP_ROWS).map(({ name, color, count, total, share }) => ({
      name,
      color,
      calls: formatCount(count),
      time: Number.isNaN(total) ? tr('n/a') : formatNs(total),
      share: Number.isNaN(share) ? null : share
    }));
    return { title, on_host, rows, more: (part.types ?? totals.length) - rows.length };
  });
  return { facts: [], rankings };
}

/** Where a saved call is drawn, though its bar may be merged with others. */
export function spotOf(side: Side, row: number): Spot {
  const number = (column: string): number => side.calls.number(column, row);
  return {
    span: number('span'),
    row: number('row'),
    left: number('start'),
    right: number('start') + (number('duration') || 0),
    name: side.word('name', row),
    color: side.word('color', row)
  };
}

/** Where a span is drawn, if it has a bar of its own or is a saved call. */
export function savedSpot(span: number, snapshot: Layer, sides: Side[]): Spot | undefined {
  const call = callAt(sides, span);
  return snapshot.singles().find(spot => spot.span === span) ?? (call && spotOf(...call));
}

export function savedSpan(
  words: Words,
  spot: Spot,
  snapshot: Layer,
  lanes: Lanes,
  sides: Side[],
  remedy: string
): SpanReport {
  const { tr } = words;
  const { bars } = snapshot;
  const where = (column: string, wanted: number[]): number[] => {
    const values = new Set(wanted.filter(value => value >= 0));
    return bars.rows().filter(bar => values.has(bars.number(column, bar)));
  };
  const linked = (found: number[], from: string, to: string): Spot[] =>
    where(
      to,
      found.map(bar => bars.number(from, bar))
    ).map(bar => snapshot.spot(bar));
  const own = where('span', [spot.span]);
  const lane = lanes.laneOf(spot.row);
  const call = callAt(sides, spot.span);
  const isOperator = call?.[0].about.on_host ?? own.some(bar => bars.number('op', bar) >= 0);
  const inside = bars.rows().filter(bar => {
    const { row, left, right } = snapshot.spot(bar);
    const isWithin = row >= spot.row && left >= spot.left && right <= spot.right;
    return isOperator && isWithin && lanes.laneOf(row) === lane;
  });
  const launched = linked(inside, 'op', 'launched_by').sort((one, other) => one.left - other.left);
  const [launcher = null] = linked(own, 'launched_by', 'op');
  if (call?.[0].isPause(call[0].calls.number('kind', call[1]))) {
    const details = pauseDetails(words, spot, ...call);
    return { spot, details, is_call: false, launcher: null, launched: [], launch_count: 0 };
  }
  const lacking = [
    call
      ? tr('Counters and the stack were not saved: {remedy} to see them.', { remedy })
      : tr(
          'Only its name and times were saved. If it is an operator or a kernel, {remedy} for the rest.',
          { remedy }
        ),
    snapshot.hasMergedBars && tr('Launches from or to merged bars are missing here.')
  ];
  return {
    spot,
    details: call
      ? callDetails(words, spot, launcher, ...call)
      : { title: spot.name, facts: times(words, spot) },
    is_call: Boolean(call),
    is_scope: lane?.is_scope,
    launcher,
    launched: launched.slice(0, LAUNCHES_SHOWN),
    launch_count: launched.length,
    lacking:
      lanes.rankOf(spot.row) === undefined
        ? sentences(...lacking)
        : tr("The rank's own card says more about it.")
  };
}

export function savedInstruction(
  words: Words,
  spot: Spot,
  instructions: Table,
  lanes: Lanes
): SpanReport {
  const { tr } = words;
  const row = instructions.rows().find(at => instructions.number('span', at) === spot.span) ?? -1;
  const text = (column: string): string => (row < 0 ? '' : instructions.text(column, row));
  const facts: [string, string][] = [
    [tr('Lane'), lanes.nameOf(spot.row)],
    [tr('Address'), text('address')],
    [tr('Operands'), text('operands')]
  ];
  const details = {
    title: spot.name,
    facts: [...times(words, spot), ...facts.filter(([, value]) => value)],
    place: text('file')
      ? { file: text('file'), line: instructions.number('line', row), text: text('code') }
      : null
  };
  return { spot, details, is_call: false, launcher: null, launched: [], launch_count: 0 };
}

function times({ tr }: Words, { left, right }: Spot): [string, string][] {
  return [
    [tr('Duration'), formatNs(right - left)],
    [tr('Start'), formatMoment(left, 1)]
  ];
}

function pauseDetails(words: Words, spot: Spot, side: Side, row: number): Details {
  const [, file, line] = /^(.*):(\d+)$/.exec(side.calls.text('caller', row)) ?? [];
  return {
    title: side.word('type', row),
    facts: times(words, spot),
    place: file === undefined ? null : { file, line: Number(line), text: '' },
    hint: words.tr('No operator ran meanwhile.')
  };
}

function callDetails(
  words: Words,
  spot: Spot,
  launcher: Spot | null,
  side: Side,
  row: number
): Details {
  const { tr } = words;
  const { calls, about } = side;
  const [step, time] = [calls.number('step', row), calls.number('time', row)];
  const tensors = (...columns: string[]): string => {
    const lists = columns.map(column => side.word(column, row).split(';'));
    const count = Math.max(...lists.map(list => list.length));
    const parts = (at: number): string[] => lists.map(list => list[at]?.trim() ?? '');
    const each = Array.from({ length: count }, (_, at) => parts(at).filter(Boolean).join(' '));
    return each
      .filter(Boolean)
      .map(tensor => tensor.replaceAll(',', '×'))
      .join(', ');
  };
  const facts: [string, string | false][] = [
    [tr('Self time'), about.on_host && time >= 0 && formatNs(time)],
    [tr('Type'), !about.on_host && side.word('type', row)],
    [tr('Core'), calls.text('unit', row)],
    [tr('Step'), !Number.isNaN(step) && String(step)],
    [
      calls.number('has_own_shapes', row) === 0 ? tr("Its operator's inputs") : tr('Inputs'),
      tensors('shape', 'input_types', 'input_formats')
    ],
    [tr('Outputs'), tensors('output_shapes', 'output_types', 'output_formats')]
  ];
  const [lines, line] = [side.table('lines'), calls.number('line', row)];
  const caller = calls.text('caller', row);
  // The link leads to the launching call, which may lie inside the operator that was saved.
  const inner = launcher && !caller.startsWith(launcher.name) ? launcher.name : '';
  return {
    title: spot.name,
    facts: [
      ...times(words, spot),
      ...facts.filter((fact): fact is [string, string] => Boolean(fact[1]))
    ],
    scope: side.word('module', row),
    callers: [caller, inner].filter(Boolean),
    place:
      line >= 0
        ? { file: lines.text('file', line), line: lines.number('line', line), text: '' }
        : null
  };
}
