"""FLOPs and bytes of an Ascend kernel, from its own inputs and outputs."""

import math

from asc_notebook.analysis.profile.operation_names import ELEMENTWISE, STREAMING, operation
from asc_notebook.analysis.roofline.tensors import (
    ATTENTION_BACKWARD,
    MISFITS,
    CallCost,
    ShapedTensor,
    total_bytes,
)

# A mask of this shape is CANN's shorthand for a causal one of any size.
_CAUSAL_MASK = (2048, 2048)


def kernel_cost(
    kernel_type: str,
    inputs: list[ShapedTensor],
    outputs: list[ShapedTensor],
    op: str,
    op_inputs: list[ShapedTensor],
) -> CallCost:
    """The cost of one kernel, with NaN for what has no formula.

    `op` launched the kernel. Its shapes, where recorded, lack the padding of private layouts.
    """
    word = operation(kernel_type)
    dtype = next((tensor.dtype for tensor in inputs if len(tensor.shape) > 1), None)
    dtype = dtype or next((tensor.dtype for tensor in inputs), None)
    moved = total_bytes(*inputs, *outputs) or math.nan
    flops: float
    try:
        if word == "matmul":
            flops = _matmul(inputs, outputs, op_inputs if operation(op) == word else [])
        elif word in ("conv", "convgrad"):
            flops = _convolution(kernel_type, inputs, outputs[0], _weight(op, op_inputs))
        elif word in ("attention", "attentiongrad"):
            flops = _attention(word, inputs, outputs)
        elif word in ELEMENTWISE:
            flops = outputs[0].elements
        else:
            return CallCost(moved_bytes=moved if word in STREAMING else math.nan, dtype=dtype)
    except MISFITS:
        return CallCost(dtype=dtype)
    return CallCost(float(flops) or math.nan, moved if flops else math.nan, dtype)


def _matrix(tensor: ShapedTensor) -> tuple[int, ...]:
    """A tensor's shape in rows and columns, also where it is stored in blocks."""
    if tensor.layout == "FRACTAL_NZ" and len(tensor.shape) >= 4:
        *batch, columns, rows, block_rows, block_columns = tensor.shape
        return (*batch, rows * block_rows, columns * block_columns)
    return tensor.shape


def _matmul(
    inputs: list[ShapedTensor], outputs: list[ShapedTensor], op_inputs: list[ShapedTensor]
) -> int:
    """The FLOPs of A @ B. Whatever is transposed, each element of A meets each column."""
    (result,) = (_matrix(tensor) for tensor in outputs if tensor.shape)
    left, right = _matrix(inputs[0]), _matrix(inputs[1])
    unpadded = [tensor.shape for tensor in op_inputs if len(tensor.shape) > 1][-2:]
    is_padded = any(tensor.layout == "FRACTAL_NZ" for tensor in (*inputs, *outputs))
    if is_padded and len(unpadded) == 2 and unpadded[0][-1] == unpadded[1][-2]:
        return 2 * math.prod(unpadded[0]) * unpadded[1][-1]
    if len(left) < 2 or len(right) < 2:
        raise ValueError
    # A is used again for each batch that only B has.
    repeats = math.prod(result[:-2]) // math.prod(left[:-2]) if len(right) > 2 else 1
    return 2 * math.prod(left) * result[-1] * max(repeats, 1)


def _weight(op: str, op_inputs: list[ShapedTensor]) -> ShapedTensor | None:
    """A convolution operator's weight, if its shape was recorded."""
    position = {"conv": 1, "convgrad": 2}.get(operation(op))
    return op_inputs[position] if position and op_inputs and op_inputs[position].shape else None


def _convolution(
    kernel_type: str,
    inputs: list[ShapedTensor],
    output: ShapedTensor,
    unpadded: ShapedTensor | None,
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


def _attention(word: str, inputs: list[ShapedTensor], outputs: list[ShapedTensor]) -> float:
    query, key, value = inputs[:3]
    axis = _sequence_axis(query, key, [*inputs[3:], *outputs])
    # Query times key, then weights times value, whose heads may be of another size.
    flops = 2.0 * query.elements * key.shape[axis] * (1 + value.elements / key.elements)
    masks = [tensor.shape for tensor in inputs[3:] if tensor.dtype in ("bool", "uint8", "int8")]
    if _CAUSAL_MASK in masks and query.shape[axis] == key.shape[axis]:
        flops /= 2
    return flops * (ATTENTION_BACKWARD if word == "attentiongrad" else 1)


def _sequence_axis(query: ShapedTensor, key: ShapedTensor, others: list[ShapedTensor]) -> int:
    """The axis of the query that counts tokens.

    The layout is not recorded, but the softmax statistics are always batch, head, query, 8.
    """
    statistics = [t.shape for t in others if t.shape[-1:] == (8,) and t.dtype == "float32"]
    if statistics:
        # Packed sequences have one axis fewer, and lengths that no shape tells.
        batch, heads, length, _ = statistics[0]
        if query.shape[:3] == (batch, heads, length) and len(query.shape) == 4:
            return 2
        return 1 if query.shape[:2] == (batch, length) else 0
    # A paged cache has blocks in place of the batch, and a packed query has heads after tokens.
    is_packed = len(query.shape) == 3 and query.shape[2] <= 256
    if query.shape[0] != key.shape[0] or len(query.shape) != len(key.shape) or is_packed:
        raise ValueError
    return 2 if len(query.shape) == 4 and key.shape[2] > key.shape[1] else 1
