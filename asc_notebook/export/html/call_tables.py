"""The drill-down of a report, worked out in advance: types, their shapes, their longest calls."""

from typing import Any

import pandas as pd

from asc_notebook.analysis.profile.calls import Calls
from asc_notebook.analysis.roofline.pipes import is_pipe_ratio
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.views.core import columns
from asc_notebook.views.core.view import View
from asc_notebook.views.profile.indexes import Indexes

_MOST_TYPES, _SHAPES_PER_TYPE, _CALLS_PER_SHAPE, _MOST_CALLS = 1000, 50, 50, 40_000
_LONGEST_TEXT = 300


def calls_view(indexes: Indexes) -> View:
    data, sides = indexes.data, []
    if len(data.kernels):
        sides.append(_side(tr("Kernels"), indexes.calls(on_host=False), indexes.zero_ns))
    if len(data.ops):
        name = tr("Host operators (self time)")
        sides.append(_side(name, indexes.calls(on_host=True), indexes.zero_ns))
    if not sides:
        return View("", tr("No operator or kernel was recorded."))
    return View("", "", _describe=lambda _: {"kind": "calls", "sides": sides})


def _side(name: str, calls: Calls, zero_ns: int) -> dict[str, Any]:
    rows = calls.rows
    all_types, all_shapes = _totals(rows, ["type"]), _totals(rows, ["type", "shape"])
    types = all_types[:_MOST_TYPES]
    shapes = all_shapes.merge(types[["type"]].reset_index(names="parent"), on="type")
    shapes = shapes.groupby("parent").head(_SHAPES_PER_TYPE).reset_index(drop=True)
    kept = shapes[["type", "shape"]].reset_index(names="parent")
    longest = rows.reset_index(names="label").merge(kept, on=["type", "shape"])
    longest = longest.sort_values("time_ns", ascending=False, kind="stable").set_index("label")
    # Every shape gets its longest call before any gets a second.
    turn = longest.groupby("parent").cumcount()
    longest = longest.loc[
        turn[turn < _CALLS_PER_SHAPE].sort_values(kind="stable").index[:_MOST_CALLS]
    ]
    left_out = [
        counted(more, "type", "types") if (more := len(all_types) - len(types)) else "",
        counted(more, "shape", "shapes") if (more := len(all_shapes) - len(shapes)) else "",
        counted(more, "call", "calls") if (more := len(rows) - len(longest)) else "",
    ]
    tables = {
        "types": types.rename(columns={"type": "name"}),
        "shapes": shapes.drop(columns="type").rename(columns={"shape": "name"}),
        "calls": _single_calls(calls, longest, zero_ns),
    }
    note = tr("Left out, though counted in the totals: {counts}, the shortest of each.")
    return {
        "name": name,
        "note": note.format(counts=", ".join(filter(None, left_out))) if any(left_out) else "",
        "zero_ns": zero_ns,
        "tables": {key: columns.saved(_clipped(table)) for key, table in tables.items()},
    }


def _totals(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = rows.groupby(keys, observed=True).time_ns
    totals = groups.agg(count="size", total="sum", mean="mean", longest="max").reset_index()
    totals["share"] = totals.total / totals.total.sum()
    return totals.sort_values("total", ascending=False, kind="stable", ignore_index=True)


def _single_calls(calls: Calls, rows: pd.DataFrame, zero_ns: int) -> pd.DataFrame:
    source = calls.source.loc[rows.index]
    table = rows[["parent"]].assign(
        name=source["name"],
        step=source.step.astype("float64"),
        start=rows.start_ns - zero_ns,
        duration=rows.duration_ns,
        time=rows.time_ns,
        caller=calls.callers(rows).fillna(""),
        unit="" if calls.on_host else _unit(source),
    )
    return table.sort_values("time", ascending=False, kind="stable")


def _unit(kernels: pd.DataFrame) -> pd.Series:
    """The core, with the busiest of its pipes: `AI_CORE, mte2 91%`."""
    core = kernels.core.fillna("").astype(object)
    ratios = kernels[[name for name in kernels if is_pipe_ratio(name)]].fillna(0)
    if ratios.empty:
        return core
    pipe, share = ratios.idxmax(axis=1).str.split("_").str[1], ratios.max(axis=1)
    busiest = core + ", " + pipe.astype(object) + share.map(" {:.0%}".format).astype(object)
    return busiest.where(share > 0, core)


def _clipped(table: pd.DataFrame) -> pd.DataFrame:
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    return table.assign(**{name: table[name].astype(str).str[:_LONGEST_TEXT] for name in texts})
