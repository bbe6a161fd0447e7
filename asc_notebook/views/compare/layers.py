"""Joins the layers that changed alike, so that those that did not stand out."""

from itertools import groupby

import pandas as pd

from asc_notebook.analysis.compare.changes import REMAINDER
from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed

_FEWEST_ALIKE = 3
# A layer stands out if its change is this far from the median one: as a share of the median
# layer's time, and in the distances at which the median layer lies from it.
_APART, _SPREADS = 0.1, 5
_MOST_RANGES = 4


def with_like_layers_joined(table: pd.DataFrame) -> pd.DataFrame:
    """A ranking by layer, with one row for all the layers that changed as most did."""
    layers = table[table["name"].str.fullmatch(r"[0-9]{1,9}")]
    table = table.copy()
    table.loc[layers.index, "name"] = [tr("layer {name}").format(name=n) for n in layers["name"]]
    for _, rows in layers.groupby("status"):
        distance = (rows.change_us - rows.change_us.median()).abs()
        usual_us = max(rows.baseline_us.median(), rows.current_us.median())
        alike = rows[distance <= max(_APART * usual_us, _SPREADS * distance.median())]
        if len(alike) >= _FEWEST_ALIKE:
            sums = alike.select_dtypes("number").sum(min_count=1)
            table = table.drop(alike.index[1:])
            table.loc[alike.index[0], sums.index] = sums
            table.loc[alike.index[0], "name"] = _named(alike["name"])
    rank = table.share.mask(table["name"] == REMAINDER)
    return table.loc[rank.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)


def _named(names: pd.Series) -> str:
    """Name layers by their numbers: `layers 0–4, 6–23`."""
    numbers = sorted(map(int, names))
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    if len(runs) > _MOST_RANGES:
        return tr("{count} other layers").format(count=len(numbers))
    ranges = [f"{run[0]}–{run[-1]}" if len(run) > 1 else run[0] for run in runs]
    return tr("layers {numbers}").format(numbers=listed(ranges))
