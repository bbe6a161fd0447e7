/** The pane below the timeline: one span's details, or the top operators of a stretch. */
import { button, type Child, element, meter, swatch, titled } from '../core/dom';
import type { Rank } from '../core/payload';
import { counted, formatNs } from '../core/units';
import type { Part } from './joins';
import type { Spot } from './store';

/** See asc_notebook/views/profile/details.py. */
export interface Details {
  title: string;
  facts: [string, string][];
  pipes?: { label: string; share: number; figure: string; meaning: string }[];
  reading?: string;
  other_counters?: string;
  scope?: string;
  callers?: string[];
  place?: { file: string; line: number; text: string } | null;
  stack?: string[];
  hint?: string;
}

/** This interface and the next one are filled by asc_notebook/views/timeline/inspection.py. */
export interface SpanReport {
  spot: Spot;
  details: Details;
  is_call: boolean;
  /** Whether it is a phase, a module or a layer, which is best described by what ran in it. */
  is_scope?: boolean;
  launcher: Spot | null;
  launched: Spot[];
  launch_count: number;
  /** What a saved output cannot say about it. */
  lacking?: string;
}

export interface StretchReport {
  facts: string[];
  rankings: {
    title: string;
    on_host: boolean;
    rows: Rank[];
    more: number;
    /** Why a saved output cannot rank it. */
    lacking?: string;
  }[];
}

const LAUNCHES_LISTED = 5;

export function section(title: string, ...content: Child[]): HTMLElement | false {
  return (
    content.some(Boolean) &&
    element('div', 'asc-section', element('div', 'asc-subtitle', title), ...content)
  );
}

export function spanNodes(
  { details, launcher, launched, launch_count, lacking }: SpanReport,
  goToSpan: (spot: Spot) => void,
  goToLine: ((file: string, line: number) => void) | null
): Child[] {
  const { pipes = [], callers = [], stack = [], place } = details;
  const facts = details.facts.flatMap(([label, value]) => [
    element('span', 'asc-faint', label),
    element('span', '', value)
  ]);
  const meters = pipes.flatMap(({ label, share, figure, meaning }) => [
    titled(element('span', '', label), meaning),
    titled(meter(share), meaning),
    element('span', 'asc-figure', figure)
  ]);
  const link = (spot: Spot, text: string): HTMLElement =>
    titled(
      button('asc-action asc-jump', text, () => goToSpan(spot)),
      spot.name
    );
  const where = place && `${place.file.split(/[\\/]/).pop() ?? ''}:${place.line}`;
  const frames = stack.map(frame => element('div', 'asc-code', frame));
  const more = launch_count - LAUNCHES_LISTED;
  return [
    element('div', 'asc-section asc-pairs', ...facts),
    section(
      'Counters',
      meters.length > 0 && element('div', 'asc-meters', ...meters),
      details.reading && element('div', 'asc-reading', details.reading),
      details.other_counters && element('div', 'asc-faint', details.other_counters)
    ),
    section(
      `Launched ${counted(launch_count, 'device task', 'device tasks')}`,
      ...launched
        .slice(0, LAUNCHES_LISTED)
        .map(spot => link(spot, `${formatNs(spot.right - spot.left)}  ${spot.name}`)),
      more > 0 && element('div', 'asc-faint', `and ${more} more`)
    ),
    section(
      'Called from',
      details.scope && element('div', '', details.scope),
      launcher && link(launcher, callers.join(' › ') || launcher.name),
      !launcher && callers.join(' › '),
      place &&
        element(
          'div',
          'asc-code asc-place',
          goToLine ? button('asc-action', where, () => goToLine(place.file, place.line)) : where,
          place.text && element('b', '', place.text)
        ),
      frames.length > 0 &&
        element('details', '', element('summary', 'asc-faint', 'Python stack'), ...frames),
      details.hint && element('div', 'asc-faint', details.hint)
    ),
    lacking && element('div', 'asc-section asc-faint asc-lacking', lacking)
  ];
}

/** Who waited for whom in a collective, with a way to each of its other parts. */
export function joinNodes(
  spot: Spot,
  parts: Part[],
  rankOf: (row: number) => number | undefined,
  goToSpan: (spot: Spot) => void
): Child[] {
  const other = ({ span, row, left, right, isLate }: Part): HTMLElement => {
    const text = `Rank ${rankOf(row)}: ${formatNs(right - left)}${isLate ? ', came late' : ''}`;
    return button('asc-action asc-jump', text, () => goToSpan({ ...spot, span, row, left, right }));
  };
  return [
    section('Who waited', parts.find(({ span }) => span === spot.span)?.text),
    section('Its other parts', ...parts.filter(({ span }) => span !== spot.span).map(other))
  ];
}

/** A row of a ranking. It is a button if there is something to open. */
export function rankNode(
  { name, color, calls, time, share }: Rank,
  open?: () => void
): HTMLElement {
  const label = element('span', '', swatch(color), name);
  const node = open ? button('asc-rank', label, open) : element('div', 'asc-rank', label);
  node.append(
    element('span', 'asc-figure asc-faint', `${calls}×`),
    element('span', 'asc-figure', time),
    meter(share ?? 0, color)
  );
  return node;
}

/** Without `choose`, as for the ranks of a job, the rows lead nowhere. */
export function stretchNodes(
  report: StretchReport,
  isStep: boolean,
  choose: ((type: string, onHost: boolean) => void) | null
): Child[] {
  return report.rankings.map(({ title, on_host, rows, more, lacking }) => {
    const entries = rows.map(row =>
      choose
        ? titled(
            rankNode(row, () => choose(row.name, on_host)),
            `${row.name}: go to its longest call`
          )
        : titled(rankNode(row), row.name)
    );
    const rest = rows.length
      ? more > 0 && `and ${more} more`
      : (lacking ?? 'None ran in this stretch.');
    const whose = isStep
      ? "These are the step's own kernels, wherever they ran."
      : 'These ran in this stretch, whenever they were launched.';
    const remarks = [rest, choose && !on_host && rows.length > 0 && whose];
    return section(
      title,
      ...entries,
      ...remarks.map(text => text && element('div', 'asc-faint', text))
    );
  });
}
