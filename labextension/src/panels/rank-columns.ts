/** Lets a click or the keyboard choose a rank on a plot that has a column for each. */
import type { PlotView } from '../core/bokeh';
import { clamp } from '../core/dom';
import { type Point, pointIn } from '../core/page';
import type { Words } from '../core/words';
import { Cursor } from '../keyboard/cursor';

const CLICK_SLACK_PX = 4;

/** The column of `ranks[n]` is centred on n. */
export function chooseRanks(
  { tr }: Words,
  holder: HTMLElement,
  view: PlotView,
  ranks: number[],
  open: (rank: number) => unknown
): void {
  let current = 0;
  let pressed: Point = { x: NaN, y: NaN };
  const choose = (): unknown => open(ranks[current] ?? 0);
  const cursor: Cursor = new Cursor(holder, {
    role: 'listbox',
    label: tr('Ranks. Enter opens one.'),
    move: move => {
      const last = ranks.length - 1;
      const moves = { previous: current - 1, next: current + 1, first: 0, last };
      current = clamp({ ...moves, outer: current - 8, inner: current + 8 }[move], 0, last);
      mark();
    },
    choose
  });
  const mark = (): void => {
    const { bbox, x_scale } = view.frame;
    const [left = 0, right = 0] = [current - 0.5, current + 0.5].map(x =>
      clamp(x_scale.compute(x), bbox.left, bbox.right)
    );
    const box = { left, width: right - left, top: bbox.top, height: bbox.height };
    const name = tr('Rank {rank}', { rank: ranks[current] });
    cursor.mark({ key: current, name, box, states: {} });
  };
  holder.classList.add('asc-rank-columns');
  holder.setAttribute('aria-orientation', 'horizontal');
  holder.addEventListener('focus', mark);
  holder.addEventListener('pointerdown', event => (pressed = pointIn(holder, event)), true);
  const click = (event: MouseEvent): void => {
    const { x, y } = pointIn(holder, event);
    const { bbox, x_scale } = view.frame;
    const column = Math.round(x_scale.invert(x));
    // A drag pans the plot.
    const isStill = Math.hypot(x - pressed.x, y - pressed.y) <= CLICK_SLACK_PX;
    if (isStill && x >= bbox.left && x <= bbox.right && y >= bbox.top && column in ranks) {
      current = column;
      holder.focus({ preventScroll: true });
      mark();
      choose();
    }
  };
  holder.addEventListener('click', click);
}
