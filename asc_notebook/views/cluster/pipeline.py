"""Each pipeline stage's forward and backward passes, on one axis."""

from functools import partial

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, UIElement

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.analysis.cluster.clocks import clocks_of
from asc_notebook.analysis.cluster.pipeline import (
    numbered_passes,
    pipeline_depth,
    pipeline_figures,
    stages_of,
)
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_ns, format_share
from asc_notebook.tables.cluster import ClusterData, as_runs
from asc_notebook.views.core import palette
from asc_notebook.views.core.figures import new_figure
from asc_notebook.views.core.view import View

_ROW_PIXELS, _MOST_PIXELS = 36, 720
# A bar that is narrower than this share of the axis has no room for its number.
_LEAST_LABELLED = 0.012
_COLORS = {"forward": palette.COMPUTE, "backward": palette.GREEN}
_PHASES = {"forward": tr("Forward"), "backward": tr("Backward")}
_MS = 10**6


def pipeline_view(data: ClusterData) -> View:
    title = tr("Pipeline")
    if pipeline_depth(data) < 2:
        return View(title, tr("The captures show no pipeline stages."))
    passes, figures = numbered_passes(data).dropna(subset="stage"), _figures_in_words(data)
    if passes.empty:
        lack = tr("No passes can be drawn: that takes the kernels of a rank, with its collectives.")
        return View(title, prose(figures, lack))
    passes = _shown(passes)
    shift_ns = passes["rank"].map(clocks_of(data).shift_ns).fillna(0).astype("int64")
    passes = passes.assign(start_ns=passes.start_ns + shift_ns)
    legend = tr(
        "Step {step}, on one rank of each stage. Blue is forward and green is backward; the "
        "numbers are micro-batches."
    )
    absent = sorted(set(range(pipeline_depth(data))) - set(passes.stage))
    lack = tr("Stages without recorded passes: {stages}.").format(stages=as_runs(absent))
    note = prose(figures, legend.format(step=passes.step.iloc[0]), lack if absent else None)
    return View(title, note, partial(_figure, passes))


def _figures_in_words(data: ClusterData) -> str:
    figures, depth = pipeline_figures(data), pipeline_depth(data)
    stages, count = counted(depth, "stage", "stages"), figures.micro_batches.max()
    layout = tr("{stages}; the captures do not tell the number of micro-batches.")
    if pd.notna(count):
        layout = tr("{stages} run {batches} per step.")
    batches = counted(int(count), "micro-batch", "micro-batches") if pd.notna(count) else ""
    means = rank_means(data)
    times = figures[["bubble_ns"]].assign(step_ns=1000 * means.step_us).dropna()
    times = times.groupby(stages_of(data)).mean().sort_values("bubble_ns")
    ends = [
        tr("{time} ({share}) in stage {stage}").format(
            time=format_ns(row.bubble_ns),
            share=format_share(row.bubble_ns / row.step_ns),
            stage=int(row.Index),
        )
        for row in times[times.step_ns > 0].itertuples()
    ]
    bubble = tr("The bubble is unknown.")
    if len(ends) == 1:
        bubble = tr("The bubble, spent waiting for other stages, is {time}.").format(time=ends[0])
    elif ends and len(set(map(format_ns, times.bubble_ns))) == 1:
        bubble = tr("The bubble, spent waiting for other stages, is {time}, and alike in the rest.")
        bubble = bubble.format(time=ends[0])
    elif ends:
        bubble = tr("The bubble, spent waiting for other stages, is from {least} to {most}.")
        bubble = bubble.format(least=ends[0], most=ends[-1])
    guess = tr("The stages were not recorded, and are inferred.") if data.stages_inferred else None
    return prose(layout.format(stages=stages, batches=batches), bubble, guess)


def _shown(passes: pd.DataFrame) -> pd.DataFrame:
    """The middle one of the steps that most stages have, on each stage's first rank."""
    stages = passes.groupby("step").stage.nunique()
    steps = stages.index[stages == stages.max()]
    passes = passes[passes.step == steps[len(steps) // 2]]
    passes = passes[passes["rank"] == passes.groupby("stage")["rank"].transform("min")]
    return passes.sort_values(["stage", "start_ns"])


def _figure(passes: pd.DataFrame) -> UIElement:
    label = tr("Stage {stage} (rank {rank})")
    places = zip(passes.stage, passes["rank"], strict=True)
    rows = [label.format(stage=stage, rank=rank) for stage, rank in places]
    start = (passes.start_ns - passes.start_ns.min()).to_numpy("float64") / _MS
    length = passes.duration_ns.to_numpy("float64") / _MS
    end = max(float((start + length).max()), 1 / _MS)
    numbers = ["" if pd.isna(number) else str(number) for number in passes.micro_batch]
    bars = {
        "x": start + length / 2,
        "width": length,
        "y": rows,
        "color": [_COLORS[phase] for phase in passes.phase],
        "label": np.where(length >= _LEAST_LABELLED * end, numbers, "").tolist(),
        "pass": [
            f"{_PHASES[way]} {n}".strip() for way, n in zip(passes.phase, numbers, strict=True)
        ],
        "time": [format_ns(time) for time in passes.duration_ns],
        "compute": [format_ns(time) for time in passes.compute_ns],
    }
    names = list(dict.fromkeys(rows))
    plot = new_figure(
        min(len(names) * _ROW_PIXELS, _MOST_PIXELS) + 60,
        x_range=(-0.01 * end, 1.01 * end),
        y_range=names[::-1],
        x_axis_label=tr("Time (ms)"),
        tools="xpan,xbox_zoom,reset",
    )
    plot.ygrid.visible = False
    boxes = plot.rect("x", "y", "width", 0.8, source=bars, color="color", line_color="#ffffff")
    style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
    plot.text("x", "y", "label", source=boxes.data_source, text_color=palette.ON_BARS, **style)
    tooltips = [(tr("Pass"), "@pass"), (tr("Duration"), "@time"), (tr("Compute"), "@compute")]
    plot.add_tools(HoverTool(renderers=[boxes], tooltips=tooltips))
    return plot
