"""Tells the lines on which a thread slept from those on which it computed."""

import selectors
import socket
import sys
import threading
import time
from collections import Counter
from operator import sub
from typing import Any, NamedTuple

from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.tables.recording_notes import WAIT, Place

# Asking the system costs as much as a traced line, so it is asked only this often.
_READ_EVERY_NS = 1_000_000
_MOST_LINES = 50
_NEARLY_NO_CPU = 0.1
# Queues, futures, events, event loops and clients all sleep in these functions.
WAITING_FILES = frozenset(module.__file__ for module in (threading, selectors, socket))
WAITING_FUNCTIONS = frozenset({"wait", "join", "select", "accept", "readinto"})


class _Usage(NamedTuple):
    """The operating system's running totals for this thread."""

    cpu_ns: int
    # How often the thread gave up its processor, and how often that was taken from it.
    sleeps: int
    preemptions: int = 0
    # The processor time of the child processes that have ended.
    children_seconds: float = 0


if sys.platform == "linux":
    import resource

    def _usage() -> _Usage:
        own = resource.getrusage(resource.RUSAGE_THREAD)
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return _Usage(time.thread_time_ns(), own.ru_nvcsw, own.ru_nivcsw, sum(children[:2]))
else:
    # Other systems keep no such counts for a thread, so any time off the processor is a wait.
    def _usage() -> _Usage:
        return _Usage(time.thread_time_ns(), sleeps=time.perf_counter_ns())


class Waits:
    def __init__(self) -> None:
        self._waited_ns: Counter[int] = Counter()
        self._ran_process: set[int] = set()
        self._usage = _usage()
        keep_uncompiled(Waits.leave, _usage, _Usage.__new__)

    def leave(self, place: int, stay_ns: int) -> int:
        """Note the stay that ends now. Return how many nanoseconds the next call may wait."""
        before, self._usage = self._usage, _usage()
        if stay_ns >= _READ_EVERY_NS:
            cpu_ns, sleeps, preemptions, children_seconds = map(sub, self._usage, before)
            # On a busy machine, a thread that computes is also off the processor for long.
            if sleeps > preemptions or (sleeps and cpu_ns < _NEARLY_NO_CPU * stay_ns):
                self._waited_ns[place] += max(stay_ns - cpu_ns, 0)
                if children_seconds:
                    self._ran_process.add(place)
        return _READ_EVERY_NS


def by_line(threads: list[Waits], places: list[Place]) -> list[dict[str, Any]]:
    """The rows of `info["waits"]`. A line's places, one for each call stack, are summed."""
    waited_ns: Counter[str] = Counter()
    ran_process = set()
    for waits in threads:
        for at, time_ns in list(waits._waited_ns.items()):
            place = places[at]
            while place.function == WAIT:
                place = places[place.outer]
            if place.file:
                waited_ns[line := f"{place.file}:{place.line}"] += time_ns
                if at in waits._ran_process:
                    ran_process.add(line)
    return [
        {"line": line, "waited_ns": time_ns, "for_process": line in ran_process}
        for line, time_ns in waited_ns.most_common(_MOST_LINES)
    ]
