"""One recording, from the checks before it to the files after it."""

import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from types import CodeType, FrameType
from typing import ClassVar

import msgspec

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import Guard, uninterrupted
from asc_notebook.common.messages import prose, tr
from asc_notebook.record.ascend.backend import AscendBackend
from asc_notebook.record.backend import is_profiling
from asc_notebook.record.foresight import may_train, mentions
from asc_notebook.record.kineto import KinetoBackend
from asc_notebook.record.lines.journal import Journal
from asc_notebook.record.lines.sources import encodable
from asc_notebook.record.machine_speed import MachineSpeed
from asc_notebook.record.marks import Marks
from asc_notebook.record.options import DEFAULT_STEPS, RecordOptions
from asc_notebook.record.patches import replaced
from asc_notebook.record.patches.budget import Budget, can_count, counting
from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.record.patches.execution_trace import observing_tensors
from asc_notebook.record.patches.gc_ranges import collections_as_ranges
from asc_notebook.record.patches.line_tracer import Tracer
from asc_notebook.record.patches.model_calls import watching_backward
from asc_notebook.record.patches.output_capture import use_up_old_block_warning
from asc_notebook.record.patches.record_function import watching_ranges
from asc_notebook.record.step_sources import StepSources
from asc_notebook.record.stepping import Stepper
from asc_notebook.record.target import choose_target
from asc_notebook.record.threads import Threads
from asc_notebook.record.threads.steps import ThreadSteps
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import DATAFLOW_FILE, NOTES_FILE, RecordingNotes, Tracing


def step() -> None:
    """End a step of the current recording. Outside a recording it does nothing.

    Use it where a step is neither an optimizer's step nor one call of a model, which would
    otherwise mark the steps. Any thread may call it.

    Example:
        >>> with an.profile(device="cpu") as run:
        ...     for _ in range(3):
        ...         y = model(x)
        ...         an.step()
        >>> len(run.profile.steps)
        3
    """
    recorder = Recorder.active
    if recorder is not None:
        recorder.steps.end_step()


