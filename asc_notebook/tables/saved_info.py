"""The shape that `info` must have when it comes from a saved file."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from asc_notebook.common.limits import Limits

# A capture's own JSON, which was within the limit, lies this far inside `info` at most.
_OWN_LEVELS = 4


class _Hardware(msgspec.Struct):
    cube_cores: float | None = None
    vector_cores: float | None = None
    clock_mhz: float | None = None


class _Wait(msgspec.Struct):
    line: str
    waited_ns: int
    for_process: bool


class _Info(msgspec.Struct):
    backend: Literal["npu", "cuda", "cpu"]
    device: int | None = None
    chip: str | None = None
    source: str | None = None
    live: bool = False
    versions: dict[str, Any] = {}
    hardware: _Hardware = msgspec.field(default_factory=_Hardware)
    options: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    doubts: dict[str, str | None] = {}
    waits: list[_Wait] = []


def check_info(info: dict[str, Any], file: Path, limits: Limits) -> None:
    """Raises msgspec.ValidationError where a value has the wrong type."""
    msgspec.convert(info, _Info)
    level: list[Any] = [info]
    depth = -_OWN_LEVELS
    while level := [
        inner
        for outer in level
        for inner in (outer.values() if isinstance(outer, dict) else outer)
        if isinstance(inner, dict | list)
    ]:
        depth += 1
        limits.check("nesting", depth, file)
