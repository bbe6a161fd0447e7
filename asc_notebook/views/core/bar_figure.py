"""A figure of named horizontal bars, one to a row."""

from collections.abc import Sequence
from typing import Any

from bokeh.models import FixedTicker, HoverTool, Range1d
from bokeh.plotting import figure

from asc_notebook.common.messages import clipped_within, tr
from asc_notebook.views.core import palette
from asc_notebook.views.core.figures import as_text, inked, new_figure

BETTER, WORSE = palette.GREEN, "#f0705a"
_ROW_PX, _LONGEST_NAME = 22, 40


def bar_figure(
    names: Sequence[str],
    left: Sequence[float],
    right: Sequence[float],
    colors: Sequence[str],
    texts: Sequence[str],
    unit: str,
    reach: Sequence[float] | None = None,
) -> figure:
    """A bar runs from `left` to `right`. Its text stands after it, or after its `reach`."""
    rows = list(range(len(names)))
    ends = [max(pair) for pair in zip(left, right, reach or right, strict=True)]
    low, high = float(min(0, *left, *right)), float(max(ends)) or 1
    plot = new_figure(
        _ROW_PX * len(names) + 40,
        x_unit=unit,
        x_range=Range1d(low, high + (high - low) * 0.16),
        y_range=Range1d(len(names) - 0.4, -0.6),
        tools="xpan,xbox_zoom,reset",
    )
    plot.yaxis.ticker = FixedTicker(ticks=rows)
    plot.yaxis.major_label_overrides = {
        row: as_text(clipped_within(name, _LONGEST_NAME)) for row, name in enumerate(names)
    }
    plot.ygrid.visible = False
    source: dict[str, Any] = {"y": rows, "start": left, "end": right, "color": colors}
    source |= {"name": names, "text": texts, "x": [end + (high - low) * 0.008 for end in ends]}
    source = {name: list(values) for name, values in source.items()}
    bars = plot.hbar(y="y", left="start", right="end", height=0.66, color="color", source=source)
    style = {"text_baseline": "middle", "text_font_size": "11px", "text_color": palette.FAINT}
    inked(plot.text(source=bars.data_source, **style).glyph, "text_color")
    tooltips = [(tr("Name"), "@name"), (tr("Value"), "@text")]
    plot.add_tools(HoverTool(renderers=[bars], tooltips=tooltips))
    return plot
