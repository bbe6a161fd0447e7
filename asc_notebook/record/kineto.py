"""Records the CPU or a CUDA device through torch.profiler."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.gc_pause import collector_paused
from asc_notebook.common.messages import prose, tr
from asc_notebook.record.backend import Backend
from asc_notebook.record.patches import kineto_state
from asc_notebook.record.patches.output_capture import captured_output
from asc_notebook.record.patches.transfer_to_npu import torchs_own_profiler

_NOT_STARTED = tr("torch.profiler could not start: {error}")


class KinetoBackend(Backend):
    _profiler: Any = None
    _loan: kineto_state.Loan | None = None

    def start(self) -> None:
        with self._quietly(_NOT_STARTED) as profiler:
            activities = [profiler.ProfilerActivity.CPU]
            if self.target.backend == "cuda":
                activities.append(profiler.ProfilerActivity.CUDA)
            self._profiler = profiler.profile(
                activities=activities,
                record_shapes=self.options.shapes,
                profile_memory=self.options.memory,
            )
            self._profiler.start()
        if self.can_cover_threads():
            self._loan = kineto_state.Loan()

    def can_cover_threads(self) -> bool:
        return sys.platform == "linux" and kineto_state.can_lend()

    def join(self) -> None:
        assert self._loan is not None
        self._loan.join()

    def leave(self) -> None:
        kineto_state.leave()

    def stop(self) -> None:
        self._end_loan()
        with self._quietly(tr("torch.profiler could not stop: {error}")):
            self._profiler.stop()

    def write_files(self) -> Path:
        milliseconds = time.time_ns() // 10**6
        capture = self.folder / f"{self.target.backend}_{milliseconds}"
        capture.mkdir()
        trace = capture / f"{capture.name}.pt.trace.json"
        try:
            with self._quietly(tr("torch.profiler could not export its trace: {error}")):
                self._profiler.export_chrome_trace(str(trace))
            if self.options.shapes and self.options.memory:
                self.held_bytes = self._freed_by_forgetting()
        finally:
            self.forget()
        if not trace.exists():
            message = tr("torch.profiler wrote no trace to {folder}; is it full?")
            raise RecordingError(prose(message.format(folder=capture), *self.chatter[-2:]))
        return capture

    def forget(self) -> None:
        """Free the profiler's events now. It refers to itself, so only a collection would."""
        self._end_loan()
        if self._profiler is not None:
            self._profiler.action_map = {}
            self._profiler = None

    def _end_loan(self) -> None:
        loan, self._loan = self._loan, None
        if loan:
            loan.close()

    def _freed_by_forgetting(self) -> int:
        """Free the profiler's events, and return how many bytes of tensors that frees.

        With shapes, each event keeps its inputs without their data. But the inputs under
        `torch.func` are wrappers, which keep the tensors inside them alive.
        """
        with suppress(RecordingError), self._quietly(_NOT_STARTED) as profiler, collector_paused():
            watcher = profiler.profile(
                activities=[profiler.ProfilerActivity.CPU], profile_memory=True
            )
            with watcher:
                self.forget()
            watcher.action_map = {}
            return -sum(
                event.nbytes()
                for event in watcher.profiler.kineto_results.events()
                if event.device_type().name.lower() == self.target.backend
            )
        return 0

    @contextmanager
    def _quietly(self, failure: str) -> Iterator[Any]:
        """Yield torch's profiler module, silenced. `failure` is the message for any `error`."""
        try:
            with captured_output(self.chatter), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with torchs_own_profiler() as profiler:
                    yield profiler
        except (RuntimeError, AssertionError, OSError) as error:
            raise RecordingError(failure.format(error=error)) from error
