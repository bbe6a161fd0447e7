"""The FLOPs and bytes of one call.

They come from an Ascend kernel's own inputs and outputs, or from those of a PyTorch operator where
kernels have no shapes.
"""

import math
from itertools import zip_longest
from typing import NamedTuple

from asc_notebook.analysis.profile.operation_names import ELEMENTWISE, STREAMING, operation
from asc_notebook.analysis.roofline.tensors import ShapedTensor, Tensors

# The backward pass of attention is five matrix products to the forward's two.
_ATTENTION_BACKWARD = 2.5
# What a formula raises on shapes that it was not made for.
MISFITS = (IndexError, ValueError, ZeroDivisionError, StopIteration, OverflowError)
# A mask of this shape is CANN's shorthand for a causal one of any size.
_CAUSAL_MASK = (2048, 2048)


class CallCost(NamedTuple):
    flops: float = math.nan
    # Each input read once and each output written once.
    moved_bytes: float = math.nan
    dtype: str | None = None
    # The least that a matmul reads of a model's weights.
    weight_bytes: float = math.nan
    # The matrices that a grouped matmul chooses among.
    experts: float = math.nan
    # The rows that a matmul's `flops` stand for, if padding may make up some of them.
    padded_rows: float = math.nan


def _total_bytes(*tensors: ShapedTensor) -> float:
    return sum(tensor.size_bytes for tensor in tensors)


def kernel_cost(
    kernel_type: str, inputs: Tensors, outputs: Tensors, op: str, op_inputs: Tensors
) -> CallCost:
    """The cost of one kernel, with NaN for what has no formula.

    `op` launched the kernel. Its shapes, where recorded, lack the padding of private layouts.
    """
    word = operation(kernel_type)
    dtype = next((tensor.dtype for tensor in inputs if len(tensor.shape) > 1), None)
    dtype = dtype or next((tensor.dtype for tensor in inputs), None)
    moved = _total_bytes(*inputs, *outputs) or math.nan
    flops: float
    try:
        if word == "matmul":
            of_op = op_inputs if operation(op) == word else []
            cost = _kernel_matmul(inputs, outputs, of_op, "grouped" in kernel_type.lower())
            return cost._replace(moved_bytes=moved, dtype=dtype)
        if word in ("conv", "convgrad"):
            flops = _kernel_convolution(kernel_type, inputs, outputs[0], _weight(op, op_inputs))
        elif word in ("attention", "attentiongrad"):
            flops = _kernel_attention(word, inputs, outputs)
        elif word in ELEMENTWISE:
            flops = outputs[0].elements
        else:
            return CallCost(moved_bytes=moved if word in STREAMING else math.nan, dtype=dtype)
    except MISFITS:
        return CallCost(dtype=dtype)
    return CallCost(float(flops) or math.nan, moved if flops else math.nan, dtype)


def matrix_shape(tensor: ShapedTensor) -> tuple[int, ...]:
    """A tensor's shape in rows and columns, also where it is stored in blocks."""
    if tensor.layout == "FRACTAL_NZ" and len(tensor.shape) >= 4:
        *batch, columns, rows, block_rows, block_columns = tensor.shape
        return (*batch, rows * block_rows, columns * block_columns)
    return tensor.shape


def _kernel_matmul(
    inputs: Tensors, outputs: Tensors, op_inputs: Tensors, is_grouped: bool
) -> CallCost:
    flops, padded_rows = _matmul_flops(inputs, outputs, op_inputs)
    if not flops:
        raise ValueError
    batch, size = matrix_shape(inputs[1])[:-2], inputs[1].size_bytes
    if is_grouped:
        # No shape tells how many experts are hit, so only one is sure to be read.
        experts = math.prod(batch)
        return CallCost(float(flops), weight_bytes=size / experts, experts=experts)
    # A batch of matrices on the right is mostly an activation, such as attention's keys.
    return CallCost(float(flops), weight_bytes=0 if batch else size, padded_rows=padded_rows)


