"""Each rank's split of a step, as a heat map."""

import math
from functools import partial

import numpy as np
import pandas as pd
from bokeh.models import FixedTicker, HoverTool, UIElement

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_share, format_us
from asc_notebook.views.cluster import text
from asc_notebook.views.cluster.job import ShownJob
from asc_notebook.views.core import palette
from asc_notebook.views.core.figures import new_figure
from asc_notebook.views.core.plain_text import table_text
from asc_notebook.views.core.view import Panel, View, plot_panel

_MOST_LABELLED, _MOST_COLUMNS = 12, 1024
_ROW_PIXELS = 32
# Smaller differences, as a share of the step, do not reach the hottest colour.
_LEAST_HOT = 0.05


def heat_map_view(job: ShownJob, link: str | None) -> View:
    """`link` is the name under which the Jupyter kernel opens a rank, if it does."""
    data = job.data
    means = rank_means(data)
    parts = means[list(text.PARTS)].dropna(axis=1, how="all")
    if parts.empty:
        return View(tr("Step by rank"), tr("No rank has device data."))
    step_us = means[["step_us", "device_span_us"]].mean().max()
    # Missing ranks get grey columns. A damaged capture can claim a million of them.
    parts = parts.reindex(sorted([*data.ranks, *data.missing][: 64 * _MOST_COLUMNS]))
    note = tr("Mean per step. The hotter a cell, the further it is above the lowest of its row.")
    if {"waiting_us", "transfer_us"} & set(parts):
        note = prose(note, tr("Waiting and transfer include what compute hides."))
    if parts.isna().any(axis=None):
        note = prose(note, tr("Grey is missing."))
    merged = math.ceil(len(parts) / _MOST_COLUMNS)
    if merged > 1:
        note = prose(note, tr("Each column is the highest of {count} ranks.").format(count=merged))
        first_rank = parts.index[np.arange(len(parts)) // merged * merged]
        parts = parts.groupby(first_rank).max()
    note = prose(note, tr("`cluster[rank]` gives a rank's own card."))
    build = partial(_figure, parts, step_us)

    def describe(_: float) -> Panel:
        # Each unit of the horizontal axis stands for one of these ranks.
        opening = {"link": link, "job": job.described(), "ranks": parts.index.tolist()}
        return plot_panel(build()) | opening

    ranks = table_text(text.ranks_table(data))
    return View(tr("Step by rank"), note, build, describe, None, text.heading(data), ranks)


def _figure(parts: pd.DataFrame, step_us: float) -> UIElement:
    ranks, titles = parts.index.to_numpy(), [text.PARTS[name] for name in parts]
    excess = parts - parts.min()
    heat = (excess / np.maximum(excess.max(), _LEAST_HOT * step_us)).to_numpy().ravel()
    times = parts.to_numpy().ravel()
    last = len(palette.HEAT) - 1
    cells = {
        "x": np.repeat(np.arange(len(ranks)), len(titles)),
        "y": titles * len(ranks),
        "rank": np.repeat(ranks, len(titles)),
        "color": [palette.MERGED if np.isnan(h) else palette.HEAT[round(h * last)] for h in heat],
        "time": [format_us(time) for time in times],
        "share": [format_share(time / step_us) for time in times],
    }
    plot = new_figure(
        len(titles) * _ROW_PIXELS + 60,
        x_range=(-0.5, len(ranks) - 0.5),
        y_range=titles[::-1],
        x_axis_label=tr("Rank"),
        tools="xpan,xbox_zoom,reset",
    )
    plot.grid.visible = False
    is_labelled = len(ranks) <= _MOST_LABELLED
    width = 0.98 if is_labelled else 1
    boxes = plot.rect(
        "x", "y", width, 0.94, source=cells, color="color", line_color=None, dilate=True
    )
    if is_labelled:
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
        plot.text("x", "y", "time", source=boxes.data_source, text_color=palette.ON_BARS, **style)
    # The axis has at most 16 ticks, a power of two apart.
    every = 2 ** max(int(np.ceil(np.log2(len(ranks) / 16))), 0)
    plot.xaxis.ticker = FixedTicker(ticks=list(range(0, len(ranks), every)))
    plot.xaxis.major_label_overrides = {at: str(ranks[at]) for at in range(0, len(ranks), every)}
    tooltips = [(tr("Rank"), "@rank{0}"), (tr("Part"), "@y"), (tr("Per step"), "@time (@share)")]
    plot.add_tools(HoverTool(renderers=[boxes], tooltips=tooltips))
    return plot
