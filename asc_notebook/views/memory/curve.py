"""A memory curve that keeps every spike, however many samples it has."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, Range1d, UIElement

from asc_notebook.analysis.timeline.curves import Samples
from asc_notebook.common.messages import tr
from asc_notebook.views.core import figures, palette

_BINS, _MOST_BOUNDARIES = 700, 100


def memory_figure(
    x: pd.Series,
    curves: Mapping[str, pd.Series],
    *,
    x_label: str | None = None,
    peak: tuple[int, int] | None = None,
    boundaries: Sequence[int] = (),
) -> UIElement:
    """Without `x_label`, `x` is a time in nanoseconds."""
    samples = {name: Samples(x, values) for name, values in curves.items() if values.notna().any()}
    top = 1.08 * max(*(curve.peak for curve in samples.values()), peak[1] if peak else 0, 1)
    plot = figures.new_figure(
        220, "count" if x_label else "ns", "bytes", y_range=Range1d(0, top), x_axis_label=x_label
    )
    if 1 < len(boundaries) <= _MOST_BOUNDARIES:
        ends = np.array(boundaries, dtype="float64")
        style = {
            "color": palette.MERGED,
            "line_dash": "dotted",
            "legend_label": tr("End of a repeat"),
        }
        plot.segment(ends, np.zeros(len(ends)), ends, np.full(len(ends), top), **style)
    for name, curve in samples.items():
        at, value = curve.points(int(curve.time[0]), int(curve.time[-1]), _BINS)
        color = palette.CURVES.get(name, palette.COMPUTE)
        plot.step(
            at.astype("float64"),
            value,
            mode="after",
            color=color,
            line_width=1.5,
            legend_label=name,
        )
    if peak:
        marks = {"x": [float(peak[0])], "y": [float(peak[1])]}
        mark = plot.scatter(source=marks, size=7, color=palette.COMMUNICATION, legend_label="Peak")
        plot.add_tools(HoverTool(renderers=[mark], tooltips="@y{0,0} bytes", visible=False))
    figures.style_legend(plot)
    return plot
