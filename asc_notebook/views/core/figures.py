"""The look that all Bokeh figures share."""

from collections.abc import Iterable
from typing import Any

from bokeh.models import AdaptiveTicker, CustomJS, CustomJSTickFormatter, FixedTicker, Legend, Model
from bokeh.plotting import figure

from asc_notebook.views.core import palette

_TIME_TICKS = """
const step = Math.abs(ticks[1] - ticks[0]) || Math.abs(tick) || 1
const reach = Math.max(...ticks.map(Math.abs))
const units = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]]
const [size, unit] = units.find(([size]) => reach >= size) ?? [1, "ns"]
return `${(tick / size).toFixed(Math.max(0, Math.ceil(-Math.log10(step / size) - 1e-9)))} ${unit}`
"""
_BYTE_TICKS = """
const reach = Math.max(...ticks.map(Math.abs))
const power = Math.min(4, Math.max(0, Math.floor(Math.log2(reach) / 10)))
return `${+(tick / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`
"""
_TICKS = {
    "ns": _TIME_TICKS,
    "bytes": _BYTE_TICKS,
    "share": "return `${+(tick * 100).toFixed(2)}%`",
    "count": "return tick.toLocaleString('en-US', {maximumSignificantDigits: 10})",
}
_LABELS = """
const pxPerUnit = Math.max(plot.inner_width, 1) / (plot.x_range.end - plot.x_range.start)
const {left, right, top, bottom, name, figure} = bars.data
const shown = {x: [], y: [], text: []}
const width = (text) => text.replace(/[\\u2e80-\\ud7a3\\uff00-\\uff60]/g, "..").length
for (let i = 0; i < left.length && shown.x.length < 300; i++) {
  const from = Math.max(left[i], plot.x_range.start), to = Math.min(right[i], plot.x_range.end)
  const room = Math.floor(((to - from) * pxPerUnit - 6) / 6.2)
  const after = figure ? `  ${figure[i]}` : "", most = room - after.length
  if (most < 4) continue
  shown.x.push(from)
  shown.y.push((top[i] + bottom[i]) / 2)
  let start = name[i].slice(0, most - 1)
  while (width(start) >= most) start = start.slice(0, -1)
  shown.text.push((width(name[i]) > most ? start + "…" : name[i]) + after)
}
labels.data = shown
"""
# These tags tell the painter of pictures what the JavaScript above would do in a browser.
UNIT_TAG, LABELLED_TAG = "unit:", "labelled"


def new_figure(
    height: int = 260, x_unit: str | None = None, y_unit: str | None = None, **options: Any
) -> figure:
    """A figure that reads in the light and the dark theme. The units are those of `_TICKS`."""
    defaults = {
        "sizing_mode": "stretch_width",
        "tools": "pan,box_zoom,reset",
        "lod_threshold": None,
    }
    plain = dict.fromkeys(("background_fill_color", "border_fill_color", "outline_line_color"))
    plot = figure(height=height, **{**defaults, **plain, **options})
    plot.toolbar.update(logo=None, autohide=True)
    for grid in plot.grid:
        grid.update(grid_line_color=palette.FAINT, grid_line_alpha=0.18)
    for axis in plot.axis:
        axis.update(axis_line_color=None, major_tick_line_color=None, minor_tick_line_color=None)
        axis.update(major_label_text_font_size="11px", axis_label_text_font_size="11px")
        axis.axis_label_text_font_style = "normal"
        inked(axis, "major_label_text_color", "axis_label_text_color")
    inked(plot.title, "text_color")
    for axes, unit in ((plot.xaxis, x_unit), (plot.yaxis, y_unit)):
        if unit:
            axes.formatter = CustomJSTickFormatter(code=_TICKS[unit], tags=[UNIT_TAG + unit])
        if unit == "bytes":
            axes.ticker = AdaptiveTicker(base=2, mantissas=[1], desired_num_ticks=4)
    return plot


def inked(model: Model, *properties: str) -> None:
    """Make these colours of the model follow the theme's text in a notebook."""
    model.update(**dict.fromkeys(properties, palette.FAINT))
    model.tags = [*model.tags, *(f"ink:{name}" for name in properties)]


def style_legend(plot: figure) -> None:
    """Move the legend above the plot. Call this after adding the glyphs with a `legend_label`."""
    for legend in plot.select({"type": Legend}):
        legend.update(background_fill_alpha=0, border_line_color=None, label_text_font_size="11px")
        legend.update(orientation="horizontal", location="left", margin=0, padding=2, spacing=12)
        inked(legend, "label_text_color")
        plot.center.remove(legend)
        plot.add_layout(legend, "above")


def as_text(label: str) -> str:
    """Break up the marks between which Bokeh would typeset a label as mathematics."""
    return label.replace("$$", "$\u200b$").replace("\\[", "\\\u200b[").replace("\\(", "\\\u200b(")


def name_ticks(axis: Any, places: Iterable[float], names: Iterable[str]) -> None:
    """Give the axis a tick at each of these places, and no other."""
    labels = dict(zip(map(float, places), map(as_text, names), strict=True))
    axis.ticker, axis.major_label_overrides = FixedTicker(ticks=list(labels)), labels


def label_bars(plot: figure, bars: Any) -> None:
    """Write a row's `name`, and any `figure`, on its quad whenever the quad is wide enough."""
    bars.tags = [LABELLED_TAG]
    style = {"text_baseline": "middle", "text_font_size": "11px", "text_color": palette.ON_BARS}
    labels = plot.text(source={"x": [], "y": [], "text": []}, x_offset=3, **style).data_source
    sources = {"plot": plot, "bars": bars.data_source, "labels": labels}
    relabel = CustomJS(args=sources, code=_LABELS)
    for model, changing in ((plot.x_range, "start"), (plot.x_range, "end"), (plot, "inner_width")):
        model.js_on_change(changing, relabel)
    bars.data_source.js_on_change("data", relabel)
