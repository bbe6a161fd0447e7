"""The phase of calls that have no operator, from their names and order."""

import numpy as np

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.structure.attention_layers import AttentionLayers
from asc_notebook.analysis.structure.sequence import (
    BACKWARD,
    FORWARD,
    OPTIMIZER,
    CallSequence,
    Landmarks,
)
from asc_notebook.tables.structure import Code

# An optimizer made of plain operations runs at least this many, and one for each product.
_FEWEST_UPDATES = 12
# A collective that takes less than this share of the longest one's time sums no gradients.
_LONG = 0.2


def inferred_phases(calls: CallSequence, layers: AttentionLayers | None) -> Integers:
    """Some calls tell their direction. Between two that differ, the turn has to be found."""
    is_update = calls.of(Code.OPTIMIZER)
    told = np.where(calls.of(Code.EMBEDDING, Code.NORM, Code.ACTIVATION), FORWARD, -1)
    told[calls.is_named_backward] = BACKWARD
    if layers:
        told = np.where(layers.layer >= 0, np.where(layers.is_backward, BACKWARD, FORWARD), told)
    if not (told == BACKWARD).any():
        return np.where(is_update, OPTIMIZER, FORWARD)
    at = np.flatnonzero(told >= 0)
    turns = np.flatnonzero(np.diff(told[at], prepend=-1, append=-1))
    products, updates = Landmarks(calls.is_product), Landmarks(is_update)
    seeds = Landmarks(calls.doing("oneslike", "fill", "ones"))
    phase, forward_start = np.full(len(calls), told[at[0]]), 0
    for turn in turns.tolist():
        # These calls lie between the last that tells one direction and the first of the other.
        first = at[turn - 1] + 1 if turn else 0
        after = at[turn] if turn < len(at) else len(calls)
        was, becomes = (told[at[i]] if 0 <= i < len(at) else -1 for i in (turn - 1, turn))
        own = products.at[slice(*products.at.searchsorted([first, after]))]
        if was == FORWARD and becomes == BACKWARD:
            phase[first:after] = FORWARD
            begin = _start_of_backward(first, after, own, seeds)
        elif was == FORWARD or becomes == BACKWARD:
            phase[first:after], begin = max(was, becomes), after
        else:
            # A norm or an activation follows the product with which its pass began.
            opens = len(own) and becomes == FORWARD and not calls.of(Code.EMBEDDING)[after]
            is_layer = layers and after < len(calls) and layers.layer[after] >= 0
            begin = own[-1] if opens and not is_layer else after
            rest = max([first, *(own[own < begin][-1:] + 1)])
            last_update = int(updates.last(begin))
            needed = max(_FEWEST_UPDATES, int(products.between(forward_start, first)) // 3)
            is_plain = was == BACKWARD and not len(updates) and begin - rest >= needed
            phase[first:after] = BACKWARD if was == BACKWARD else FORWARD
            if last_update >= first or is_plain:
                settled = last_update + 1 if last_update >= first else (rest + begin) // 2
                first_update = min(int(updates.next(first)), begin)
                rest = _after_reduction(calls, min(rest, first_update), first_update)
                rest = rest if was == BACKWARD else first
                begin = _after_widest_gap(calls, settled, begin)
                phase[rest:begin] = OPTIMIZER
            else:
                begin = _after_widest_gap(calls, rest, begin) if was == BACKWARD else first
            forward_start = begin
        following = turns.searchsorted(turn, side="right")
        if following < len(turns):
            phase[begin : at[turns[following] - 1] + 1] = becomes
    return phase


def _start_of_backward(first: int, after: int, products: Integers, seeds: Landmarks) -> int:
    """Autograd begins by making a tensor of ones, and then runs two products for each forward."""
    forward_count = -(-len(products) // 3)
    limit = products[forward_count] if len(products) > 1 else after
    seed = int(seeds.last(limit))
    return seed if seed >= max([first, *products[:forward_count]]) else int(limit)


def _after_reduction(calls: CallSequence, first: int, last: int) -> int:
    """The call after the last long collective among these, which sums the ranks' gradients."""
    rows = np.append(calls.row, len(calls.table))
    between = np.setdiff1d(np.arange(rows[first], rows[last]), rows[first:last])
    if calls.on_host or not len(between):
        return first
    duration_ns = calls.table.duration_ns.iloc[between].fillna(0).to_numpy("int64")
    return int(rows.searchsorted(between[duration_ns >= _LONG * duration_ns.max()][-1]))


def _after_widest_gap(calls: CallSequence, first: int, last: int) -> int:
    """The call from `first` to `last` before which the device idled longest."""
    if last >= len(calls) or first >= last:
        return last
    return last - int(np.argmax(calls.gap_ns[first : last + 1][::-1]))
