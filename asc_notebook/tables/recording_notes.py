"""What a live recording knows beyond the profiler's files. It is stored beside them.

The recorder puts marks into the trace: instant ranges named `MARK` plus a word. Marks carry the
profiler's own clock, and unlike open ranges they cannot break the nesting of the user's ranges.
"""

from typing import Any, NamedTuple

import msgspec

from asc_notebook.tables.problems import Problem

NOTES_FILE = "asc_notebook.json"
DATAFLOW_FILE = "asc_notebook.dataflow.json"
MARK = "asc_notebook.mark."
# Stands in for a range name that the profiler's export would damage.
ALIAS = "asc_notebook.range."


class StepMarks(msgspec.Struct):
    step: int
    start: str
    end: str


class Place(msgspec.Struct, array_like=True):
    """Where the recording thread was: a line of the user's code or a module, inside `outer`."""

    outer: int
    file: str | None = None
    line: int | None = None
    function: str | None = None
    module: str | None = None


class Whereabouts(msgspec.Struct):
    """From `times[i]` the thread was at `places[visited[i]]`. Place 0 is nowhere known."""

    places: list[Place] = []
    times: list[int] = []
    visited: list[int] = []
    # A reading of the same clock from inside each of these marks, to align it with the trace's.
    clock: dict[str, int] = {}


class Tracing(NamedTuple):
    """How often the line tracer was called, for lines and for functions, and over what time."""

    lines: int = 0
    calls: int = 0
    elapsed_ns: int = 0


class RecordingNotes(msgspec.Struct):
    info: dict[str, Any] = {}
    steps: list[StepMarks] = []
    # The profiler ran beyond the steps asked for, since their bounds were known only later.
    trim_to_steps: bool = False
    aliases: dict[str, str] = {}
    whereabouts: Whereabouts | None = None
    sources: dict[str, str] = {}
    problems: list[Problem] = []
