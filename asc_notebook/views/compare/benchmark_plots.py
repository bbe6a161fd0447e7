"""A bar for each setting of a benchmark: its speed, its memory and its utilization."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from bokeh.plotting import figure

from asc_notebook.analysis.compare.benchmark import BenchmarkData, Trial
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import UNKNOWN, format_bytes, format_ns, format_share
from asc_notebook.views.compare.benchmark import failure, heading, peak_title
from asc_notebook.views.core import palette
from asc_notebook.views.core.bar_figure import BETTER, bar_figure
from asc_notebook.views.core.figures import inked
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import format_rate

_MOST_BARS = 40


def speed_view(data: BenchmarkData) -> View:
    ranked = data.ranked()
    if not ranked:
        return View(tr("Speed"), tr("No setting ran to its end."))
    by_items = bool(ranked[0].items)
    trials = _drawn(data)

    def speeds(share: float) -> list[float]:
        return [1e6 / t.cost(share) if by_items else t.cost(share) * 1000 for t in trials]

    def build() -> figure:
        spread = pd.DataFrame({"x0": speeds(0.25), "x1": speeds(0.75)})
        written, unit = (format_rate, "count") if by_items else (format_ns, "ns")
        reach = spread.max(axis=1).fillna(0).tolist()
        plot = _bars(trials, speeds(0.5), written, unit, data.best(), reach)
        source = spread.reset_index(names="y").dropna().to_dict("list")
        inked(plot.segment(y0="y", y1="y", source=source, line_width=2).glyph, "line_color")
        return plot

    note = tr("A bar is the median, and its line spans the middle half of the calls.")
    if len(trials) < len(data.trials):
        best = tr("These are the {count} best settings.")
        which = best if data.best() else tr("These are the {count} quickest settings.")
        note = prose(note, which.format(count=len(trials)))
    title = tr("Items a second") if by_items else tr("Time of a call")
    return View(title, note, build, heading=heading(data))


def resource_views(data: BenchmarkData) -> dict[str, View]:
    """The plots of `memory` and of `utilization`, where those were measured."""
    trials = _drawn(data)
    kinds: dict[str, tuple[str, list[Any], Callable[[float], str], str]] = {
        "memory": (peak_title(data), [t.peak_bytes for t in trials], format_bytes, "bytes"),
        "utilization": (tr("Utilization"), [t.utilization for t in trials], format_share, "share"),
    }
    return {
        kind: View(title, "", partial(_bars, trials, values, written, unit))
        for kind, (title, values, written, unit) in kinds.items()
        if any(values)
    }


def _drawn(data: BenchmarkData) -> list[Trial]:
    """All settings in their order, or the best ones if there are too many."""
    return data.trials if len(data.trials) <= _MOST_BARS else data.ranked()[:_MOST_BARS]


def _bars(
    trials: list[Trial],
    values: list[float],
    written: Callable[[float], str],
    unit: str,
    best: Trial | None = None,
    reach: list[float] | None = None,
) -> figure:
    return bar_figure(
        names=[trial.label for trial in trials],
        left=[0] * len(trials),
        right=[0 if pd.isna(value) else value for value in values],
        colors=[BETTER if trial is best else palette.COMPUTE for trial in trials],
        texts=[
            failure(trial) or (UNKNOWN if pd.isna(value) else written(value))
            for trial, value in zip(trials, values, strict=True)
        ],
        unit=unit,
        reach=reach,
    )
