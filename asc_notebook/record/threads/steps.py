"""Finds steps on other threads, for a recording whose own thread only waits for them."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from asc_notebook.common.messages import tr
from asc_notebook.record.backend import is_profiling
from asc_notebook.record.model_steps import parameter_count
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.stepping import Session, Stepper
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import StepMarks
from asc_notebook.tables.structure import StepsFrom


class ThreadSteps:
    """One stepper for all other threads together. Its steps count only if there are no better.

    It is that stepper's `Session`, whose profiler already runs and can only be asked to stop.
    """

    def __init__(self, options: RecordOptions, session: Session, ask_to_stop: Callable[[], None]):
        self._problems, self._lock = Problems(), threading.RLock()
        self.stepper = Stepper(replace(options, skip=0, repeat=None), self, self._problems)
        self._session, self._ask_to_stop = session, ask_to_stop
        self._has_begun = self._is_midway = self._overlapped = False

    def start(self) -> None:
        pass

    def stop(self) -> None:
        self._ask_to_stop()

    def mark(self) -> str | None:
        return self._session.mark() if is_profiling() else None

    def time_of(self, mark: str) -> int:
        return self._session.time_of(mark)

    def may_train(self, calls: int) -> bool:
        return self._session.may_train(calls)

    def forget(self) -> None:
        pass

    def can_switch(self) -> bool:
        return True

    def thread_joined(self, is_midway: bool) -> None:
        """The rest of the work that a thread was in the middle of is no whole step."""
        with self._lock:
            self._is_midway |= is_midway and not self.stepper.has_signs
            if not self._has_begun:
                self._has_begun = True
                self.stepper.begin()

    def model_called(self, module: Any, running: list[Any]) -> None:
        """`running` are the modules that other threads are in."""
        with self._lock:
            self._begin_anew()
            if not self._overlapped and any(map(parameter_count, running)):
                self._overlapped = bool(parameter_count(module)) and self.stepper.calls_overlapped()
            self.stepper.model_called(module)

    def step_ended(self) -> None:
        with self._lock:
            if not self._begin_anew():
                self.stepper.end_explicitly()

    def optimizer_stepped(self, optimizer: int) -> None:
        with self._lock:
            self.stepper.optimizer_stepped(optimizer)

    def backward_began(self) -> None:
        with self._lock:
            self.stepper.backward_began()

    def finish(self, last_call_failed: bool, problems: Problems) -> list[StepMarks]:
        with self._lock:
            steps = self.stepper.finish(last_call_failed)
        problems.extend(self._problems)
        if self._overlapped and self.stepper.source == StepsFrom.CELL:
            message = tr(
                "Several threads ran a model at once, so its calls cannot be steps, and the whole "
                "recording is one. Send one request at a time to get a step for each."
            )
            problems.info(message)
        return steps

    def _begin_anew(self) -> bool:
        was_midway, self._is_midway = self._is_midway, False
        if was_midway:
            self.stepper.begin()
        return was_midway
