"""Keeps a rank's recording when the launcher terminates it, or its script calls `os._exit`."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any, NoReturn

import psutil

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import is_sheltered
from asc_notebook.common.messages import tr
from asc_notebook.record.patches import replaced
from asc_notebook.record.patches.compile_guard import keep_uncompiled
from asc_notebook.record.recorder import Recorder

TERMINATED = 128 + signal.SIGTERM
# After SIGTERM: when a script that has not ended counts as waiting for a peer, and when as stuck.
_WAITING_S, _STUCK_S = 2, 10
# A process whose recording cannot be saved must still obey in the end.
_LOST_S = 25
_POLL_S = 0.1
_DEVICE_WAIT_S = 5


class Terminated(KeyboardInterrupt):
    """Raised in the script at SIGTERM. As an interrupt, it passes `except Exception`."""


class EarlyEnd:
    """Enter `watching` on the main thread, and run the script through `run` inside it.

    `conclude` takes what ended the script, finishes the recording and delivers it. It is called
    only where the script cannot be left, and the process then ends.
    """

    def __init__(
        self, recorder: Recorder, conclude: Callable[[BaseException | None], None]
    ) -> None:
        self._recorder, self._conclude = recorder, conclude
        self._pid, self._exit = os.getpid(), os._exit
        self._main_thread, self._patches = threading.get_ident(), ExitStack()
        self._is_running = self._is_over = self._is_due = self._is_terminated = False
        # Whoever takes this finishes the recording.
        self._concluding = threading.Lock()
        keep_uncompiled(EarlyEnd._terminated)

    @contextmanager
    def watching(self) -> Iterator[None]:
        # Python runs no handler while a collective blocks, but it still writes to this pipe.
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        with self._patches as patches:
            patches.callback(os.close, wake)
            earlier = signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
            patches.callback(signal.set_wakeup_fd, earlier)
            handler = signal.signal(signal.SIGTERM, self._terminated)
            patches.callback(signal.signal, signal.SIGTERM, handler)
            patches.enter_context(replaced(os, "_exit", self._exiting))
            os.register_at_fork(after_in_child=self._forked)
            threading.Thread(target=self._watch, daemon=True).start()
            try:
                yield
            finally:
                self._is_over = True

    def run(self, script: Callable[[], object]) -> None:
        try:
            self._is_running = True
            script()
        except BaseException:
            self._is_running = False
            self._limit_device_waits()
            raise
        finally:
            self._is_running, self._is_over = False, True
            self._concluding.acquire()

    def _terminated(self, number: int, frame: FrameType | None) -> None:
        if not self._is_terminated:
            self._is_terminated = self._is_due = True
        if self._is_due and self._is_running and not is_sheltered(frame):
            self._is_due = False
            raise Terminated

    def _forked(self) -> None:
        """A pool ends its workers with SIGTERM, which must neither be caught nor count as ours."""
        if signal.getsignal(signal.SIGTERM) == self._terminated:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)

    def _exiting(self, status: int) -> NoReturn:
        if os.getpid() == self._pid and self._is_running:
            self._conclude_here(SystemExit(status) if status else None, status)
        self._exit(status)

    def _watch(self) -> None:
        while numbers := os.read(self._signals, 64):
            # A script with a handler of its own may need its peers, as to save a checkpoint.
            if signal.SIGTERM in numbers and signal.getsignal(signal.SIGTERM) == self._terminated:
                self._end_script()
                return
        os.close(self._signals)

    def _end_script(self) -> None:
        self._limit_device_waits()
        if self._has_ended_within(_WAITING_S):
            return
        _hang_up()
        # The script may have caught the first one.
        self._is_due = True
        if self._has_ended_within(_STUCK_S - _WAITING_S):
            return
        self._conclude_here(Terminated(), TERMINATED)
        if not self._has_ended_within(_LOST_S - _STUCK_S):
            self._exit(TERMINATED)

    def _has_ended_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._is_over and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            # The handler waits while our own code runs, so it is called again.
            if self._is_due and not self._is_over:
                signal.pthread_kill(self._main_thread, signal.SIGTERM)
        return self._is_over

    def _conclude_here(self, error: BaseException | None, status: int) -> None:
        """Deliver and exit. Return only if this thread cannot stop the profiler, or need not."""
        try:
            self._recorder.check_can_end()
        except RecordingError:
            return
        if not self._concluding.acquire(blocking=False):
            return
        try:
            self._is_running, self._is_over = False, True
            self._limit_device_waits()
            with self._recorder.target.made_current():
                self._conclude(error)
            sys.stdout.flush()
        finally:
            self._exit(status)

    def _limit_device_waits(self) -> None:
        """A device never finishes a collective whose peer is gone, and stopping waits for it."""
        target = self._recorder.target
        if target.index is None or hasattr(wait := target.runtime.synchronize, "is_limited"):
            return
        errors: list[Exception] = []
        waiters: list[threading.Thread] = []

        def waiting() -> None:
            try:
                wait(target.index)
            except Exception as error:
                errors.append(error)

        def limited(device: Any = None) -> None:
            if any(waiter.is_alive() for waiter in waiters):
                return
            waiters.append(threading.Thread(target=waiting, daemon=True))
            waiters[-1].start()
            waiters[-1].join(_DEVICE_WAIT_S)
            if waiters[-1].is_alive():
                message = tr("The device was stuck, so its last kernels may be missing.")
                self._recorder.problems.warning(message)
            elif errors:
                raise errors.pop()

        vars(limited)["is_limited"] = True
        self._patches.enter_context(replaced(target.runtime, "synchronize", limited))


def _hang_up() -> None:
    """Shut this process's connections, as its death would, so that waits for a peer fail."""
    with suppress(psutil.Error):
        for connection in psutil.Process().net_connections("tcp"):
            if connection.status == psutil.CONN_ESTABLISHED:
                with suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as copy:
                    copy.shutdown(socket.SHUT_RDWR)
