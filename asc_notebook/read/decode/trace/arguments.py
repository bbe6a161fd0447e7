"""The arguments that we use from each kind of trace event."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, field

from asc_notebook.common.messages import tr
from asc_notebook.read.decode import json_document
from asc_notebook.read.decode.trace.event import ABSENT, Event


class OpArgs(msgspec.Struct, gc=False):
    # These three repeat, so they are decoded once per distinct text.
    input_shapes: Raw = field(default=ABSENT, name="Input Dims")
    input_types: Raw = field(default=ABSENT, name="Input type")
    stack: Raw = field(default=ABSENT, name="Call stack")
    sequence: int | None = field(default=None, name="Sequence number")
    forward_thread: int | None = field(default=None, name=tr("Fwd thread id"))


class TaskArgs(msgspec.Struct, gc=False):
    task_type: str | None = field(default=None, name="Task Type")
    op_type: str | None = field(default=None, name="Op Type")
    correlation: int | None = None
    hccl_count: int | None = field(default=None, name="count")
    hccl_type: str | None = field(default=None, name="data_type")
    nccl_count: int | None = field(default=None, name=tr("In msg nelems"))
    nccl_type: str | None = field(default=None, name="dtype")
    group: str | None = field(default=None, name=tr("Process Group Name"))


class MemoryArgs(msgspec.Struct, gc=False):
    change: int | None = field(default=None, name="Bytes")
    address: int | None = field(default=None, name="Addr")
    device_type: int | None = field(default=None, name="Device Type")
    device: int | None = field(default=None, name="Device Id")
    allocated: int | None = field(default=None, name="Total Allocated")
    reserved: int | None = field(default=None, name="Total Reserved")


Args = TypeVar("Args", bound=msgspec.Struct)


def decode_args(events: list[Event], kind: type[Args]) -> list[Args]:
    try:
        return _list_decoder(kind).decode(b"[%b]" % b",".join([event.args for event in events]))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return [_readable_fields(decode_value(event.args), kind) for event in events]


def decode_value(raw: Raw | bytes) -> Any:
    try:
        return json_document.parse(bytes(raw))
    except ValueError:
        return None


@cache
def _list_decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(list[kind], strict=False)


@cache
def _fields(kind: Any) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(kind)


def _readable_fields(args: Any, kind: type[Args]) -> Args:
    values = {}
    for known in _fields(kind):
        if known.encode_name in json_document.as_object(args):
            value = args[known.encode_name]
            try:
                values[known.name] = (
                    Raw(msgspec.json.encode(value))
                    if known.type is Raw
                    else msgspec.convert(value, known.type, strict=False)
                )
            except msgspec.ValidationError:
                continue
    return kind(**values)
