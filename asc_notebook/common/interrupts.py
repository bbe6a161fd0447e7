"""Decides where Ctrl-C, or Jupyter's stop button, may take effect.

Functions are marked, and the innermost marked one on the stack decides. The handler reads the stack
because a flag could not be raised in time: an interrupt may land on a function's first instruction.
An interrupt that was held back is passed on as soon as no marked function objects.
"""

import signal
import sys
import threading
from collections.abc import Callable
from enum import Enum, auto
from functools import wraps
from traceback import walk_stack
from types import FrameType
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Handler = Callable[[int, FrameType | None], Any]

# Breaking off an import, a context manager or a destructor would leave a broken state behind.
_FRAGILE = frozenset({"_find_and_load", "__enter__", "__exit__", "__del__"})
# The modules whose code runs inside the trace function.
_TRACER = ("asc_notebook.record.lines", "asc_notebook.record.patches.line_tracer")


class _Section(Enum):
    UNINTERRUPTED = auto()
    POSTPONING = auto()
    PATIENT = auto()
    BREAKABLE = auto()
    USERS_CODE = auto()


# The handler that a held interrupt was meant for.
_waiting: Handler | None = None


def uninterrupted(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make interrupts wait until the function ends. The other marks work only inside this one."""
    return _marked(function, _Section.UNINTERRUPTED)


def postponing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a callback whose errors Python drops. An interrupt waits for the next marked call."""
    return _marked(function, _Section.POSTPONING)


def patient(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark work that should be short. Only a second interrupt breaks it off."""
    return _marked(function, _Section.PATIENT)


def breakable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark long work. A new interrupt breaks it off, but an earlier one goes on waiting."""
    return _marked(function, _Section.BREAKABLE)


def users_code(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark the user's code. Interrupts reach it as usual, and a waiting one prevents its start."""
    return _marked(function, _Section.USERS_CODE)


def is_waiting() -> bool:
    """Whether an interrupt is being held back for this thread."""
    return _waiting is not None and _on_main_thread()


def pass_on() -> None:
    """Let a held interrupt take effect now."""
    __tracebackhide__ = True
    if is_waiting() and (handler := _take_waiting()):
        handler(signal.SIGINT, sys._getframe(1))


def is_sheltered(frame: FrameType | None) -> bool:
    """Whether the frame runs our own marked work, and not the user's code."""
    return _innermost(frame)[0].get("kind", _Section.USERS_CODE) is not _Section.USERS_CODE


def drop_own_frames(error: BaseException | None) -> None:
    """Make an interrupt's traceback end where the user's code was, and not in our callbacks."""
    if not isinstance(error, KeyboardInterrupt):
        return
    last, entry = None, error.__traceback__
    while entry and not _module_of(entry.tb_frame).startswith(_TRACER):
        last = last if _module_of(entry.tb_frame) == __name__ else entry
        entry = entry.tb_next
    if last:
        last.tb_next = None


class Guard:
    """Handles SIGINT while it is claimed. It holds an interrupt, or calls the earlier handler."""

    def __init__(self, earlier: Handler) -> None:
        self._earlier, self._claims = earlier, 0
        # The frame and the line of a `with` statement whose `__exit__` must not be skipped.
        self.statement: tuple[FrameType, int] | None = None

    @classmethod
    def claim(cls) -> "Guard | None":
        """Install a guard, or share the one that is installed.

        Return None where no interrupt can be raised: off the main thread, or if SIGINT has no
        Python handler.
        """
        current = signal.getsignal(signal.SIGINT)
        if not (_on_main_thread() and callable(current)):
            return None
        guard = current if isinstance(current, Guard) else cls(current)
        guard._claims += 1
        if guard is not current:
            signal.signal(signal.SIGINT, guard)
        return guard

    def release(self) -> None:
        self._claims -= 1
        # A handler that the user's code has set meanwhile keeps its place.
        is_in_charge = signal.getsignal(signal.SIGINT) is self
        if is_in_charge and not self._claims and _on_main_thread():
            signal.signal(signal.SIGINT, self._earlier)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        global _waiting
        if self._holds(frame):
            _waiting = _waiting or self._earlier
        else:
            _waiting = None
            self._earlier(number, frame)

    def _holds(self, frame: FrameType | None) -> bool:
        """Whether an interrupt that lands in this frame must wait."""
        mark, inside = _innermost(frame)
        kind = mark.get("kind", _Section.USERS_CODE)
        if kind is _Section.USERS_CODE:
            # An error from a trace function, just before `__exit__` is called, would skip it.
            return any(
                _module_of(inner).startswith(_TRACER)
                and (caller := inner.f_back) is not None
                and self.statement == (caller, caller.f_lineno)
                for inner in inside
            )
        if kind in (_Section.UNINTERRUPTED, _Section.POSTPONING):
            return True
        # While one interrupt unwinds the marked call, another must not break off its clean-up.
        handled = sys.exc_info()[1]
        is_leaving = isinstance(handled, KeyboardInterrupt) and id(handled) != mark.get("handled")
        is_fragile = any(inner.f_code.co_name in _FRAGILE for inner in inside)
        return is_leaving or is_fragile or (kind is _Section.PATIENT and _waiting is None)


def _marked(function: Callable[Arguments, Result], kind: _Section) -> Callable[Arguments, Result]:
    # `_innermost` reads `kind`, `handled` and `is_over` from this function's frame.
    @wraps(function)
    def marked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        __tracebackhide__ = True
        handled = id(sys.exc_info()[1])  # noqa: F841
        guard = Guard.claim() if kind is _Section.UNINTERRUPTED else None
        was_interrupted = False
        try:
            if _waiting and kind is _Section.USERS_CODE:
                pass_on()
            return function(*args, **kwargs)
        except KeyboardInterrupt as interrupt:
            was_interrupted = True
            drop_own_frames(interrupt)
            raise
        finally:
            try:
                if guard:
                    guard.release()
            finally:
                is_over = True  # noqa: F841
                if _waiting and kind is not _Section.POSTPONING:
                    _settle(was_interrupted)

    return marked


_MARKED = _marked(id, _Section.USERS_CODE).__code__


def _settle(was_interrupted: bool) -> None:
    """After a marked call, pass a held interrupt on, or drop it if one is already on its way."""
    __tracebackhide__ = True
    if not _on_main_thread() or is_sheltered(sys._getframe()):
        return
    if was_interrupted:
        _take_waiting()
    pass_on()


def _take_waiting() -> Handler | None:
    global _waiting
    handler, _waiting = _waiting, None
    return handler


def _innermost(frame: FrameType | None) -> tuple[dict[str, Any], list[FrameType]]:
    """The variables of the innermost marked call, if any, and the frames that run inside it."""
    inside: list[FrameType] = []
    for outer, _ in walk_stack(frame) if frame else ():
        if outer.f_code is _MARKED and "is_over" not in outer.f_locals:
            return dict(outer.f_locals), inside
        inside.append(outer)
    return {}, inside


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident
