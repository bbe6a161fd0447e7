"""Runs the user's script in this process."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from asc_notebook.common.errors import OptionError
from asc_notebook.common.messages import prose, tr
from asc_notebook.record.lines.sources import OwnFiles


def check_script(script: str) -> None:
    """Raise OptionError unless the file exists and is valid Python."""
    path = Path(script)
    if not path.is_file():
        missing = tr("There is no script {script}.").format(script=script)
        hint = tr("Leave `python` out.") if path.name.startswith("python") else None
        raise OptionError(prose(missing, hint, tr("Other programs need --msprof")))
    try:
        compile(path.read_bytes(), script, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, OSError) as error:
        message = tr("{script} cannot be run as Python: {error}")
        raise OptionError(message.format(script=script, error=error)) from None


def run_script(script: str, arguments: Sequence[str]) -> None:
    """Run it as `python script arguments` would. `sys.exit(0)` is not an error."""
    path = Path(script).absolute()
    before = sys.argv, sys.path[:]
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise
    finally:
        sys.argv, sys.path[:] = before


def users_frames(error: BaseException, script: Path | None = None) -> TracebackType | None:
    """The traceback from where it enters the user's code. None if it never does."""
    frames, is_own = error.__traceback__, OwnFiles(())
    if script:
        is_own[str(script)] = True
    while frames and not is_own[frames.tb_frame.f_code.co_filename]:
        frames = frames.tb_next
    return frames
