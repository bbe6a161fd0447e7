"""Whether a capture's calls form trees, and ones of a depth and a size that can be worked with."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.analysis.graph.hierarchy import module_tree
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.tables.problems import Problems, Severity
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import Category, as_text

# About the fewest bytes that one call takes in a trace.
_CALL_BYTES = 100
# Each link is a table, one of its columns, and the table whose rows that column names.
_LINKS = (
    ("ops", "parent", "ops"),
    ("events", "op", "ops"),
    ("events", "kernel", "kernels"),
    ("events", "launched_by", "ops"),
    ("kernels", "op", "ops"),
    ("collectives", "kernel", "kernels"),
    ("allocations", "op", "ops"),
    ("dataflow", "source", "ops"),
    ("dataflow", "target", "ops"),
)


def check_spans(spans: pd.DataFrame, limits: Limits, file: Path) -> None:
    """Refuse spans that nest too deeply. Operators and Python's frames are separate trees."""
    for categories in (Category.OPERATORS, (Category.PYTHON,)):
        chosen = spans.category.isin(categories)
        _check_names(spans.name[chosen].drop_duplicates(), len(spans), limits, file)
        calls = timed(spans.loc[chosen, ["thread_id", "start_ns", "duration_ns"]])
        start, end = bounds(calls)
        # Counting what runs at once is far quicker than nesting, and nearly always settles it.
        ended = np.searchsorted(np.sort(np.maximum(end, start + 1)), np.sort(start), side="right")
        if (np.arange(len(start)) - ended >= limits.call_depth).any():
            parent = Nesting(calls.thread_id.to_numpy("int64"), start, end).parent
            _check_depth(parent, limits, file)


def check_links(data: ProfileData, limits: Limits, file: Path) -> None:
    """Refuse a saved profile whose trees are too deep or whose tables contradict themselves."""
    _, callers = module_tree(data.module_parents, data.module_parents)
    _check_depth(np.array(callers, "int64"), limits, file)
    try:
        _check_depth(forest.positions(data.ops.parent, data.ops.index), limits, file)
    except forest.CycleError:
        cause = tr("{file} is damaged: ops.parent has a cycle, so an operator lies inside itself.")
        raise _damaged(file, cause) from None
    for column in ("name", "module", "file", "input_shapes"):
        _check_names(data.ops[column], len(data.kernels), limits, file)
    if not data.problems.severity.isin(get_args(Severity)).all():
        raise _damaged(file, tr("{file} is damaged: problems has an unknown severity."))
    if not data.events.op.dropna().is_unique:
        raise _damaged(file, tr("{file} is damaged: events.op gives one operator several spans."))


def with_lost_links_reported(data: ProfileData, file: Path) -> ProfileData:
    """Add a warning for links to absent rows, which every analysis takes for NA."""
    # A selection has gaps in its index, and rightly links to rows that it left out.
    tables = (data.events, data.ops, data.kernels)
    if not all(table.index.equals(pd.RangeIndex(len(table))) for table in tables):
        return data
    problems = Problems()
    for table, column, target in _LINKS:
        labels = getattr(data, table)[column].dropna()
        if lost := int((~labels.between(0, len(getattr(data, target)) - 1)).sum()):
            message = tr_count(
                "{table}.{column} has {count:,} link to rows that {target} lacks. Such links count "
                "as unknown, so time may be credited to the wrong place.",
                "{table}.{column} has {count:,} links to rows that {target} lacks. Such links "
                "count as unknown, so time may be credited to the wrong place.",
                lost,
            )
            message = message.format(table=table, column=column, count=lost, target=target)
            problems.warning(message, file)
    if not any(problems):
        return data
    problems.extend_from(data.problems)
    return replace(data, problems=problems.table())


def _check_depth(parent: forest.Integers, limits: Limits, file: Path) -> None:
    limits.check("call_depth", int(forest.depths(parent).max(initial=0)) + 1, file)


def _check_names(names: pd.Series, rows: int, limits: Limits, file: Path) -> None:
    """Refuse names that would fill the memory once they are copied to each row under them."""
    longest = as_text(names).str.len().fillna(0).to_numpy("int64").max(initial=0)
    limits.check_growth(int(longest) * rows, file, rows * _CALL_BYTES)


def _damaged(file: Path, cause: str) -> CaptureError:
    return CaptureError(prose(cause.format(file=file), tr("Save it again from its capture.")))
