"""What a live recording knows beyond the profiler's files. It is stored beside them.

The recorder puts marks into the trace: instant ranges named `MARK` plus a number. Marks carry the
profiler's own clock, and unlike open ranges they cannot break the nesting of the user's ranges.
"""

from typing import Any, NamedTuple

import msgspec

from asc_notebook.tables.problems import Problem

NOTES_FILE = "asc_notebook.json"
DATAFLOW_FILE = "asc_notebook.dataflow.json"
MARK = "asc_notebook.mark."
# This prefix and a number stand in for a range name that the profiler's export would damage.
ALIAS = "asc_notebook.range."
# The `function` of a place at which a thread waits for another thread, or for the network.
WAIT = "<wait>"


class StepMarks(msgspec.Struct):
    """A step's number, and the names of the marks at its two ends."""

    step: int
    start: str
    end: str


class Place(msgspec.Struct, array_like=True):
    """Where a thread was: a line of the user's code, a module, or a function that only waits."""

    # The position of the place that called this one.
    outer: int
    file: str | None = None
    line: int | None = None
    function: str | None = None
    module: str | None = None


class ThreadJournal(msgspec.Struct):
    """The `times` and `visited` of a further thread, which is the one that put `mark`."""

    mark: str
    times: list[int]
    visited: list[int]


class Whereabouts(msgspec.Struct):
    """From `times[i]` the recording thread was at `places[visited[i]]`. Place 0 is unknown."""

    places: list[Place] = []
    times: list[int] = []
    visited: list[int] = []
    # By mark, a reading of the clock of `times` from inside it, to align that with the trace's.
    clock: dict[str, int] = {}
    others: list[ThreadJournal] = []


class Tracing(NamedTuple):
    """How often the line tracer was called, for lines and for functions, and over what time."""

    lines: int = 0
    calls: int = 0
    elapsed_ns: int = 0


class RecordingNotes(msgspec.Struct):
    # Entries for `Profile.info`.
    info: dict[str, Any] = {}
    steps: list[StepMarks] = []
    # Whether the profiler ran beyond the steps asked for, whose bounds were known only later.
    trim_to_steps: bool = False
    # Whether other threads did the work, and gave the steps, while the recording thread waited.
    steps_elsewhere: bool = False
    # The user's range names, by the alias that stands for each in the trace.
    aliases: dict[str, str] = {}
    whereabouts: Whereabouts | None = None
    # The text of each file or cell that a place names.
    sources: dict[str, str] = {}
    problems: list[Problem] = []
