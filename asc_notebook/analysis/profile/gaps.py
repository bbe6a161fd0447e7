"""The stretches in which the device ran nothing, each with the cause that the advice gives it."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import (
    EARLIEST,
    LATEST,
    TimeSet,
    bounds,
    device_spans,
    overlaps,
    timed,
)
from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.analysis.rules import HOST_BOUND, SMALL_KERNELS, Diagnosis
from asc_notebook.analysis.rules.case import Case, Claim
from asc_notebook.analysis.rules.host.activity import host_activity
from asc_notebook.analysis.rules.host.launching import pauses_in_graphs
from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import INTEGER, OPTIONAL, TEXT, Category, Column, Table, as_text

GAPS = Table(
    "gaps",
    "a stretch of a step in which the device runs no kernel",
    Column("start_ns", INTEGER, "Start, since `origin_ns`"),
    Column("duration_ns", INTEGER, "Duration. A step's rows add up to its `idle_ns`"),
    Column("step", OPTIONAL, "Id of the step in whose device span it lies"),
    Column("before", TEXT, "Name of the kernel that ends last before it"),
    Column("after", TEXT, "Name of the kernel that ends it"),
    Column("cause", TEXT, "Id of the advice rule that takes most of it; NA without host events"),
    Column("file", TEXT, "File or cell of the host's work that is to blame"),
    Column("line", OPTIONAL, "That line's number"),
)


def gaps(data: ProfileData) -> pd.DataFrame:
    """A row for each idle stretch, in order. `attrs["note"]` says what the table cannot tell.

    On the CPU, operators stand for kernels.
    """
    work, spans = _work_and_spans(data)
    busy, spans = TimeSet.of(work), timed(spans).sort_values("start_ns", kind="stable")
    idle = np.append(EARLIEST, busy.end), np.append(busy.start, LATEST)
    span, _, start, end = overlaps(*bounds(spans), *idle)
    columns = {
        "start_ns": start,
        "duration_ns": end - start,
        "step": forest.take(spans.step.astype(OPTIONAL), span),
        **_neighbours(work, start, end),
    }
    doubt = _why_no_causes(data, has_gaps=len(start) > 0)
    if len(start) and not doubt:
        columns |= _causes(data, start, end)
    table = GAPS.of(**columns)
    on_cpu = tr("There is no device, so these are the stretches in which no operator runs.")
    table.attrs["note"] = doubt or (on_cpu if data.on_cpu else "")
    return table


def _work_and_spans(data: ProfileData) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that keep the device busy, and the steps' intervals."""
    columns = ["name", "start_ns", "duration_ns"]
    if not data.on_cpu:
        return timed(data.kernels[columns]), device_spans(data.steps).assign(step=data.steps.step)
    operators = data.events.op[data.events.category == Category.OP]
    ops = data.ops.loc[data.ops.index.isin(operators.dropna()), columns]
    return timed(ops[~is_step(ops["name"])]), data.steps


def _why_no_causes(data: ProfileData, has_gaps: bool) -> str:
    if reason := data.doubt("time"):
        return reason
    if not data.on_cpu and data.kernels.start_ns.isna().all():
        return tr(
            "The capture has no kernels with times, so it cannot say when the device was idle."
        )
    if has_gaps and not data.events.category.isin(Category.HOST).any():
        return tr(
            "The capture has no host timeline, so it cannot tell the cause of a gap: record with "
            "the CPU activity, and keep trace_view.json or the database."
        )
    return ""


def _neighbours(work: pd.DataFrame, start: Integers, end: Integers) -> dict[str, pd.Series]:
    """Of rows that begin or end together, the longest is named, which is the outer operator."""
    begins, ends = bounds(work)
    by_end, by_begin = np.lexsort((-begins, ends)), np.lexsort((-ends, begins))
    before = forest.follow(by_end, np.searchsorted(ends[by_end], start, side="right") - 1)
    after = forest.follow(by_begin, np.searchsorted(begins[by_begin], end, side="left"))
    return {"before": forest.take(work["name"], before), "after": forest.take(work["name"], after)}


def _causes(data: ProfileData, start: Integers, end: Integers) -> dict[str, pd.Series]:
    main = Diagnosis(data)
    claims = [claim for one in (main, *main.other_kinds) for claim in one.idle_claims()]
    rest = TimeSet(start, end)
    for _, claim in claims:
        rest -= claim.times
    # Pauses within a graph are not the host's, even if too short for their rule to report them.
    in_graphs = rest & TimeSet.of(pauses_in_graphs(main.case))
    claims, rest = [*claims, (SMALL_KERNELS, Claim(in_graphs))], rest - in_graphs
    # `host-bound` is no rule of the CPU.
    rules = [*(rule for rule, _ in claims), None if data.on_cpu else HOST_BOUND]
    names = list(dict.fromkeys(rules))
    taken = np.zeros((len(names), len(start)), "int64")
    shares = list(zip(map(names.index, rules), [*(c for _, c in claims), Claim(rest)], strict=True))
    for cause, claim in shares:
        taken[cause] += claim.times.within(start, end)
    winner = taken.argmax(axis=0)
    blamed = [_blamed(main.case, claim, start, end, winner == cause) for cause, claim in shares]
    by_place = pd.concat(blamed).groupby(["gap", "place"], dropna=False, as_index=False).ns.sum()
    worst = by_place.sort_values("ns", kind="stable").drop_duplicates("gap", keep="last")
    place = worst.set_index("gap").place.reindex(range(len(start)))
    return {
        "cause": forest.take(pd.Series(names, dtype=TEXT), winner),
        "file": place.str.replace(r":\d+$", "", regex=True),
        "line": place.str.replace(r"(?s)^.*:", "", regex=True).astype("float64"),
    }


def _blamed(
    case: Case, claim: Claim, start: Integers, end: Integers, is_won: np.ndarray
) -> pd.DataFrame:
    """How many `ns` of each `gap` that the claim's rule has won are due to each `place`."""
    _, gap, first, last = overlaps(claim.times.start, claim.times.end, start, end)
    gap, first, last = (column[is_won[gap]] for column in (gap, first, last))
    rows = claim.culprits
    if rows is None:
        rows = host_activity(case, TimeSet(first, last))
    row, piece, first, last = overlaps(*bounds(rows), first, last)
    rows = rows.iloc[row].reset_index(drop=True)
    place = rows.place if "place" in rows else case.lines(rows.op.astype("int64"))
    return pd.DataFrame({"gap": gap[piece], "place": as_text(place), "ns": last - first})
