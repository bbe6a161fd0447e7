"""Judges one operator call: whether it made a bad number, or let a mask spoil a result."""

import math
import re
from typing import Any

import torch

from asc_notebook.probe.numerics.calls import Call
from asc_notebook.probe.numerics.lineage import Cause, Root, carries_masks, is_only_negative
from asc_notebook.probe.numerics.value_ranges import Extent
from asc_notebook.probe.storages import tensors_in
from asc_notebook.tables.bad_numbers import INF, NAN

# What masks are filled with in place of minus infinity, and meant to be as good as.
_MASK_VALUES = (
    *(torch.finfo(dtype).min for dtype in (torch.float16, torch.bfloat16, torch.float32)),
    *(torch.finfo(torch.float64).min, *(-(10.0**power) for power in range(9, 39))),
)
_MASKING = ("add", "copy", "::to", "cast", "fill", "where", "mul")
_KEEPS_SIGNS = re.compile(r"::(add_?|to|_to_copy|copy_|_?npu_dtype_cast)$")
_SCALES = re.compile(r"::(mul|div)_?$")
_MIXES = re.compile(r"::(addmm|b?mm|mv|linear|matmul|convolution)$|loss")
_EXTREMES = re.compile(r"::a?(min|max)")


def escapes(root: Root, call: Call, output: Any, made: Extent) -> bool:
    """Whether what the code wrote on purpose has spoilt a result: a sum, a product or a loss."""
    if root.cause not in (Cause.WRITTEN, Cause.MASK):
        return False
    tensors = tensors_in(value for _, value in call.inputs())
    is_reduced = output.numel() == 1 and any(tensor.numel() > 1 for tensor in tensors)
    # A running maximum rightly begins at minus infinity.
    is_reduced = is_reduced and not _EXTREMES.search(call.signature.name)
    is_computed = made.has_nan and not carries_masks(call.signature.name)
    return is_reduced or is_computed or bool(_MIXES.search(call.signature.name))


def kind_made(operator: str, made: Extent, read: list[Extent]) -> str | None:
    """NaN or Inf if the operator made it, and None if it only passed one on or wrote a mask."""
    if made.has_nan:
        return None if any(extent.has_nan for extent in read) else NAN
    if not all(extent.is_finite for extent in read):
        # A mask's minus infinity must not hide an overflow beside it.
        keeps_signs = _KEEPS_SIGNS.search(operator) or (
            _SCALES.search(operator) and all(extent.low > 0 for extent in read[1:])
        )
        is_new = made.high == math.inf and all(map(is_only_negative, read))
        return INF if is_new and keeps_signs else None
    is_mask = (
        made.high != math.inf
        and any(word in operator for word in _MASKING)
        and any(math.isclose(e.low, value, rel_tol=1e-6) for e in read for value in _MASK_VALUES)
    )
    return None if is_mask else INF
