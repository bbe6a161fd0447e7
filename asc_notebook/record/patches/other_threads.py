"""Notices work on other threads and in other processes, which the profiler does not see."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.tables.problems import Problems

# Packages whose threads only move data or text.
_HOUSEKEEPING = (
    *("ipykernel", "IPython", "jupyter_client", "zmq", "debugpy", "pydevd", "_pydev", "tqdm"),
    *("logging", "multiprocessing", "concurrent.futures.process", "torch", "asc_notebook"),
)
_BUSY_SHARE = 0.01
_BUSY_NS = 200_000


class ElsewhereWatcher:
    def __init__(self) -> None:
        self._own = threading.current_thread()
        self._new_threads: dict[str, None] = {}
        self._start_thread: Callable[..., Any] | None = None

    def install(self) -> None:
        self._began_ns = time.perf_counter_ns()
        self._thread_ns = {thread: _cpu_ns(thread) for thread in threading.enumerate()}
        self._child_seconds = _child_seconds()
        start_thread = self._start_thread = threading.Thread.start

        def watched_start(thread: threading.Thread) -> None:
            is_ours = threading.current_thread() is self._own
            if is_ours and not _is_housekeeping(thread) and not _is_compiling():
                self._new_threads[thread.name] = None
            start_thread(thread)

        threading.Thread.start = watched_start  # type: ignore[method-assign, assignment]

    def remove(self, problems: Problems) -> None:
        if self._start_thread is None:
            return
        threading.Thread.start, self._start_thread = self._start_thread, None  # type: ignore[method-assign]
        least_ns = max(_BUSY_NS, _BUSY_SHARE * (time.perf_counter_ns() - self._began_ns))
        busy = [
            thread.name
            for thread, before_ns in self._thread_ns.items()
            if thread not in (self._own, threading.main_thread())
            and not _is_housekeeping(thread)
            and _cpu_ns(thread) - before_ns > least_ns
        ]
        if threads := [*self._new_threads, *busy]:
            problems.warning(
                tr(
                    "Work also ran on other threads ({value}). The profiler records only the "
                    "thread that started it, so their operators are missing. Call that code "
                    "directly to profile it."
                ).format(value=listed([*threads], most=3))
            )
        after = _child_seconds()
        if any(seconds > self._child_seconds.get(pid, -1) for pid, seconds in after.items()):
            problems.info(
                tr(
                    "Work also ran in a subprocess, such as a DataLoader worker, a process pool or "
                    "a shell command. Operators there are not recorded; only the wait for them is. "
                    "Run that code in this process to profile it."
                )
            )


def _is_housekeeping(thread: threading.Thread) -> bool:
    runs = getattr(thread, "_target", None) or type(thread)
    module = getattr(runs, "__module__", None) or ""
    return isinstance(thread, threading._DummyThread) or any(
        module == package or module.startswith(f"{package}.") for package in _HOUSEKEEPING
    )


def _is_compiling() -> bool:
    """torch.compile builds its kernels on a pool of threads."""
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(None))
    return any(
        module.startswith(("torch._inductor", "torch._dynamo.convert")) for module in modules
    )


def _cpu_ns(thread: threading.Thread) -> int:
    try:
        return int(Path(f"/proc/self/task/{thread.native_id}/schedstat").read_text().split()[0])
    except (OSError, ValueError, IndexError):
        return 0


def _child_seconds() -> dict[int, float]:
    """Processor time by child process; those that have ended are under 0."""
    seconds = {0: _ended_children_seconds()}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds[child.pid] = sum(child.cpu_times()[:2])
    return seconds


def _ended_children_seconds() -> float:
    try:
        import resource
    except ImportError:
        return 0.0
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
