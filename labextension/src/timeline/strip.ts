/** The whole of the work in small, with the part in view. */
import type { Table } from '../core/columns';
import { clamp, element, styled, titled } from '../core/dom';
import { onDrag } from '../core/page';
import type { Words } from '../core/words';
import type { Stretch, Viewport } from './viewport';

const SVG = 'http://www.w3.org/2000/svg';

/** `activity` has a column of percentages for each colour. */
export function overviewStrip(
  { tr }: Words,
  activity: Table,
  [first, last]: Stretch,
  viewport: Viewport
): HTMLElement {
  const drawing = document.createElementNS(SVG, 'svg');
  drawing.setAttribute('viewBox', `0 0 ${activity.length || 1} 100`);
  drawing.setAttribute('preserveAspectRatio', 'none');
  for (const color of Object.keys(activity.columns).sort().reverse()) {
    const path = drawing.appendChild(document.createElementNS(SVG, 'path'));
    const heights = activity.rows().map(row => `V${100 - activity.number(color, row)}h1`);
    path.setAttribute('d', `M0 100${heights.join('')}V100z`);
    path.setAttribute('fill', color);
  }
  const brush = element('div', 'asc-brush');
  const strip = titled(
    element('div', 'asc-strip', drawing, brush),
    tr('Drag to choose what is in view')
  );
  const share = (ns: number): number => clamp((ns - first) / (last - first), 0, 1);
  const moment = (x: number): number => first + (x / strip.clientWidth) * (last - first);
  const place = (): void => {
    const [left, right] = [share(viewport.start), share(viewport.end)];
    styled(brush, { left: `${left * 100}%`, width: `${(right - left) * 100}%` });
  };
  viewport.listen(place);
  place();

  onDrag(strip, (_, event) => {
    const { start, end, length } = viewport;
    const slides = event.target === brush && length < 0.9 * (last - first);
    return {
      move(to, from) {
        const [here, there] = [moment(from.x), moment(to.x)];
        if (slides) {
          viewport.set(start + there - here, end + there - here);
        } else {
          viewport.set(Math.min(here, there), Math.max(here, there));
        }
      },
      click: ({ x }) => viewport.set(moment(x) - length / 2, moment(x) + length / 2)
    };
  });
  return strip;
}
