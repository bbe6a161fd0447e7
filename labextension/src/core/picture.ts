/** One frame of a scene, in pixels: the columns of its Bokeh data sources. */
import type { Point } from './page';

export const ON_BARS = '#1b1f24';
export const ACCENT = '#2b7de9';
export const GREY = '#808a96';
const MOST_LABELS = 300;
const FOLDERS_OF_LINE = /^.*[\\/](?=[^\\/]+\.py:\d+$)/;

const ruler = document.createElement('canvas').getContext('2d');

function edges() {
  return {
    left: [] as number[],
    top: [] as number[],
    right: [] as number[],
    bottom: [] as number[]
  };
}

function lines() {
  return {
    xs: [] as number[][],
    ys: [] as number[][],
    color: [] as string[],
    alpha: [] as number[],
    width: [] as number[]
  };
}

export class Picture {
  /** The layers are listed from back to front. */
  readonly layers = {
    rules: lines(),
    boxes: {
      ...edges(),
      color: [] as string[],
      alpha: [] as number[]
    },
    stripes: edges(),
    areas: lines(),
    lines: lines(),
    texts: { x: [] as number[], y: [] as number[], text: [] as string[], color: [] as string[] }
  };

  fontPx = 11;

  constructor(
    readonly width: number,
    readonly height: number,
    /** The theme's colour of text. */
    readonly ink: string,
    readonly font: string
  ) {}

  box(
    left: number,
    top: number,
    right: number,
    bottom: number,
    color: string,
    alpha = 1,
    isStriped = false
  ): void {
    const { boxes, stripes } = this.layers;
    for (const layer of isStriped ? [boxes, stripes] : [boxes]) {
      // A canvas misplaces a rectangle whose corner is millions of pixels away.
      layer.left.push(Math.max(left, -10));
      layer.right.push(Math.min(right, this.width + 10));
      layer.top.push(top);
      layer.bottom.push(bottom);
    }
    boxes.color.push(color);
    boxes.alpha.push(alpha);
  }

  path(
    layer: 'rules' | 'areas' | 'lines',
    xs: number[],
    ys: number[],
    color: string,
    alpha = 1,
    width = 1
  ): void {
    const paths = this.layers[layer];
    paths.xs.push(xs);
    paths.ys.push(ys);
    paths.color.push(color);
    paths.alpha.push(alpha);
    paths.width.push(width);
  }

  outline(
    left: number,
    top: number,
    right: number,
    bottom: number,
    color: string,
    width: number
  ): void {
    const [x0, x1] = [Math.max(left, -10), Math.min(right, this.width + 10)];
    this.path(
      'lines',
      [x0, x1, x1, x0, x0, x1],
      [top, top, bottom, bottom, top, top],
      color,
      1,
      width
    );
  }

  /** Draws an arrowhead whose tip is at `to`. */
  arrowHead(from: Point, to: Point, color: string, size = 7): void {
    const angle = Math.atan2(to.y - from.y, to.x - from.x);
    const corners = [angle - 0.45, angle + 0.45];
    const xs = corners.map(corner => to.x - size * Math.cos(corner));
    const ys = corners.map(corner => to.y - size * Math.sin(corner));
    this.path('areas', [to.x, ...xs], [to.y, ...ys], color);
  }

  textWidth(text: string): number {
    if (!ruler) {
      return text.length * this.fontPx * 0.6;
    }
    ruler.font = `${this.fontPx}px ${this.font}`;
    return ruler.measureText(text).width;
  }

  /** One line, centred on `y`, cut to fit the room, and left out if next to nothing fits. */
  label(x: number, y: number, text: string, room: number, color = ON_BARS): void {
    const { texts } = this.layers;
    if (room < 2.2 * this.fontPx || texts.x.length >= MOST_LABELS || !text) {
      return;
    }
    // A line of code is known by its file, not by the folders before it.
    let shown = text.replace(/\s/g, ' ').replace(FOLDERS_OF_LINE, '');
    for (let width; shown.length > 1 && (width = this.textWidth(shown)) > room;) {
      shown = `${shown.slice(0, Math.max(0, Math.min(shown.length - 2, (shown.length * room) / width)))}…`;
    }
    texts.x.push(x);
    texts.y.push(y);
    texts.text.push(shown);
    texts.color.push(color);
  }
}
