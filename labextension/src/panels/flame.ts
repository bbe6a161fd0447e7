/** A flame graph that hangs from its root. A click makes a frame as wide as the whole. */
import { savedTable, Table } from '../core/columns';
import { type Context, drillDown, type PanelView } from '../core/context';
import { button, type Child, choice, element, fill, note } from '../core/dom';
import { type Point, pointIn } from '../core/page';
import type { FlamePanel } from '../core/payload';
import type { Picture } from '../core/picture';
import { Scene } from '../core/scene';
import { contains } from '../core/search';
import { counted, formatNs, formatShare } from '../core/units';

const ROW_PX = 20;

export async function flameView(panel: FlamePanel, context: Context): Promise<PanelView> {
  const tables = await Promise.all(panel.choices.map(({ frames }) => savedTable(frames)));
  const scene = new Scene(context.signal, compose, explain, 2);
  const search = element('input', 'asc-search');
  const summary = element('span', 'asc-summary');
  let side = 0;
  let frames = new Table();
  let focus = 0;

  const left = (row: number): number => frames.number('left', row);
  const width = (row: number): number => frames.number('width', row);
  const depth = (row: number): number => frames.number('depth', row);
  const toPixel = (ns: number): number => ((ns - left(focus)) / width(focus)) * scene.width;
  const isInView = (row: number): boolean =>
    left(row) < left(focus) + width(focus) && left(row) + width(row) > left(focus);

  function compose(picture: Picture): void {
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

  function explain(at: Point): Child[] | null {
    const row = frameAt(at);
    return row === undefined ? null : [element('b', '', frames.text('name', row)), figures(row)];
  }

  function zoomTo(row: number): void {
    focus = row;
    const seen = frames.rows().filter(other => isInView(other) && width(other) > width(row) / 2000);
    scene.node.style.height = `${(Math.max(...seen.map(depth)) + 1) * ROW_PX}px`;
    const name = frames.text('name', row);
    const chosen = panel.choices[side];
    // Outputs that 0.1.0 saved have no `time`, and their names are always English.
    const isHost = chosen?.time ? chosen.time === 'host' : !!chosen?.name.startsWith('Host');
    const isLeaf = !(depth(row + 1) > depth(row));
    const drill = (): void => drillDown(context, { on: 'name', name, on_host: isHost || !isLeaf });
    const canDrill = frames.number('count', row) > 0 && context.has('operators');
    fill(
      summary,
      element('b', '', name),
      ` ${figures(row)}`,
      canDrill && button('asc-action', 'All its calls', drill)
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
    placeholder: 'Highlight',
    ariaLabel: 'Highlight frames'
  });
  search.addEventListener('input', () => scene.redraw());
  scene.surface.addEventListener('click', event =>
    zoomTo(frameAt(pointIn(scene.surface, event)) ?? 0)
  );
  show(0);
  const sides = choice(
    panel.choices.map(({ name }) => name),
    0,
    show
  );
  const bar = element('div', 'asc-bar', sides, summary, search);
  const hint = note(`${panel.note} Click a frame to zoom in, or one above it to go back.`);
  return { node: element('div', '', bar, scene.node, hint) };
}
