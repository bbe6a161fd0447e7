"""The flame graph as a plain Bokeh figure."""

from typing import Any

from bokeh.models import CustomJS, HoverTool, Range1d
from bokeh.plotting import figure

from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.views.core import figures

_ROW_PX = 18
_ZOOM = """
const {left, right, top, bottom} = bars.data, {x, y} = cb_obj
const hit = left.findIndex((_, i) => left[i] <= x && x <= right[i] && top[i] <= y && y <= bottom[i])
axis.setv({start: left[Math.max(hit, 0)], end: right[Math.max(hit, 0)]})
"""


def flame_figure(table: dict[str, Any]) -> figure:
    total, rows = int(table["width"].max(initial=1)), int(table["depth"].max(initial=0)) + 1
    source = {
        "left": table["left"].astype("float64"),
        "right": (table["left"] + table["width"]).astype("float64"),
        "top": table["depth"] + 0.0,
        "bottom": table["depth"] + 0.94,
        "name": table["name"],
        "color": table["color"].tolist(),
        "time_ns": table["width"].astype("float64"),
        "time": [f"{format_ns(ns)} ({format_share(ns / total)})" for ns in table["width"].tolist()],
    }
    ranges = {"x_range": Range1d(0, total, bounds="auto"), "y_range": Range1d(rows, 0)}
    plot = figures.new_figure(rows * _ROW_PX + 40, "ns", tools="xpan,xwheel_zoom,reset", **ranges)
    plot.yaxis.visible = plot.grid.visible = False
    quads = plot.quad(source=source, fill_color="color", line_color="white", line_width=0.5)
    quads.data_source.name = "frames"
    tooltips = [(tr("Name"), "@name"), (tr("Time"), "@time")]
    plot.add_tools(HoverTool(renderers=[quads], tooltips=tooltips))
    figures.label_bars(plot, quads)
    zoom = CustomJS(args={"bars": quads.data_source, "axis": plot.x_range}, code=_ZOOM)
    plot.js_on_event("tap", zoom)
    return plot