class Recorder:
    """Call `begin`, run the code, then `end` whatever happened, then `write_files`.

    The caller must keep interrupts out of those three. The methods that the running code reaches
    are `uninterrupted` themselves. It is the stepper's `Session`.
    """

    active: ClassVar["Recorder | None"] = None

    def __init__(self, options: RecordOptions) -> None:
        """Raises RecordingError if nothing can be recorded."""
        if Recorder.active is not None:
            raise RecordingError(tr("Another profiler is running: recordings cannot be nested."))
        self.options, self.problems = options, Problems()
        self._stopping = threading.RLock()
        self.target = choose_target(options.device, self.problems)
        self.notes = RecordingNotes(info={**self.target.described(), "live": True})
        self.steps = StepSources(options, self, self.problems, self._mentions_step)
        self._marks = Marks()
        self._aliases: dict[str, str] = {}
        # These undo the patches of the whole recording, and those of the profiler's run.
        self._until_end, self._until_stop = ExitStack(), ExitStack()
        self._running = self._has_run = False
        # What a tiny addition took meanwhile, from which the recording's own cost is estimated.
        self.addition_ns = 0.0
        self._tracer: Tracer | None = None
        self._outermost: FrameType | None = None
        keep_uncompiled(StepSources.end_step, Guard.__call__)
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="asc_notebook_"))
        except OSError as error:
            message = tr("No temporary folder can be made ({error}). Set TMPDIR.")
            raise RecordingError(message.format(error=error)) from None
        backend = AscendBackend if self.target.backend == "npu" else KinetoBackend
        self.backend = backend(self.target, options, self.folder, self.problems)
        try:
            self.backend.check()
        except RecordingError:
            self.discard()
            raise

    def begin(self, outermost: FrameType | None, statements: Sequence[CodeType] = ()) -> None:
        """`outermost` is the frame that runs the code, if its callers are not to be traced.

        `statements` are the parts of the code, if it runs in parts, as a cell does.
        """
        self._statements = statements
        self._outermost, self._first_device = outermost, self.target.current_index()
        self._code_started, self._speed = False, MachineSpeed()
        self._until_end.enter_context(replaced(Recorder, "active", self))
        self._until_end.enter_context(watching_ranges(self._aliases, self.steps.optimizer_stepped))
        try:
            if not self.options.repeat:
                self._until_end.enter_context(self.steps.calls.watching())
                self._until_end.enter_context(watching_backward(self.steps.backward_began))
            self.stepper.begin()
        except BaseException:
            self._until_end.close()
            self.stop()
            self.discard()
            raise
        self._code_started = True

    def end_repeat(self) -> None:
        self._synchronize()
        self.stepper.end_repeat()

    def check_can_end(self) -> None:
        """Raise RecordingError, and record on, if this thread cannot call `end`."""
        threads = self.steps.threads
        if (
            self._running
            and threads
            and not (self.steps.is_own_thread() or threads.can_take_over())
        ):
            message = tr(
                "This recording can be ended only by the thread that began it, and goes on until "
                "then. To stop it from any thread, give it a thread of its own, as the manual's "
                "page on serving shows."
            )
            raise RecordingError(message)

    def end(self) -> None:
        with self._stopping:
            try:
                if self._running and self.steps.threads and not self.steps.is_own_thread():
                    self.steps.threads.take_over()
                self._synchronize()
                if (threads := self.steps.threads) and threads.were_cut_short():
                    self._halt()
                self.steps.finish(self.notes)
            finally:
                self._outermost = None
                with self._until_end:
                    self.stop()
        self.addition_ns = self._speed.addition_ns()
        # Each thread has a current device of its own.
        if not self.steps.is_own_thread():
            return
        if (device := self.target.current_index()) not in (self._first_device, self.target.index):
            message = tr(
                "The code switched to {device}, but {target} was measured. Choose it with --device "
                "{device}."
            )
            switched_to = f"{self.target.backend}:{device}"
            self.problems.warning(message.format(device=switched_to, target=self.target))

    @property
    def stepper(self) -> Stepper:
        return self.steps.stepper

    @property
    def tracing(self) -> Tracing:
        return self._tracer.tracing if self._tracer else Tracing()

    def write_files(self, was_interrupted: bool) -> Path | None:
        """Return the capture's folder, or None if the profiler never ran to its end."""
        capture = self.backend.write_files() if self._has_run else None
        options = self.options.described(self.target.backend)
        self.notes.info["options"] = {**options, "steps_from": self.stepper.source}
        self.notes.aliases = {alias: encodable(name) for name, alias in self._aliases.items()}
        if self._tracer:
            self._tracer.add_to(self.notes, self.problems, was_interrupted)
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
        options, patches, tracer = self.options, self._until_stop, None
        try:
            if self._code_started:
                self.backend.check()
            budget = Budget(self.target, options.max_ops, self._halt)
            # Naming the modules takes a while, so it is done before anything is measured.
            if options.lines:
                journal = Journal(self._marks, budget.check)
                tracer = Tracer(journal, options.include, self._running_frames())
            if options.memory:
                use_up_old_block_warning()
            self.backend.start()
        except RecordingError as error:
            if not self._code_started:
                raise
            # The user's loop is under way, and must not fail on our account.
            self.problems.error(prose(tr("Nothing was recorded."), str(error)))
            return
        self._running, self._tracer = True, tracer
        theirs = ThreadSteps(options, self, self.steps.ask_to_stop)
        threads = self.steps.threads = Threads(self.backend, tracer, theirs, self.problems)
        if can_count():
            threads.on_starter.enter_context(counting())
            patches.enter_context(budget.watched(lambda: self.steps.has_enough, self._stop_overdue))
        else:
            message = tr("This build of PyTorch cannot count its calls, so --max-ops is not kept.")
            self.problems.info(message)
        if options.gc and self.target.backend != "npu":
            patches.enter_context(collections_as_ranges())
        if options.graph:
            patches.enter_context(observing_tensors(self.folder / DATAFLOW_FILE, self.problems))
        patches.enter_context(threads.invited(budget.check))
        self._speed.start()
        threads.on_starter.callback(self._speed.stop)
        if tracer:
            tracer.start(self._running_frames())
            threads.on_starter.callback(tracer.uninstall)

    def mark(self) -> str | None:
        return self._marks.put() if self._running else None

    def stop(self) -> None:
        with self._stopping:
            if not self._running:
                return
            self._running = False
            try:
                with self._until_stop:
                    assert self.steps.threads is not None
                    self.steps.threads.release()
                self._synchronize()
            finally:
                self._stop_backend()

    def time_of(self, mark: str) -> int:
        return self._marks.clock[mark]

    def forget(self) -> None:
        self.stop()
        self.backend.forget()
        (self.folder / DATAFLOW_FILE).unlink(missing_ok=True)
        self._tracer, self.steps.threads, self._has_run = None, None, False

    def can_switch(self) -> bool:
        return not self.target.is_capturing()

    def may_train(self, calls: int) -> bool:
        # A model that keeps its graph may run a few times before one backward pass.
        if import_torch().is_grad_enabled() and calls < DEFAULT_STEPS:
            return True
        return may_train(step, self._running_frames(), self._statements)

    def _stop_overdue(self, is_exceeded: bool) -> None:
        """The recording thread may be asleep while others work on. This is the budget's thread."""
        threads = self.steps.threads
        if not (threads and threads.members.joined and self._stopping.acquire(blocking=False)):
            return
        try:
            if self._running and threads.is_starter_away():
                threads.take_over()
                self._halt()
            elif is_exceeded:
                threads.members.dismiss()
        finally:
            self._stopping.release()

    @uninterrupted
    def _halt(self) -> None:
        with self._stopping:
            if self._running:
                self.steps.cut()
            self.stop()

    def _stop_backend(self) -> None:
        if not is_profiling():
            message = tr(
                "Nothing was recorded: the code stopped the profiler, as starting and stopping "
                "another one inside it does. Take its own profiler out."
            )
            self.problems.error(message)
            return
        try:
            self.backend.stop()
            self._has_run = True
        except RecordingError as error:
            self.problems.error(prose(tr("Nothing was recorded."), str(error)))

    def _synchronize(self) -> None:
        try:
            self.target.synchronize()
        except RuntimeError as error:
            # A device's errors surface late. The profiler must still be stopped.
            message = tr("The device reported an error: {error}")
            self.problems.error(message.format(error=str(error).strip()[:500]))

    def _mentions_step(self) -> bool:
        # This very frame names `step`.
        return mentions(step, self._running_frames()[1:])

    def _running_frames(self) -> list[FrameType]:
        """The frames inside `outermost`, innermost first. Keeping them keeps their variables."""
        frames = (frame for frame, _ in walk_stack(sys._getframe(1)))
        return list(takewhile(lambda frame: frame is not self._outermost, frames))
