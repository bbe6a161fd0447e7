/** A Bokeh plot whose units are pixels, painted anew whenever what it shows has changed. */
import type * as Bokeh from './bokeh';
import { type Child, clamp, element, fill } from './dom';
import { onThemeChange, type Point, pointIn, whenVisible } from './page';
import { Picture } from './picture';
import type { Words } from './words';

const RETRY_MS = 500;

type Layer = keyof Picture['layers'];

interface Canvas {
  plot: Bokeh.Plot;
  text: Bokeh.Text;
  sources: Map<Layer, Bokeh.ColumnDataSource>;
  painted: () => Promise<void>;
}

export class Scene {
  /** Lies over the canvas, and takes the pointer's events. */
  readonly surface = element('div', 'asc-surface');
  readonly node: HTMLElement;
  private readonly holder = element('div', 'asc-canvas');
  private readonly tooltip = element('div', 'asc-tooltip');
  private canvas: Canvas | null = null;
  private readonly signal: AbortSignal;
  private frame = 0;
  private timer = 0;
  private changes = 0;

  constructor(
    { signal, words }: { signal: AbortSignal; words: Words },
    private readonly compose: (picture: Picture) => void,
    explain: (at: Point) => Child[] | null,
    private readonly cornerPx = 0
  ) {
    this.signal = signal;
    this.node = element('div', 'asc-scene', this.holder, this.surface, this.tooltip);
    const resizes = new ResizeObserver(() => this.redraw());
    resizes.observe(this.node);
    signal.addEventListener('abort', () => resizes.disconnect());
    onThemeChange(signal, () => this.redraw());
    whenVisible(this.node, signal, () => {
      this.build().catch((error: unknown) => {
        this.holder.textContent = words.tr('It could not be drawn: {error}', {
          error: String(error)
        });
      });
    });
    this.surface.addEventListener('pointermove', event => {
      const at = pointIn(this.surface, event);
      this.showTooltip(at, event.buttons ? null : explain(at));
    });
    for (const type of ['pointerleave', 'pointerdown', 'wheel']) {
      this.surface.addEventListener(type, () => fill(this.tooltip), { passive: true });
    }
  }

  get width(): number {
    return this.node.clientWidth;
  }

  get height(): number {
    return this.node.clientHeight;
  }

