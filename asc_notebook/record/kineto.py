"""Records the CPU or a CUDA device through torch.profiler."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.gc_pause import collector_paused
from asc_notebook.common.messages import tr
from asc_notebook.record.backend import Backend
from asc_notebook.record.patches.output_capture import captured_output
from asc_notebook.record.patches.transfer_to_npu import torchs_own_profiler


class KinetoBackend(Backend):
    _profiler: Any = None

    def start(self) -> None:
        with self._quietly("start") as profiler:
            activities = [profiler.ProfilerActivity.CPU]
            if self.target.backend == "cuda":
                activities.append(profiler.ProfilerActivity.CUDA)
            self._profiler = profiler.profile(
                activities=activities,
                record_shapes=self.options.shapes,
                profile_memory=self.options.memory,
            )
            self._profiler.start()

    def stop(self) -> None:
        with self._quietly("stop"):
            self._profiler.stop()

    def write_files(self) -> Path:
        milliseconds = time.time_ns() // 10**6
        capture = self.folder / f"{self.target.backend}_{milliseconds}"
        capture.mkdir()
        trace = capture / f"{capture.name}.pt.trace.json"
        try:
            with self._quietly(tr("export its trace")):
                self._profiler.export_chrome_trace(str(trace))
            if self.options.shapes and self.options.memory:
                self.held_bytes = self._freed_by_forgetting()
        finally:
            self._forget()
        if not trace.exists():
            said = " ".join(self.chatter[-2:])
            raise RecordingError(
                tr("torch.profiler wrote no trace to {capture}; is it full? {said}").format(
                    capture=capture, said=said
                )
            )
        return capture

    def _forget(self) -> None:
        """The profiler refers to itself, and would hold its events until a full collection."""
        if self._profiler is not None:
            self._profiler.action_map = {}
            self._profiler = None

    def _freed_by_forgetting(self) -> int:
        """With shapes, events keep their inputs' shells. Those of `torch.func` hold tensors."""
        with suppress(RecordingError), self._quietly("restart") as profiler, collector_paused():
            watcher = profiler.profile(
                activities=[profiler.ProfilerActivity.CPU], profile_memory=True
            )
            with watcher:
                self._forget()
            watcher.action_map = {}
            return -sum(
                event.nbytes()
                for event in watcher.profiler.kineto_results.events()
                if event.device_type().name.lower() == self.target.backend
            )
        return 0

    @contextmanager
    def _quietly(self, action: str) -> Iterator[Any]:
        try:
            with captured_output(self.chatter), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with torchs_own_profiler() as profiler:
                    yield profiler
        except (RuntimeError, AssertionError, OSError) as error:
            raise RecordingError(
                tr("torch.profiler could not {action}: {error}").format(action=action, error=error)
            ) from error
