"""Turns the rows that a rule blames into a finding that names operators, lines and a time."""

import re

import pandas as pd

from asc_notebook.analysis.rules.case import Case
from asc_notebook.common.units import format_ns
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.source_text import without_folder

_NAMED, _KEPT, _LONGEST_NAME = 3, 8, 70
_SHAPED = re.compile(r"([^\[]+) \[([-\d,; ()\[\]]*)\]")


def short(name: str) -> str:
    """Shapes are cut between tensors, since part of one would read as another shape."""
    if len(name) <= _LONGEST_NAME:
        return name
    if shaped := _SHAPED.fullmatch(name):
        kind, shapes = shaped.groups()
        kept = shapes[: max(_LONGEST_NAME - len(kind) - 4, 0)].rpartition(";")[0]
        return f"{short(kind)} [{kept and kept + ';'}…]"
    return f"{name[: _LONGEST_NAME - 1]}…"


def with_shapes(rows: pd.DataFrame) -> pd.Series:
    shapes = rows.input_shapes.str.replace(r";+$", "", regex=True).replace("", None)
    return (rows.type + " [" + shapes.astype(rows.type.dtype) + "]").fillna(rows.type)


def blame(
    case: Case,
    rows: pd.DataFrame,
    cost_ns: object,
    *,
    title: str,
    lead: str,
    fix: str,
    saving_ns: float | None = None,
    labels: pd.Series | None = None,
    lines: pd.Series | None = None,
    cause: str = "",
) -> Finding:
    """`rows` have `name`, `op`, `start_ns` and `duration_ns`; `cost_ns` is each one's part.

    `lead` opens the evidence, and the costliest labels and lines follow it.
    """
    cost = pd.Series(cost_ns, index=rows.index).astype("float64").fillna(0)
    by_label = _largest(cost, rows["name"] if labels is None else labels)
    by_line = _largest(cost, case.lines(rows.op) if lines is None else lines)
    sentences = [lead]
    for heading, totals, brief in (("Cost", by_label, short), ("Lines", by_line, without_folder)):
        parts = [f"{brief(name)} {case.per_step(ns)}" for name, ns in totals.iloc[:_NAMED].items()]
        if parts:
            sentences.append(f"{heading}: {', '.join(parts)}.")
    placed = cost[rows.start_ns.notna() & rows.duration_ns.notna()]
    start = end = None
    if len(placed):
        worst = placed.idxmax()
        start = int(rows.start_ns[worst])
        end = start + int(rows.duration_ns[worst])
    return Finding(
        title=title,
        saving_ns=float(cost.sum()) if saving_ns is None else saving_ns,
        evidence=" ".join(sentences),
        fix=fix,
        operators=list(by_label.index),
        lines=list(by_line.index),
        start_ns=start,
        end_ns=end,
        cause=cause,
    )


def longest(rows: pd.DataFrame) -> str:
    return format_ns(rows.duration_ns.max())


def _largest(cost: pd.Series, labels: pd.Series) -> pd.Series:
    totals = cost.groupby(labels, observed=True).sum()
    return totals[totals > 0].sort_values(ascending=False, kind="stable").iloc[:_KEPT]
