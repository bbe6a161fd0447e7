/** Lanes and curves on a time axis: the Timeline, Memory and Utilization tabs. */
import { savedTables, Table } from '../core/columns';
import { type Context, linkStatus, type PanelView, remedy } from '../core/context';
import { type Child, clamp, element, note, tool } from '../core/dom';
import type { Point } from '../core/page';
import type { TimePanel } from '../core/payload';
import type { Picture } from '../core/picture';
import { Scene } from '../core/scene';
import { sentences, spaced } from '../core/words';
import { axisOf } from './axis';
import { Finder } from './finder';
import { Gestures } from './gestures';
import { Lanes } from './lanes';
import { Stack } from './memory/stack';
import { type Marks, Painter } from './painter';
import { PathHighlight } from './path/highlight';
import { Ruler, type Step } from './ruler';
import { Selection } from './selection';
import { listenToKeys } from './shortcuts';
import { Store } from './store';
import { overviewStrip } from './strip';
import { type Stretch, Viewport } from './viewport';

const TALLEST_PX = 560;
// The kernel is asked for a little more than is in view, so that a short pan shows no seam.
const OVERSCAN = 0.1;
// An answer mostly comes within this time, and painting the old bars first would hold it up.
const ANSWER_WAIT_MS = 50;

export async function timeView(panel: TimePanel, context: Context): Promise<PanelView> {
  return new TimeView(panel, context, await savedTables(panel.tables));
}

class TimeView implements PanelView {
  readonly node: HTMLElement;
  private readonly body: HTMLElement;
  private readonly marks: Marks = {
    selected: null,
    arrows: [],
    stretch: null,
    sought: '',
    path: null
  };
  readonly viewport: Viewport;
  readonly lanes: Lanes;
  private readonly store: Store;
  private readonly painter: Painter;
  private readonly ruler: Ruler;
  readonly scene: Scene;
  readonly selection: Selection;
  readonly finder: Finder | null;
  readonly stack: Stack | null;
  readonly path: PathHighlight | null;
  readonly gestures: Gestures;
  /** The kernel is asked nothing until the user turns to this panel. */
  private isTouched = false;
  private isDrillDownAhead = false;
  private ownHeight = '';