def _matmul_flops(inputs: Tensors, outputs: Tensors, op_inputs: Tensors) -> tuple[int, float]:
    """The FLOPs of A @ B, and its rows if only their padded number is known.

    Whatever is transposed, each element of A meets each column.
    """
    (output,) = (tensor for tensor in outputs if tensor.shape)
    left, right, result = map(matrix_shape, (*inputs[:2], output))
    unpadded = [tensor.shape for tensor in op_inputs if len(tensor.shape) > 1][-2:]
    is_padded = any(tensor.layout == "FRACTAL_NZ" for tensor in (*inputs, *outputs))
    if is_padded and len(unpadded) == 2 and unpadded[0][-1] == unpadded[1][-2]:
        return 2 * math.prod(unpadded[0]) * unpadded[1][-1], math.nan
    if len(left) < 2 or len(right) < 2:
        raise ValueError
    # A is used again for each batch that only B has.
    repeats = math.prod(result[:-2]) // math.prod(left[:-2]) if len(right) > 2 else 1
    flops = 2 * math.prod(left) * result[-1] * max(repeats, 1)
    if left == inputs[0].shape:
        return flops, math.nan
    if result != output.shape:
        return flops, result[-2]
    # Only A is stored in blocks, so the result has the true number of rows.
    padded = min((size for size in left[-2:] if size >= result[-2]), default=result[-2])
    return flops * result[-2] // padded, math.nan


def _weight(op: str, op_inputs: Tensors) -> ShapedTensor | None:
    """A convolution operator's weight, if its shape was recorded."""
    position = {"conv": 1, "convgrad": 2}.get(operation(op))
    return op_inputs[position] if position and op_inputs and op_inputs[position].shape else None


def _kernel_convolution(
    kernel_type: str, inputs: Tensors, output: ShapedTensor, unpadded: ShapedTensor | None
) -> int:
    """The FLOPs, as every weight is used once for each position of the forward output."""
    tensors = [tensor for tensor in inputs if len(tensor.shape) > 2]
    if "BackpropFilter" in kernel_type:
        weight, image = output, tensors[1]
    elif "BackpropInput" in kernel_type:
        weight, image = tensors[0], tensors[1]
    elif "Transpose" in kernel_type:
        weight, image = tensors[1], tensors[0]
    else:
        weight, image = tensors[1], output
    channel_axes = {"NC1HWC0": (1, 4), "NDC1HWC0": (2, 5), "NHWC": (3,), "NDHWC": (4,)}
    channels = math.prod(image.shape[axis] for axis in channel_axes.get(image.layout, (1,)))
    return 2 * (image.elements // channels) * (unpadded or weight).elements


def _kernel_attention(word: str, inputs: Tensors, outputs: Tensors) -> float:
    query, key, value = inputs[:3]
    axis = _sequence_axis(query, key, [*inputs[3:], *outputs])
    # Query times key, then weights times value, whose heads may be of another size.
    flops = 2.0 * query.elements * key.shape[axis] * (1 + value.elements / key.elements)
    masks = [tensor.shape for tensor in inputs[3:] if tensor.dtype in ("bool", "uint8", "int8")]
    if _CAUSAL_MASK in masks and query.shape[axis] == key.shape[axis]:
        flops /= 2
    return flops * (_ATTENTION_BACKWARD if word == "attentiongrad" else 1)


def _sequence_axis(query: ShapedTensor, key: ShapedTensor, others: Tensors) -> int:
    """The axis of the query that counts tokens.

    The layout is not recorded, but the softmax statistics are always batch, head, query, 8.
    """
    statistics = [t.shape for t in others if t.shape[-1:] == (8,) and t.dtype == "float32"]
    if statistics:
        # Unpacking fails for packed sequences, and rightly so, as no shape tells their lengths.
        batch, heads, length, _ = statistics[0]
        if query.shape[:3] == (batch, heads, length) and len(query.shape) == 4:
            return 2
        return 1 if query.shape[:2] == (batch, length) else 0
    # A paged cache has blocks in place of the batch, and a packed query has heads after tokens.
    is_packed = len(query.shape) == 3 and query.shape[2] <= 256
    if query.shape[0] != key.shape[0] or len(query.shape) != len(key.shape) or is_packed:
        raise ValueError
    return 2 if len(query.shape) == 4 and key.shape[2] > key.shape[1] else 1


def operator_cost(
    name: str, inputs: Tensors, result: ShapedTensor | None, is_causal: bool = False
) -> CallCost:
    """The cost of one call, with NaN for what has no formula.

    `result` is the tensor that a convolution, or its backward pass, was seen to produce.
    `is_causal` is assumed of an attention that has no mask, and as many keys as queries.
    """
    word = operation(name)
    tensors = [tensor for tensor in inputs if tensor.shape]
    dtype = tensors[0].dtype if tensors else None
    weight_bytes = math.nan
    try:
        if word == "matmul":
            flops, outputs, weight_bytes = _operator_matmul(name, tensors)
        elif word == "conv":
            flops, outputs = _operator_convolution(tensors, result)
        elif word == "convgrad":
            flops, outputs = _convolution_backward(name, inputs, result)
        elif word in ("attention", "attentiongrad"):
            flops, outputs = _operator_attention(word, tensors, is_causal)
        elif word in ELEMENTWISE and tensors:
            outputs = [ShapedTensor(_broadcast(*(tensor.shape for tensor in tensors)), dtype)]
            flops = outputs[0].elements
        else:
            return CallCost(dtype=dtype)
    except MISFITS:
        return CallCost(dtype=dtype)
    moved = _total_bytes(*tensors, *outputs) or math.nan
    return CallCost(float(flops) or math.nan, moved, dtype, weight_bytes)


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]


