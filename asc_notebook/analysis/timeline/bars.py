"""Reduces any window of a timeline to a drawable number of bars, by binary search alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.timeline.lanes import Lanes

# Neighbouring bins merge only if they are equally busy, on a scale of this many levels.
_DENSITY_LEVELS = 4


@dataclass(frozen=True)
class Bars:
    """Each bar stands for the spans at the positions from `first` up to `after`."""

    lanes: Lanes
    first: Integers
    after: Integers

    def __len__(self) -> int:
        return len(self.first)

    @property
    def count(self) -> Integers:
        return self.after - self.first

    @property
    def start_ns(self) -> Integers:
        return self.lanes.start[self.first]

    @property
    def end_ns(self) -> Integers:
        return self.lanes.end[self.after - 1]

    @property
    def busy_ns(self) -> Integers:
        return self.lanes.busy_before[self.after] - self.lanes.busy_before[self.first]

    def span_at(self, share: float) -> Integers:
        """The span that is running when that share of each bar's busy time has passed."""
        moment = self.lanes.busy_before[self.first] + (self.busy_ns * share).astype("int64")
        found = np.searchsorted(self.lanes.busy_before, moment, side="right") - 1
        return found.clip(self.first, self.after - 1)

    def holding(self, positions: Integers) -> np.ndarray:
        """Which bars hold any of these positions, which are in order."""
        return np.searchsorted(positions, self.after) > np.searchsorted(positions, self.first)


def bars_in(
    lanes: Lanes, rows: Sequence[int], start: int, end: int, most: int, bins: int = 2000
) -> Bars:
    """One bar for each span if that makes at most `most`; else neighbours merge, within `bins`.

    A span or an idle gap that is wider than a bin is never merged away.
    """
    visible = [lanes.visible(row, start, end) for row in rows]
    visible = [(low, high) for low, high in visible if high > low]
    if sum(high - low for low, high in visible) <= most:
        cuts = [np.arange(low, high + 1) for low, high in visible]
    else:
        while True:
            cuts = [_cuts(lanes, low, high, start, end, bins) for low, high in visible]
            count = sum(map(len, cuts)) - len(cuts)
            if count <= most or bins == 1:
                break
            bins = max(1, int(bins * min(0.7, 0.9 * most / count)))
    none = np.zeros(0, dtype="int64")
    first = np.concatenate([none, *(cut[:-1] for cut in cuts)])
    after = np.concatenate([none, *(cut[1:] for cut in cuts)])
    return Bars(lanes, first[:most], after[:most])


def _cuts(lanes: Lanes, low: int, high: int, start: int, end: int, bins: int) -> Integers:
    """The positions at which one bar ends and the next begins."""
    if high - low <= max(1, bins // 20):
        return np.arange(low, high + 1)
    width = max(end - start, 1) / bins
    edges = start + (np.arange(1, bins) * width).astype("int64")
    after = _distinct(np.append(low + lanes.start[low:high].searchsorted(edges), high), low)
    # Only the last span to start in a bin can be wider than the bin.
    is_wide = lanes.end[after - 1] - lanes.start[after - 1] >= width
    after = _distinct(np.column_stack([after - is_wide, after]).ravel(), low)
    first, last = np.append(low, after[:-1]), after - 1
    busy = lanes.busy_before[after] - lanes.busy_before[first]
    level = np.ceil(busy / width * _DENSITY_LEVELS).clip(max=_DENSITY_LEVELS)
    stands_alone = (first == last) & (busy >= width)
    joins = (level[1:] == level[:-1]) & ~stands_alone[1:] & ~stands_alone[:-1]
    joins &= lanes.start[first[1:]] - lanes.end[last[:-1]] < width
    return np.append(low, after[np.append(~joins, True)])


def _distinct(ascending: Integers, floor: int) -> Integers:
    """The distinct values above `floor`."""
    return ascending[np.diff(ascending, prepend=floor) > 0]
