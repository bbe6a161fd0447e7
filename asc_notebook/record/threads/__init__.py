"""Records the threads other than the one that began the recording."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from traceback import walk_stack

from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.record.backend import Backend
from asc_notebook.record.patches.budget import can_count, counting
from asc_notebook.record.patches.line_tracer import Tracer
from asc_notebook.record.patches.other_threads import (
    inviting_threads,
    is_housekeeping,
    reporting_unseen_work,
)
from asc_notebook.record.threads.members import JoinedThreads, Member
from asc_notebook.record.threads.steps import ThreadSteps
from asc_notebook.tables.problems import Problems


class Threads:
    """The threads of one run of the profiler. Create it on the thread that has started that."""

    def __init__(
        self, backend: Backend, tracer: Tracer | None, steps: ThreadSteps, problems: Problems
    ) -> None:
        self._backend, self._tracer, self.steps, self._problems = backend, tracer, steps, problems
        self._can_join, self._counts = backend.can_cover_threads(), can_count()
        self._starter = threading.get_native_id()
        self.members = JoinedThreads(self._enter)
        # What the starting thread has set on itself, which no other thread can undo.
        self.on_starter = ExitStack()
        self._host: Member | None = None

    @contextmanager
    def invited(self, check_budget: Callable[[], None]) -> Iterator[None]:
        """The main thread is told of a spent budget by a signal. Others check it at each call."""
        if threading.current_thread() is not threading.main_thread() and not sys.getprofile():
            self._host = Member(partial(self._release, self.on_starter), check_budget)
        with ExitStack() as patches:
            joined = self.members.joined if self._can_join else None
            patches.enter_context(reporting_unseen_work(self._problems, joined))
            if self._can_join:
                patches.enter_context(inviting_threads(self._join))
            yield

    def covers(self) -> bool:
        """Whether this thread's steps count. It joins if it can, in the middle of its work."""
        if self.members.are_dismissed:
            # Later steps are still counted, to say how many were left out.
            return bool(self.members.joined) and not is_housekeeping(threading.current_thread())
        self._join(is_midway=True)
        return self.members.has_this_thread()

    def were_cut_short(self) -> bool:
        return self.members.are_dismissed and bool(self.members.joined)

    def can_take_over(self) -> bool:
        return self._can_join and self._host is not None

    def is_starter_away(self) -> bool:
        """Whether the starting thread has ended or sleeps, and so will not stop the profiler."""
        return self.can_take_over() and bool(self._host and self._host.is_out_of_the_way())

    def take_over(self) -> None:
        """Let this thread stop the profiler. The starting thread becomes a member like the rest."""
        assert self._host is not None
        self.members.leave()
        self.members.add(self._host)
        self._host, self._starter = None, threading.get_native_id()
        self.on_starter = ExitStack()
        self._backend.join()

    def release(self) -> None:
        """Take every other thread out of the profiler, and the tracing off this one."""
        if self._host:
            self._host.unhook()
        self.on_starter.close()
        self.members.dismiss()
        if names := self.members.wait():
            message = tr("The profiler was stopped in the middle of an operator of {threads}.")
            self._problems.warning(message.format(threads=listed(names, most=3)))
        if self._tracer:
            self._tracer.finish()

    def _release(self, on_starter: ExitStack) -> None:
        on_starter.close()
        if self._can_join:
            self._backend.leave()

    def _join(self, is_midway: bool = False) -> None:
        if not self._can_join or threading.get_native_id() == self._starter:
            return
        if self.members.has_this_thread() or is_housekeeping(threading.current_thread()):
            return
        if self.members.join():
            self.steps.thread_joined(is_midway)

    def _enter(self, undo: ExitStack) -> None:
        self._backend.join()
        undo.callback(self._backend.leave)
        if self._counts:
            undo.enter_context(counting())
        if self._tracer:
            tracer = self._tracer.for_this_thread()
            tracer.start([frame for frame, _ in walk_stack(sys._getframe())])
            undo.callback(tracer.uninstall)
