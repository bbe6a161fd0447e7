"""One recording, from the checks before it to the files after it."""

import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import ClassVar

import msgspec

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import Guard, uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.record import stepping
from asc_notebook.record.ascend.backend import AscendBackend
from asc_notebook.record.backend import is_profiling
from asc_notebook.record.kineto import KinetoBackend
from asc_notebook.record.lines.recording import LineRecording
from asc_notebook.record.machine_speed import Pace
from asc_notebook.record.marks import Marks
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.patches.budget import Budget
from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.record.patches.execution_trace import observed
from asc_notebook.record.patches.gc_ranges import collections_as_ranges
from asc_notebook.record.patches.other_threads import ElsewhereWatcher
from asc_notebook.record.patches.output_capture import use_up_old_block_warning
from asc_notebook.record.patches.record_function import RangeWatcher
from asc_notebook.record.stepping import Stepper
from asc_notebook.record.target import choose_target
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import DATAFLOW_FILE, NOTES_FILE, RecordingNotes, Tracing


def step() -> None:
    """End a step of the current recording. Outside a recording it does nothing."""
    recorder = Recorder.active
    if recorder is not None and recorder.thread == threading.get_ident():
        recorder.end_step()


class Recorder:
    """Call `begin`, run the code, then `end` whatever happened, then `write_files`.

    The caller keeps interrupts out of those. What the running code calls keeps them out itself.
    """

    active: ClassVar["Recorder | None"] = None

    def __init__(self, options: RecordOptions) -> None:
        """Raises RecordingError if nothing can be recorded."""
        if Recorder.active is not None:
            raise RecordingError(tr("Another profiler is running: recordings cannot be nested."))
        self.options, self.problems, self.thread = options, Problems(), threading.get_ident()
        self.target = choose_target(options.device, self.problems)
        self.notes = RecordingNotes(info={**self.target.described(), "live": True})
        self.stepper = Stepper(options, self, self.problems)
        self._marks, self._ranges = Marks(), RangeWatcher(self._optimizer_stepped)
        self._until_end, self._until_stop = ExitStack(), ExitStack()
        self._running = self._has_run = False
        self.addition_ns = 0.0
        self._lines: LineRecording | None = None
        self._outermost: FrameType | None = None
        keep_uncompiled(Recorder.end_step, Guard.__call__)
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="asc_notebook_"))
        except OSError as error:
            raise RecordingError(
                tr("No temporary folder can be made ({error}). Set TMPDIR.").format(error=error)
            ) from None
        backend = AscendBackend if self.target.backend == "npu" else KinetoBackend
        self._backend = backend(self.target, options, self.folder, self.problems)
        try:
            self._backend.check()
        except RecordingError:
            self.discard()
            raise

    def begin(self, outermost: FrameType | None) -> None:
        """`outermost` is the frame that runs the code, if those above it are of no interest."""
        self._outermost, self._first_device = outermost, self.target.current_index()
        self._cell_started, self._pace = False, Pace()
        Recorder.active = self
        self._until_end.callback(setattr, Recorder, "active", None)
        self._ranges.install()
        self._until_end.callback(self._ranges.remove)
        try:
            self.stepper.begin()
        except BaseException:
            self._until_end.close()
            self.stop()
            self.discard()
            raise
        self._cell_started = True

    @uninterrupted
    def end_step(self) -> None:
        self.stepper.end_explicitly()

    def end_repeat(self) -> None:
        self._synchronize()
        self.stepper.end_repeat()

    def end(self) -> None:
        try:
            self._synchronize()
            self.notes.steps = self.stepper.finish()
            self.notes.trim_to_steps = self.stepper.overshoots(self.notes.steps)
            if self.stepper.was_cut:
                self._report_cut()
        finally:
            self._outermost = None
            with self._until_end:
                self.stop()
        self.addition_ns = self._pace.addition_ns()
        if (device := self.target.current_index()) not in (self._first_device, self.target.index):
            self.problems.warning(
                tr(
                    "The code switched to {backend}:{device}, but {target} was measured. Choose it "
                    "with --device {backend}:{device}."
                ).format(backend=self.target.backend, device=device, target=self.target)
            )

    @property
    def tracing(self) -> Tracing:
        return self._lines.tracing if self._lines else Tracing()

    @property
    def held_bytes(self) -> int:
        return self._backend.held_bytes

    def write_files(self, was_interrupted: bool) -> Path | None:
        """Return the capture's folder, or None if the profiler never ran to its end."""
        capture = self._backend.write_files() if self._has_run else None
        options = self.options.described(self.target.backend)
        self.notes.info["options"] = {**options, "steps_from": self.stepper.source}
        self.notes.aliases = self._ranges.names_by_alias
        if self._lines:
            self._lines.add_to(self.notes, self.problems, was_interrupted)
        self.notes.problems = list(self.problems)
        if capture:
            if (dataflow := self.folder / DATAFLOW_FILE).exists():
                dataflow.rename(capture / DATAFLOW_FILE)
            (capture / NOTES_FILE).write_bytes(msgspec.json.encode(self.notes))
        return capture

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self) -> None:
        self._synchronize()
        # Naming the modules takes a while, so it is done before anything is measured.
        lines, budget = None, Budget(self.target, self._cut)
        if self.options.lines:
            frames = list(self._running_frames())
            lines = LineRecording(self.options, self._marks, frames, budget.check)
        if self.options.memory:
            use_up_old_block_warning()
        try:
            if self._cell_started:
                self._backend.check()
            budget.set(self.options.max_ops, self.problems)
            self._backend.start()
        except RecordingError as error:
            if not self._cell_started:
                raise
            # The user's loop is under way, and must not fail on our account.
            self.problems.error(tr("Nothing was recorded. {error}").format(error=error))
            return
        self._running = True
        self._until_stop.enter_context(budget.watched())
        elsewhere = ElsewhereWatcher()
        elsewhere.install()
        self._until_stop.callback(elsewhere.remove, self.problems)
        if self.options.gc and self.target.backend != "npu":
            self._until_stop.enter_context(collections_as_ranges())
        if self.options.graph:
            self._until_stop.enter_context(observed(self.folder / DATAFLOW_FILE, self.problems))
        self._pace.start()
        self._until_stop.callback(self._pace.stop)
        if lines:
            self._lines = lines
            lines.start()
            self._until_stop.callback(lines.stop)

    def mark(self) -> str | None:
        return self._marks.put() if self._running else None

    def stop(self) -> None:
        if not self._running:
            return
        self._running = False
        try:
            self._until_stop.close()
            self._synchronize()
        finally:
            self._stop_backend()

    @uninterrupted
    def _cut(self) -> None:
        self.stepper.cut()

    def _report_cut(self) -> None:
        stopped = tr("Recording stopped at its budget of about {max_ops:,} operator calls").format(
            max_ops=self.options.max_ops
        )
        raising = tr("raise the budget with --max-ops (max_ops= in profile())")
        if steps := self.notes.steps:
            self.problems.warning(
                tr(
                    "{stopped}, after {steps}, while the code ran on. The work since then belongs "
                    "to no step. To record more, {raising}."
                ).format(
                    stopped=stopped,
                    steps=counted(len(steps), "whole step", "whole steps"),
                    raising=raising,
                )
            )
            return
        doubt = tr(
            "{stopped}, before any step had ended, so this is only the first part of a step."
        ).format(stopped=stopped)
        self.notes.info["doubts"] = {"time": doubt, "memory": doubt}
        self.problems.warning(
            tr(
                "{doubt} The code ran on. Mark shorter steps with asc_notebook.step(), or "
                "{raising}."
            ).format(doubt=doubt, raising=raising)
        )

    def _stop_backend(self) -> None:
        if not is_profiling():
            self.problems.error(
                tr(
                    "Nothing was recorded: the code stopped the profiler, as starting and stopping "
                    "another one inside it does. Take its own profiler out."
                )
            )
            return
        try:
            self._backend.stop()
            self._has_run = True
        except RecordingError as error:
            self.problems.error(tr("Nothing was recorded. {error}").format(error=error))

    def _synchronize(self) -> None:
        try:
            self.target.synchronize()
        except RuntimeError as error:
            # A device's errors surface late. The profiler must still be stopped.
            self.problems.error(
                tr("The device reported an error: {error}").format(error=str(error).strip()[:500])
            )

    @uninterrupted
    def _optimizer_stepped(self, optimizer: int) -> None:
        if self.stepper.source == "cell":
            self.stepper.expects_explicit = bool(self.options.steps) and stepping.mentions(
                step, self._running_frames()
            )
        self.stepper.optimizer_stepped(optimizer)

    def _running_frames(self) -> Iterator[FrameType]:
        """Innermost first."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self._outermost:
            yield frame
            frame = frame.f_back
