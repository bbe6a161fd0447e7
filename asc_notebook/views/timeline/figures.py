"""The timeline and its curves as plain Bokeh figures."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.layouts import column
from bokeh.models import FixedTicker, HoverTool, PanTool, Range1d, UIElement, WheelZoomTool
from bokeh.plotting import figure

from asc_notebook.analysis.timeline.curves import BYTES, CURVE_LABELS, SHARE, Track
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_moment, format_ns
from asc_notebook.views.core import figures, palette
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline import window_tables
from asc_notebook.views.timeline.panel import MOST_STILL_ROWS, first_bars, first_joins, open_rows

_ROW_PX, _CURVE_BINS = 17, 2000


def timeline_figure(indexes: Indexes, joins: dict[str, Any] | None = None) -> figure:
    """`joins` has the parts of collectives, where the lanes are those of several ranks."""
    lanes = indexes.lanes
    rows = open_rows(lanes)[:MOST_STILL_ROWS]
    bars = first_bars(indexes, rows)
    margin = np.where(bars["count"] > 1, 0.2, 0.06)
    source = {
        "left": bars["left"].astype("float64"),
        "right": bars["right"].astype("float64"),
        "top": bars["place"] + margin,
        "bottom": bars["place"] + 1 - margin,
        "name": [
            counted(count, "span", "spans") if count > 1 else name
            for count, name in zip(bars["count"], bars["name"], strict=True)
        ],
        "duration": [format_ns(busy) for busy in bars["busy"].tolist()],
        "start": [format_moment(left) for left in bars["left"].tolist()],
        "start_ns": (bars["left"] + indexes.zero_ns).astype("float64"),
        "color": bars["color"].tolist(),
        "alpha": bars["alpha"],
    }
    height, y_range = len(rows) * _ROW_PX + 40, Range1d(len(rows), 0)
    plot = _time_figure(indexes, _time_axis(indexes), height, y_range=y_range)

    # The outline keeps a span that is narrower than a pixel visible.
    quads = plot.quad(source=source, color="color", alpha="alpha", line_width=0.5)
    quads.data_source.name = "bars"
    tooltips = [(tr("Name"), "@name"), (tr("Time"), "@duration"), (tr("Start"), "@start")]
    plot.add_tools(HoverTool(renderers=[quads], tooltips=tooltips, visible=False))
    if joins:
        _draw_joins(plot, first_joins(joins, rows))
    figures.label_bars(plot, quads)
    labels = {
        rows.index(lane.first_row) + 0.5: figures.as_text(f"{lane.group} · {lane.name}"[:60])
        for lane in lanes.lanes
        if lane.first_row in rows
    }
    plot.yaxis.ticker = FixedTicker(ticks=list(labels))
    plot.yaxis.major_label_overrides = labels
    plot.ygrid.ticker = FixedTicker(ticks=[tick - 0.5 for tick in labels])
    return plot


def _draw_joins(plot: figure, parts: pd.DataFrame) -> None:
    def source(rows: pd.DataFrame, **columns: pd.Series) -> dict[str, Any]:
        numbers = {name: values[rows.index].to_numpy("float64") for name, values in columns.items()}
        return numbers | {"text": rows.text.tolist()}

    left, middle = parts.left, parts.place + 0.5
    edges = {"left": left, "top": middle - 0.44, "bottom": middle + 0.44}
    # It is the whole part that tells of its wait, not only the pale share.
    whole = plot.quad(source=source(parts, **edges, right=left + parts.width), alpha=0)
    waits = source(parts, **edges, right=left + parts.waiting)
    plot.quad(source=waits, color="white", alpha=palette.WAITING_ALPHA, line_color=None)
    ends = {"x0": parts.from_x, "y0": parts.from_place + 0.5, "x1": parts.x, "y1": middle}
    lines = plot.segment(source=source(parts.dropna(subset="from_x"), **ends), line_width=1)
    figures.inked(lines.glyph, "line_color")
    marks = source(parts[parts.is_late > 0], x=left, y=middle)
    late = plot.scatter(source=marks, marker="diamond", size=11, color=palette.LATE)
    lines.data_source.name, late.data_source.name = "joins", "late"
    plot.add_tools(
        HoverTool(renderers=[whole], tooltips="@text", attachment="below", visible=False)
    )


def curves_figure(indexes: Indexes, title: str, tracks: list[Track]) -> UIElement:
    axis, plots = _time_axis(indexes), []
    for track in tracks:
        peak = max(curve.peak for curve in track.curves.values()) or 1
        has_ticks = track.unit in (BYTES, SHARE)
        label = track.name if has_ticks else f"{track.name} ({track.unit})"
        plot = _time_figure(
            indexes,
            axis,
            height=280 if len(tracks) == 1 else 150,
            y_unit=track.unit if has_ticks else None,
            y_range=Range1d(0, 1.05 * peak),
            # A track is not named again under a title that says the same.
            title="" if label == title else label,
            min_border_left=70,
        )
        for key, curve in track.curves.items():
            number = indexes.curves.index(curve)
            points = window_tables.curve_table(indexes, [number], *indexes.work, _CURVE_BINS)
            style = {"color": palette.CURVES[key], "legend_label": CURVE_LABELS[key]}
            line = plot.step(source=points, mode="after", line_width=1.5, **style)
            line.data_source.name = key.lower()
        figures.style_legend(plot)
        plots.append(plot)
    return plots[0] if len(plots) == 1 else column(plots, sizing_mode="stretch_width")


def _time_axis(indexes: Indexes) -> Range1d:
    length = indexes.work[1] - indexes.zero_ns
    return Range1d(-0.01 * length, 1.01 * length, bounds="auto", min_interval=10)


def _time_figure(indexes: Indexes, axis: Range1d, height: int, **options: Any) -> figure:
    """An empty figure over the profiled work, with a mark at the start of each step."""
    zoom = WheelZoomTool(dimensions="width", maintain_focus=False)
    tools = [PanTool(dimensions="width"), zoom, "reset"]
    plot = figures.new_figure(
        height, "ns", x_range=axis, tools=tools, active_scroll=zoom, **options
    )
    steps = window_tables.step_table(indexes, *indexes.work)
    marks = plot.vspan(x="left", source=steps, line_color=palette.FAINT, line_dash="dotted")
    marks.data_source.name = "steps"
    return plot
