/** Which step's path to show, which piece comes next, and the words for a path. */
import type { PathFacts } from '../../core/payload';
import { formatNs, formatShare } from '../../core/units';
import { sentences, type Words } from '../../core/words';
import type { Stretch } from '../viewport';

interface Placed {
  left: number;
  right: number;
}

function overlap([start, end]: Stretch, { left, right }: Placed): number {
  return Math.min(end, right) - Math.max(start, left);
}

/** Whether half of a path is in view, or half of the view is on it. */
export function isInView([left, right]: Stretch, view: Stretch): boolean {
  return (
    right > left && overlap(view, { left, right }) >= Math.min(right - left, view[1] - view[0]) / 2
  );
}

/** The step that fills most of the view. */
export function stepInView<Step extends Placed>(steps: Step[], view: Stretch): Step | undefined {
  const seen = steps.filter(step => overlap(view, step) > 0);
  return seen.sort((one, other) => overlap(view, other) - overlap(view, one))[0];
}

/** The bar after or before another. After a merged bar come its own parts, once they are known. */
export function neighbour<Bar extends Placed>(
  bars: Bar[],
  here: Placed,
  by: 1 | -1
): Bar | undefined {
  const order = (one: Placed, other: Placed): number =>
    by * (one.left - other.left || other.right - one.right);
  return bars.filter(bar => order(bar, here) > 0).sort(order)[0];
}

export function lengthOf({ kinds }: PathFacts): number {
  return kinds.reduce((sum, { time }) => sum + time, 0);
}

export function headline({ tr }: Words, path: PathFacts): string {
  const { step } = path;
  const name = step === null ? tr('Critical path') : tr('Critical path of step {step}', { step });
  return path.kinds.length
    ? sentences(tr('{label}:', { label: name }), formatNs(lengthOf(path)))
    : name;
}

export function kindText(path: PathFacts, { name, time }: PathFacts['kinds'][number]): string {
  return `${name} ${formatNs(time)} (${formatShare(time / (lengthOf(path) || 1))})`;
}

export function inferredText({ trCount }: Words, links: number): string {
  return links
    ? trCount(
        '{count:,} link was inferred from times.',
        '{count:,} links were inferred from times.',
        links
      )
    : '';
}
