/** A flame graph that hangs from its root. A click makes a frame as wide as the whole. */
import { savedTable, Table } from '../core/columns';
import { type Context, drillDown, type PanelView } from '../core/context';
import { Cursor, moved } from '../keyboard/cursor';
import { button, type Child, choice, element, fill, note } from '../core/dom';
import { onKeys } from '../keyboard/keys';
import type { Focus } from '../core/link';
import { type Point, pointIn } from '../core/page';
import type { FlamePanel } from '../core/payload';
import type { Picture } from '../core/picture';
import { Scene } from '../core/scene';
import { contains } from '../core/search';
import { formatNs, formatShare } from '../core/units';
import { sentences } from '../core/words';

const ROW_PX = 20;

export async function flameView(panel: FlamePanel, context: Context): Promise<PanelView> {
  const tables = await Promise.all(panel.choices.map(({ frames }) => savedTable(frames)));
  const { tr, counted } = context.words;
  const scene = new Scene(context, compose, explain, 2);
  const search = element('input', 'asc-search');
  const summary = element('span', 'asc-summary');
  let side = 0;
  let frames = new Table();
  /** The frame that is as wide as the whole, and the one that the keyboard is at. */
  let [focus, current] = [0, 0];
  const cursor = new Cursor(scene.surface, {
    role: 'tree',
    label: tr('Frames of the flame graph'),
    move(move) {
      const slots = seen().map(row => ({
        row,
        layer: depth(row),
        from: left(row),
        to: left(row) + width(row)
      }));
      const here = slots.find(({ row }) => row === current);
      current = here ? moved(slots, here, move).row : focus;
      scene.showTooltip(markCurrent(), about(current));
    },
    choose: () => zoomTo(current)
  });

  const left = (row: number): number => frames.number('left', row);
  const width = (row: number): number => frames.number('width', row);
  const depth = (row: number): number => frames.number('depth', row);
  const toPixel = (ns: number): number => ((ns - left(focus)) / width(focus)) * scene.width;
  const isInView = (row: number): boolean =>
    left(row) < left(focus) + width(focus) && left(row) + width(row) > left(focus);
  const seen = (): number[] =>
    frames.rows().filter(row => isInView(row) && width(row) > width(focus) / 2000);

  /** Returns the point at which to explain the frame. */
  function markCurrent(): Point {
    const x = Math.max(toPixel(left(current)), 0);
    const right = Math.min(toPixel(left(current) + width(current)), scene.width);
    const top = depth(current) * ROW_PX;
    cursor.mark({
      key: current,
      name: `${frames.text('name', current)}, ${figures(current)}`,
      box: { left: x, top, width: right - x, height: ROW_PX - 1 },
      states: { level: depth(current) + 1, selected: current === focus }
    });
    return { x, y: top + ROW_PX / 4 };
  }

  function compose(picture: Picture): void {
    markCurrent();
    for (const row of frames.rows().filter(isInView)) {
      const x0 = Math.max(toPixel(left(row)), 0);
      const x1 = Math.min(toPixel(left(row) + width(row)), picture.width);
      const [top, name] = [depth(row) * ROW_PX, frames.text('name', row)];
      const isFaint = depth(row) < depth(focus) || !contains(name, search.value);
      if (x1 - x0 > 0.2) {
        const right = x1 - Math.min(1, (x1 - x0) / 4);
        picture.box(x0, top, right, top + ROW_PX - 1, frames.text('color', row), isFaint ? 0.3 : 1);
        const timed = `${name}  ${formatNs(width(row))}`;
        const text = x1 - x0 > 60 && picture.textWidth(timed) < x1 - x0 - 8 ? timed : name;
        picture.label(
          x0 + 4,
          top + ROW_PX / 2,
          text,
          x1 - x0 - 8,
          isFaint ? picture.ink : undefined
        );
      }
    }
  }

  function frameAt({ x, y }: Point): number | undefined {
    const ns = left(focus) + (x / scene.width) * width(focus);
    const isHit = (row: number): boolean =>
      depth(row) === Math.floor(y / ROW_PX) && left(row) <= ns && ns < left(row) + width(row);
    return frames.rows().find(isHit);
  }

  function figures(row: number): string {
    const calls = frames.number('count', row);
    const parts = [formatNs(width(row)), formatShare(width(row) / width(0))];
    return [...parts, ...(calls ? [counted(calls, 'call', 'calls')] : [])].join(' · ');
  }

  function about(row: number): Child[] {
    return [element('b', '', frames.text('name', row)), figures(row)];
  }

  function explain(at: Point): Child[] | null {
    const row = frameAt(at);
    return row === undefined ? null : about(row);
  }

  function hideTooltip(): void {
    scene.showTooltip({ x: 0, y: 0 }, null);
  }

  function zoomTo(row: number): void {
    focus = current = row;
    hideTooltip();
    scene.node.style.height = `${(Math.max(...seen().map(depth)) + 1) * ROW_PX}px`;
    const name = frames.text('name', row);
    const chosen = panel.choices[side];
    // Outputs that 0.1.0 saved have no `time`, and their names are always English.
    const isHost = chosen?.time ? chosen.time === 'host' : !!chosen?.name.startsWith('Host');
    const isLeaf = !(depth(row + 1) > depth(row));
    // Nor do their frames have ids, so there the name has to stand for the frame.
    const frame = frames.number('id', row);
    const calls: Focus = Number.isNaN(frame)
      ? { on: 'name', name, on_host: isHost || !isLeaf }
      : { on: 'frame', on_host: isHost, frame, name };
    const drill = (): void => drillDown(context, calls);
    const canDrill =
      (calls.on === 'frame' || frames.number('count', row) > 0) && context.has('operators');
    fill(
      summary,
      element('b', '', name),
      ` ${figures(row)}`,
      canDrill && button('asc-action', tr('All its calls'), drill)
    );
    scene.redraw();
  }

  function show(at: number): void {
    side = at;
    frames = tables[at] ?? frames;

    zoomTo(0);
  }

  Object.assign(search, {
    type: 'search',
    placeholder: tr('Highlight'),
    ariaLabel: tr('Highlight frames')
  });
  search.addEventListener('input', () => scene.redraw());
  scene.surface.addEventListener('click', event =>
    zoomTo(frameAt(pointIn(scene.surface, event)) ?? 0)
  );
  scene.surface.addEventListener('blur', hideTooltip);
  onKeys(scene.surface, { escape: () => zoomTo(0) });
  show(0);
  const sides = choice(
    panel.choices.map(({ name }) => name),
    0,
    show
  );
  const bar = element('div', 'asc-bar', sides, summary, search);
  const hint = note(
    sentences(
      panel.note,
      tr('Click a frame to zoom in, or one above it to go back. Arrows and Enter do the same.')
    )
  );
  return { node: element('div', '', bar, scene.node, hint) };
}
