/** Which rows and tracks are open, where each lies, and their names at the side. */
import { button, element, fill, styled, titled } from '../core/dom';
import type { Group, Lane, Track } from '../core/payload';
import type { Words } from '../core/words';
import { trackLabel } from './track';

export const ROW_PX = 16;
const HEADER_PX = 18;
const LANE_GAP_PX = 1;

export interface Band {
  top: number;
  height: number;
}

export class Lanes {
  /** The list of names scrolls, and the canvas follows it. */
  readonly node = element('div', 'asc-lanes');
  headers: Band[] = [];
  lanes: Band[] = [];
  rows = new Map<number, number>();
  tracks: (Band & { track: Track })[] = [];
  height = 0;
  private groups: Group[];
  private readonly own: Group[];

  constructor(
    private readonly words: Words,
    groups: Group[],
    private readonly changed: () => void
  ) {
    this.groups = this.own = structuredClone(groups);
    this.arrange();
  }

  private get hasSpans(): boolean {
    return this.groups.some(group => group.lanes.length > 0);
  }

  /** The top of a row, or of whatever it is folded into. */
  topOf(row: number): number {
    const [group, lane] = this.holding(row);
    const lastShown = lane && this.rows.get(lane.row + lane.shown - 1);
    return (
      this.rows.get(row) ?? lastShown ?? this.headers[this.groups.indexOf(group as Group)]?.top ?? 0
    );
  }

  laneOf(row: number): Lane | undefined {
    return this.holding(row)[1];
  }

  nameOf(row: number): string {
    const [group, lane] = this.holding(row);
    return group && lane ? `${group.name} · ${lane.name}` : '';
  }

  rankOf(row: number): number | undefined {
    return this.holding(row)[0]?.rank;
  }

  rowAt(y: number): number | undefined {
    return [...this.rows].find(([, top]) => top <= y && y < top + ROW_PX)?.[0];
  }

  /** Puts a group above the panel's own, or with null takes it away. */
  lead(group: Group | null): void {
    this.groups = group ? [group, ...this.own] : this.own;
    this.rearrange();
  }

  /** Opens whatever hides the row. */
  unfold(row: number): void {
    const [group, lane] = this.holding(row);
    if (group && lane && !this.rows.has(row)) {
      group.open = true;
      lane.shown = Math.max(lane.shown, row - lane.row + 1);
      this.rearrange();
    }
  }

  scrollTo(row: number): void {
    const { scrollTop, clientHeight } = this.node;
    const top = this.topOf(row);
    if (top < scrollTop || top + ROW_PX > scrollTop + clientHeight) {
      this.node.scrollTop = top - clientHeight / 2;
    }
  }

  private holding(row: number): [Group?, Lane?] {
    for (const group of this.groups) {
      const lane = group.lanes.find(({ row: first, rows }) => first <= row && row < first + rows);
      if (lane) {
        return [group, lane];
      }
    }
    return [];
  }

  private rearrange(): void {
    const focused = [...this.node.children].indexOf(document.activeElement as Element);
    this.arrange();
    (this.node.children[focused] as HTMLElement | undefined)?.focus({ preventScroll: true });
    this.changed();
  }

  private arrange(): void {
    [this.headers, this.lanes, this.tracks, this.height] = [[], [], [], 0];
    this.rows.clear();
    const labels: HTMLElement[] = [];
    const add = (label: HTMLElement, height: number): Band => {
      labels.push(styled(label, { height: `${height}px` }));
      this.height += height;
      return { top: this.height - height, height };
    };
    for (const group of this.groups) {
      if (this.hasSpans) {
        this.headers.push(add(this.groupLabel(group), HEADER_PX));
      }
      for (const lane of group.open ? group.lanes : []) {
        for (let depth = 0; depth < lane.shown; depth++) {
          this.rows.set(lane.row + depth, this.height + depth * ROW_PX + LANE_GAP_PX);
        }
        this.lanes.push(add(this.laneLabel(lane), lane.shown * ROW_PX + LANE_GAP_PX));
      }
      for (const track of group.open ? group.tracks : []) {
        const height = this.hasSpans ? 42 : Math.round(Math.max(100, 280 / group.tracks.length));
        this.tracks.push({ ...add(trackLabel(track, height), height), track });
      }
    }
    fill(this.node, ...labels);
  }

  private groupLabel(group: Group): HTMLElement {
    const label = button('asc-group', element('span', '', group.name), () => {
      group.open = !group.open;
      this.rearrange();
    });
    label.ariaExpanded = String(group.open);
    return titled(label, group.name);
  }

  private laneLabel(lane: Lane): HTMLElement {
    const name = element('span', '', lane.name);
    if (lane.rows === 1) {
      return titled(element('div', 'asc-lane', name), lane.name);
    }
    const hidden = lane.rows - lane.shown;
    const label = button('asc-lane', name, () => {
      lane.shown = hidden ? lane.rows : 1;
      this.rearrange();
    });
    label.ariaExpanded = String(!hidden);
    label.append(hidden ? element('i', '', `+${hidden}`) : '');
    const { tr } = this.words;
    const values = { name: lane.name, rows: lane.rows };
    return titled(
      label,
      hidden
        ? tr('{name}: show all {rows} levels', values)
        : tr('{name}: fold {rows} levels', values)
    );
  }
}
