/** The graph that the kernel laid out. Opening or closing a node asks it for a new layout. */
import { savedTables, Table } from '../core/columns';
import {
  type Context,
  drillDown,
  linkStatus,
  type PanelView,
  remedy,
  setFocus
} from '../core/context';
import { Cursor, type Move, moved } from '../keyboard/cursor';
import {
  button,
  type Child,
  choice,
  clamp,
  element,
  fill,
  note,
  styled,
  titled,
  tool
} from '../core/dom';
import { onKeys } from '../keyboard/keys';
import type { Focus } from '../core/link';
import { onDrag, onWheel, type Point, pointIn } from '../core/page';
import type { GraphPanel, GraphScene } from '../core/payload';
import { ACCENT, GREY, type Picture } from '../core/picture';
import { Scene } from '../core/scene';
import { formatBytes, formatNs } from '../core/units';
import { sentences, spaced } from '../core/words';

const TALLEST_PX = 560;
const SMALLEST_AT_FIRST = 0.75;
const CURVE_POINTS = 8;

export async function graphView(panel: GraphPanel, context: Context): Promise<PanelView> {
  return new Graph(panel, context, await savedTables(panel.tables));
}

class Graph implements PanelView {
  readonly node: HTMLElement;
  private readonly scene: Scene;
  private readonly cursor: Cursor;
  private readonly chips = element('div', 'asc-chips');
  private readonly summary = element('div', 'asc-summary');
  /** Says why a node stayed as it was. */
  private readonly obstacle = element('div', 'asc-notice asc-notice-warning');
  private readonly legend = element('span', 'asc-summary asc-faint');
  private layout: GraphScene;
  private nodes = new Table();
  private edges = new Table();
  private measure: 'time_ns' | 'bytes';
  private selected = -1;
  /** The key of the node that the keyboard is at. */
  private current = -1;
  /** A point of the layout is drawn at `origin + point * scale`. Null until it is fitted. */
  private origin: Point | null = null;
  private scale = 1;

  constructor(
    private readonly panel: GraphPanel,
    private readonly context: Context,
    tables: Record<string, Table>
  ) {
    const { tr, trIn } = context.words;
    this.layout = panel;
    this.measure = panel.color === 'memory' ? 'bytes' : 'time_ns';
    this.scene = new Scene(context, this.compose.bind(this), this.explain.bind(this), 4);
    this.cursor = new Cursor(this.scene.surface, {
      role: 'tree',
      label: tr('Nodes of the graph'),
      isSideways: !panel.is_flow,
      move: move => this.move(move),
      choose: () => this.click(this.currentRow())
    });
    const names = (
      panel.time === 'device'
        ? [tr('Device time'), trIn('device', 'Memory')]
        : [tr('Host time'), tr('Memory')]
    ).slice(0, panel.has_memory ? 2 : 1);
    const measures = choice(names, Number(this.measure === 'bytes'), at => {
      this.measure = at ? 'bytes' : 'time_ns';
      this.update();
    });
    const tools = [
      tool('−', tr('Zoom out'), () => this.zoom(1 / 1.3)),
      tool('+', tr('Zoom in'), () => this.zoom(1.3)),
      tool(tr('Fit'), tr('Show the whole graph'), () => {
        this.fit(true);
        this.scene.redraw();
      })
    ];
    const hint = tr(
      'Click a node to select and open it, or use the arrows and Enter. Drag to pan; Ctrl and the wheel zoom.'
    );
    const snapshot = tr('Saved snapshot: {remedy} to open and close nodes.', {
      remedy: remedy(context, 'extension')
    });
    this.node = element(
      'div',
      'asc-graph',
      element('div', 'asc-bar', measures, this.legend, ...tools),
      this.chips,
      this.scene.node,
      this.summary,
      this.obstacle,
      note(spaced(sentences(panel.note, hint)), linkStatus(context, snapshot))
    );
    this.obstacle.setAttribute('role', 'status');
    this.listen();
    this.adopt(panel, tables);
  }

  private listen(): void {
    const { surface } = this.scene;
    surface.addEventListener('blur', () => this.hideTooltip());
    onKeys(surface, {
      escape: () => this.click(undefined),
      '+': () => this.zoom(1.3),
      '-': () => this.zoom(1 / 1.3)
    });
    onDrag(surface, () => {
      const { x, y } = this.origin ?? { x: 0, y: 0 };
      return {
        move: (to, from) => this.moveTo(x + to.x - from.x, y + to.y - from.y),
        click: at => void this.click(this.nodeAt(at))
      };
    });
    onWheel(surface, this.context.signal, (event, x, y) => {
      if (event.ctrlKey || event.metaKey) {
        this.zoom(Math.exp(-y / 400), pointIn(surface, event));
        return true;
      }
      return this.origin !== null && this.moveTo(this.origin.x - x, this.origin.y - y);
    });
  }

