"""Follows the recording thread through the user's lines and modules."""

import time
from types import FrameType

from asc_notebook.record.marks import Marks
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.places.journal import MOST_MOVES, Journal
from asc_notebook.record.places.tracer import Tracer
from asc_notebook.tables.notes import RecordingNotes
from asc_notebook.tables.problems import Problems

# Roughly what tracing adds to one line, and the share of the time from which that matters.
_MOVE_COST_NS = 700
_NOTABLE_SHARE = 0.25
_FEWEST_NOTABLE_MOVES = 50_000


class LineRecording:
    def __init__(self, options: RecordOptions, marks: Marks, frames: list[FrameType]) -> None:
        self._marks, self._journal = marks, Journal(marks.align_clocks)
        self._frames = frames
        self._tracer = Tracer(self._journal, options.include, self._frames)

    def start(self) -> None:
        frames, self._frames = self._frames, []
        self._marks.align_clocks()
        self._began_ns = time.perf_counter_ns()
        self._tracer.install(frames)

    def stop(self) -> None:
        self._tracer.remove()
        self._elapsed_ns = time.perf_counter_ns() - self._began_ns
        self._marks.align_clocks()

    def add_to(self, notes: RecordingNotes, problems: Problems) -> None:
        notes.whereabouts, notes.sources = self._journal.written_out()
        notes.whereabouts.clock = self._marks.clock
        moves = self._journal.move_count
        if self._tracer.was_displaced:
            problems.warning("A debugger or another tracer took over, so later work has no lines.")
        if self._journal.is_full:
            problems.warning(f"Only the first {MOST_MOVES:,} lines that ran were followed.")
        if (
            moves > _FEWEST_NOTABLE_MOVES
            and moves * _MOVE_COST_NS > _NOTABLE_SHARE * self._elapsed_ns
        ):
            problems.warning(
                f"{moves:,} lines of Python ran, and tracing them inflates the time outside "
                "operators. Record with --no-lines to time that code."
            )
