/** The vertical scale of a track of curves, and its label. */
import { clamp, element, styled, swatch } from '../core/dom';
import type { Track } from '../core/payload';
import { formatValue, roundStep } from '../core/units';

const HEADROOM_PX = 8;
const LEVEL_GAP_PX = 40;

/** How far below the top of its track a value is drawn. */
export function depthOf(value: number, { peak }: Track, height: number): number {
  return height - 1 - clamp(value / (peak || 1), 0, 1) * (height - 1 - HEADROOM_PX);
}

/** Round values to mark, or the peak alone where there is no room for them. */
export function levelsOf({ peak, unit }: Track, height: number): number[] {
  if (height < 2 * LEVEL_GAP_PX || peak <= 0) {
    return [peak];
  }
  const rough = (peak * LEVEL_GAP_PX) / height;
  const step = unit === 'bytes' ? 2 ** Math.ceil(Math.log2(rough)) : roundStep(rough);
  return Array.from({ length: Math.floor(peak / step) }, (_, at) => (at + 1) * step);
}

export function trackLabel(track: Track, height: number): HTMLElement {
  const keys = track.curves.map(({ name, color }) => element('span', '', swatch(color), name));
  const levels = levelsOf(track, height).map(level => {
    const text = formatValue(level, track.unit).replace(/\.0+ /, ' ');
    const top = `${Math.min(depthOf(level, track, height), height - 8)}px`;
    return styled(element('div', 'asc-level', text), { top });
  });
  const kind = height < 2 * LEVEL_GAP_PX ? 'asc-track' : 'asc-track asc-track-tall';
  return element(
    'div',
    kind,
    element('div', '', track.name),
    element('div', 'asc-keys', ...keys),
    ...levels
  );
}
