"""One event of a Chrome trace, and what can be saved of a damaged one."""

import json
import re
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Raw

from asc_notebook.read.decode.blocks import to_text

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


decode_events = msgspec.json.Decoder(list[Event], strict=False).decode
_decode_event = msgspec.json.Decoder(Event, strict=False).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
_NAME = re.compile(r'"name"\s*:\s*"(.*?)"\s*,\s*"(?:pid|tid|ph|cat|ts|dur|args)"\s*:', re.DOTALL)
_ARGS = re.compile(r',\s*"args"\s*:')


def salvage(data: bytes) -> Event | None:
    """Decode one JSON value whose fields may have the wrong type or encoding."""
    try:
        return _decode_event(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    try:
        fields = json.loads(to_text(data), strict=False, parse_float=Decimal)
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


def with_escaped_name(text: str) -> str:
    """torch writes a range's name into the trace without escaping its quotes."""
    name = _NAME.search(text)
    if name is None:
        return text
    escaped = name[1].replace("\\", "\\\\").replace('"', '\\"')
    return text[: name.start(1)] + escaped + text[name.end(1) :]


def without_args(text: str) -> str:
    args = _ARGS.search(text)
    return text[: args.start()] + "}" if args else text
