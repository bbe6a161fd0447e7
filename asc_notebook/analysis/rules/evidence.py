"""Turns the rows that a rule blames into a finding that names operators, lines and a time."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.profile.module_tree import shown_module
from asc_notebook.analysis.replay.tasks import is_timed
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.edits import per_row, shorter
from asc_notebook.common.messages import clipped, prose, tr, tr_count
from asc_notebook.common.units import format_ns, listed
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.replay import Edit
from asc_notebook.tables.source_text import without_folder

# The evidence names a few labels and lines, and the finding's lists keep some more.
_NAMED, _KEPT = 3, 8
_LONGEST_NAME = 70
_SHAPED = re.compile(r"([^\[]+) \[([-\d,; ()\[\]]*)\]")
_Costs = dict[str, float]


def short(name: str) -> str:
    """Shorten a name. Shapes are cut between tensors, since part of one would read as another."""
    if len(name) > _LONGEST_NAME and (shaped := _SHAPED.fullmatch(name)):
        kind, shapes = shaped.groups()
        kept = shapes[: max(_LONGEST_NAME - len(kind) - 4, 0)].rpartition(";")[0]
        return f"{short(kind)} [{kept and kept + ';'}…]"
    return clipped(name, _LONGEST_NAME)


def _innermost(module: str) -> str:
    """Shorten a module's name at its start, since the end is what tells it from the others."""
    module = shown_module(module)
    return module if len(module) <= _LONGEST_NAME else "…" + module[1 - _LONGEST_NAME :]


def with_shapes(rows: pd.DataFrame) -> pd.Series:
    """Label each kernel as in `MatMul [64,32;32,8]`."""
    shapes = rows.input_shapes.str.replace(r";+$", "", regex=True).replace("", None)
    return (rows.type + " [" + shapes.astype(rows.type.dtype) + "]").fillna(rows.type)


def time_taken(case: Case, rows: pd.DataFrame, counted: str = "") -> str:
    """Say `57 calls per step take 3 ms.` Give `case.counted(...)` to name the rows otherwise."""
    count = len(rows)
    counted = counted or case.counted(count, "call", "calls")
    sentence = tr_count(
        "{counted} per step takes {time}.", "{counted} per step take {time}.", case.plural(count)
    )
    return sentence.format(counted=counted, time=case.per_step(rows.duration_ns.sum()))


def blame(
    case: Case,
    rows: pd.DataFrame,
    cost_ns: object,
    title: str,
    evidence: str,
    fix: str,
    *,
    saving_ns: float | None = None,
    labels: pd.Series | None = None,
    worded: Callable[[str], str] = str,
    lines: pd.Series | None = None,
    cause: str = "",
    edit: Edit | None = None,
) -> Finding:
    """Make a finding that points at the costliest row, and lists the costliest labels and lines.

    `rows` have `name`, `op`, `start_ns` and `duration_ns`, and `cost_ns` has a value for each. By
    default the saving is the sum of the costs, a row's label is its name, and its line is its
    operator's. So is its module, unless the column `module_op` names another operator.
    Labels are the same in every language, and `worded` gives the evidence's words for one.

    Rows that are tasks lose their cost in the replay, unless `edit` says what the fix changes.
    """
    known_ns = per_row(rows, cost_ns)
    cost = pd.Series(np.where(np.isnan(known_ns), 0, known_ns), rows.index)
    by_label = _largest(cost, rows["name"] if labels is None else labels)
    by_line = _largest(cost, case.lines(rows.op) if lines is None else lines)
    lists = [
        (tr("Cost: {costs}."), by_label, lambda label: short(worded(label))),
        (tr("Lines: {costs}."), by_line, without_folder),
        (tr("Modules: {costs}."), _by_module(case, rows, cost, by_line), _innermost),
    ]
    for sentence, totals, brief in lists:
        if costs := [f"{brief(name)} {case.per_step(ns)}" for name, ns in totals.items()]:
            evidence = prose(evidence, sentence.format(costs=listed(costs[:_NAMED])))
    start = end = None
    if len(has_times := np.flatnonzero(is_timed(rows))):
        worst = has_times[cost.to_numpy()[has_times].argmax()]
        start = int(rows.start_ns.iloc[worst])
        end = start + int(rows.duration_ns.iloc[worst])
    saving_ns = float(cost.sum()) if saving_ns is None else saving_ns
    names, places = list(by_label), list(by_line)
    if edit is None and "operation" in rows:
        edit = shorter(case, rows, cost)
    return Finding(
        title, saving_ns, evidence, fix, names, places, start, end, cause=cause, edit=edit
    )


def _by_module(case: Case, rows: pd.DataFrame, cost: pd.Series, by_line: _Costs) -> _Costs:
    """The costliest modules, where lines cannot tell: as when one line runs the whole model."""
    if len(by_line) > 1:
        return {}
    modules = case.of_op("module", rows.get("module_op", rows.op))
    if modules.isna().all():
        return {}
    for place in by_line:
        file, _, line = place.rpartition(":")
        on_line = np.flatnonzero(case.ops.line.to_numpy("int64", na_value=-1) == int(line))
        on_line = on_line[(case.of_op("file", on_line) == file).to_numpy(bool)]
        if case.of_op("module", on_line).nunique() < 2:
            return {}
    folded = categoricals.rewrite(modules, lambda name: case.module_names.get(name, name))
    return _largest(cost, folded)


def longest(rows: pd.DataFrame) -> str:
    return format_ns(rows.duration_ns.max())


def _largest(cost: pd.Series, labels: pd.Series) -> _Costs:
    """The costliest labels. Those that cost the same come in the labels' own order."""
    codes, names = pd.factorize(labels.reindex(cost.index), sort=True)
    if not len(names):
        return {}
    # Rows without a label come first. NumPy's sums would round, and so break ties by chance.
    totals = cost.groupby(codes).sum().to_numpy()[-len(names) :]
    largest = np.argsort(-totals, kind="stable")[:_KEPT]
    return {names[code]: totals[code] for code in largest.tolist() if totals[code] > 0}
