/** How the memory curve names layers and lives. */
import type { Words } from '../../core/words';
import type { Axis } from '../axis';

/** A line of code is known by its file, not by the folders before it. */
export function shortName(name: string): string {
  return name.replace(/^.*[\\/](?=[^\\/]+:\d+$)/, '');
}

export function lifeText({ tr }: Words, [start, end]: [number, number], axis: Axis): string {
  if (start === -Infinity) {
    return end === Infinity
      ? tr('throughout')
      : tr('from the start to {end}', { end: axis.moment(end, end / 100) });
  }
  return end === Infinity
    ? tr('from {start} to the end', { start: axis.moment(start, start / 100) })
    : axis.length(end - start);
}
