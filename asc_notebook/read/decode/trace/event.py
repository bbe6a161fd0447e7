"""One event of a Chrome trace, and what can be saved of a damaged one."""

import json
import re
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec
from msgspec import Raw

from asc_notebook.common.messages import tr
from asc_notebook.read.decode.trace.unescaped import members

ABSENT = Raw(b"null")
NO_ARGS = Raw(b"{}")


class Event(msgspec.Struct, gc=False):
    """Times and ids stay text, since neither fits a float. Arguments are decoded on demand."""

    ph: str = ""
    name: str = ""
    cat: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: Raw = ABSENT
    dur: float | None = None
    id: Raw = ABSENT
    args: Raw = NO_ARGS


class Repair(Enum):
    NAME = tr("Repaired {} whose name made the JSON invalid.")
    ARGUMENTS = tr("Repaired {} whose arguments made the JSON invalid, as Windows paths do.")
    LOSS = tr("Loaded {} without the arguments that were corrupt.")


decode_events = msgspec.json.Decoder(list[Event], strict=False).decode
_decode_event = msgspec.json.Decoder(Event, strict=False).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
_NAME = re.compile(r'"name"\s*:\s*"(.*?)"\s*,\s*"(?:pid|tid|ph|cat|ts|dur|args)"\s*:', re.DOTALL)
_ARGS = re.compile(r',\s*"args"\s*:')


def salvage(data: bytes) -> Event | None:
    """Decode one JSON value whose fields may have the wrong type."""
    try:
        return _decode_event(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    try:
        fields = json.loads(data.decode(errors="replace"), strict=False, parse_float=Decimal)
        return _coerce(fields) if isinstance(fields, dict) else None
    except (ValueError, ArithmeticError):
        return None


def _coerce(fields: dict[str, Any]) -> Event:
    def text(key: str) -> str | None:
        value = fields.get(key)
        return None if value is None else str(value).encode(errors="replace").decode()

    def lane(key: str) -> int | str | None:
        return fields[key] if isinstance(fields.get(key), int) else text(key)

    def raw(key: str, default: Raw) -> Raw:
        try:
            return Raw(_encode(fields[key]))
        except (KeyError, UnicodeEncodeError):
            return default

    try:
        duration = float(fields["dur"])
    except (KeyError, TypeError, ValueError):
        duration = None
    return Event(
        *(text("ph") or "", text("name") or "", text("cat"), lane("pid"), lane("tid")),
        *(raw("ts", ABSENT), duration, raw("id", ABSENT), raw("args", NO_ARGS)),
    )


def repaired(data: bytes) -> tuple[Event, Repair] | None:
    """An event that is not valid JSON, and the gravest thing that had to be done to it."""
    text = _with_escaped_name(data.decode(errors="replace"))
    if event := _event_in(text):
        return event, Repair.NAME
    if args := _ARGS.search(text):
        values, is_whole = members(text[args.end() :].rstrip().removesuffix("}"))
        if event := _event_in(text[: args.start()] + "}"):
            event.args = Raw(json.dumps(values, ensure_ascii=False).encode(errors="replace"))
            return event, Repair.ARGUMENTS if is_whole else Repair.LOSS
    return None


def is_closed(data: bytes) -> bool:
    """Whether the event's own brace ends it, and not that of its arguments."""
    return b'"args"' not in data or data[:-1].rstrip().endswith(b"}")


def _event_in(text: str) -> Event | None:
    event = salvage(text.encode(errors="replace"))
    return event if event and event.ph else None


def _with_escaped_name(text: str) -> str:
    """torch writes the name of a range or a frame without escaping its quotes or backslashes."""
    name = _NAME.search(text)
    if name is None:
        return text
    try:
        json.loads(f'"{name[1]}"', strict=False)
    except ValueError:
        return text[: name.start(1)] + json.dumps(name[1])[1:-1] + text[name.end(1) :]
    return text