  private adopt(layout: GraphScene, tables: Record<string, Table>): void {
    this.layout = layout;
    this.nodes = tables.nodes ?? this.nodes;
    this.edges = tables.edges ?? this.edges;
    this.fitHeight();
    const chip = ({ key, name }: GraphScene['opened'][number]): HTMLElement =>
      titled(
        button('asc-chip', `${name} ✕`, () => this.toggle(key)),
        this.context.words.trIn('node', 'Close {name}', { name })
      );
    fill(this.chips, ...(layout.is_flow ? layout.opened.map(chip) : []));
    this.update();
  }

  private fitHeight(): void {
    this.scene.node.style.height = `${clamp(this.extent().y * this.scale, this.scene.height || 120, TALLEST_PX)}px`;
  }

  private update(): void {
    const ramp = { background: `linear-gradient(to right, ${this.panel.heat.join()})` };
    fill(this.legend, '0', styled(element('span', 'asc-ramp'), ramp), this.format(this.largest()));
    this.scene.redraw();
  }

  private largest(): number {
    return Math.max(0, ...this.nodes.rows().map(row => this.nodes.number(this.measure, row)));
  }

  private format(cost: number): string {
    return this.measure === 'bytes' ? formatBytes(cost) : formatNs(cost);
  }

  private extent(): Point {
    const [width, height] = this.layout.node_size;
    const reach = (axis: string): number =>
      Math.max(...this.nodes.rows().map(row => this.nodes.number(axis, row)));
    return { x: reach('x') + width / 2 + 16, y: reach('y') + height };
  }

  private fit(isWhole: boolean): void {
    const [{ x, y }, { width, height }] = [this.extent(), this.scene];
    this.scale = Math.min(
      1,
      isWhole ? Math.min(width / x, height / y) : Math.max(width / x, SMALLEST_AT_FIRST)
    );
    this.origin = { x: this.layout.is_flow ? Math.max(0, (width - x * this.scale) / 2) : 0, y: 0 };
  }

  /** Keeps the graph in sight, and says whether it moved. */
  private moveTo(x: number, y: number): boolean {
    const [before, extent] = [this.origin, this.extent()];
    const within = (at: number, spare: number): number =>
      clamp(at, Math.min(spare, 0), Math.max(spare, 0));
    this.origin = {
      x: within(x, this.scene.width - extent.x * this.scale),
      y: within(y, this.scene.height - extent.y * this.scale)
    };
    this.scene.redraw();
    return this.origin.x !== before?.x || this.origin.y !== before.y;
  }

  private zoom(by: number, about = { x: this.scene.width / 2, y: this.scene.height / 2 }): void {
    const { x, y } = this.origin ?? { x: 0, y: 0 };
    const factor = clamp(this.scale * by, 0.01, 2) / this.scale;
    this.scale *= factor;
    this.moveTo(about.x - (about.x - x) * factor, about.y - (about.y - y) * factor);
  }

  private pixel(x: number, y: number): Point {
    return { x: (this.origin?.x ?? 0) + x * this.scale, y: (this.origin?.y ?? 0) + y * this.scale };
  }

  private centre(row: number): Point {
    return this.pixel(this.nodes.number('x', row), this.nodes.number('y', row));
  }

  private halfSize(): Point {
    const [width, height] = this.layout.node_size;
    return { x: (width * this.scale) / 2, y: (height * this.scale) / 2 };
  }

  private nodeAt(at: Point): number | undefined {
    const half = this.halfSize();
    return this.nodes.rows().find(row => {
      const { x, y } = this.centre(row);
      return Math.abs(x - at.x) <= half.x && Math.abs(y - at.y) <= half.y;
    });
  }

  private isOpen(key: number): boolean {
    return this.layout.opened.some(opened => opened.key === key);
  }

  private figures(row: number): string {
    const { nodes } = this;
    const { tr, counted } = this.context.words;
    const time = formatNs(nodes.number('time_ns', row));
    return [
      this.panel.time === 'device'
        ? tr('{time} on the device', { time })
        : tr('{time} on the host', { time }),
      this.panel.has_memory &&
        tr('{size} allocated', { size: formatBytes(nodes.number('bytes', row)) }),
      counted(nodes.number('count', row), 'call', 'calls'),
      nodes.text('shapes', row).replace(/;+( \||$)/g, '$1')
    ]
      .filter(Boolean)
      .join(' · ');
  }

  private explain(at: Point): Child[] | null {
    const row = this.nodeAt(at);
    return row === undefined ? null : this.about(row);
  }

