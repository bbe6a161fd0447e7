"""Time grouped by type, name, core, shape, operator, module, line, structure or runtime call."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.analysis.profile.groups import COLLECTIVES, STRUCTURE, UNATTRIBUTED, group_labels
from asc_notebook.analysis.profile.line_costs import with_pauses_moved
from asc_notebook.analysis.profile.module_tree import row_names
from asc_notebook.analysis.profile.operation_names import is_operator, is_step
from asc_notebook.analysis.structure.categories import category_of
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.remedies import KINDS_OF_DATA, remedy, unattributed_label
from asc_notebook.tables.schema import TEXT, Category, as_text
from asc_notebook.tables.source_text import code_of


class Work:
    """The timed rows of a profile: its kernels, or on the CPU its operators' self times."""

    def __init__(self, data: ProfileData) -> None:
        self.data = data
        # A capture whose device side is lost still has host times worth ranking.
        self.on_host = data.kernels.empty
        if self.on_host:
            self.op = np.flatnonzero(~is_step(data.ops.name))
            self.rows = data.ops.iloc[self.op]
            self.duration_ns = self.rows.self_ns
        else:
            self.rows = data.kernels
            self.op = forest.positions(data.kernels.op, data.ops.index)
            self.duration_ns = self.rows.duration_ns

    def of_op(self, column: pd.Series, op: forest.Integers | None = None) -> pd.Series:
        """A column of `ops` for each row, from its own operator or from the positions `op`."""
        return forest.take(column, self.op if op is None else op, self.rows.index)

    def framework_op(self) -> forest.Integers:
        """Climb from a vendor call such as `aclnnMm` to the `aten::mm` that made it."""
        if self.on_host:
            return self.op
        ops = self.data.ops
        above = forest.nearest(forest.positions(ops.parent, ops.index), is_operator(ops.name))
        operator = forest.follow(above, self.op)
        # A kernel launched straight from a step, such as Triton's, has no operator.
        in_step = is_step(self.of_op(ops.name))
        return np.where(operator >= 0, operator, np.where(in_step, -1, self.op))

    def filled(self, labels: pd.Series, missing: str | None = None) -> pd.Series:
        """Label the rows that have no label, as collectives or as unattributed.

        If no row has one, the label names the option that records the data called `missing`.
        """
        rest = UNATTRIBUTED
        is_collective = np.zeros(len(labels), bool) if self.on_host else self.rows.is_communication
        if missing and labels[~is_collective].isna().all():
            rest = unattributed_label(missing, self.data.info)
        labels = as_text(labels)
        return labels.mask(labels.isna() & is_collective, COLLECTIVES).fillna(rest)


def _by_type(work: Work) -> pd.Series:
    return work.rows.name if work.on_host else work.rows.type.fillna(work.rows.name)


def _by_core(work: Work) -> pd.Series:
    if work.on_host:
        return pd.Series("CPU", work.rows.index, dtype=TEXT)
    if work.data.info["backend"] == "cuda":
        return work.filled(pd.Series("CUDA", work.rows.index).mask(work.rows.is_communication))
    return work.filled(work.rows.core, "types")


def _by_shape(work: Work) -> pd.Series:
    ops, operator = work.data.ops, work.framework_op()
    own = _by_type(work) + " [" + work.rows.input_shapes + "]"
    of_op = work.of_op(ops.name, operator) + " [" + work.of_op(ops.input_shapes, operator) + "]"
    labels = own.fillna(of_op)
    if labels.notna().any():
        return labels.fillna(_by_type(work))
    return work.filled(labels, "shapes" if len(ops) else "types")


def _by_op(work: Work) -> pd.Series:
    return work.filled(work.of_op(work.data.ops.name, work.framework_op()))


def _by_module(work: Work, depth: int | None = None, fold: bool = False) -> pd.Series:
    modules, options = work.data.ops.module, work.data.info["options"]
    if fold or depth is not None:
        modules = categoricals.rewrite(modules, row_names(work.data, depth, fold).get)
    recorded = options.get("modules") or options.get("lines")
    return work.filled(work.of_op(modules), None if recorded else "modules")


def _by_structure(by: str, work: Work) -> pd.Series:
    return group_labels(work.rows, by)


def _by_line(work: Work) -> pd.Series:
    ops = work.data.ops
    labels = work.of_op(ops.file) + ":" + work.of_op(ops.line).astype(TEXT)
    recorded = work.data.info["options"].get("lines") or ops["stack"].notna().any()
    return work.filled(labels, None if recorded else "lines")


LABELS: dict[str, Callable[[Work], pd.Series]] = {
    "type": _by_type,
    "name": lambda work: work.rows.name,
    "core": _by_core,
    "shape": _by_shape,
    "op": _by_op,
    "module": _by_module,
    "line": _by_line,
    **{by: partial(_by_structure, by) for by in STRUCTURE},
}
GROUPINGS = (*LABELS, "api")


def check_grouping(by: str, groupings: tuple[str, ...]) -> None:
    if by not in groupings:
        message = tr("by must be one of {groupings}, not {by!r}")
        raise refusal(ValueError(message.format(groupings=", ".join(groupings), by=by)))


