"""The model's layers, from the order of calls: each has one attention and one feed-forward part."""

from collections import Counter

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import TimeSet
from asc_notebook.analysis.roofline.tensors import Tensors
from asc_notebook.analysis.structure.categories import GENERIC, Role
from asc_notebook.analysis.structure.parallelism import is_point_to_point
from asc_notebook.analysis.structure.sequence import BACKWARD, CallSequence, Landmarks, Mask, within
from asc_notebook.analysis.structure.vocabulary import (
    LEAST_VOCABULARY,
    reads_vocabulary,
    widened_to,
)
from asc_notebook.tables.structure import Code

# A first layer may run so many more calls than the others before its attention, as for a mask.
_EXTRA_CALLS = 32
# Without a call that is known to end a pass, so many unknown ones must recur together.
_FEWEST_RARE_LABELS = _FEWEST_LAYERS = 3


def _is_image(inputs: Tensors) -> int:
    return bool(inputs) and len(inputs[0].shape) > 3 and min(inputs[0].shape[2:4]) > 1


class AttentionLayers:
    """`layer` has each call's layer or -1, and `is_backward` whether that layer runs in backward.

    The other arrays have an entry for each attention, which may be several calls.
    """

    def __init__(self, calls: CallSequence) -> None:
        self._calls, self._products = calls, Landmarks(calls.is_product)
        self._feed_forward = Landmarks(calls.of(Code.ACTIVATION, Code.MOE))
        is_norm = calls.of(Code.NORM)
        # A norm of plain operations is several calls.
        is_forward_norm = is_norm & ~calls.is_named_backward
        self._norms = Landmarks(is_norm)
        self._norm_starts = Landmarks(is_forward_norm & ~np.roll(is_forward_norm, 1))
        self.layer, self.is_backward = np.full(len(calls), -1), np.zeros(len(calls), bool)
        self._first, self._after = self._attentions()
        if len(self._first) < 2:
            return
        self._is_gradient = calls.is_named_backward[self._first]
        self._borders = Landmarks(self._borders_of_passes())
        # Whether each attention but the first follows its predecessor within one pass.
        self._is_unbroken = self._borders.between(self._after[:-1], self._first[1:] + 1) == 0
        is_recomputed = self._recomputed()
        number = self._numbers(is_recomputed)
        attention, position = within(*self._extents(is_recomputed))
        self.layer[position] = number[attention]
        self.is_backward[position] = (self._is_gradient | is_recomputed)[attention]

    def _attentions(self) -> tuple[Integers, Integers]:
        """Where each attention starts and ends. Calls with no feed-forward between them are one."""
        at = np.flatnonzero(self._mixers())
        is_apart = self._products.between(at[:-1], at[1:]) > 0
        has_feed_forward = self._feed_forward.between(at[:-1], at[1:]) > 0
        # A compiler may fuse the activation into a kernel whose name does not tell.
        if (is_apart & has_feed_forward).any():
            is_apart &= has_feed_forward
        is_apart |= np.diff(self._calls.is_named_backward[at])
        opens = np.append(True, is_apart)[: len(at)]
        return at[opens], at[np.roll(opens, -1)] + 1

    def _mixers(self) -> Mask:
        """The calls that mix tokens. In a hybrid model, most layers have a convolution for that."""
        calls = self._calls
        # Where autograd links backward operators to forward ones, they need no search.
        is_sought = (calls.phase != BACKWARD) | (calls.ops.forward < 0).all()
        is_mixer = (calls.role == Role.MIXER) & is_sought
        is_convolution = calls.of(Code.CONVOLUTION) & is_sought
        convolutions = Landmarks(is_convolution)
        at = np.flatnonzero(is_mixer)
        at = at[np.append(True, self._products.between(at[:-1], at[1:]) > 0)[: len(at)]]
        if 2 * np.count_nonzero(convolutions.between(at[:-1], at[1:])) <= len(at):
            return is_mixer
        is_of_tokens = Landmarks(calls.of(Code.EMBEDDING)).next(0) < convolutions.next(0)
        # Attention amid the convolutions of images or sound marks no layers.
        if not is_of_tokens or calls.measure(convolutions.at, _is_image).any():
            return np.zeros(len(calls), bool)
        return is_mixer | is_convolution

    def _borders_of_passes(self) -> Mask:
        """Before which calls, or after the last, a pass through the layers is seen to end."""
        calls, gaps = self._calls, (self._after[:-1], self._first[1:] + 1)
        is_lookup, is_choice = calls.of(Code.EMBEDDING), calls.role == Role.CHOICE
        gathers = np.flatnonzero(calls.role == Role.GATHER)
        is_lookup[gathers] |= calls.measure(gathers, reads_vocabulary) > 0
        is_outside = is_lookup | is_choice | calls.of(Code.LOSS, Code.OPTIMIZER, Code.CONVOLUTION)
        is_outside |= calls.doing("oneslike", "logsoftmax") & self._is_gradient.any()
        is_outside[within(self._first, self._after)[1]] = False
        # In a model of one layer, these follow every attention.
        if not (
            Landmarks(is_lookup).between(*gaps).all() and Landmarks(is_choice).between(*gaps).all()
        ):
            counts = self._gaps_by_label(is_outside).label.value_counts()
            is_outside &= ~np.isin(calls.label, counts.index[counts > len(self._first) // 2])
        is_outside |= self._heads()
        sends, blocking = self._sends()
        handovers = self._handovers(sends)
        if not (is_outside.any() or handovers.any()):
            is_outside = self._recurring()
        is_border = np.append(is_outside, False) | np.append(False, is_outside)
        is_border |= self._handovers(blocking)
        # An overlapped transfer may start anywhere, so it counts only where nothing else does.
        for is_own in (self._is_gradient, ~self._is_gradient):
            alike = [edge[is_own[:-1] & is_own[1:]] for edge in gaps]
            if not Landmarks(is_border).between(*alike).any():
                inner = within(*alike)[1]
                is_border[inner] |= handovers[inner]
        return is_border

    def _heads(self) -> Mask:
        """The widest products, if they are as wide as a vocabulary and most layers lack them."""
        at, is_head = np.flatnonzero(self._calls.of(Code.MATMUL)), np.zeros(len(self._calls), bool)
        width = self._calls.measure(at, widened_to)
        is_head[at] = width >= max(width.max(initial=0), LEAST_VOCABULARY)
        return is_head & self._is_rare(is_head)

    def _is_rare(self, is_found: Mask) -> bool:
        counts = Landmarks(is_found).between(self._after[:-1], self._first[1:] + 1)
        return bool(np.count_nonzero(counts) <= len(self._first) // 2)

    def _sends(self) -> tuple[Integers, Integers]:
        """The kernels that send or receive, and those of them that a pipeline stage waits for."""
        data = self._calls.data
        kernels, calls = data.kernels, data.collectives
        is_collective = kernels.is_communication.fillna(False).to_numpy(bool)
        rows = np.flatnonzero(is_collective)
        rows = rows[is_point_to_point(kernels["name"].iloc[rows])]
        if not len(rows):
            return rows, rows
        sends, computing = kernels.iloc[rows], TimeSet.of(kernels[~is_collective])
        # NCCL's sends may be an all-to-all, unless their group or operator tells.
        is_open = calls.parallelism.isna() & (data.info["backend"] == "npu")
        is_own = sends.index.isin(calls.kernel[calls.parallelism.isin(["pp"]) | is_open].dropna())
        return rows, rows[is_own & (computing.during(sends) == 0)]

    def _handovers(self, sends: Integers) -> Mask:
        """Before which calls these kernels pass a tensor to or from another pipeline stage."""
        is_border = np.zeros(len(self._calls) + 1, bool)
        is_border[self._calls.row.searchsorted(sends)] = True
        # Attention over a ring of ranks sends in every layer.
        return is_border & self._is_rare(is_border)

    def _gaps_by_label(self, is_wanted: Mask) -> pd.DataFrame:
        """Each label of these calls, once for each stretch between two attentions that has it."""
        at = np.flatnonzero(is_wanted)
        gap = self._after.searchsorted(at, side="right")
        found = pd.DataFrame({"label": self._calls.label[at], "gap": gap})
        return found[(gap > 0) & (gap < len(self._first))].drop_duplicates()

    def _recurring(self) -> Mask:
        """Plain calls that recur together after every so many layers, where no name tells more."""
        is_plain = self._calls.of(*GENERIC, Code.MATMUL)
        rhythms: dict[tuple[int, int], list[int]] = {}
        for label, gaps in self._gaps_by_label(is_plain).groupby("label").gap:
            spacings = np.unique(np.diff(gaps))
            is_even = len(spacings) == 1 and spacings[0] >= _FEWEST_LAYERS
            if is_even and len(gaps) >= (len(self._first) - 1) // spacings[0]:
                rhythms.setdefault((spacings[0], gaps.iloc[0]), []).append(label)
        enough = [rhythm for rhythm in rhythms if len(rhythms[rhythm]) >= _FEWEST_RARE_LABELS]
        return is_plain & np.isin(self._calls.label, rhythms[max(enough)] if enough else [])

    def _runs(self, members: Integers) -> list[Integers]:
        """Split attentions into runs of one direction, between which a pass ends."""
        ends = self._borders.between(self._after[members[:-1]], self._first[members[1:]] + 1)
        splits = (ends > 0) | np.diff(self._is_gradient[members])
        return np.split(members, np.flatnonzero(splits) + 1)

    def _recomputed(self) -> Mask:
        """Which forward attentions run again for a checkpoint: a few, right before gradients."""
        found = (self._calls.phase[self._first] == BACKWARD) & ~self._is_gradient
        if self._is_gradient.any() and not found.any():
            runs = [r for r in self._runs(np.arange(len(found))) if not self._is_gradient[r[0]]]
            longest = max(map(len, runs), default=0)
            leads_on = np.append(self._is_unbroken & self._is_gradient[1:], False)
            for run in runs:
                found[run] = 2 * len(run) <= longest and leads_on[run[-1]]
        return found

    def _numbers(self, is_recomputed: Mask) -> Integers:
        """Each attention's layer. Passes of another depth are another stack, numbered on."""
        runs = self._runs(np.flatnonzero(~is_recomputed))
        number = np.full(len(self._first), -1)
        if not len(runs[0]):
            return number
        has_start = self._borders.last(self._first[:1] + 1)[0] >= 0
        has_end = self._borders.next(self._after[-1:])[0] <= len(self._calls)
        whole = runs[0 if has_start else 1 : None if has_end else -1]
        depths = Counter(len(run) for run in whole if not self._is_gradient[run[0]])
        depth = max(depths, key=lambda n: n * depths[n]) if depths else max(map(len, runs))
        firsts, count = {depth: 0}, depth
        for other in (other for other in depths if other % depth):
            firsts[other], count = count, count + other
        for run in runs:
            is_cut_start = run is runs[0] and not has_start and len(runs) > 1
            is_cut = is_cut_start or (run is runs[-1] and not has_end)
            own = len(run) if len(run) in firsts and not is_cut else depth
            order = (np.arange(len(run)) - len(run) * is_cut_start) % own
            number[run] = firsts[own] + (own - 1 - order if self._is_gradient[run[0]] else order)
        # The last layer to be recomputed is the first whose gradient follows.
        again = np.flatnonzero(is_recomputed)
        mirrored = 2 * Landmarks(self._is_gradient).next(again) - 1 - again
        number[again] = np.append(number, -1)[np.minimum(mirrored, len(number))]
        return number

    def _extents(self, is_recomputed: Mask) -> tuple[Integers, Integers]:
        """Where each attention's layer begins and ends."""
        first, after, is_gradient = self._first, self._after, self._is_gradient
        # No layer reaches past the end of a pass, nor into another attention.
        earliest = np.maximum(self._borders.last(first + 1), np.append(0, after[:-1]))
        latest = np.minimum(self._borders.next(after), np.append(first[1:], len(self._calls)))
        begin, end = first.copy(), after.copy()
        for own, cut_at, marks in (
            (~is_gradient, self._forward_cut, self._norm_starts),
            (is_gradient, self._backward_cut, self._products),
        ):
            inner = np.flatnonzero(own[:-1] & own[1:] & self._is_unbroken)
            if len(inner):
                cut = cut_at(after[inner], first[inner + 1])
                lead, tail = first[inner + 1] - cut, cut - after[inner]
                # The first layer begins, and the last ends, at the same mark as the others do.
                count = _usual(marks.between(cut, first[inner + 1]))
                by_mark = marks.last(first, count - 1) if count else first - _usual(lead)
                fits = (by_mark >= earliest) & (first - by_mark <= lead.max() + _EXTRA_CALLS)
                begin[own] = np.where(fits, by_mark, first - _usual(lead))[own]
                by_mark = marks.next(after, _usual(marks.between(after[inner], cut)))
                fits = (by_mark <= latest) & (by_mark - after <= tail.max())
                end[own] = np.where(fits, by_mark, after + _usual(tail))[own]
                if not is_gradient[inner[0]]:
                    end[own] = np.minimum(end, cut_at(after, latest))[own]
                end[inner] = begin[inner + 1] = cut
            elif not is_recomputed[:-1][own[1:]].any():
                begin[own] = np.minimum(marks.next(earliest), first)[own]
                end[own] = cut_at(after, latest)[own]
        begin, end = np.clip(begin, earliest, first), np.clip(end, after, latest)
        # A recomputed layer lasts until its gradient, and that until the next is recomputed.
        into = np.flatnonzero(is_recomputed[:-1] & is_gradient[1:])
        begin[into + 1] = end[into]
        onward = np.flatnonzero(is_gradient[:-1] & is_recomputed[1:] & self._is_unbroken)
        end[onward] = begin[onward + 1]
        if len(onward):
            is_last = is_gradient & (end == after)
            end[is_last] = np.minimum(after + _usual(end[onward] - after[onward]), latest)[is_last]
        return begin, end

    def _forward_cut(self, after: Integers, limit: Integers) -> Integers:
        """The next layer begins with the first norm after the feed-forward part."""
        sign = self._feed_forward.last(limit)
        sign = np.where(sign >= after, sign, self._products.next(after, 1))
        norm = self._norm_starts.next(sign + 1)
        return np.clip(np.where(norm < limit, norm, self._products.next(sign + 1, 1)), after, limit)

    def _backward_cut(self, after: Integers, limit: Integers) -> Integers:
        """The next layer begins with the products between a norm and its feed-forward part."""
        sign = self._feed_forward.next(after)
        sign = np.where(sign < limit, sign, self._products.last(limit, 3))
        norm = self._norms.last(sign)
        cut = np.where(norm >= after, self._products.next(norm), self._products.last(sign, 1))
        return np.clip(cut, after, limit)


def _usual(counts: Integers) -> int:
    return int(np.sort(counts)[len(counts) // 2])
