"""Categories that only a call's place and shapes can tell, such as a loss over the vocabulary."""

import numpy as np

from asc_notebook.analysis.roofline.tensors import Tensors
from asc_notebook.analysis.structure.categories import GENERIC, Role
from asc_notebook.analysis.structure.sequence import (
    BACKWARD,
    FORWARD,
    OPTIMIZER,
    CallSequence,
    Landmarks,
    within,
)
from asc_notebook.analysis.structure.vocabulary import (
    LEAST_VOCABULARY,
    reads_vocabulary,
    widened_to,
)
from asc_notebook.tables.structure import Code


def correct_by_place(calls: CallSequence) -> None:
    in_layer, trains = calls.layer >= 0, (calls.phase == BACKWARD).any()
    calls.code[(calls.phase == OPTIMIZER) & ~calls.of(Code.COMMUNICATION)] = Code.OPTIMIZER
    if trains:
        calls.code[calls.doing("logsoftmax", "logsoftmaxgrad") & ~in_layer] = Code.LOSS
    # Inside a layer, sorting and choosing route the tokens to experts.
    is_routing = calls.of(Code.SAMPLING) & in_layer
    calls.code[is_routing] = Code.MOE if calls.of(Code.MOE).any() else Code.OTHER
    has_attention, has_embedding = (
        bool(calls.of(c).any()) for c in (Code.ATTENTION, Code.EMBEDDING)
    )
    is_chooser = calls.of(Code.SAMPLING)
    if trains or not has_attention or (calls.of(Code.CONVOLUTION).any() and not has_embedding):
        calls.code[is_chooser] = Code.OTHER
    if vocabulary := _vocabulary(calls, has_attention, has_embedding):
        _mark_vocabulary_work(calls, vocabulary, trains)


def find_embeddings(calls: CallSequence) -> None:
    """A gather from a large table is the embedding if the next product is a layer's."""
    gathers = np.flatnonzero((calls.role == Role.GATHER) & (calls.layer < 0) & calls.of(*GENERIC))
    gathers = gathers[np.append(calls.layer, -1)[Landmarks(calls.is_product).next(gathers)] >= 0]
    calls.code[gathers[calls.measure(gathers, reads_vocabulary) > 0]] = Code.EMBEDDING


def _vocabulary(calls: CallSequence, has_attention: bool, has_embedding: bool) -> int:
    """The width of the logits, which the widest product outside the layers makes. 0 if none."""
    if not (has_attention or has_embedding):
        return 0
    heads = np.flatnonzero(calls.of(Code.MATMUL) & (calls.layer < 0) & (calls.phase == FORWARD))
    width = int(calls.measure(heads, widened_to).max(initial=0))
    is_certain = has_attention and has_embedding and (calls.layer >= 0).any()
    return width if is_certain or width >= LEAST_VOCABULARY else 0


def _mark_vocabulary_work(calls: CallSequence, vocabulary: int, trains: bool) -> None:
    """Between two products, all from the first call on the logits to the last is one job."""
    is_open = calls.of(*GENERIC, Code.SAMPLING) & (calls.layer < 0) & ~calls.doing("transdata")

    def has_logits(inputs: Tensors) -> int:
        return any(len(one.shape) > 1 and one.shape[-1] == vocabulary for one in inputs)

    at = np.flatnonzero(is_open)
    at = at[calls.measure(at, has_logits) > 0]
    if not len(at):
        return
    borders = Landmarks(calls.is_product | calls.of(Code.EMBEDDING, Code.OPTIMIZER))
    opens = np.append(True, borders.between(at[:-1], at[1:]) > 0)
    first, after = at[opens], at[np.roll(opens, -1)] + 1
    around = borders.last(first) + 1, borders.next(after)
    # Generation may alternate with training, but only a loss takes a logarithm or has a gradient.
    is_sign = calls.of(Code.LOSS) | (calls.phase == BACKWARD)
    is_sign |= trains & calls.doing("log", "logsoftmax", "logsumexp")
    is_loss = Landmarks(is_sign).between(*around) > 0
    job, members = within(first, after)
    job, members = job[is_open[members]], members[is_open[members]]
    calls.code[members] = np.where(is_loss[job], Code.LOSS, Code.SAMPLING)
