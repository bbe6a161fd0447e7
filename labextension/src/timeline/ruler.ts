/** The time axis and the steps, above the lanes. */
import { Cursor, type Move, moved } from '../keyboard/cursor';
import { clamp, element, fill, styled, titled } from '../core/dom';
import { formatNs, roundStep } from '../core/units';
import type { Axis } from './axis';
import type { Store } from './store';
import type { Stretch, Viewport } from './viewport';

const NARROWEST_STEP_PX = 6;
const ALL_TIME = { start: -Infinity, end: Infinity };
// Where the style sheet puts the steps.
const STEP_ROW = { top: 17, height: 17 };

export interface Step {
  step: number;
  /** `prefill`, `decode` or `mixed`; otherwise empty. */
  kind: string;
  left: number;
  right: number;
}

function nameOf({ step, kind, left, right }: Step, axis: Axis): string {
  return [axis.period(step), axis.kind(kind), formatNs(right - left)].filter(Boolean).join(' · ');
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

export function allSteps(store: Store, { start, end }: { start: number; end: number }): Step[] {
  const steps = store.steps(start, end);
  return steps
    .rows()
    .map(row => ({
      step: steps.number('step', row),
      kind: steps.text('kind', row),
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
  private readonly marks = element('div', 'asc-ruler-marks');
  readonly node = element('div', 'asc-ruler', this.marks);
  /** Null if the capture has no steps. */
  private readonly cursor: Cursor | null = null;
  private current: Step | undefined;
  private width = 0;
  private selected: Stretch | null = null;

  constructor(
    private readonly viewport: Viewport,
    private readonly store: Store,
    private readonly axis: Axis,
    private readonly choose: (step: Step) => unknown
  ) {
    if (store.snapshot.steps.length) {
      this.marks.setAttribute('aria-hidden', 'true');
      this.cursor = new Cursor(this.node, {
        role: 'listbox',
        label: axis.periods,
        move: move => this.move(move),
        choose: () => this.current && choose(this.current)
      });
      this.node.setAttribute('aria-orientation', 'horizontal');
    }
  }

  click(ns: number): void {
    const steps = allSteps(this.store, this.viewport);
    const step = steps.find(({ left, right }) => left <= ns && ns <= right);
    if (step) {
      this.point(step);
      this.choose(step);
    }
  }

  draw(width: number, selected: Stretch | null): void {
    const { viewport, axis } = this;
    const x = (ns: number): number => clamp(viewport.share(ns), 0, 1) * width;
    const over = (node: HTMLElement, left: number, right: number): HTMLElement =>
      styled(node, { left: `${x(left)}px`, width: `${Math.max(x(right) - x(left) - 1, 1)}px` });
    const [step, reach] = [tickStep(viewport, width), Math.max(-viewport.start, viewport.end)];
    const ticks = ticksOf(viewport, width)
      .filter(ns => x(ns) < width - 7.5 * axis.tick(ns, step, reach).length)
      .map(ns =>
        styled(element('span', 'asc-tick', axis.tick(ns, step, reach)), { left: `${x(ns)}px` })
      );
    const [all, shown] = [allSteps(this.store, viewport), stepsInView(this.store, viewport, width)];
    const steps = shown.map(({ step: id, kind, left, right }) => {
      const [text, room] = [nameOf({ step: id, kind, left, right }, axis), x(right) - x(left)];
      const short = kind && room > 75 ? `${id} · ${axis.kind(kind)}` : room > 24 && String(id);
      const node = element('span', 'asc-step', room > (kind ? 170 : 110) ? text : short);
      return over(titled(node, axis.onClick(text)), left, right);
    });
    const [first, last] = [all[0], all.at(-1)];
    if (first && last && !shown.length) {
      const text = axis.run(first.step, last.step);
      steps.push(over(element('span', 'asc-step asc-steps', text), first.left, last.right));
    }
    fill(
      this.marks,
      ...ticks,
      ...steps,
      selected && over(element('span', 'asc-selected'), ...selected)
    );
    [this.width, this.selected] = [width, selected];
    this.point(all.find(({ left }) => left === this.current?.left) ?? first);
  }

  private point(step: Step | undefined): void {
    const x = (ns: number): number => clamp(this.viewport.share(ns), 0, 1) * this.width;
    const [start, end] = this.selected ?? [];
    this.current = step;
    this.cursor?.mark(
      step
        ? {
            key: step.left,
            name: nameOf(step, this.axis),
            box: { left: x(step.left), width: x(step.right) - x(step.left), ...STEP_ROW },
            states: { selected: start === step.left && end === step.right }
          }
        : null
    );
  }

  private move(move: Move): void {
    const { store, viewport } = this;
    // The snapshot has only a sample of very many steps, but the view may have them all.
    const known = [...allSteps(store, ALL_TIME), ...allSteps(store, viewport)];
    const slots = [...new Map(known.map(step => [step.left, step])).values()].map(step => ({
      ...step,
      layer: 0,
      from: step.left,
      to: step.right
    }));
    const here = slots.find(({ left }) => left === this.current?.left);
    const step = here ? moved(slots, here, move) : slots[0];
    if (step && step !== here) {
      if (step.left < viewport.start || step.right > viewport.end) {
        viewport.reveal([step.left, step.right]);
      }
      this.point(step);
    }
  }
}
