"""How much work a call does, in a measure that fusing, batching and casting leave unchanged.

A size is comparable only with those of the same operation.
"""

import math
from typing import NamedTuple

from asc_notebook.analysis.profile.operation_names import PRODUCTS, operation
from asc_notebook.analysis.roofline.costs import MISFITS, kernel_cost
from asc_notebook.analysis.roofline.tensors import ShapedTensor, Tensors

# Products of two activations stand apart, since a fused attention replaces just those.
_BATCHED_MATMUL = "batchmatmul"
PRODUCT_OPERATIONS = PRODUCTS | {_BATCHED_MATMUL}
# A lookup's largest input is its table, but the indices say how much is read.
_LOOKUPS = frozenset({"embedding", "embeddingbag", "indexselect", "gather"})


class Size(NamedTuple):
    operation: str
    size: float


def operator_size(name: str, inputs: Tensors) -> Size:
    word = operation(name)
    # A bias comes first in `addmm` and its like.
    operands = inputs[1:] if word == "matmul" and "add" in name else inputs
    tensors = [tensor for tensor in operands if tensor.shape]
    try:
        if word == "matmul":
            return _matmul(*tensors[:2]) if len(tensors) > 1 else Size(word, 0)
        if word in ("conv", "convgrad"):
            # Strides are not recorded, so this counts the positions of the input.
            *images, weight = tensors[: 2 if word == "conv" else 3]
            return Size(word, max(image.positions for image in images) * weight.elements)
    except MISFITS:
        return Size(word, 0)
    return _by_elements(word, tensors)


def kernel_size(kernel_type: str, inputs: Tensors, outputs: Tensors) -> Size:
    word = operation(kernel_type)
    if word not in ("matmul", "conv", "convgrad"):
        return _by_elements(word, [tensor for tensor in inputs if tensor.shape])
    flops = kernel_cost(kernel_type, inputs, outputs, "", []).flops
    is_batched = kernel_type.startswith("Batch") and all(len(t.shape) > 2 for t in inputs[:2])
    return Size(_BATCHED_MATMUL if is_batched else word, 0 if math.isnan(flops) else flops / 2)


def _matmul(left: ShapedTensor, right: ShapedTensor) -> Size:
    """The multiplications, whichever way round the right side is stored."""
    batches = zip(left.shape[-3::-1], right.shape[-3::-1], strict=False)
    shared = left.shape[-1] * math.prod(map(min, batches))
    is_batched = len(left.shape) > 2 and len(right.shape) > 2
    word = _BATCHED_MATMUL if is_batched else "matmul"
    return Size(word, left.elements * right.elements / shared)


def _by_elements(word: str, tensors: Tensors) -> Size:
    if word in PRODUCTS:
        # Of an attention's inputs, only the query is as large in every layout and implementation.
        tensors = tensors[:1]
    elif word in _LOOKUPS:
        tensors = tensors[1:2]
    return Size(word, max((tensor.elements for tensor in tensors), default=0))
