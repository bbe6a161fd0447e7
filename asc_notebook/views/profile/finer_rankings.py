"""What the Lines tab shows where one line holds nearly everything, as a call of `generate` does."""

from typing import Any

import pandas as pd

from asc_notebook.analysis.profile.module_tree import chains_of, shown_module
from asc_notebook.analysis.profile.top import named_share, top
from asc_notebook.common.messages import clipped, tr
from asc_notebook.common.units import format_us
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core import palette

_MOST_IN_A_MODULE = 0.7
_ROWS, _DEEPEST = 6, 8


def finer_rankings(data: ProfileData) -> list[dict[str, Any]]:
    """The categories and the folded modules, each only if it divides the work."""
    found = []
    if len(categories := top(data, "category")) > 1:
        call = 'prof.top(by="category")'
        found.append(_ranking(tr("By category"), call, categories) | {"by": "category"})
    deepest = min(max(map(len, chains_of(data).values()), default=1) - 1, _DEEPEST)
    # The first depth at which no module holds most of the time is that of a block's parts.
    for depth in range(1, deepest + 1):
        modules = top(data, "module", depth=depth, fold=True)
        if depth == deepest or modules.share.max() <= _MOST_IN_A_MODULE:
            if len(modules) > 1 and named_share(data, modules) > 0:
                call = f'prof.top(by="module", depth={depth}, fold=True)'
                found.append(_ranking(tr("By module, with its children"), call, modules))
            break
    return found


def _ranking(title: str, call: str, table: pd.DataFrame) -> dict[str, Any]:
    shown = table[:_ROWS].fillna({"share": 0})
    rows = [
        {
            "name": clipped(shown_module(row["name"]), 200),
            "color": palette.color_of(row["name"]),
            "calls": f"{row['count']:,}",
            "time": format_us(row["total_us"]),
            "share": round(row["share"], 3),
        }
        for row in shown.to_dict("records")
    ]
    return {"title": title, "call": call, "rows": rows, "more": len(table) - len(rows)}
