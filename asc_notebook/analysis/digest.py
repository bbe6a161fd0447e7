"""A profile reduced to the figures that a later run is compared with."""

from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.breakdown import breakdown, mean_counters
from asc_notebook.analysis.summary import summarize
from asc_notebook.analysis.top import top
from asc_notebook.analysis.verdict import verdict
from asc_notebook.tables.data import ProfileData
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.plain import plain_value, with_none

_MOST_ROWS = 100
_GROUPINGS = ("type", "op", "module", "line")
_REST = "(others)"


def digest(data: ProfileData) -> dict[str, Any]:
    """Plain data, with None for what is unknown. docs/comparing.md describes it."""
    rankings = {by: _rows(top(data, by)[["name", "count", "total_us"]]) for by in _GROUPINGS}
    return {"verdict": verdict(data), **_compared(data), "top": rankings}


def comparable(data: ProfileData) -> Digest:
    """The same as reading the profile's summary back."""
    return msgspec.convert(_compared(data), Digest)


def _compared(data: ProfileData) -> dict[str, Any]:
    everything = pd.Series("", data.kernels.index)
    content = {
        "info": {key: value for key, value in data.info.items() if key != "metadata"},
        "summary": with_none(summarize(data)).to_dict(),
        "steps": with_none(data.steps.drop(columns=["start_ns", "device_start_ns"])).to_dict(
            "list"
        ),
        "counters": mean_counters(data.kernels, everything).get("", {}),
        "problems": with_none(data.problems).to_dict("records"),
        "breakdown": breakdown(data),
    }
    return msgspec.to_builtins(content, enc_hook=plain_value)


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows, rest = with_none(table[:_MOST_ROWS].round(3)).to_dict("records"), table[_MOST_ROWS:]
    if len(rest):
        total_us = round(float(rest.total_us.sum()), 3)
        rows.append({"name": _REST, "count": int(rest["count"].sum()), "total_us": total_us})
    return rows
