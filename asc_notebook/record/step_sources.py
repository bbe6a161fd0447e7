"""Takes each sign of a step to the stepper of its thread, and chooses between the two steppers."""

import threading
from collections.abc import Callable
from typing import Any

from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.patches.model_calls import CallWatch
from asc_notebook.record.patches.other_threads import is_housekeeping
from asc_notebook.record.stepping import Session, Stepper
from asc_notebook.record.threads import Threads
from asc_notebook.record.threads.steps import ThreadSteps
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import RecordingNotes
from asc_notebook.tables.structure import StepsFrom


class StepSources:
    """Create it on the recording thread. Its `stepper` is that thread's until `finish`."""

    def __init__(
        self,
        options: RecordOptions,
        session: Session,
        problems: Problems,
        mentions_step: Callable[[], bool],
    ) -> None:
        self._options, self._problems, self._mentions_step = options, problems, mentions_step
        self.stepper = Stepper(options, session, problems)
        self.calls = CallWatch(self._model_called, lambda: bool(self._steps_elsewhere()))
        # Python gives the number of a thread that has ended to the next one. The system does not.
        self._thread = threading.get_native_id()
        # None until the profiler has started.
        self.threads: Threads | None = None
        # Whether other threads have made all the steps that were asked for.
        self.has_enough = self._missed_other_threads = False

    def cut(self) -> None:
        """End in the middle of a step, unless that is one too many."""
        if not self.has_enough:
            self.stepper.cut()
            if self.threads and self.threads.members.joined:
                self.threads.steps.stepper.cut()

    @uninterrupted
    def end_step(self) -> None:
        if self.is_own_thread():
            self.stepper.end_explicitly()
        elif theirs := self._steps_elsewhere():
            theirs.step_ended()

    @uninterrupted
    def optimizer_stepped(self, optimizer: int) -> None:
        if not self.is_own_thread():
            if theirs := self._steps_elsewhere():
                theirs.optimizer_stepped(optimizer)
            return
        if self.stepper.source == StepsFrom.CELL and self._options.steps:
            self.stepper.expects_explicit = self._mentions_step()
        self.stepper.optimizer_stepped(optimizer)

    @uninterrupted
    def _model_called(self, module: Any) -> bool:
        if self.is_own_thread():
            return self.stepper.model_called(module)
        if theirs := self._steps_elsewhere():
            theirs.model_called(module, self.calls.running_elsewhere())
        return True

    @uninterrupted
    def backward_began(self) -> None:
        if self.is_own_thread():
            self.stepper.backward_began()
        elif theirs := self._steps_elsewhere():
            theirs.backward_began()

    def finish(self, notes: RecordingNotes) -> None:
        """Choose whose steps count, and put them into the notes."""
        threads = self.threads if self.threads and self.threads.members.joined else None
        if threads and (
            self.has_enough or (threads.steps.stepper.has_signs and not self.stepper.has_signs)
        ):
            self.stepper, notes.steps_elsewhere = threads.steps.stepper, True
            is_partial = self.calls.last_call_failed(True) or self.calls.running_elsewhere()
            notes.steps = threads.steps.finish(bool(is_partial), self._problems)
        else:
            notes.steps = self.stepper.finish(self.calls.last_call_failed(False))
        notes.trim_to_steps = self.stepper.overshoots(notes.steps)
        if self.stepper.was_cut:
            self._report_cut(notes)
        if self._missed_other_threads and not self.threads:
            message = tr(
                "Other threads ran a model or marked steps, but only the steps of the thread that "
                "began the recording can be skipped. Warm up first, and then record without skip."
            )
            self._problems.error(message)

    def _report_cut(self, notes: RecordingNotes) -> None:
        max_ops = self._options.max_ops
        if notes.steps:
            message = tr(
                "Recording stopped at its budget of about {max_ops:,} operator calls, after "
                "{steps}, while the code ran on. The work since then belongs to no step. To record "
                "more, raise the budget with --max-ops (max_ops= in profile())."
            )
            steps = counted(len(notes.steps), "whole step", "whole steps")
            self._problems.warning(message.format(max_ops=max_ops, steps=steps))
            return
        doubt = tr(
            "Recording stopped at its budget of about {max_ops:,} operator calls, before any step "
            "had ended, so this is only the first part of a step."
        ).format(max_ops=max_ops)
        remedy = tr(
            "The code ran on. Mark shorter steps with asc_notebook.step(), or raise the budget "
            "with --max-ops (max_ops= in profile())."
        )
        notes.info["doubts"] = {"time": doubt, "memory": doubt}
        self._problems.warning(prose(doubt, remedy))

    def is_own_thread(self) -> bool:
        return threading.get_native_id() == self._thread

    def _steps_elsewhere(self) -> ThreadSteps | None:
        """Where the steps of this thread go, which is not the recording one. None if nowhere."""
        if threads := self.threads:
            return threads.steps if threads.covers() else None
        self._missed_other_threads |= not is_housekeeping(threading.current_thread())
        return None

    def ask_to_stop(self) -> None:
        """Other threads have made enough steps. At work, they cannot stop the profiler."""
        if not self.stepper.has_signs:
            self.has_enough = True
