"""The sampled counters of an Ascend timeline: clock, bandwidth, memory and the like."""

import re

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import spread
from asc_notebook.read.decode.json_document import as_object, decode_value
from asc_notebook.read.decode.trace.columns import Trace
from asc_notebook.tables.schema import COUNTERS

_UNIT = re.compile(r"\((.+)\)$|^(MHz|KB|MB)$")
_ACCELERATOR = "acc_id"


def read_counters(trace: Trace, foreign_pids: set[str]) -> pd.DataFrame:
    """Return a row for each value of each counter event, except those of the given processes."""
    rows = [
        (code, *series)
        for code, (pid, name, args) in enumerate(trace.samples)
        if str(pid) not in foreign_pids
        for series in _series(name, as_object(decode_value(args)))
    ]
    if not rows:
        return COUNTERS.empty()
    codes, names, values, units = zip(*rows, strict=True)
    # Events with equal arguments were decoded once; each stands for all of its series.
    series_counts = np.bincount(codes, minlength=len(trace.samples))
    first_row = np.cumsum(series_counts) - series_counts
    sample, time = trace.counters["sample"].to_numpy(), trace.counters.time_ns.to_numpy()
    if (series_counts == 1).all():
        row = sample
    else:
        repeats = series_counts[sample]
        row, time = spread(first_row[sample], repeats)[1], np.repeat(time, repeats)
    columns = {
        "name": categoricals.from_codes(row, names),
        "time_ns": time,
        "value": np.array(values)[row],
        "unit": categoricals.from_codes(row, units),
    }
    return COUNTERS.conform(pd.DataFrame(columns, copy=False))


def _series(name: str, args: dict[str, object]) -> list[tuple[str, float, str | None]]:
    """Return the name, value and unit of each series that one event samples."""
    if _ACCELERATOR in args:
        name = f"Acc {args.pop(_ACCELERATOR)}/{name}"
    found = []
    for key, value in args.items():
        unit = _UNIT.search(key)
        label = name if len(args) == 1 else f"{name}/{key}"
        found.append((label, _number(value), (unit[1] or unit[2]) if unit else None))
    return found


def _number(value: object) -> float:
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan
