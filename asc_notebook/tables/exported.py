"""What the writers and the readers of our own exported and saved files agree on."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from asc_notebook.common.limits import Limits

SUMMARY_FORMAT = "asc_notebook summary"
TRACE_KEY = "ascNotebook"
TRACE_VERSION = 1
# A capture's own JSON, which was within the limit, lies this far inside `info` at most.
_OWN_LEVELS = 4


class TraceNotes(msgspec.Struct):
    """In an exported trace's header: what the Chrome format has no place for."""

    format_version: int
    info: dict[str, Any]
    # By track id, the process, the thread, and a number that the tracks of one thread share.
    tracks: dict[str, tuple[str, str, int]]
    # The columns of `steps`. A trace of a part of a profile does not hold all that they come from.
    steps: dict[str, list[int | None]]
    # The kernels' steps in the order of the file, each with the number of kernels in a row.
    kernel_steps: list[tuple[int | None, int]]
    # Stands for the name of the exported trace that this one was made from.
    copy_of: str | None = None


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
