/** The time axis and the steps, above the lanes. */
import { clamp, element, fill, styled, titled } from '../core/dom';
import { formatMoment, formatNs, roundStep } from '../core/units';
import type { Store } from './store';
import type { Stretch, Viewport } from './viewport';

const NARROWEST_STEP_PX = 6;

export interface Step {
  step: number;
  left: number;
  right: number;
}

function tickStep(viewport: Viewport, width: number): number {
  // Far from zero and deep in, the labels grow long.
  const digits = Math.log10(Math.max(Math.abs(viewport.end) / viewport.length, 1));
  return roundStep(Math.max(1, (viewport.length * (70 + 8 * digits)) / width));
}

export function ticksOf(viewport: Viewport, width: number): number[] {
  const step = tickStep(viewport, width);
  const first = Math.ceil(viewport.start / step);
  return Array.from(
    { length: Math.floor(viewport.end / step) - first + 1 },
    (_, at) => (first + at) * step
  );
}

function allSteps(store: Store, { start, end }: Viewport): Step[] {
  const steps = store.steps(start, end);
  return steps
    .rows()
    .map(row => ({
      step: steps.number('step', row),
      left: steps.number('left', row),
      right: steps.number('right', row)
    }))
    .filter(({ left, right }) => right > start && left < end);
}

/** The steps to mark. There are none if their marks would hide everything else. */
export function stepsInView(store: Store, viewport: Viewport, width: number): Step[] {
  const steps = allSteps(store, viewport);
  return steps.length > width / NARROWEST_STEP_PX ? [] : steps;
}

export class Ruler {
  readonly node = element('div', 'asc-ruler');

  constructor(
    private readonly viewport: Viewport,
    private readonly store: Store
  ) {}

  stepAt(ns: number): Step | undefined {
    return allSteps(this.store, this.viewport).find(({ left, right }) => left <= ns && ns <= right);
  }

  draw(width: number, selected: Stretch | null): void {
    const { viewport } = this;
    const x = (ns: number): number => clamp(viewport.share(ns), 0, 1) * width;
    const over = (node: HTMLElement, left: number, right: number): HTMLElement =>
      styled(node, { left: `${x(left)}px`, width: `${Math.max(x(right) - x(left) - 1, 1)}px` });
    const [step, reach] = [tickStep(viewport, width), Math.max(-viewport.start, viewport.end)];
    const ticks = ticksOf(viewport, width)
      .filter(ns => x(ns) < width - 7.5 * formatMoment(ns, step, reach).length)
      .map(ns =>
        styled(element('span', 'asc-tick', formatMoment(ns, step, reach)), { left: `${x(ns)}px` })
      );
    const [all, shown] = [allSteps(this.store, viewport), stepsInView(this.store, viewport, width)];
    const steps = shown.map(({ step: id, left, right }) => {
      const [text, room] = [`Step ${id} · ${formatNs(right - left)}`, x(right) - x(left)];
      const node = element('span', 'asc-step', room > 110 ? text : room > 24 && String(id));
      return over(titled(node, `${text}. Click for its top operators.`), left, right);
    });
    const [first, last] = [all[0], all.at(-1)];
    if (first && last && !shown.length) {
      const text = `Steps ${first.step} to ${last.step}`;
      steps.push(over(element('span', 'asc-step asc-steps', text), first.left, last.right));
    }
    fill(
      this.node,
      ...ticks,
      ...steps,
      selected && over(element('span', 'asc-selected'), ...selected)
    );
  }
}