  private about(row: number): Child[] {
    const module = element('div', 'asc-faint', this.nodes.text('module', row));
    return [element('b', '', this.nodes.text('name', row)), module, this.figures(row)];
  }

  private hideTooltip(): void {
    this.scene.showTooltip({ x: 0, y: 0 }, null);
  }

  private currentRow(): number {
    return this.nodes.rows().find(row => this.nodes.number('key', row) === this.current) ?? 0;
  }

  private move(move: Move): void {
    const { nodes, scene } = this;
    const [along, across] = this.layout.is_flow ? ['y', 'x'] : ['x', 'y'];
    const slots = nodes.rows().map(row => {
      const at = nodes.number(across, row);
      return { row, layer: nodes.number(along, row), from: at, to: at };
    });
    const here = slots[this.currentRow()];
    if (!here) {
      return;
    }
    // In a tree, a neighbour's child may lie nearer than the node's own.
    const [own, other] = move === 'inner' ? ['key', 'parent'] : ['parent', 'key'];
    const kin = slots.filter(({ row }) => nodes.number(other, row) === nodes.number(own, here.row));
    const followsEdge = (move === 'inner' || move === 'outer') && kin.length > 0;
    const { row } = moved(followsEdge ? kin : slots, here, move);
    const [{ x, y }, half] = [this.centre(row), this.halfSize()];
    const shift = (at: number, margin: number, size: number): number =>
      clamp(at, margin + 8, size - margin - 8) - at;
    this.current = nodes.number('key', row);
    this.moveTo(
      (this.origin?.x ?? 0) + shift(x, half.x, scene.width),
      (this.origin?.y ?? 0) + shift(y, half.y, scene.height)
    );
    this.markCurrent();
    scene.showTooltip(this.centre(row), this.about(row));
  }

  private markCurrent(): void {
    const row = this.currentRow();
    const [{ x, y }, half, key] = [
      this.centre(row),
      this.halfSize(),
      this.nodes.number('key', row)
    ];
    const [dx, dy] = [half.x + 4, half.y + 4];
    this.cursor.mark({
      key,
      name: `${this.nodes.text('name', row)}, ${this.figures(row)}`,
      box: { left: x - dx, top: y - dy, width: 2 * dx, height: 2 * dy },
      states: {
        selected: key === this.selected,
        expanded: this.nodes.number('children', row) ? this.isOpen(key) : undefined
      }
    });
  }

  private async click(row: number | undefined): Promise<void> {
    this.hideTooltip();
    fill(this.obstacle);
    this.selected = row === undefined ? -1 : this.nodes.number('key', row);
    this.scene.redraw();
    if (row === undefined) {
      fill(this.summary);
      await setFocus(this.context, { on: 'nothing' });
      return;
    }
    this.current = this.selected;
    const focus: Focus = { on: 'node', node: this.selected };
    const drill = button('asc-action', this.context.words.tr('Show its operators'), () =>
      drillDown(this.context, focus)
    );
    const name = element('b', '', this.nodes.text('name', row));
    fill(this.summary, name, ` ${this.figures(row)}`, this.context.has('operators') && drill);
    if (this.nodes.number('children', row)) {
      await this.toggle(this.selected, this.centre(row));
    }
    await setFocus(this.context, focus);
  }

  /** `anchor` is where the node is now, and where it or its first child should stay. */
  private async toggle(key: number, anchor?: Point): Promise<void> {
    fill(this.obstacle);
    const closed = new Set([key]);
    // Parents come first.
    for (const { key: inner, parent } of this.layout.opened) {
      if (parent !== null && closed.has(parent)) {
        closed.add(inner);
      }
    }
    const keys = this.layout.opened.map(opened => opened.key);
    const opened = this.isOpen(key) ? keys.filter(other => !closed.has(other)) : [...keys, key];
    const { link } = this.context;
    const answer = await link.ask<GraphScene & { refusal?: string }>('graph', {
      opened
    });
    if (answer?.refusal) {
      this.obstacle.textContent = answer.refusal;
    } else if (answer) {
      this.adopt(answer, answer.tables);
      const rows = this.nodes.rows();
      const row = rows.find(at =>
        [this.nodes.number('key', at), this.nodes.number('parent', at)].includes(key)
      );
      this.current = this.nodes.number('key', row ?? 0);
      const now = this.centre(row ?? 0);
      const wanted = anchor ?? { x: this.scene.width / 2, y: this.scene.height / 2 };
      // Leave room for the children, which a tree puts to the right.
      const x = this.layout.is_flow
        ? wanted.x
        : Math.min(wanted.x, this.scene.width - 3.6 * this.halfSize().x);
      this.moveTo((this.origin?.x ?? 0) + x - now.x, (this.origin?.y ?? 0) + wanted.y - now.y);
    } else if (!link.error) {
      const { tr } = this.context.words;
      this.obstacle.textContent = this.isOpen(key)
        ? tr('This node cannot close without the Jupyter kernel that made this output.')
        : tr('This node cannot open without the Jupyter kernel that made this output.');
    }
  }

