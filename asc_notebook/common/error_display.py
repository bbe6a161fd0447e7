"""What IPython shows for an error that we raised on purpose: its message, and where it came."""

import traceback
from collections.abc import Iterator

from asc_notebook.common.messages import tr
from asc_notebook.common.own_code import is_own

_RED, _PLAIN = "\x1b[31m", "\x1b[0m"
_EXPORTED = ("CaptureError", "RecordingError")


def shown_lines(error: BaseException) -> list[str]:
    """The result of `_render_traceback_`, which IPython shows in place of a traceback."""
    from IPython.core.getipython import get_ipython

    shell = get_ipython()
    if shell and any(map(_is_from_users_code, _earlier(error))):
        lines: list[str] = shell.InteractiveTB.structured_traceback(
            type(error), error, error.__traceback__
        )
        return lines
    # A KeyError would put its message in quotes.
    message = error.args[0] if isinstance(error, KeyError) else error
    lines = [f"{_RED}{_public_name(error)}{_PLAIN}: {message}", *getattr(error, "__notes__", ())]
    for file, line in _users_lines(error)[-1:]:
        label = shell and shell.compile.format_code_name(file)
        place = " ".join(label) if label else file
        lines.append(tr("({place}, line {line})").format(place=place, line=line))
    return lines


def _public_name(error: BaseException) -> str:
    """The nearest class that a user can catch. Our other classes only steer our own code."""
    return next(
        kind.__name__
        for kind in type(error).__mro__
        if kind.__name__ in _EXPORTED or not kind.__module__.startswith("asc_notebook.")
    )


def _earlier(error: BaseException) -> Iterator[BaseException]:
    """The errors that a traceback would show above this one."""
    seen = {id(error)}
    while True:
        before = error.__cause__ if error.__suppress_context__ else error.__context__
        if before is None or id(before) in seen:
            return
        seen.add(id(before))
        yield (error := before)


def _is_from_users_code(error: BaseException) -> bool:
    """Such an error may be the real fault, so our message must not hide it."""
    return not hasattr(error, "_render_traceback_") and bool(_users_lines(error))


def _users_lines(error: BaseException) -> list[tuple[str, int]]:
    # In a checkout, our own files lie outside every folder of libraries.
    return [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_own(frame.f_code.co_filename)
        and frame.f_globals.get("__name__", "").partition(".")[0] != "asc_notebook"
    ]
