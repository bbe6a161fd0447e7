"""Lines of the user's code during which no operator runs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.workload import COMPILING_RANGE
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, longest, short
from asc_notebook.common.messages import tr
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.schema import Category
from asc_notebook.tables.source_text import code_of, without_folder

# Any line may be where another process took the core for a moment.
_NOTABLE_LINE = 0.02
# A line that runs this many operators in a step has called into a library.
_MANY_CALLS = 10
# The operators of a backward pass have the lines of the forward pass, so only the code tells.
_starts_backward = re.compile(r"\bbackward\(|autograd\.grad\(").search
_FIRST_STEP = tr("If only the first step has it, warm up.")


class _Reading(NamedTuple):
    waited_for: str
    # The line's place follows this.
    cause: str
    fix: str


_PROCESS = _Reading(
    "another process",
    tr("another process runs"),
    tr(
        "That line runs a subprocess, whose operators are not recorded. Profile a script in its "
        "own process with `asc-notebook run`, or call its code directly."
    ),
)
_WAIT = _Reading(
    "Python",
    tr("the code sleeps or waits"),
    tr(
        "That line sleeps or waits, as for a lock, a file, the network or another thread or "
        "process, and computes little. Take the wait out of the step, or profile what it waits for."
    ),
)
_LIBRARY = _Reading(
    "Python",
    "Python runs",
    tr(
        "That line also runs many operators, so this is the Python between them, in what it calls. "
        "Record with --include PACKAGE to see that package's lines. A larger batch spreads the "
        "cost. "
    )
    + _FIRST_STEP,
)


def python_code(case: Case) -> Iterator[Finding]:
    events = case.data.events
    pauses = events[events.category == Category.LINE]
    if pauses.empty:
        return
    rows = case.placed(pauses)
    rows = rows[~_is_pytorchs_own(case, rows["name"])]
    # On the CPU, a wait for a collective is a pause too, and has a rule of its own.
    collectives = TimeSet.of(case.collectives)
    cost = pd.Series((case.idle.left - collectives).during(rows), rows.index)
    rows = rows[cost.groupby(rows["name"]).transform("sum").map(case.share) >= _NOTABLE_LINE]
    times = TimeSet.of(rows) - collectives
    if not case.matters(case.idle.during(times)):
        return
    saving_ns = case.idle.take(times)
    worst = cost[rows.index].groupby(rows["name"]).sum().idxmax()
    reading = _reading(case, worst, pauses.duration_ns[pauses["name"] == worst].sum())
    place = short(without_folder(worst))
    yield blame(
        case,
        rows,
        cost[rows.index],
        title=tr("The {waiter} waits for {waited_for} at {place}").format(
            waiter=case.waiter, waited_for=reading.waited_for, place=place
        ),
        lead=tr(
            "No operator runs for {saving} per step, in {pauses}; the longest is {longest}."
        ).format(
            saving=case.per_step(saving_ns),
            pauses=case.times(len(rows), "pause"),
            longest=longest(rows),
        ),
        fix=reading.fix,
        saving_ns=saving_ns,
        labels=pd.Series(None, rows.index, object),
        lines=rows["name"],
        cause=f"{reading.cause} at {place}",
    )


def _is_pytorchs_own(case: Case, lines: pd.Series) -> pd.Series:
    """The Python of autograd, optimizers and the compiler is not the user's to move or rewrite."""
    optimizes, op = case.named(r"Optimizer\."), case.tasks.op
    # A line such as `trainer.fit()` runs the model too, and its Python is a library's.
    others = case.lines(op[forest.follow(case.owner(optimizes), op.to_numpy("int64")) < 0])
    optimizing, compiling = (
        case.lines(pd.Series(np.flatnonzero(wanted))).dropna()
        for wanted in (optimizes, case.named(COMPILING_RANGE))
    )
    sources = case.data.sources
    backward = categoricals.where(
        lines, lambda line: _starts_backward(code_of(sources, line) or "")
    )
    return (lines.isin(optimizing) & ~lines.isin(others)) | lines.isin(compiling) | backward


def _reading(case: Case, line: str, paused_ns: int) -> _Reading:
    calls = (case.lines(case.tasks.op) == line).sum()
    if calls >= _MANY_CALLS * case.step_count:
        return _LIBRARY
    # A line with operators may have slept inside those, as it does to wait for the device.
    for wait in [] if calls else case.data.info.get("waits", []):
        if wait["line"] == line and 2 * wait["waited_ns"] > paused_ns:
            return _PROCESS if wait["for_process"] else _WAIT
    elsewhere = (
        "a DataLoader's workers" if case.setup.has_loader else tr("another thread or process")
    )
    fix = tr(
        "Do that work once before the loop, move it to {elsewhere}, or write it with tensor "
    ).format(elsewhere=elsewhere)
    freeing = case.choose("", "", tr(" Freeing a large tensor also takes such time."))
    return _Reading("Python", "Python runs", f"{fix}operations. {_FIRST_STEP}{freeing}")