  private compose(picture: Picture): void {
    if (!this.origin) {
      this.fit(false);
      this.scene.node.style.height = '';
      this.fitHeight();
    }
    picture.fontPx = Math.round(110 * this.scale) / 10;
    for (const { name, x } of this.layout.headings) {
      const at = this.pixel(x, 12);
      picture.label(at.x - picture.textWidth(name) / 2, at.y, name, Infinity, picture.ink);
    }
    this.edges.rows().forEach(row => this.drawEdge(picture, row));
    const largest = this.largest() || 1;
    this.nodes.rows().forEach(row => this.drawNode(picture, row, largest));
    this.markCurrent();
    this.scene.node.dataset.nodes = String(this.nodes.length);
  }

  private drawEdge(picture: Picture, row: number): void {
    const [ys, half] = [this.edges.list('ys', row), this.halfSize()];
    const points = this.edges.list('xs', row).map((x, at) => this.pixel(x, ys[at] ?? 0));
    const [first, last] = [points[0], points.at(-1)];
    if (
      !first ||
      !last ||
      Math.max(first.y, last.y) < 0 ||
      Math.min(first.y, last.y) > picture.height
    ) {
      return;
    }
    const [along, across] = this.layout.is_flow ? (['y', 'x'] as const) : (['x', 'y'] as const);
    const way = Math.sign(last[along] - first[along]) || 1;
    const tip = { ...last, [along]: last[along] - way * half[along] };
    const head = this.layout.is_flow ? 5 * this.scale : 0;
    first[along] += way * half[along];
    last[along] = tip[along] - way * head * 0.8;
    const curve = points.slice(1).flatMap((to, at) => {
      const from = points[at] ?? to;
      return Array.from({ length: CURVE_POINTS + 1 }, (_, step) => {
        const share = step / CURVE_POINTS;
        const point = { x: 0, y: 0 };
        point[along] = from[along] + (to[along] - from[along]) * share;
        point[across] =
          from[across] + (to[across] - from[across]) * share * share * (3 - 2 * share);
        return point;
      });
    });
    const isCritical = this.edges.number('critical', row) > 0;
    const color = isCritical ? picture.ink : GREY;
    picture.path(
      'rules',
      curve.map(({ x }) => x),
      curve.map(({ y }) => y),
      color,
      isCritical ? 0.8 : 0.6,
      isCritical ? 2 : 1
    );
    if (head) {
      picture.arrowHead(last, tip, color, head * 1.3);
    }
  }

  private drawNode(picture: Picture, row: number, largest: number): void {
    const [{ x, y }, half, { nodes }] = [this.centre(row), this.halfSize(), this];
    if (
      Math.abs(x - picture.width / 2) > picture.width / 2 + half.x ||
      y < -half.y ||
      y > picture.height + half.y
    ) {
      return;
    }
    const [key, cost, { heat }] = [
      nodes.number('key', row),
      nodes.number(this.measure, row),
      this.panel
    ];
    const color = heat[Math.round(Math.sqrt(cost / largest) * (heat.length - 1))] ?? GREY;
    const box = (grown: number, shift: number, fillColor: string): void => {
      const [dx, dy] = [half.x + grown, half.y + grown];
      picture.box(x - dx + shift, y - dy + shift, x + dx + shift, y + dy + shift, fillColor);
    };
    // A repeated block is a stack of cards.
    for (const shift of nodes.text('kind', row) === 'repeat' ? [3 * this.scale, 0] : [0]) {
      const isSelected = key === this.selected;
      box(isSelected ? 2.5 : 0.8, shift, isSelected ? ACCENT : '#a3abb6');
      box(0, shift, color);
    }
    if (picture.fontPx >= 5) {
      const mark = nodes.number('children', row) ? (this.isOpen(key) ? '− ' : '+ ') : '';
      const figure = cost ? this.format(cost) : '';
      const [padding, figureWidth] = [6 * this.scale, picture.textWidth(figure)];
      picture.label(
        x - half.x + padding,
        y,
        mark + nodes.text('name', row),
        2 * half.x - figureWidth - 2.6 * padding
      );
      picture.label(x + half.x - padding - figureWidth, y, figure, Infinity, '#454d57');
    }
  }
}
