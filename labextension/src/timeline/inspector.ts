/** The pane below the timeline: one span's details, or the top operators of a stretch. */
import { button, type Child, element, meter, swatch, titled } from '../core/dom';
import type { Rank } from '../core/payload';
import { formatNs } from '../core/units';
import type { Words } from '../core/words';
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
  { tr, trCount }: Words,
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
      tr('Counters'),
      meters.length > 0 && element('div', 'asc-meters', ...meters),
      details.reading && element('div', 'asc-reading', details.reading),
      details.other_counters && element('div', 'asc-faint', details.other_counters)
    ),
    section(
      trCount('Launched {count:,} device task', 'Launched {count:,} device tasks', launch_count),
      ...launched
        .slice(0, LAUNCHES_LISTED)
        .map(spot => link(spot, `${formatNs(spot.right - spot.left)}  ${spot.name}`)),
      more > 0 && element('div', 'asc-faint', tr('and {more} more', { more }))
    ),
    section(
      tr('Called from'),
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
        element('details', '', element('summary', 'asc-faint', tr('Python stack')), ...frames),
      details.hint && element('div', 'asc-faint', details.hint)
    ),
    lacking && element('div', 'asc-section asc-faint asc-lacking', lacking)
  ];
}

/** Who waited for whom in a collective, with a way to each of its other parts. */
export function joinNodes(
  { tr }: Words,
  spot: Spot,
  parts: Part[],
  rankOf: (row: number) => number | undefined,
  goToSpan: (spot: Spot) => void
): Child[] {
  const other = ({ span, row, left, right, isLate }: Part): HTMLElement => {
    const values = { rank: rankOf(row), time: formatNs(right - left) };
    const text = isLate
      ? tr('Rank {rank}: {time}, came late', values)
      : tr('Rank {rank}: {time}', values);
    return button('asc-action asc-jump', text, () => goToSpan({ ...spot, span, row, left, right }));
  };
  return [
    section(tr('Who waited'), parts.find(({ span }) => span === spot.span)?.text),
    section(tr('Its other parts'), ...parts.filter(({ span }) => span !== spot.span).map(other))
  ];
}

/** A row of a ranking. It is a button if there is something to open. */
export function rankNode(
  { shownName }: Words,
  { name, color, calls, time, share }: Rank,
  open?: () => void
): HTMLElement {
  const label = element('span', '', swatch(color), shownName(name));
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
  words: Words,
  report: StretchReport,
  isStep: boolean,
  choose: ((type: string, onHost: boolean) => void) | null
): Child[] {
  const { tr, shownName } = words;
  return report.rankings.map(({ title, on_host, rows, more, lacking }) => {
    const entries = rows.map(row =>
      choose
        ? titled(
            rankNode(words, row, () => choose(row.name, on_host)),
            tr('{name}: go to its longest call', { name: shownName(row.name) })
          )
        : titled(rankNode(words, row), shownName(row.name))
    );
    const rest = rows.length
      ? more > 0 && tr('and {more} more', { more })
      : (lacking ?? tr('None ran in this stretch.'));
    const whose = isStep
      ? tr("These are the step's own kernels, wherever they ran.")
      : tr('These ran in this stretch, whenever they were launched.');
    const remarks = [rest, choose && !on_host && rows.length > 0 && whose];
    return section(
      title,
      ...entries,
      ...remarks.map(text => text && element('div', 'asc-faint', text))
    );
  });
}
