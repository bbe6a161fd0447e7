"""The forward passes through a model's layers."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.structure.sequence import FORWARD, CallSequence, Mask
from asc_notebook.tables.structure import Code


class Passes(NamedTuple):
    """Each pass through the main stack of layers, as positions in the sequence.

    An encoder that runs once before, or a draft model that runs after, is not the main stack.
    """

    first: Integers
    after: Integers
    # Whether the capture holds all of the pass's layers.
    is_whole: Mask


def forward_passes(calls: CallSequence) -> Passes:
    at = np.flatnonzero((calls.layer >= 0) & (calls.phase == FORWARD))
    if not len(at):
        return Passes(at, at, at > 0)
    starts, ends = _pieces(calls, at)
    low, high = calls.layer[at[starts]], calls.layer[at[ends]]
    # The capture may begin and end inside a pass.
    weight = high - low + 1
    lowest = _heaviest(low[1:], weight[1:]) if len(low) > 1 else low[0]
    highest = _heaviest(high[:-1], weight[:-1]) if len(low) > 1 else high[0]
    at = at[(calls.layer[at] >= lowest) & (calls.layer[at] <= max(highest, lowest))]
    starts, ends = _pieces(calls, at)
    is_whole = (calls.layer[at[starts]] == lowest) & (calls.layer[at[ends]] >= highest)
    return Passes(at[starts], at[ends] + 1, is_whole)


def _pieces(calls: CallSequence, at: Integers) -> tuple[Integers, Integers]:
    """The first and last of these calls in each stretch whose layers only rise."""
    rise = np.diff(calls.layer[at], prepend=calls.layer[at[0]] + 1)
    opens = rise < 0
    # A model of one layer begins anew after its embedding.
    lookups = np.flatnonzero(calls.of(Code.EMBEDDING) & (calls.layer < 0))
    following = at.searchsorted(lookups[lookups < at[-1]])
    opens[following] |= rise[following] == 0
    return np.flatnonzero(opens), np.flatnonzero(np.roll(opens, -1))


def _heaviest(values: Integers, weights: Integers) -> int:
    totals: Counter[int] = Counter()
    for value, weight in zip(values.tolist(), weights.tolist(), strict=True):
        totals[value] += weight
    return totals.most_common(1)[0][0]