  constructor(
    private readonly panel: TimePanel,
    private readonly context: Context,
    tables: Record<string, Table>
  ) {
    const { link, viewports, words } = context;
    const { tr } = words;
    const redraw = (): void => this.scene.redraw();
    const [axis, key] = [axisOf(words, panel), `${panel.link ?? ''} ${panel.zero_ns}`];
    const viewport = (this.viewport = viewports.get(key) ?? new Viewport(panel.work, panel.bounds));
    viewports.set(key, viewport);
    this.lanes = new Lanes(words, panel.groups, this.fitHeight.bind(this));
    this.store = new Store(tables, panel.path, link, panel.stack ? 'memory' : 'window', () => {
      this.path?.update();
      redraw();
    });
    this.painter = new Painter(viewport, this.lanes, this.store, this.marks, axis, words);
    this.ruler = new Ruler(viewport, this.store, axis, this.chooseStep.bind(this));
    this.scene = new Scene(context, this.compose.bind(this), this.explain.bind(this));
    this.selection = new Selection(context, viewport, this.lanes, this.store, this.marks, redraw);
    const { lanes, store, marks, selection } = this;
    this.finder = panel.spans
      ? new Finder(context, viewport, store, marks, selection, redraw)
      : null;
    this.path = panel.path
      ? new PathHighlight(panel.path, context, viewport, lanes, store, marks, selection, redraw)
      : null;
    this.gestures = new Gestures(this.scene, viewport, lanes, {
      click: at => this.click(at),
      preview: stretch => selection.preview(stretch),
      select: () => this.selectMarked(),
      touch: () => (this.isTouched = true)
    });
    const scales = {
      x: (ns: number) => this.painter.x(ns),
      y: this.painter.level.bind(this.painter)
    };
    this.stack = panel.stack
      ? new Stack(panel.stack, context, viewport, this.store, axis, scales, redraw)
      : null;
    this.selection.onRanked = this.showSelection.bind(this);
    this.body = element('div', 'asc-time-body', this.lanes.node, this.scene.node);
    const strip = overviewStrip(words, tables.activity ?? new Table(), panel.work, viewport);
    const hasPeriods = panel.stack?.is_alone ? Boolean(tables.steps?.length) : !tables.instructions;
    const status = linkStatus(
      context,
      tr('Saved snapshot: {remedy} for more detail on zooming.', { remedy: remedy(context) })
    );
    const remark = /[^.。]$/.test(panel.note) ? tr('{text}.', { text: panel.note }) : panel.note;
    this.node = element(
      'div',
      'asc-time',
      panel.stack?.is_alone && element('div', 'asc-title', panel.title),
      element(
        'div',
        'asc-time-head',
        this.tools(),
        strip,
        element(
          'span',
          'asc-faint',
          panel.stack?.counts_events ? tr('Event') : hasPeriods && axis.periods
        ),
        this.ruler.node
      ),
      this.body,
      this.stack?.bar,
      this.stack?.pane,
      element(
        'div',
        'asc-bar asc-time-foot',
        this.finder?.node,
        this.path?.toggle,
        note(spaced(sentences(remark, this.help)), status)
      ),
      this.path?.node,
      this.selection.node
    );
    viewport.listen(() => {
      this.askKernel();
      this.scene.redraw(this.isTouched && link.status === 'live' ? ANSWER_WAIT_MS : 0);
    });
    this.lanes.node.addEventListener('scroll', redraw);
    this.listenToPointer();
    listenToKeys(this, () => (this.isTouched = true));
    this.listenToDrillDown();
    this.fitHeight();
    if (panel.starts_on_path) {
      this.path?.switch();
    }
  }

  private get help(): string {
    const { stack } = this.panel;
    const { tr } = this.context.words;
    return sentences(
      stack && tr('Click or Enter lists what is alive, comma and period step, P goes to the peak.'),
      stack?.is_alone
        ? tr('Wheel or W/S zooms, drag or A/D pans.')
        : tr('Wheel or W/S zooms, drag or A/D pans, Shift and drag selects.')
    );
  }

  shown(): void {
    this.isTouched ||= this.context.link.status === 'live';
    if (this.isDrillDownAhead) {
      this.isDrillDownAhead = false;
      void this.finder?.follow(false);
    }
  }

  showStretch(startNs: number, endNs: number): void {
    const stretch: Stretch = [startNs - this.panel.zero_ns, endNs - this.panel.zero_ns];
    this.isTouched = true;
    this.viewport.frame(stretch, 0.15);
    void this.selection.stretch(stretch);
  }

  showSelection(): void {
    [this.isTouched, this.isDrillDownAhead] = [true, false];
    if (this.finder) {
      void this.finder.follow(true);
    } else {
      void this.context.go('time').then(timeline => timeline?.showSelection?.());
    }
  }

  private tools(): HTMLElement {
    const { tr } = this.context.words;
    const selecting = tool(tr('Select'), tr('Select a range by dragging'), () => {
      this.gestures.isSelecting = !this.gestures.isSelecting;
      selecting.ariaPressed = String(this.gestures.isSelecting);
    });
    return element(
      'span',
      'asc-tools',
      tool('−', tr('Zoom out (S)'), () => this.viewport.zoom(2)),
      tool('+', tr('Zoom in (W)'), () => this.viewport.zoom(0.5)),
      tool(tr('Fit'), tr('Show all the work (0)'), () => this.viewport.reset()),
      !this.panel.stack?.is_alone && selecting
    );
  }

