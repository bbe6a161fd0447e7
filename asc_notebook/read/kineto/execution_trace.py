"""The file of torch's execution trace observer, as the tensors that each operator touched."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.decode.json_document import read_object
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import Tensor, TensorCall
from asc_notebook.tables.recording_notes import MARK

_NESTED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_ELEMENT_TYPE = re.compile(r"Tensor\((?:c10::)?([^()]*)\)")
_TYPE_NAMES = {"float": "float32", "double": "float64", "Half": "float16", "BFloat16": "bfloat16"}
_TYPE_NAMES |= {"long int": "int64", "long": "int64", "int": "int32", "short int": "int16"}
_TYPE_NAMES |= {"signed char": "int8", "unsigned char": "uint8"}


class _Values(msgspec.Struct):
    """A node's inputs or its outputs. Each list has an entry for each of them."""

    values: list[Any] = []
    shapes: list[Any] = []
    types: list[Any] = []
    strides: list[Any] = []


class _Node(msgspec.Struct):
    id: int
    name: str
    parent: int
    thread: int
    schema: str
    inputs: _Values
    outputs: _Values


def read_calls(file: Path, reading: Reading) -> list[TensorCall]:
    """Return the operator calls of the profiled threads in order. Nested ones list no tensors."""
    try:
        nodes = sorted(map(_node, read_object(file, reading)["nodes"]), key=lambda node: node.id)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        message = tr("{file} is not an execution trace that we know ({error!r}).")
        raise CaptureError(message.format(file=file, error=error)) from None
    # The observer also sees the threads that the profiler does not.
    threads = {node.thread for node in nodes if node.name.startswith((MARK, "autograd::"))}
    inside_operator: set[int] = set()
    calls = []
    for node in nodes:
        is_operator = bool(node.schema) and not node.name.startswith("profiler::")
        is_outermost = node.parent not in inside_operator
        if is_operator or not is_outermost:
            inside_operator.add(node.id)
        if is_operator and node.thread in threads:
            calls.append(_call(node) if is_outermost else TensorCall(node.name))
    return calls


def _node(recorded: dict[str, Any]) -> _Node:
    """Bring a node of any torch release into one shape."""
    attributes = {attribute["name"]: attribute["value"] for attribute in recorded.get("attrs", [])}
    fields = recorded | attributes
    sides = {}
    for side in ("input", "output"):
        values = fields[f"{side}s"]
        # Before torch 2.3, values, shapes and types were three lists side by side.
        if isinstance(values, list):
            values = {"values": values} | {k: fields[f"{side}_{k}"] for k in ("shapes", "types")}
        sides[f"{side}s"] = values
    known = {"parent": fields.get("ctrl_deps", fields.get("parent")), "thread": fields["tid"]}
    return msgspec.convert(fields | known | sides | {"schema": fields["op_schema"]}, _Node)


def _call(node: _Node) -> TensorCall:
    inputs, changed = _arguments(node.inputs), _changed_arguments(node.schema)
    return TensorCall(
        node.name,
        read=[tensor for argument in inputs for tensor in argument],
        changed=[t for i, argument in enumerate(inputs) if i in changed for t in argument],
        returned=[tensor for argument in _arguments(node.outputs) for tensor in argument],
    )


@cache
def _changed_arguments(schema: str) -> frozenset[int]:
    """Return the positions of the arguments that are marked with `!`, as in `Tensor(a!) self`."""
    arguments = schema.partition("(")[2].partition(") ->")[0]
    arguments = _NESTED.sub(lambda nested: "!" * ("!" in nested[0]), arguments)
    named = [argument for argument in arguments.split(",") if argument.strip() != "*"]
    return frozenset(i for i, argument in enumerate(named) if "!" in argument.partition("=")[0])


def _arguments(side: _Values) -> list[list[Tensor]]:
    """Return the tensors in each argument or result."""
    strides = side.strides or [None] * len(side.values)
    arguments = zip(side.values, side.shapes, strides, side.types, strict=False)
    return [
        list(_tensors(value, shape, stride, iter(_ELEMENT_TYPE.findall(str(kind)))))
        for value, shape, stride, kind in arguments
    ]


def _tensors(value: Any, shape: Any, strides: Any, types: Iterator[str]) -> Iterator[Tensor]:
    """Yield the tensors in a value. A tensor is five integers and a device, and lists may nest."""
    if not isinstance(value, list) or not isinstance(shape, list):
        return
    if len(value) == 6 and all(isinstance(v, int) for v in value[:5]) and isinstance(value[5], str):
        identity, storage, offset, count, item_bytes, _ = value
        element = next(types, "")
        if storage and count and all(isinstance(size, int) for size in shape):
            layout = tuple(strides) if strides and len(strides) == len(shape) else None
            dtype = _TYPE_NAMES.get(element, element)
            yield Tensor(identity, storage, offset, tuple(shape), layout, item_bytes, dtype)
        return
    for item, item_shape, item_strides in zip(value, shape, strides or shape, strict=False):
        yield from _tensors(item, item_shape, item_strides if strides else None, types)
