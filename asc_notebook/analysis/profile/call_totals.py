"""Totals of calls for many parts of a profile at once, in as few rows as there is room for."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.profile.calls import Calls, is_pause

# The codes that make a call's kind. `other` stands for all the other texts that the filter reads.
KIND = ["type", "shape", "name", "module", "other", "pause", "category", "phase"]
# A layer is no part of a kind, since every layer would repeat every kind.
GROUPS = ["phase", "category"]
# The code of a text that was given up to save room. An unknown text has -1.
LOST = -2
_KEYS = ["part", *KIND]


class CallKinds:
    """`rows` has the calls and then the pauses, and `codes` the kind of each."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self.rows = calls, calls.rows
        if calls.on_host and len(pauses := calls.pauses):
            labels = calls.rows.index.append(pauses.index)
            self.rows = categoricals.concat([calls.rows, pauses]).set_axis(labels)
        rows = self.rows
        # Rankings put types of equal time in the order of their names.
        types = rows.type.cat.reorder_categories(sorted(rows.type.cat.categories))
        own = {name: rows[name] for name in ("shape", *GROUPS)}
        self._texts = calls.searched.reindex(rows.index).assign(type=types, **own)
        codes = self._texts.apply(lambda column: column.cat.codes)
        self._others = [name for name in codes if name not in KIND]
        other, self._example_of_other = distinct(codes[name] for name in self._others)
        self.codes = codes.assign(other=other, pause=is_pause(rows))[KIND].astype("int32")

    @cached_property
    def parents(self) -> Integers:
        """The position in `rows` of the operator around each of the host's rows, or -1."""
        return forest.positions(self._calls.column("parent", self.rows), self.rows.index)

    def texts(self, codes: pd.DataFrame) -> pd.DataFrame:
        """The texts of some kinds. One that is unknown or lost is empty."""
        example = forest.follow(self._example_of_other, codes.other.clip(lower=-1).to_numpy())
        found = {}
        for name, column in self._texts.items():
            if name in self._others:
                own = forest.follow(column.cat.codes.to_numpy("int64"), example)
            else:
                own = codes[name].clip(lower=-1).to_numpy()
            found[name] = np.append(column.cat.categories.to_numpy(object), "")[own]
        return pd.DataFrame(found, dtype=object)

    def by_part(self, part: Integers) -> pd.DataFrame:
        """`count, untimed, total, longest` for each part and kind. A part of -1 is left out."""
        kept = part >= 0
        return _sums(self.codes[kept], part[kept], self.rows.time_ns.to_numpy()[kept])

    def by_window(self, starts: Integers, ends: Integers) -> pd.DataFrame:
        """The same for `Calls.within` of each window. The windows are ordered by their starts."""
        left, duration = self.rows.start_ns.to_numpy(), self.rows.duration_ns.to_numpy()
        first = np.maximum.accumulate(ends).searchsorted(left, side="right")
        after = starts.searchsorted(left + np.fmax(duration, 1))
        row, window = forest.spread(first, (after - first).clip(min=0))
        overlaps = left[row] < ends[window]
        row, window = row[overlaps], window[overlaps]
        time = np.minimum((left + duration)[row], ends[window])
        time -= np.maximum(left[row], starts[window])
        if self._calls.on_host:
            pieces = pd.Index(row * len(starts) + window)
            above = pieces.get_indexer(self.parents[row] * len(starts) + window)
            inner = forest.sum_into(above, np.nan_to_num(time).astype("int64"), len(row))
            time = (time - inner).clip(min=0)
        return _sums(self.codes.iloc[row], window, time)


def _sums(codes: pd.DataFrame, part: Integers, time_ns: np.ndarray) -> pd.DataFrame:
    time, untimed = np.nan_to_num(time_ns), np.isnan(time_ns).astype("int64")
    return _summed(codes.assign(part=part, count=1, untimed=untimed, total=time, longest=time))


def distinct(columns: Iterable[Any]) -> tuple[Integers, Integers]:
    """Number the distinct rows of some codes, in order. Return those numbers and a row for each.

    pandas takes ten times as long to group by several columns, and an output does so very often.
    """
    key, size = np.zeros(1, "int64"), 1
    for column in columns:
        codes = np.asarray(column, "int64") - LOST
        count = int(codes.max(initial=0)) + 1
        if size * count >= 2**63:
            key, size = np.unique(key, return_inverse=True)[1], len(key)
        key, size = key * count + codes, size * count
    numbers, keys = pd.factorize(key, sort=True)
    example = np.zeros(len(keys), "int64")
    example[numbers] = np.arange(len(numbers))
    return numbers, example


def _summed(rows: pd.DataFrame, **replaced: Any) -> pd.DataFrame:
    keys = {key: np.broadcast_to(replaced.get(key, rows[key]), len(rows)) for key in _KEYS}
    group, example = distinct(keys.values())
    sums = {name: np.bincount(group, rows[name]) for name in ("count", "untimed", "total")}
    longest = np.zeros(len(example))
    np.maximum.at(longest, group, rows.longest.to_numpy())
    return pd.DataFrame({key: keys[key][example] for key in _KEYS} | sums | {"longest": longest})


def condensed(sums: pd.DataFrame, most: int, apart: bool = False, types: int = 0) -> pd.DataFrame:
    """The same sums in about `most` rows, by giving up the texts of the cheapest calls.

    Names go first and types last, of which this many `types` always stay. A text is lost by all
    the calls that have it or by none, so that whatever is still named has its exact total. With
    `apart` that holds within each part; otherwise it holds over all parts, so they can be added.
    Phases and categories stay for all calls or for none.
    """
    for column in ("name", "other", "module", "shape", "type"):
        for group in GROUPS if column == "type" else ():
            # They must leave most of the room to the types.
            if len(sums) > most and 3 * len(_summed(sums, type=LOST)) > most:
                sums = _summed(sums, **{group: LOST})
        if len(sums) <= most:
            break
        without = _summed(sums, **{column: LOST})
        scope = sums.part.to_numpy() if apart else np.zeros(len(sums), "int64")
        # Each type lists its own shapes.
        words = [sums.type, sums[column]] if column == "shape" else [sums[column]]
        least = types if column == "type" else 0
        kept = _costliest(sums.total, scope, words, most - len(without), least)
        if kept.any():
            return _summed(sums, **{column: np.where(kept, sums[column], LOST)})
        sums = without
    return sums


def _costliest(
    total: pd.Series, scope: Integers, words: list[pd.Series], room: int, least: int
) -> np.ndarray:
    """Which rows have each scope's costliest texts: `least` of them, and more as `room` allows."""
    if room <= 0 and not least:
        return np.zeros(len(total), dtype=bool)
    group, example = distinct([scope, *words])
    costs = pd.Series(np.bincount(group, total))
    rank = costs.groupby(scope[example]).rank(method="first", ascending=False).to_numpy()
    order = np.argsort(rank, kind="stable")
    kept = rank <= least
    kept[order[np.cumsum(np.bincount(group)[order]) <= room]] = True
    return kept[group]