def _operator_matmul(name: str, tensors: Tensors) -> tuple[float, Tensors, float]:
    """The FLOPs, the result, and the bytes of weights."""
    # A bias comes first, and may be a scalar.
    left, right = tensors[1:3] if "add" in name and len(tensors) > 2 else tensors[:2]
    *batch, rows, inner = left.shape
    if right.shape[-2] != inner:
        raise ValueError
    result = ShapedTensor((*batch, rows, right.shape[-1]), left.dtype)
    return 2 * result.elements * inner, [result], right.size_bytes if len(right.shape) == 2 else 0


def _operator_convolution(tensors: Tensors, result: ShapedTensor | None) -> tuple[float, Tensors]:
    image, weight = tensors[:2]
    if result is None:
        raise ValueError
    output = ShapedTensor(result.shape, image.dtype)
    return _convolution_flops(weight, output, image), [output]


def _convolution_flops(weight: ShapedTensor, output: ShapedTensor, image: ShapedTensor) -> int:
    """Each position of the output uses every weight once, or each of the image if transposed."""
    if output.shape[1] == image.shape[1]:
        is_transposed = output.elements > 2 * image.elements
    else:
        is_transposed = output.shape[1] != weight.shape[0]
    return 2 * (image if is_transposed else output).positions * weight.elements


def _convolution_backward(
    name: str, inputs: Tensors, result: ShapedTensor | None
) -> tuple[float, Tensors]:
    if "cudnn" in name:
        image, gradient, weight = inputs[:3]
    else:
        gradient, image, weight = inputs[:3]
    # The first layer's input needs no gradient.
    outputs = [weight] if result is None else [weight, image]
    return _convolution_flops(weight, gradient, image) * len(outputs), outputs


def _operator_attention(word: str, tensors: Tensors, is_causal: bool) -> tuple[float, Tensors]:
    is_backward = word == "attentiongrad"
    query, key, value = tensors[1:4] if is_backward else tensors[:3]
    rows = math.prod(query.shape[:-1])
    flops = 2 * rows * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    # The backward pass also takes the gradient, the output and the softmax statistics.
    has_mask = sum(len(tensor.shape) > 1 for tensor in tensors) > (6 if is_backward else 3)
    if is_causal and not has_mask and query.shape[-2] == key.shape[-2]:
        flops //= 2
    if is_backward:
        return flops * _ATTENTION_BACKWARD, [query, key, value]
    return flops, [ShapedTensor((rows, value.shape[-1]), query.dtype)]
