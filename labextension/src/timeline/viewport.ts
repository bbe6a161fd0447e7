import { clamp } from '../core/dom';

export type Stretch = [number, number];

const SHORTEST_NS = 10;

function padded([start, end]: Stretch, share: number): Stretch {
  return [start - (end - start) * share, end + (end - start) * share];
}

/** The stretch of time in view. */
export class Viewport {
  start = 0;
  end = 1;
  private readonly limits: Stretch;
  private readonly listeners: (() => void)[] = [];

  constructor(
    private readonly work: Stretch,
    bounds: Stretch
  ) {
    this.limits = padded(bounds, 0.01);
    this.reset();
  }

  get length(): number {
    return this.end - this.start;
  }

  listen(listener: () => void): void {
    this.listeners.push(listener);
  }

  reset(): void {
    this.set(...padded(this.work, 0.01));
  }

  /** Shows a stretch, as far as the limits allow. Returns whether the view changed. */
  set(start: number, end: number): boolean {
    const [low, high] = this.limits;
    const length = Math.min(Math.max(end - start, SHORTEST_NS), high - low);
    const first = clamp((start + end - length) / 2, low, high - length);
    if (Math.abs(first - this.start) + Math.abs(length - this.length) < length * 1e-6) {
      return false;
    }
    [this.start, this.end] = [first, first + length];
    this.listeners.forEach(listener => listener());
    return true;
  }

  /** `share` is the place in the view, from 0 to 1, that stays where it is. */
  zoom(factor: number, share = 0.5): boolean {
    const [about, length] = [this.at(share), Math.max(this.length * factor, SHORTEST_NS)];
    return this.set(about - length * share, about + length * (1 - share));
  }

  pan(share: number): boolean {
    return this.set(this.at(share), this.at(1 + share));
  }

  frame(stretch: Stretch, margin = 0.08): void {
    this.set(...padded(stretch, margin));
  }

  /** Moves no more than it takes to see the span well, and its launch too if both fit. */
  reveal([left, right]: Stretch, launch = left): void {
    const width = Math.max(right - left, 1);
    if (left - launch > 4 * width && left - launch < 120 * width) {
      this.frame([launch, right], 0.15);
    } else if (width < this.length / 50 || width > this.length) {
      this.frame([left, left + width], width > this.length ? 0.1 : 5);
    } else if (left < this.start || right > this.end) {
      const middle = (left + right) / 2;
      this.set(middle - this.length / 2, middle + this.length / 2);
    }
  }

  at(share: number): number {
    return this.start + share * this.length;
  }

  share(ns: number): number {
    return (ns - this.start) / this.length;
  }
}
