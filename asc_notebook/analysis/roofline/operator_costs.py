"""FLOPs and bytes of a PyTorch operator, for captures whose kernels have no shapes."""

import math
from itertools import zip_longest

from asc_notebook.analysis.profile.operation_names import ELEMENTWISE, operation
from asc_notebook.analysis.roofline.tensors import (
    ATTENTION_BACKWARD,
    MISFITS,
    CallCost,
    ShapedTensor,
    total_bytes,
)


def operator_cost(name: str, inputs: list[ShapedTensor], result: ShapedTensor | None) -> CallCost:
    """The cost of one call, with NaN for what has no formula.

    `result` is the tensor that a convolution, or its backward pass, was seen to produce.
    """
    word = operation(name)
    tensors = [tensor for tensor in inputs if tensor.shape]
    dtype = tensors[0].dtype if tensors else None
    try:
        if word == "matmul":
            flops, outputs = _matmul(name, tensors)
        elif word == "conv":
            flops, outputs = _convolution(tensors, result)
        elif word == "convgrad":
            flops, outputs = _convolution_backward(name, inputs, result)
        elif word in ("attention", "attentiongrad"):
            flops, outputs = _attention(word, tensors)
        elif word in ELEMENTWISE and tensors:
            outputs = [ShapedTensor(_broadcast(*(tensor.shape for tensor in tensors)), dtype)]
            flops = outputs[0].elements
        else:
            return CallCost(dtype=dtype)
    except MISFITS:
        return CallCost(dtype=dtype)
    return CallCost(float(flops) or math.nan, total_bytes(*tensors, *outputs) or math.nan, dtype)


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]


def _matmul(name: str, tensors: list[ShapedTensor]) -> tuple[float, list[ShapedTensor]]:
    # A bias comes first, and may be a scalar.
    left, right = tensors[1:3] if "add" in name and len(tensors) > 2 else tensors[:2]
    *batch, rows, inner = left.shape
    if right.shape[-2] != inner:
        raise ValueError
    result = ShapedTensor((*batch, rows, right.shape[-1]), left.dtype)
    return 2 * result.elements * inner, [result]


def _positions(image: ShapedTensor) -> int:
    return image.elements // image.shape[1]


def _convolution(
    tensors: list[ShapedTensor], result: ShapedTensor | None
) -> tuple[float, list[ShapedTensor]]:
    image, weight = tensors[:2]
    if result is None:
        raise ValueError
    output = ShapedTensor(result.shape, image.dtype)
    return 2 * _positions(_weighted_side(weight, output, image)) * weight.elements, [output]


def _weighted_side(weight: ShapedTensor, output: ShapedTensor, image: ShapedTensor) -> ShapedTensor:
    """The tensor whose positions each use every weight once: the output, unless transposed."""
    if output.shape[1] == image.shape[1]:
        is_upsampling = output.elements > 2 * image.elements
        return image if is_upsampling else output
    return output if output.shape[1] == weight.shape[0] else image


def _convolution_backward(
    name: str, inputs: list[ShapedTensor], result: ShapedTensor | None
) -> tuple[float, list[ShapedTensor]]:
    if "cudnn" in name:
        image, gradient, weight = inputs[:3]
    else:
        gradient, image, weight = inputs[:3]
    # The first layer's input needs no gradient.
    outputs = [weight] if result is None else [weight, image]
    flops = 2 * _positions(_weighted_side(weight, gradient, image)) * weight.elements
    return flops * len(outputs), outputs


def _attention(word: str, tensors: list[ShapedTensor]) -> tuple[float, list[ShapedTensor]]:
    is_backward = word == "attentiongrad"
    query, key, value = tensors[1:4] if is_backward else tensors[:3]
    rows = math.prod(query.shape[:-1])
    flops = 2 * rows * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    if is_backward:
        return flops * ATTENTION_BACKWARD, [query, key, value]
    return flops, [ShapedTensor((rows, value.shape[-1]), query.dtype)]
