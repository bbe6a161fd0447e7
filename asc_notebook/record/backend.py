"""What the recorder needs from a vendor's profiler."""

from abc import ABC, abstractmethod
from pathlib import Path

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.target import Target
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.problems import Problems


class Backend(ABC):
    """Each method raises RecordingError where the profiler fails."""

    def __init__(
        self, target: Target, options: RecordOptions, folder: Path, problems: Problems
    ) -> None:
        self.target, self.options, self.folder, self.problems = target, options, folder, problems
        # Whatever the profiler printed, which may explain a failure.
        self.chatter: list[str] = []
        # The bytes of tensors that only the profiler kept alive. `write_files` measures them.
        self.held_bytes = 0

    def check(self) -> None:
        """Refuse, before any of the user's code runs, what cannot be recorded."""
        torch = import_torch()
        # `is_profiling` sees only this thread. The flag shows a torch.profiler on any thread.
        if is_profiling() or getattr(torch.autograd.profiler, "_is_profiler_enabled", False):
            message = tr(
                "Another profiler is running, and PyTorch allows one at a time. It was left as it "
                "is. Stop it first, or restart the Jupyter kernel if you no longer hold it."
            )
            raise RecordingError(message)

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def can_cover_threads(self) -> bool:
        """Whether other threads can `join` the running profiler."""

    @abstractmethod
    def join(self) -> None:
        """Record the calling thread too. It may then `stop` the profiler, in place of `leave`."""

    @abstractmethod
    def leave(self) -> None:
        """Record the calling thread no longer. The profiler may have stopped meanwhile."""

    @abstractmethod
    def forget(self) -> None:
        """Drop what the stopped profiler recorded. It may then start again."""

    @abstractmethod
    def write_files(self) -> Path:
        """Leave a capture, raw or readable, and return its folder, inside `self.folder`."""


def is_profiling() -> bool:
    return bool(import_torch().autograd._profiler_enabled())
