"""Attention, norms and rotary embeddings that run as several plain operations."""

import re

import numpy as np

from asc_notebook.analysis.profile.operation_names import operation
from asc_notebook.analysis.structure.categories import GENERIC, Role, meaning_of
from asc_notebook.analysis.structure.sequence import CallSequence, within
from asc_notebook.tables.structure import Code

# Each call is spelled as one letter, so that a regular expression finds the idioms.
_LETTERS = {
    **{"softmax": "S", "softmaxgrad": "G", "softmaxbackwarddata": "G", "pow": "p", "mean": "m"},
    **{"add": "a", "rsqrt": "r", "sqrt": "r", "mul": "x", "div": "x", "neg": "n", "cat": "c"},
}
_ANY, _PRODUCT, _BATCHED_PRODUCT, _SEPARATOR = ".", "M", "B", "|"
_IDIOMS = (
    (r"B[^BMS|]{0,12}S[x.]{0,4}B", Code.ATTENTION, Role.MIXER),
    (r"BB[x.]{0,4}G[^BM|]{0,6}BB", Code.ATTENTION, Role.MIXER),
    (r"[px]marx(a?x)?", Code.NORM, Role.NONE),
    (r"x?ncxx?a", Code.ATTENTION, Role.ROTARY),
)
_may_be_batched = re.compile(r"bmm|batch_?mat_?mul|::(matmul|einsum)$", re.IGNORECASE).search


def recognise_idioms(calls: CallSequence) -> None:
    """Give the members of each idiom its category, and with them the copies between them."""
    letters = [_LETTERS.get(operation(label), _ANY) for label in calls.labels]
    if not {"S", "G", "r", "n"} & set(letters):
        return
    spelled = np.array([*map(ord, letters), ord(_ANY)], "uint8")[calls.label]
    spelled[calls.of(Code.MATMUL, Code.MOE, Code.CONVOLUTION)] = ord(_PRODUCT)
    is_batched = calls.labelled(_may_be_batched) & calls.of(Code.MATMUL, Code.ATTENTION)
    spelled[is_batched] = ord(_BATCHED_PRODUCT)
    spelled[calls.of(Code.EMBEDDING, Code.SAMPLING, Code.LOSS, Code.OPTIMIZER)] = ord(_SEPARATOR)
    is_copy = calls.doing("cast", "copy")
    # A module's category hides which of its calls only move data, but their labels still tell.
    is_filler = calls.labelled(_only_moves_data) & (spelled == ord(_ANY))
    spoken = np.flatnonzero(~is_filler)
    text = spelled[spoken].tobytes().decode()
    is_open = calls.of(*GENERIC) | is_batched
    for pattern, code, role in _IDIOMS:
        spans = np.array([found.span() for found in re.finditer(pattern, text)], "int64")
        if not len(spans):
            continue
        first, after = spoken[spans[:, 0]], spoken[spans[:, 1] - 1] + 1
        if code == Code.NORM:
            # Such a norm begins by widening its input to float32.
            first -= is_copy[np.maximum(first - 1, 0)] & (first > 0)
        members = within(first, after)[1]
        members = members[is_open[members] | (calls.code[members] == code)]
        calls.code[members], calls.role[members] = code, role
        calls.is_named_backward[members] |= "G" in pattern


def _only_moves_data(label: str) -> bool:
    return bool(meaning_of(label).code == Code.LAYOUT)