  /** Fits the height to the lanes, unless the user has dragged it to a height of their own. */
  private fitHeight(): void {
    if (this.body.style.height === this.ownHeight) {
      const room = clamp(window.innerHeight - 330, 320, TALLEST_PX);
      this.body.style.height = this.ownHeight = `${Math.min(this.lanes.height, room)}px`;
    }
    this.scene.redraw();
  }

  private compose(picture: Picture): void {
    const { viewport, painter } = this;
    painter.paint(picture, () => this.stack?.paint(picture));
    this.ruler.draw(picture.width, this.marks.stretch);
    this.askKernel();
    const { scrollTop, clientHeight } = this.lanes.node;
    this.body.classList.toggle('asc-goes-on', scrollTop + clientHeight < this.lanes.height - 2);
    Object.assign(this.scene.node.dataset, {
      start: viewport.start,
      end: viewport.end,
      source: this.store.isFresh ? 'kernel' : 'snapshot'
    });
  }

  private explain(at: Point): Child[] | null {
    const hit = this.path && this.painter.hit(at);
    const isPiece = hit && hit.layer.spot(hit.bar).row < 0;
    const values = isPiece ? this.path.explain(hit) : this.painter.explain(at);
    return values && [...values, ...(this.stack?.explain(at, this.gestures.moment(at)) ?? [])];
  }

  private askKernel(): void {
    const { viewport, painter } = this;
    if (this.isTouched && this.scene.width) {
      this.store.want({
        start: viewport.at(-OVERSCAN),
        end: viewport.at(1 + OVERSCAN),
        rows: painter.rowsInSight().filter(row => row >= 0),
        curves: painter
          .inSight(this.lanes.tracks)
          .flatMap(({ track }) => track.curves.map(({ id }) => id)),
        pixels: Math.round(this.scene.width * (1 + 2 * OVERSCAN)),
        path: this.path?.wanted
      });
    }
  }

  private chooseStep({ step, left, right }: Step): void {
    if (this.panel.stack?.is_alone) {
      this.viewport.frame([left, right]);
    } else {
      this.path?.turnTo(step);
      void this.selection.stretch(
        [left, right],
        this.context.words.tr('Step {step}', { step }),
        true
      );
    }
  }

  private selectMarked(): void {
    const { stretch } = this.marks;
    if (stretch && this.panel.stack?.is_alone) {
      // There are no operators to rank, so the stretch is one to zoom to.
      this.selection.clear();
      this.viewport.frame(stretch, 0);
    } else if (stretch) {
      void this.selection.stretch(stretch);
    }
  }

  private click(at: Point): void {
    const hit = this.painter.hit(at);
    if (!hit) {
      // The kernel answers in order, and the list is what the user waits for.
      this.stack?.click(at, this.gestures.moment(at));
      this.selection.clear();
    } else if (hit.layer.bars.number('count', hit.bar) === 1) {
      const spot = hit.layer.spot(hit.bar);
      void (spot.row < 0 ? this.path?.choose(hit) : this.selection.span(spot, 'clicked'));
    } else {
      const { left, right } = hit.layer.spot(hit.bar);
      this.viewport.zoom(
        clamp((2 * (right - left)) / this.viewport.length, 0.02, 0.2),
        at.x / this.scene.width
      );
    }
  }

  private listenToPointer(): void {
    const { surface } = this.scene;
    surface.tabIndex = 0;
    surface.setAttribute('role', 'application');
    surface.ariaLabel = sentences(
      this.context.words.tr('{text}.', { text: this.panel.title }),
      this.help
    );
    for (const type of ['pointerenter', 'focusin', 'pointerdown']) {
      this.node.addEventListener(type, () => {
        this.isTouched = true;
        this.scene.redraw();
      });
    }
    this.gestures.listen(this.ruler, this.context.signal);
  }

  private listenToDrillDown(): void {
    this.context.link.listen(event => {
      if (event === 'changed' && this.finder) {
        this.isDrillDownAhead = true;
        if (this.scene.width) {
          this.shown();
        }
      }
    });
  }
}
