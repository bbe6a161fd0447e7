"""A memory curve that keeps every spike, however many samples it has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, Range1d, UIElement

from asc_notebook.analysis.timeline.curves import Samples
from asc_notebook.common.messages import tr
from asc_notebook.views.core import figures, palette

_BINS, _MOST_BOUNDARIES = 700, 100


def memory_figure(
    history: pd.DataFrame,
    used_label: str,
    peak: int,
    x_label: str | None = None,
    boundaries: Sequence[int] = (),
) -> UIElement:
    """A curve of bytes, with a mark at its `peak` and a line at each boundary.

    The columns of `history` are x, the bytes used and the bytes reserved. Without `x_label`, x is a
    time in nanoseconds.
    """
    x, used, reserved = (history[name] for name in history)
    curves = [(used_label, palette.COMPUTE, Samples(x, used))]
    if reserved.notna().any():
        curves.append((tr("Reserved"), palette.MERGED, Samples(x, reserved)))
    top = 1.08 * max(*(samples.peak for _, _, samples in curves), peak, 1)
    plot = figures.new_figure(
        220, "count" if x_label else "ns", "bytes", y_range=Range1d(0, top), x_axis_label=x_label
    )
    if 1 < len(boundaries) <= _MOST_BOUNDARIES:
        ends = np.array(boundaries, dtype="float64")
        style = {"color": palette.MERGED, "line_dash": "dotted"}
        bottoms, tops = np.zeros(len(ends)), np.full(len(ends), top)
        plot.segment(ends, bottoms, ends, tops, legend_label=tr("End of a repeat"), **style)
    for label, color, samples in curves:
        at, value = samples.points(int(samples.time[0]), int(samples.time[-1]), _BINS)
        edges = at.astype("float64")
        plot.step(edges, value, mode="after", color=color, line_width=1.5, legend_label=label)
    point = {"x": [float(x.iloc[used.argmax()])], "y": [float(peak)]}
    mark = plot.scatter(source=point, size=7, color=palette.COMMUNICATION, legend_label=tr("Peak"))
    tooltip = tr("{size} bytes").format(size="@y{0,0}")
    plot.add_tools(HoverTool(renderers=[mark], tooltips=tooltip, visible=False))
    figures.style_legend(plot)
    return plot
