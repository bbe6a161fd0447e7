"""Column operations on trees held as an array of parent positions, with -1 for a root."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from asc_notebook.common.messages import tr

Integers = NDArray[np.int64]


class CycleError(ValueError):
    """The links do not form a tree."""


def positions(labels: pd.Series, index: pd.Index) -> Integers:
    """Turn a column of row labels into positions in `index`, with -1 for NA or absent rows."""
    return index.get_indexer(labels.fillna(-1).to_numpy("int64"))


def as_labels(found: Integers) -> pd.arrays.IntegerArray:
    """Turn positions into a column with NA in place of -1."""
    return pd.arrays.IntegerArray(found.astype("int64"), found < 0)


def follow(targets: Integers, found: Integers) -> Integers:
    """Return `targets[found]`, keeping -1 as -1."""
    return np.append(targets, -1)[found]


def take(column: pd.Series, found: Integers, index: pd.Index | None = None) -> pd.Series:
    """Return a column's values at these positions, with NA for -1."""
    return pd.Series(column.array.take(found, allow_fill=True), index)


def spread(first: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Expand runs of `counts` positions from `first`. Return each one's run, and the positions."""
    run = np.repeat(np.arange(len(first)), counts)
    return run, np.arange(len(run)) + np.repeat(first - (np.cumsum(counts) - counts), counts)


def nearest(parent: Integers, wanted: NDArray[np.bool_]) -> Integers:
    """For each node, the closest of itself and its ancestors that is wanted, or -1."""
    found = np.where(wanted, np.arange(len(parent)), parent)
    active = np.flatnonzero(~wanted & (parent >= 0))
    for _ in _doublings(parent):
        if not len(active):
            break
        active = active[~wanted[found[active]]]
        found[active] = found[found[active]]
        active = active[found[active] >= 0]
    return found


def outermost(parent: Integers, wanted: NDArray[np.bool_]) -> Integers:
    """For each node, the farthest of itself and its ancestors that is wanted, or -1."""
    inside_another = follow(nearest(parent, wanted), parent) >= 0
    return nearest(parent, wanted & ~inside_another)


def depths(parent: Integers) -> Integers:
    """The number of ancestors of each node."""
    depth = (parent >= 0).astype("int64")
    above = parent.copy()
    active = np.flatnonzero(above >= 0)
    for _ in _doublings(parent):
        if not len(active):
            break
        depth[active] += depth[above[active]]
        above[active] = above[above[active]]
        active = active[above[active] >= 0]
    return depth


def levels(parent: Integers) -> list[Integers]:
    """The nodes of each depth, roots first."""
    depth = depths(parent)
    by_depth = np.argsort(depth, kind="stable")
    return np.split(by_depth, np.flatnonzero(np.diff(depth[by_depth])) + 1)


def _doublings(parent: Integers) -> Iterator[int]:
    """Count the rounds of a climb that doubles its stride. Only a cycle needs more."""
    yield from range(len(parent).bit_length() + 2)
    raise CycleError(tr("A chain of parents leads back to where it began."))


def sum_into(targets: Integers, values: Integers, size: int) -> Integers:
    """Add each value to its target position, exactly; targets of -1 are left out."""
    totals = np.zeros(size + 1, dtype="int64")
    np.add.at(totals, targets, values)
    return totals[:size]


def sum_by_label(labels: pd.Series, amounts: pd.Series, index: pd.Index) -> Integers:
    """For each row of `index`, the sum of the amounts that have its label. NA adds nothing."""
    return sum_into(positions(labels, index), amounts.fillna(0).to_numpy("int64"), len(index))


def subtree_sums(parent: Integers, values: Integers) -> Integers:
    """For each node, its own value plus those of all its descendants."""
    totals = values.copy()
    for level in reversed(levels(parent)[1:]):
        np.add.at(totals, parent[level], totals[level])
    return totals