  /** `data-drawn` is there whenever the canvas is up to date. A later call may cut a delay short. */
  redraw(delayMs = 0): void {
    this.changes++;
    delete this.node.dataset.drawn;
    if (delayMs) {
      this.timer ||= window.setTimeout(() => this.redraw(), delayMs);
      return;
    }
    window.clearTimeout(this.timer);
    this.timer = 0;
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      void this.paint();
    });
  }

  showTooltip(at: Point, content: Child[] | null): void {
    fill(this.tooltip, ...(content ?? []));
    this.surface.style.cursor = content ? 'pointer' : '';
    const { offsetWidth, offsetHeight, style } = this.tooltip;
    const fitsBelow = at.y + 18 + offsetHeight < this.height;
    style.left = `${clamp(at.x + 12, 0, this.width - offsetWidth)}px`;
    style.top = `${Math.max(0, fitsBelow ? at.y + 18 : at.y - offsetHeight - 8)}px`;
  }

  private async paint(): Promise<void> {
    if (!this.width) {
      // A change of theme hides the page for part of one frame, which no observer reports.
      await new Promise(requestAnimationFrame);
    }
    const { canvas, width, height, changes } = this;
    if (!canvas || !width || !height || this.signal.aborted) {
      return;
    }
    const { color, fontFamily } = getComputedStyle(this.node);
    const picture = new Picture(width, height, color, fontFamily);
    this.compose(picture);
    const painted = canvas.painted();
    canvas.plot.setv({ width, height });
    canvas.plot.x_range.setv({ end: width });
    canvas.plot.y_range.setv({ start: height });
    canvas.text.setv({
      text_font: { value: fontFamily },
      text_font_size: { value: `${picture.fontPx}px` }
    });
    for (const [layer, source] of canvas.sources) {
      source.data = picture.layers[layer];
    }
    await painted;
    if (changes === this.changes) {
      this.node.dataset.drawn = 'true';
    }
  }

  private async build(): Promise<void> {
    const bokeh = await import('./bokeh');
    const glyphs = glyphsOf(bokeh, this.cornerPx);
    const sources = new Map<Layer, Bokeh.ColumnDataSource>();
    const renderers = Object.entries(new Picture(0, 0, '', '').layers).map(([name, data]) => {
      const source = new bokeh.models.ColumnDataSource({ data });
      sources.set(name as Layer, source);
      const glyph: Bokeh.Glyph = glyphs[name as Layer];
      return new bokeh.models.GlyphRenderer({
        data_source: source,
        glyph,
        nonselection_glyph: null,
        selection_glyph: null,
        muted_glyph: null
      });
    });
    const [width, height] = [this.width || 1, this.height || 1];
    const plot = new bokeh.models.Plot({
      width,
      height,
      renderers,
      x_range: new bokeh.models.Range1d({ start: 0, end: width }),
      y_range: new bokeh.models.Range1d({ start: height, end: 0 }),
      min_border: 0,
      title: null,
      toolbar_location: null,
      lod_threshold: null,
      background_fill_color: null,
      border_fill_color: null,
      outline_line_color: null
    });
    const bokehDocument = new bokeh.Document();
    bokehDocument.add_root(plot);
    const views = await bokeh.showDocument(bokehDocument, this.holder);
    const takeDown = (): void => {
      views.clear();
      bokehDocument.clear();
    };
    if (this.signal.aborted) {
      takeDown();
      return;
    }
    this.signal.addEventListener('abort', takeDown);
    const view = views.get_one(plot);
    const waiting: (() => void)[] = [];
    view.repainted.connect(() => waiting.splice(0).forEach(resolve => resolve()));
    const painted = (): Promise<void> =>
      new Promise(resolve => {
        // Bokeh skips painting while it believes that it is hidden, as during a change of theme.
        const retry = window.setTimeout(() => {
          if (!this.signal.aborted) {
            view.after_resize();
            this.redraw();
          }
        }, RETRY_MS);
        waiting.push(() => {
          window.clearTimeout(retry);
          resolve();
        });
        view.request_paint();
      });
    this.canvas = { plot, text: glyphs.texts, sources, painted };
    this.redraw();
  }
}

function glyphsOf(bokeh: typeof Bokeh, cornerPx: number) {
  const field = (name: string): { field: string } => ({ field: name });
  const points = { xs: field('xs'), ys: field('ys') };
  const stroke = {
    line_color: field('color'),
    line_alpha: field('alpha'),
    line_width: field('width')
  };
  const solid = { fill_color: field('color'), fill_alpha: field('alpha'), line_color: null };
  const edges = {
    left: field('left'),
    right: field('right'),
    top: field('top'),
    bottom: field('bottom')
  };
  // A pattern for each bar would make Bokeh allocate a canvas for each.
  const stripes = {
    fill_color: null,
    line_color: null,
    hatch_pattern: '|',
    hatch_color: 'white',
    hatch_alpha: 0.55,
    hatch_scale: 4
  };
  return {
    rules: new bokeh.models.MultiLine({ ...points, ...stroke }),
    boxes: new bokeh.models.Quad({ ...edges, ...solid, border_radius: cornerPx }),
    stripes: new bokeh.models.Quad({ ...edges, ...stripes }),
    areas: new bokeh.models.Patches({ ...points, ...solid }),
    lines: new bokeh.models.MultiLine({ ...points, ...stroke }),
    texts: new bokeh.models.Text({
      x: field('x'),
      y: field('y'),
      text: field('text'),
      text_color: field('color'),
      text_baseline: 'middle'
    })
  };
}
