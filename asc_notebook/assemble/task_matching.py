"""Pairs the rows of two tables that describe the same device tasks."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers

# Tables of 2023 and communication.json hold times that have passed through a float.
_ROUNDING_NS = 1000


def match_tasks(left: pd.DataFrame, right: pd.DataFrame) -> Integers:
    """For each row of `left`, its position in `right` or -1. No row is used twice.

    Rows match by name and start; failing that by name and a nearly equal start; where a table
    renamed them, by start and duration; and where the start was lost or rounded, by name and
    duration, in order.
    """
    names = pd.factorize(pd.concat([left.name, right.name], ignore_index=True))[0]
    unmatched = [_keys(left, names[: len(left)]), _keys(right, names[len(left) :])]
    found = np.full(len(left), -1)
    for rule in (_by_start, _by_near_start, _by_times, _by_duration):
        if unmatched[0].empty or unmatched[1].empty:
            break
        pairs = rule(*unmatched)
        found[pairs.row_x.to_numpy("int64")] = pairs.row_y.to_numpy("int64")
        unmatched = [
            side[~side.row.isin(taken)]
            for side, taken in zip(unmatched, (pairs.row_x, pairs.row_y), strict=True)
        ]
    return found


def _keys(tasks: pd.DataFrame, names: Integers) -> pd.DataFrame:
    columns = {
        "row": np.arange(len(tasks)),
        "name": names,
        "start": tasks.start_ns.fillna(-1).to_numpy("int64"),
        "duration": tasks.duration_ns.fillna(-1).to_numpy("int64"),
        "stream": tasks.stream.fillna(-1).to_numpy("int64") if "stream" in tasks else -1,
    }
    return pd.DataFrame(columns)


def _in_turn(left: pd.DataFrame, right: pd.DataFrame, keys: list[str], order: str) -> pd.DataFrame:
    def numbered(side: pd.DataFrame) -> pd.DataFrame:
        side = side.sort_values(order, kind="stable")
        return side[[*keys, "row"]].assign(turn=side.groupby(keys).cumcount())

    return numbered(left).merge(numbered(right), on=[*keys, "turn"])


def _by_start(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return _in_turn(left[left.start >= 0], right, ["name", "start"], "stream")


def _by_near_start(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    left, right = (side[side.start >= 0].sort_values("start") for side in (left, right))
    pairs = pd.merge_asof(
        left, right, on="start", by="name", direction="nearest", tolerance=_ROUNDING_NS
    )
    return pairs.dropna(subset="row_y").drop_duplicates("row_y")


def _by_times(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return _in_turn(left[left.start >= 0], right, ["start", "duration"], "stream")


def _by_duration(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    # A table cuts off the fraction of a nanosecond that a trace keeps.
    exact = _in_turn(left, right, ["name", "duration"], "start")
    left, right = left[~left.row.isin(exact.row_x)], right[~right.row.isin(exact.row_y)]
    near = _in_turn(left.assign(duration=left.duration + 1), right, ["name", "duration"], "start")
    return pd.concat([exact, near])
