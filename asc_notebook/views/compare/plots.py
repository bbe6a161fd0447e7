"""The bar plots of a comparison and of a benchmark."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd
from bokeh.plotting import figure

from asc_notebook.analysis.compare.benchmark import BenchmarkData, Trial
from asc_notebook.analysis.compare.kernel.result import KernelComparisonData
from asc_notebook.analysis.compare.memory import MemoryComparisonData
from asc_notebook.analysis.profile.module_tree import shown_module
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import UNKNOWN, format_bytes, format_ns, format_share, format_us
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.compare import benchmark, kernel_tables, report, tables
from asc_notebook.views.compare.signs import signed
from asc_notebook.views.core import palette
from asc_notebook.views.core.bar_figure import BETTER, WORSE, bar_figure
from asc_notebook.views.core.figures import inked
from asc_notebook.views.core.row_words import memory_name, shown_name
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import format_rate

_WATERFALL_TITLE = tr("From the baseline's step to the current one")
_MOST_BARS = 40


def waterfall_view(data: report.Compared, by: str | None = None) -> View:
    if isinstance(data, MemoryComparisonData):
        return _memory_waterfall(data, by)
    if isinstance(data, KernelComparisonData):
        return _kernel_waterfall(data, data.groupings[0] if by is None else by)
    table = tables.shown_changes(data, data.shown_grouping if by is None else by)
    if table.empty:
        return View(_WATERFALL_TITLE, table.attrs["note"])
    if by == "rank":
        note = tr('Ranks run side by side, so their changes do not add up. See top(by="rank").')
        return View(_WATERFALL_TITLE, note)
    if by == "module":
        table = table.assign(name=table["name"].map(shown_module))
    step = data.figures().loc["step_us"]
    build = partial(_waterfall, tables.largest(table, tables.ROWS), step.baseline, step.current)
    note = tr("These are the {kind} steps.").format(kind=data.kind) if data.judged else ""
    return View(_WATERFALL_TITLE, note, build, heading=report.heading(data))


def _kernel_waterfall(data: KernelComparisonData, by: str) -> View:
    title = tr("From the baseline's launch to the current one")
    if data.unit == "call":
        title = tr("From the baseline's call to the current one")
    ranked = kernel_tables.labelled(data, by)
    table = ranked.assign(change_us=ranked.effect_us).dropna(subset="change_us")
    if table.empty:
        note = tr('These rows do not add up to the change. See top(by="{by}").').format(by=by)
        return View(title, note if len(ranked) else ranked.attrs["note"])
    times_us = data.baseline.time_us, data.current.time_us
    build = partial(_waterfall, tables.largest(table, tables.ROWS), *times_us)
    return View(title, "", build, heading=report.heading(data))


def _memory_waterfall(data: MemoryComparisonData, by: str | None) -> View:
    table = data.changes(by)
    table = table[table.change_bytes != 0]
    names = [memory_name(by or "line", short_place(name)) for name in table["name"]]
    table = tables.largest(table.assign(name=names), tables.ROWS, "bytes")
    build = partial(_waterfall, table, *data.peaks_bytes, "bytes")
    title = tr("From the baseline's peak to the current one")
    return View(title, "", build, heading=report.heading(data))


def _waterfall(table: pd.DataFrame, baseline: float, current: float, unit: str = "us") -> figure:
    written, axis, scale = (format_us, "ns", 1000) if unit == "us" else (format_bytes, "bytes", 1)
    table = table[table[f"change_{unit}"] != 0]
    changes = table[f"change_{unit}"].tolist()
    levels = [level * scale for level in accumulate(changes, initial=baseline)]
    return bar_figure(
        names=[tr("Baseline"), *map(shown_name, table["name"]), tr("Current")],
        left=[0, *map(min, levels, levels[1:]), 0],
        right=[levels[0], *map(max, levels, levels[1:]), current * scale],
        colors=[palette.MERGED, *(WORSE if c > 0 else BETTER for c in changes), palette.COMPUTE],
        texts=[written(baseline), *(signed(c, written) for c in changes), written(current)],
        unit=axis,
    )


def speed_view(data: BenchmarkData) -> View:
    """A bar for each setting of a benchmark."""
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
    return View(title, note, build, heading=benchmark.heading(data))


def resource_views(data: BenchmarkData) -> dict[str, View]:
    """The plots of `memory` and of `utilization`, where those were measured."""
    trials = _drawn(data)
    kinds: dict[str, tuple[str, list[Any], Callable[[float], str], str]] = {
        "memory": (
            benchmark.peak_title(data),
            [t.peak_bytes for t in trials],
            format_bytes,
            "bytes",
        ),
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
            benchmark.failure(trial) or (UNKNOWN if pd.isna(value) else written(value))
            for trial, value in zip(trials, values, strict=True)
        ],
        unit=unit,
        reach=reach,
    )
