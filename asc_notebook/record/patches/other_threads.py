"""Gets other threads to join the profiler, and notices the work that it still does not see."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures.thread import _worker as _pool_loop
from concurrent.futures.thread import _WorkItem
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import listed
from asc_notebook.record.machine_speed import scheduler_times
from asc_notebook.record.patches import replaced
from asc_notebook.record.patches.compile_guard import is_compiling, keep_uncompiled
from asc_notebook.record.torch_import import import_torch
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
def inviting_threads(join: Callable[[], object]) -> Iterator[None]:
    """Call `join` on a thread as it starts, takes a task of its pool, or takes an item of a queue.

    No code can be put into a running thread, so these are the places at which one begins its work.
    """
    run_task = _WorkItem.run

    def first_call(*_: object) -> None:
        sys.setprofile(None)
        if getattr(threading.current_thread(), "_target", None) is not _pool_loop:
            join()

    def watched_task(task: Any, *arguments: Any) -> None:
        # Since Python 3.14, a task has no `fn`.
        if not _is_chore(getattr(task, "fn", None)):
            join()
        run_task(task, *arguments)

    def watched(take: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def watched_take(items: Any) -> Any:
            join()
            return take(items)

        return watched_take

    keep_uncompiled(first_call, watched_task, watched)
    with ExitStack() as patches:
        if threading.getprofile() is None:
            threading.setprofile(first_call)
            patches.callback(threading.setprofile, None)
        patches.enter_context(replaced(_WorkItem, "run", watched_task))
        # A thread that already waits is inside `get`, which looks `_get` up only afterwards.
        for kind in (queue.Queue, queue.LifoQueue, queue.PriorityQueue):
            patches.enter_context(replaced(kind, "_get", watched(kind._get)))
        yield


@contextmanager
def reporting_unseen_work(problems: Problems, recorded: set[int] | None) -> Iterator[None]:
    """Report the threads and child processes that were started, or were busy, during the block.

    `recorded` gains the native id of each thread that joins the profiler. It is None if none can.
    """
    own, start_thread = threading.current_thread(), threading.Thread.start
    began_ns, child_seconds = time.perf_counter_ns(), _child_seconds()
    thread_ns = {thread: scheduler_times(thread.native_id)[0] for thread in threading.enumerate()}
    started: list[threading.Thread] = []
    # A server's loop only hands each request to a new thread.
    dispatchers = {own}

    def watched_start(thread: threading.Thread) -> None:
        starter = threading.current_thread()
        # torch.compile builds its kernels on a pool of threads.
        if not (is_housekeeping(thread) or is_housekeeping(starter) or is_compiling()):
            started.append(thread)
            dispatchers.add(starter)
        start_thread(thread)

    with replaced(threading.Thread, "start", watched_start):
        yield
    least_ns = max(_BUSY_NS, _BUSY_SHARE * (time.perf_counter_ns() - began_ns))
    busy = [
        thread
        for thread, before_ns in thread_ns.items()
        if thread not in (*dispatchers, threading.current_thread())
        and not is_housekeeping(thread)
        and scheduler_times(thread.native_id)[0] - before_ns > least_ns
    ]
    # Where threads can join, a new one that has not joined has not yet begun any work.
    unseen = [*started, *busy] if recorded is None or threading.getprofile() else busy
    if names := [thread.name for thread in unseen if thread.native_id not in (recorded or ())]:
        message = tr("Work also ran on other threads ({names}). Any operators there are missing.")
        remedy = tr(
            "A thread that is already running is recorded once it calls a module or "
            "asc_notebook.step(), or takes work from a queue.Queue or a ThreadPoolExecutor, unless "
            "another profiler uses sys.setprofile there."
        )
        if recorded is None:
            remedy = tr(
                "This build of the profiler records only the thread that started it. Start the "
                "recording on the thread that runs the model, or call that code directly."
            )
        problems.warning(prose(message.format(names=listed(names, most=3)), remedy))
    if any(seconds > child_seconds.get(pid, -1) for pid, seconds in _child_seconds().items()):
        message = tr(
            "Work also ran in a subprocess, such as a DataLoader worker, a process pool or a shell "
            "command. Operators there are not recorded; only the wait for them is. Run that code "
            "in this process to profile it."
        )
        problems.info(message)


def is_housekeeping(thread: threading.Thread) -> bool:
    runs = getattr(thread, "_target", None) or type(thread)
    return isinstance(thread, threading._DummyThread) or _is_chore(runs)


def _is_chore(function: object) -> bool:
    """A model, or an operator such as `torch.mm`, is the user's work although torch defines it."""
    if isinstance(getattr(function, "__self__", function), import_torch().nn.Module):
        return False
    module = getattr(function, "__module__", None) or ""
    return module != "torch" and any(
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
