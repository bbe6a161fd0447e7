"""The line tracing of one recording, from its start to what it adds to the notes."""

import time
from collections.abc import Callable
from types import FrameType

from asc_notebook.common.messages import tr
from asc_notebook.record.lines.journal import MOST_MOVES, Journal
from asc_notebook.record.marks import Marks
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.patches.line_tracer import Tracer
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import RecordingNotes, Tracing
from asc_notebook.tables.source_text import report_outdated


class LineRecording:
    def __init__(
        self,
        options: RecordOptions,
        marks: Marks,
        frames: list[FrameType],
        on_tick: Callable[[], None],
    ) -> None:
        """`frames` are those running now. `on_tick` is called several times a second."""

        def tick() -> None:
            marks.align_clocks()
            on_tick()

        self._marks, self._journal = marks, Journal(tick)
        self._tracer = Tracer(self._journal, options.include, frames)

    def start(self, frames: list[FrameType]) -> None:
        self._marks.align_clocks()
        self._began_ns = time.perf_counter_ns()
        self._tracer.install(frames)

    def stop(self) -> None:
        self._tracer.remove()
        elapsed_ns = time.perf_counter_ns() - self._began_ns
        self.tracing = Tracing(self._tracer.line_count, self._tracer.call_count, elapsed_ns)
        self._marks.align_clocks()

    def add_to(self, notes: RecordingNotes, problems: Problems, was_interrupted: bool) -> None:
        """Put the journal and the source texts into the notes, and report what is incomplete."""
        notes.whereabouts, notes.sources = self._journal.written_out()
        notes.whereabouts.clock = self._marks.clock
        if waits := self._journal.waits.by_line(notes.whereabouts.places):
            notes.info["waits"] = waits
        report_outdated(self._journal.outdated, problems)
        # Python drops a tracer that an interrupt lands in. That loses nothing if the code ended.
        if self._tracer.was_displaced and not was_interrupted:
            problems.warning(
                tr(
                    "A debugger or another tracer took over, or the code caught an interrupt, so "
                    "later work has no lines."
                )
            )
        if self._journal.is_full:
            message = tr("Only the first {count:,} lines that ran were followed.")
            problems.warning(message.format(count=MOST_MOVES))
