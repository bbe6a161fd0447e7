"""A launch on the roofline: a numbered point for each unit and memory, under a roof of its own."""

from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, UIElement

from asc_notebook.analysis.kernel.launch import Launch
from asc_notebook.analysis.kernel.roofline import MEMORY_NAMES, roofline
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.typography import COLON
from asc_notebook.common.units import format_share
from asc_notebook.tables.kernel import PIPES
from asc_notebook.views.core import palette
from asc_notebook.views.core.figures import as_text, style_legend
from asc_notebook.views.core.plain_text import table_text
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import format_rate
from asc_notebook.views.profile.roofline import roof_line, roofline_figure

_TITLE = tr("Roofline")
_COLORS = [palette.PIPES[pipe] for pipe in ("scalar", "mte2", "vector", "cube", "fixpipe", "mte1")]


def roofline_view(launch: Launch) -> View | None:
    roofs = roofline(launch)
    figures = ["flops_per_byte", "tflop_per_s", "peak_tflop_per_s", "peak_gb_per_s"]
    # A logarithmic axis has no place for any other number.
    points = roofs.assign(
        **roofs[figures].where(np.isfinite(roofs[figures]) & (roofs[figures] > 0))
    )
    points = points.dropna(subset=figures[:2])
    if points.empty:
        return None
    # With one peak unknown, the other is only the most that the roof can be.
    roof = np.minimum(points.peak_tflop_per_s, points.flops_per_byte * points.peak_gb_per_s / 1000)
    units = [PIPES.get(unit, tr("Cube and vector")) for unit in points.unit]
    memories = [MEMORY_NAMES.get(memory, memory) for memory in points.memory]
    names = [clipped(f"{unit}{COLON}{of}", 50) for unit, of in zip(units, memories, strict=True)]
    points = points.assign(label=names, share=points.tflop_per_s / roof)
    points = points.sort_values("share", ascending=False, kind="stable")
    shown = points[: len(_COLORS)]
    nearest = tr("These are the {shown} of {total:,} points that are nearest to their roofs.")
    note = prose(
        nearest.format(shown=len(shown), total=len(points)) if len(points) > len(shown) else "",
        roofs.attrs["note"],
    )
    return View(_TITLE, note, partial(_figure, shown), _text=table_text(_table(shown, note)))


def _table(points: pd.DataFrame, note: str) -> TextTable:
    columns = {
        _TITLE: points.label,
        tr("FLOPs per byte"): map(format_rate, points.flops_per_byte),
        "TFLOP/s": map(format_rate, points.tflop_per_s),
        tr("Peak TFLOP/s"): map(format_rate, points.peak_tflop_per_s),
        tr("Peak GB/s"): map(format_rate, points.peak_gb_per_s),
        tr("Of its roof"): map(format_share, points.share),
    }
    return TextTable.of(columns, note)


def _figure(points: pd.DataFrame) -> UIElement:
    plot = roofline_figure(points, points.peak_tflop_per_s, points.peak_gb_per_s)
    for span in (plot.x_range, plot.y_range):
        # Over less than two powers of ten, Bokeh spaces a logarithmic axis's ticks evenly by value.
        wider = max(110 * span.start / span.end, 1) ** 0.5
        span.update(start=span.start / wider, end=span.end * wider)
    table, markers = _table(points, ""), []
    keys = [f"cell{at}" for at in range(len(table.columns))]
    rows = list(zip(points.itertuples(), table.rows, cycle(_COLORS)))
    for point, _, color in rows:
        intensity, roof = roof_line(plot, point.peak_tflop_per_s, point.peak_gb_per_s)
        if not np.isnan(roof).all():
            plot.line(intensity, roof, color=color, width=2)
        if pd.notna(point.share):
            # This joins the point to its own roof, for those who cannot tell the colours apart.
            x, y = [point.flops_per_byte], [point.tflop_per_s]
            plot.segment(x, y, x, [y[0] / point.share], color=color, line_dash="dashed")
    # Where points coincide, the one that is nearest to its roof lies on top.
    for number, (point, cells, color) in reversed(list(enumerate(rows, start=1))):
        source = {"x": [point.flops_per_byte], "y": [point.tflop_per_s], "text": [str(number)]}
        source |= {key: [cell] for key, cell in zip(keys, cells, strict=True)}
        label = (
            tr("{number}. {name}, {share} of its roof") if point.share > 0 else "{number}. {name}"
        )
        label = label.format(number=number, name=point.label, share=format_share(point.share))
        marker = plot.scatter(size=17, color=color, source=source, legend_label=as_text(label))
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "11px"}
        plot.text(source=marker.data_source, text_color=palette.ON_BARS, **style)
        markers.append(marker)
    tooltips = [(title, f"@{key}") for title, key in zip(table.columns, keys, strict=True)]
    plot.add_tools(HoverTool(renderers=markers, tooltips=tooltips))
    style_legend(plot)
    plot.legend.update(orientation="vertical", glyph_height=14, label_height=14, spacing=1)
    plot.legend.items = plot.legend.items[::-1]
    return plot
