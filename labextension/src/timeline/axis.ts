/** What the horizontal axis counts, and what its periods are called. */
import type { TimePanel } from '../core/payload';
import { formatCount, formatMoment, formatNs } from '../core/units';
import type { Words } from '../core/words';

export interface Axis {
  /** These have the digits that tell a place from one that is `step` away. */
  moment(at: number, step: number): string;
  tick(at: number, step: number, reach: number): string;
  length(length: number): string;
  period(step: number): string;
  periods: string;
  kind(kind: string): string;
  run(first: number, last: number): string;
  /** Says what a click on a period does. */
  onClick(name: string): string;
}

export function axisOf({ tr, trIn, counted }: Words, { stack }: TimePanel): Axis {
  const steps: Axis = {
    moment: formatMoment,
    tick: formatMoment,
    length: formatNs,
    period: step => tr('Step {step}', { step }),
    periods: tr('Steps'),
    kind: kind => (kind === 'mixed' ? trIn('prefill and decode', 'mixed') : kind),
    run: (first, last) => tr('Steps {first} to {last}', { first, last }),
    onClick: name => tr('{name}. Click for its top operators.', { name })
  };
  const repeats: Axis = {
    ...steps,
    period: number => tr('Repeat {number}', { number }),
    periods: tr('Repeats'),
    run: (first, last) => tr('Repeats {first} to {last}', { first, last }),
    onClick: name => tr('{name}. Click to zoom in.', { name })
  };
  // An allocator's history has an order, but no clock.
  const events: Axis = {
    ...repeats,
    moment: at => tr('event {number:,}', { number: Math.floor(at) }),
    tick: at => formatCount(at + 0),
    length: length => counted(length, 'event', 'events')
  };
  return stack?.counts_events ? events : stack?.is_alone ? repeats : steps;
}