def top(
    data: ProfileData,
    by: str = "type",
    n: int | None = None,
    depth: int | None = None,
    fold: bool = False,
) -> pd.DataFrame:
    """The `n` costliest groups. A table without any says why in `attrs["note"]`."""
    check_grouping(by, GROUPINGS)
    if n is not None and n < 0:
        raise refusal(ValueError(tr("n must not be negative, not {n}").format(n=n)))
    if by != "module" and (fold or depth is not None):
        message = tr("depth and fold go with by='module', not with by={by!r}")
        raise refusal(ValueError(message.format(by=by)))
    if depth is not None and depth < 0:
        raise refusal(ValueError(tr("depth must not be negative, not {n}").format(n=depth)))
    if by == "api":
        totals = _api_totals(data)
    elif len(data.type_totals) and by in ("type", "core", *STRUCTURE):
        totals = _listed_totals(data.type_totals, by)
    else:
        work = Work(data)
        labels = _by_module(work, depth, fold) if by == "module" else LABELS[by](work)
        duration_ns = work.duration_ns
        if by == "line" and work.on_host:
            labels, duration_ns = with_pauses_moved(data, labels, duration_ns)
        totals = _totals(labels, duration_ns)
    table = _ranked(totals)
    if by == "line" and data.sources:
        table["code"] = pd.array([code_of(data.sources, name) for name in table["name"]], TEXT)
    if table.empty:
        table.attrs["note"] = _why_empty(data, by)
    elif by in STRUCTURE and (note := _why_no_structure(data, by)):
        table.attrs["note"] = note
    elif by == "line" and data.kernels.empty:
        table.attrs["note"] = _left_out_of_lines(data)
    return table if n is None else table.head(n)


def named_share(data: ProfileData, ranking: pd.DataFrame) -> float:
    """The part of a ranking's time that is attributed. Collectives count neither way."""
    rows = ranking[ranking["name"] != COLLECTIVES]
    unnamed = [UNATTRIBUTED, *(unattributed_label(kind, data.info) for kind in KINDS_OF_DATA)]
    total = rows.total_us.sum()
    return float(rows.total_us[~rows["name"].isin(unnamed)].sum() / total) if total else 0.0


def _totals(labels: pd.Series, duration_ns: pd.Series) -> pd.DataFrame:
    """A row per label. `known` counts the calls that have a duration."""
    groups = duration_ns.groupby(labels.rename("name"), observed=True)
    totals = groups.agg(count="size", known="count", total_ns="sum", min_ns="min", max_ns="max")
    return totals.reset_index()


def _api_totals(data: ProfileData) -> pd.DataFrame:
    calls = data.events[data.events.category == Category.API]
    if calls.empty:
        return data.api_totals.assign(known=data.api_totals["count"])
    # The trace puts the layer before the name, as in `AscendCL@aclnnMm`.
    names = categoricals.rewrite(calls.name, lambda name: name.partition("@")[2] or name)
    return _totals(names, calls.duration_ns)


def _listed_totals(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """As `_totals`, from the totals that the vendor listed in place of single kernels."""
    rows = rows.assign(known=rows["count"].where(rows.total_ns.notna(), 0))
    ways = {"count": "sum", "known": "sum", "total_ns": "sum", "min_ns": "min", "max_ns": "max"}
    known = {"type": rows["name"], "core": rows.core}
    known["category"] = as_text(categoricals.rewrite(rows["name"], category_of))
    labels = known.get(by, pd.Series(None, rows.index, TEXT))
    return rows.groupby(labels.fillna(UNATTRIBUTED).rename("name")).agg(ways).reset_index()


def _ranked(totals: pd.DataFrame) -> pd.DataFrame:
    known = totals.known.astype("float64")
    total_us = totals.total_ns.astype("float64").where(known > 0) / 1000
    columns = {
        "name": as_text(totals["name"]),
        "count": totals["count"].fillna(0).astype("int64"),
        "total_us": total_us,
        "mean_us": total_us / known,
        "min_us": totals.min_ns.astype("float64") / 1000,
        "max_us": totals.max_ns.astype("float64") / 1000,
        "share": total_us / total_us.sum(),
    }
    table = pd.DataFrame(columns)
    return table.sort_values(["total_us", "name"], ascending=[False, True], ignore_index=True)


def _left_out_of_lines(data: ProfileData) -> str:
    left_out = tr("Time outside operators and named ranges, such as a sleep, is left out.")
    where = tr("It is in the Lines tab of the card or the HTML report, and in gaps().")
    return prose(left_out, where if (data.events.category == Category.LINE).any() else None)


def range_totals(data: ProfileData) -> pd.Series:
    """The self time of the named ranges by name, in nanoseconds. It is no operator's."""
    ops, events = data.ops, data.events
    is_range = ops.index.isin(events.op[events.category == Category.RANGE].dropna())
    ranges = ops[is_range & ~is_step(ops["name"])]
    return ranges.self_ns.groupby(ranges["name"], observed=True).sum()


def _why_no_structure(data: ProfileData, by: str) -> str | None:
    if len(data.type_totals):
        if by == "category":
            return tr("The capture holds only totals by kernel type, so types alone decide.")
        return tr("The capture holds only totals by kernel type, which tell no layer or phase.")
    if (data.ops if data.kernels.empty else data.kernels)[by].notna().any():
        return None
    return {
        "layer": tr("No repeated block was found in this work, so it has no layers."),
        "phase": tr("The capture does not tell the phase of any work."),
    }.get(by)


def _why_empty(data: ProfileData, by: str) -> str:
    if by != "api" and len(data.type_totals):
        return tr("The capture holds only totals by kernel type and core.")
    if by != "api":
        return tr("The profile holds no kernels and no operators.")
    if data.on_cpu:
        return tr("A CPU profile has no device runtime calls.")
    if data.info["backend"] == "cuda":
        return tr("No CUDA runtime calls were recorded: record with the CUDA activity.")
    return prose(tr("No CANN calls were recorded."), remedy("types", data.info))
