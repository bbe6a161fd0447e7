"""Notices work on other threads and in other processes, which the profiler does not see."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.record.machine_speed import scheduler_times
from asc_notebook.record.patches import replaced
from asc_notebook.record.patches.compile_guard import is_compiling
from asc_notebook.tables.problems import Problems

# The threads of these packages only move data or text.
_HOUSEKEEPING = (
    *("ipykernel", "IPython", "jupyter_client", "zmq", "debugpy", "pydevd", "_pydev", "tqdm"),
    *("logging", "multiprocessing", "concurrent.futures.process", "torch", "asc_notebook"),
)
# An older thread is busy if it ran for this share of the recording, and for this long at least.
_BUSY_SHARE = 0.01
_BUSY_NS = 200_000


@contextmanager
def reporting_unseen_work(problems: Problems) -> Iterator[None]:
    """Report the threads and child processes that were started, or were busy, during the block."""
    own, start_thread = threading.current_thread(), threading.Thread.start
    began_ns, child_seconds = time.perf_counter_ns(), _child_seconds()
    thread_ns = {thread: scheduler_times(thread.native_id)[0] for thread in threading.enumerate()}
    started: dict[str, None] = {}

    def watched_start(thread: threading.Thread) -> None:
        is_ours = threading.current_thread() is own
        # torch.compile builds its kernels on a pool of threads.
        if is_ours and not _is_housekeeping(thread) and not is_compiling():
            started[thread.name] = None
        start_thread(thread)

    with replaced(threading.Thread, "start", watched_start):
        yield
    least_ns = max(_BUSY_NS, _BUSY_SHARE * (time.perf_counter_ns() - began_ns))
    busy = [
        thread.name
        for thread, before_ns in thread_ns.items()
        if thread not in (own, threading.main_thread())
        and not _is_housekeeping(thread)
        and scheduler_times(thread.native_id)[0] - before_ns > least_ns
    ]
    if started or busy:
        message = tr(
            "Work also ran on other threads ({names}). The profiler records only the thread that "
            "started it, so their operators are missing. Call that code directly to profile it."
        )
        problems.warning(message.format(names=listed([*started, *busy], most=3)))
    if any(seconds > child_seconds.get(pid, -1) for pid, seconds in _child_seconds().items()):
        message = tr(
            "Work also ran in a subprocess, such as a DataLoader worker, a process pool or a shell "
            "command. Operators there are not recorded; only the wait for them is. Run that code "
            "in this process to profile it."
        )
        problems.info(message)


def _is_housekeeping(thread: threading.Thread) -> bool:
    runs = getattr(thread, "_target", None) or type(thread)
    module = getattr(runs, "__module__", None) or ""
    return isinstance(thread, threading._DummyThread) or any(
        module == package or module.startswith(f"{package}.") for package in _HOUSEKEEPING
    )


def _child_seconds() -> dict[int, float]:
    """Processor time by process id. The children that have ended are summed under 0."""
    seconds = {0: 0.0}
    with suppress(ImportError):
        import resource

        seconds[0] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds[child.pid] = sum(child.cpu_times()[:2])
    return seconds
