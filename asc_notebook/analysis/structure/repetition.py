"""Finds steps in the repetition of the calls. Layers and micro-batches are not steps.

Each function gives the edges of the steps as positions in the sequence, or None if in doubt.
"""

import numpy as np

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.structure.categories import GENERIC
from asc_notebook.analysis.structure.passes import Passes
from asc_notebook.analysis.structure.sequence import (
    BACKWARD,
    FORWARD,
    OPTIMIZER,
    CallSequence,
    Landmarks,
)
from asc_notebook.tables.structure import Code

# Steps of one training loop differ by no more than this factor in their number of products.
_ALIKE = 1.1
# A step may run several optimizers in turn, as a GAN's does.
_MOST_OPTIMIZERS = 3
# A cycle with fewer products may be a layer. So may one with not many, unless a pause precedes it.
_FEW_PRODUCTS, _MANY_PRODUCTS, _CLEAR_PAUSE = 3, 8, 1.5
# Two like halves are no proof of a loop.
_FEWEST_CYCLES = 3


def training_steps(calls: CallSequence) -> Integers | None:
    """A step ends with the update that follows a backward pass."""
    at = np.flatnonzero(calls.phase >= 0)
    at = at[np.diff(calls.phase[at], prepend=-1) != 0]
    phases = calls.phase[at]
    # Gradients may also be zeroed between the passes, and that ends no step.
    before = np.append(BACKWARD, phases[:-1])
    updates = at[(phases == OPTIMIZER) & (before == BACKWARD)]
    products = Landmarks(calls.is_product & (calls.phase != OPTIMIZER))
    ends = np.unique(Landmarks(calls.phase == FORWARD).next(updates))
    ends = ends[products.between(np.append(0, ends[:-1]), ends) > 0]
    for stride in range(1, _MOST_OPTIMIZERS + 1):
        edges = np.append(0, ends[stride - 1 :: stride])
        counts = products.between(edges[:-1], edges[1:])
        if len(counts) < 2:
            break
        if counts[1:].max() > _ALIKE * counts[1:].min():
            continue
        if len(counts) == 2 and counts[0] > _ALIKE * counts[1]:
            break
        # A first step of another size was cut, or follows other work.
        edges = edges[int(max(counts[:2]) > _ALIKE * min(counts[:2])) :]
        if not products.between(edges[-1], len(calls)):
            edges[-1] = len(calls)
        return edges
    return None


def inference_steps(calls: CallSequence, passes: Passes) -> Integers | None:
    """A step is a pass through the layers, with the sampling that follows it."""
    if len(passes.first) < 2 or not passes.is_whole.any():
        return None
    after, first = passes.after[:-1], passes.first[1:]
    sampled = Landmarks(calls.of(Code.SAMPLING, Code.LOSS)).last(first)
    opening = Landmarks(calls.of(Code.EMBEDDING, Code.CONVOLUTION))
    latest = np.minimum(opening.next(np.maximum(sampled, after)), first)
    head = Landmarks(calls.of(Code.MATMUL)).next(after)
    earliest = np.maximum(np.where(head < latest, head, after - 1), sampled) + 1
    # Every step is cut the same number of calls before its model, where the pauses are longest.
    back = np.arange(min(int(np.median(latest - earliest)), 256) + 1)
    pauses_ns = np.median(calls.gap_ns[np.maximum(latest[:, None] - back, 0)], axis=0)
    cuts = np.maximum(latest - int(np.argmax(pauses_ns)), np.minimum(earliest, latest))
    # But a wait for requests comes between two steps, wherever it falls.
    waits = Landmarks(calls.gap_ns > np.median(np.diff(calls.start[passes.first]))).next(earliest)
    cuts = np.where(waits <= latest, waits, cuts)
    edges = np.concatenate([[0], cuts, [len(calls)]])
    return edges[int(not passes.is_whole[0]) : len(edges) - int(not passes.is_whole[-1])]


def cyclic_steps(calls: CallSequence) -> Integers | None:
    """The telling calls of a model without known layers repeat exactly, from first to last."""
    at = np.flatnonzero(~calls.of(*GENERIC))
    text = calls.code[at].astype("uint8").tobytes()
    period = text.find(text[: (len(text) + 1) // 2], 1)
    if period < 1 or len(text) < _FEWEST_CYCLES * period or text[period:] != text[:-period]:
        return None
    products = int(calls.is_product[at[:period]].sum())
    if products < _FEW_PRODUCTS:
        return None
    # The longest pause between each telling call and the one before, in each cycle after the first.
    pauses_ns = np.maximum.reduceat(calls.gap_ns[: at[-1] + 1], at[:-1] + 1)
    cycles = len(pauses_ns) // period
    usual_ns = np.median(pauses_ns[: cycles * period].reshape(cycles, period), axis=0)
    second_ns, longest_ns = np.sort(usual_ns)[-2:]
    has_pause = longest_ns > _CLEAR_PAUSE * second_ns
    if not has_pause and products < _MANY_PRODUCTS:
        return None
    offset = 0 if len(at) % period == 0 and not has_pause else (np.argmax(usual_ns) + 1) % period
    edges = []
    for start in range(offset, len(at) + 1, period):
        if start in (0, len(at)):
            edges.append(start and len(calls))
        else:
            first, last = at[start - 1] + 1, at[start]
            edges.append(first + int(np.argmax(calls.gap_ns[first : last + 1])))
    return np.array(edges, "int64")
