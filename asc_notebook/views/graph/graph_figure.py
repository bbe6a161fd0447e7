"""The graph as a plain Bokeh figure."""

from typing import Any

import numpy as np
from bokeh.models import HoverTool, Range1d
from bokeh.plotting import figure

from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes, format_ns
from asc_notebook.views.core import figures, palette

_TALLEST, _NARROWEST = 1600, 870
_TOOLTIPS = [
    (tr("Name"), "@name"),
    (tr("Module"), "@module"),
    (tr("Time"), "@time"),
    (tr("Allocated"), "@allocated"),
    (tr("Shapes"), "@shapes"),
]


def graph_figure(scene: dict[str, Any], measure: str) -> figure:
    """`measure` is the column of the node table that colours the nodes."""
    nodes, (width, height) = scene["tables"]["nodes"], scene["node_size"]
    x, y, cost = (np.array(nodes[name], "float64") for name in ("x", "y", measure))
    heat = np.sqrt(cost / max(cost.max(), 1)) * (len(palette.HEAT) - 1)
    source = {
        **{name: nodes[name] for name in ("name", "module", "shapes")},
        "left": x - width / 2,
        "right": x + width / 2,
        "top": y - height / 2,
        "bottom": y + height / 2,
        "time": [format_ns(ns) for ns in nodes["time_ns"]],
        "allocated": [format_bytes(size) for size in nodes["bytes"]],
        "color": [palette.HEAT[round(level)] for level in heat],
    }
    source["figure"] = source["allocated" if measure == "bytes" else "time"]
    right, bottom = max(x.max() + width / 2 + 24, _NARROWEST), y.max() + height
    ranges = {"x_range": Range1d(0, right), "y_range": Range1d(bottom, 0)}
    plot_height = int(min(bottom + 12, _TALLEST))
    plot = figures.new_figure(plot_height, tools="pan,wheel_zoom,reset", **ranges)
    plot.axis.visible = plot.grid.visible = False
    _add_edges(plot, scene)
    quads = plot.quad(source=source, fill_color="color", line_color=palette.MERGED)
    quads.data_source.name = "nodes"
    plot.add_tools(HoverTool(renderers=[quads], tooltips=_TOOLTIPS))
    figures.label_bars(plot, quads)
    if scene["is_flow"]:
        phases = {key: [heading[key] for heading in scene["headings"]] for key in ("x", "name")}
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
        figures.inked(plot.text("x", 10, "name", source=phases, **style).glyph, "text_color")
    return plot


def _add_edges(plot: figure, scene: dict[str, Any]) -> None:
    edges, (width, height) = scene["tables"]["edges"], scene["node_size"]
    along, half = ("ys", height / 2) if scene["is_flow"] else ("xs", width / 2)
    # An edge runs from border to border, not from centre to centre.
    trimmed = [np.array([p[0] + half, *p[1:-1], p[-1] - half]) for p in edges[along]]
    paths = {"xs": edges["xs"], "ys": edges["ys"], along: trimmed}
    for is_bold, color, line_width in ((False, palette.IDLE, 1), (True, palette.FAINT, 2)):
        rows = [row for row, is_critical in enumerate(edges["critical"]) if is_critical == is_bold]
        source = {name: [column[row] for row in rows] for name, column in paths.items()}
        plot.multi_line(source=source, color=color, line_width=line_width)
