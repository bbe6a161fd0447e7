"""The threads that a running profiler covers, besides the one that started it.

A thread can join or leave the profiler only by itself. So each member has a profile function, which
makes it leave at its next call. The profiler must not stop while a member is inside an operator.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType

from asc_notebook.record.backend import is_profiling
from asc_notebook.record.lines.frames import keep_variables
from asc_notebook.record.machine_speed import scheduler_times
from asc_notebook.record.patches.compile_guard import keep_uncompiled, uncompiled
from asc_notebook.record.torch_import import import_torch

# An operator that waits for its helper threads does not sleep for this long.
_ASLEEP_S = 0.05
_POLL_S = 0.002
_LONGEST_WAIT_S = 60


class Member:
    """One thread's part in a recording. Create it on that thread."""

    def __init__(self, undo: Callable[[], None], on_call: Callable[[], None] | None = None) -> None:
        """`undo` takes the thread out of the profiler. Until then, `on_call` gets each call."""
        self._undo, self._on_call = uncompiled(undo), on_call
        self.name, self._id = threading.current_thread().name, threading.get_native_id()
        self.must_leave = self.has_left = False
        self._is_hooked, self._ran_ns, self._ran_at = True, -1, 0.0
        keep_uncompiled(Member._notice)
        sys.setprofile(self._notice)

    def leave(self) -> None:
        # The end of a backward pass restores the thread's state, which would revive the profiler.
        if not (self.has_left or _is_in_backward()):
            self.unhook()
            try:
                self._undo()
            finally:
                self.has_left = True

    def unhook(self) -> None:
        self._is_hooked = False
        if sys.getprofile() == self._notice:
            sys.setprofile(None)

    def is_out_of_the_way(self) -> bool:
        """Whether it has left, or sleeps. A thread that wakes leaves before its next operator."""
        if self.has_left:
            return True
        try:
            state = Path(f"/proc/self/task/{self._id}/stat").read_bytes().rpartition(b") ")[2]
        except OSError:
            return True
        ran_ns, now = scheduler_times(self._id)[0], time.monotonic()
        if ran_ns != self._ran_ns or not state.startswith(b"S"):
            self._ran_ns, self._ran_at = ran_ns, now
        return now - self._ran_at >= _ASLEEP_S

    def _notice(self, frame: FrameType, event: str, argument: object) -> None:
        # The outermost frame of a thread returns when the thread ends.
        if self.must_leave or (event == "return" and _is_outermost(frame)):
            self.leave()
        elif self._on_call:
            self._on_call()
        if not self._is_hooked:
            keep_variables(frame)


def _is_outermost(frame: FrameType) -> bool:
    return frame.f_code is threading.Thread._bootstrap.__code__  # type: ignore[attr-defined]


def _is_in_backward() -> bool:
    return bool(import_torch()._C._current_graph_task_id() != -1)


class JoinedThreads:
    """The other threads of one run of the profiler."""

    def __init__(self, enter: Callable[[ExitStack], None]) -> None:
        """`enter` puts the calling thread under the profiler, and notes how to undo that."""
        self._enter, self._process = uncompiled(enter), os.getpid()
        self._lock, self._own = threading.RLock(), threading.local()
        self._all: list[Member] = []
        self.are_dismissed = False
        # By the ids that the operating system gives to threads. Python's are soon used again.
        self.joined: set[int] = set()

    def has_this_thread(self) -> bool:
        return not self.are_dismissed and hasattr(self._own, "member")

    def join(self) -> bool:
        """Make this thread a member if it can be one. Return whether it has just become one."""
        # A forked process may have inherited the lock from a thread that held it.
        if self.are_dismissed or os.getpid() != self._process or hasattr(self._own, "member"):
            return False
        if sys.getprofile() is not None or is_profiling() or _is_in_backward():
            return False
        with self._lock, ExitStack() as undo:
            if self.are_dismissed:
                return False
            self._enter(undo)
            self._own.member = Member(undo.pop_all().close)
            self._all.append(self._own.member)
            self.joined.add(threading.get_native_id())
        return True

    def add(self, member: Member) -> None:
        self._all.append(member)

    def dismiss(self) -> None:
        """Let no more threads join, and make each member leave at its next call."""
        with self._lock:
            self.are_dismissed = True
        for member in list(self._all):
            member.must_leave = True

    def leave(self) -> None:
        if own := getattr(self._own, "member", None):
            own.leave()

    def wait(self) -> list[str]:
        """Wait for the dismissed members' operators to end. Return the names of any that run on."""
        deadline = time.monotonic() + _LONGEST_WAIT_S
        while busy := [member.name for member in self._all if not member.is_out_of_the_way()]:
            if time.monotonic() > deadline:
                break
            time.sleep(_POLL_S)
        self._all.clear()
        return busy
