"""Runs the user's script or module in this process."""

import importlib.util
import runpy
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from importlib.machinery import PathFinder
from pathlib import Path
from types import TracebackType

from asc_notebook.common.errors import OptionError
from asc_notebook.common.messages import prose, tr
from asc_notebook.record.lines.sources import OwnFiles
from asc_notebook.record.options import RecordOptions


@dataclass(frozen=True)
class Script:
    """What follows `python` or `python -m` on a command line."""

    name: str
    arguments: tuple[str, ...] = ()
    is_module: bool = False

    @property
    def stem(self) -> str:
        return self.name if self.is_module else Path(self.name).stem

    @property
    def path(self) -> Path | None:
        return None if self.is_module else Path(self.name).absolute()

    def check(self) -> None:
        """Raise OptionError unless it exists. A file must also be valid Python."""
        if any("\0" in word for word in (self.name, *self.arguments)):
            raise OptionError(tr("A script's name and arguments cannot hold a null character"))
        if self.is_module:
            _check_module(self.name)
        else:
            _check_file(self.name)

    def with_own_lines(self, options: RecordOptions) -> RecordOptions:
        """A module that is run counts as the user's code, even where it is installed."""
        if self.is_module and options.lines:
            return replace(options, include=(*options.include, self.name))
        return options

    def run(self) -> None:
        """Run it as Python would. `sys.exit(0)` is not an error."""
        before, path = (sys.argv, sys.path[:]), self.path
        sys.argv = [self.name, *self.arguments]
        sys.path.insert(0, str(path.resolve().parent if path else Path.cwd()))
        try:
            if path:
                runpy.run_path(str(path), run_name="__main__")
            else:
                runpy.run_module(self.name, run_name="__main__", alter_sys=True)
        except SystemExit as leaving:
            if leaving.code not in (None, 0):
                raise
        except ImportError as error:
            if path or error.name or users_frames(error):
                raise
            # This is runpy's own refusal, as of a package without `__main__`.
            raise OptionError(str(error)) from None
        finally:
            sys.argv, sys.path[:] = before


def _check_file(script: str) -> None:
    path = Path(script)
    if not path.is_file():
        raise OptionError(_no_script(script))
    try:
        compile(path.read_bytes(), script, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, OSError) as error:
        message = tr("{script} cannot be run as Python: {error}")
        raise OptionError(message.format(script=script, error=error)) from None


def _no_script(script: str) -> str:
    path = Path(script)
    is_launcher = path.name.startswith(("python", "torchrun")) and path.suffix != ".py"
    if not is_launcher and (near := _nearest_script(path)):
        message = tr("There is no script {script}. The nearest name is {near}")
        return message.format(script=script, near=near)
    if path.suffix == ".py":
        message = tr("There is no script {script}. The current folder is {folder}")
        return message.format(script=script, folder=Path.cwd())
    missing = tr("There is no script {script}.").format(script=script)
    hint = tr("Leave `{program}` out.").format(program=path.name) if is_launcher else None
    return prose(missing, hint, tr("Other programs need `asc-notebook run --msprof`"))


def _nearest_script(path: Path) -> Path | None:
    with suppress(OSError):
        beside = {file.stem: file for file in path.parent.glob("*.py") if file.is_file()}
        for stem in get_close_matches(path.stem, beside, 1):
            return beside[stem]
    return None


def _check_module(name: str) -> None:
    """Only the outermost package is looked for, since looking inside would run its code."""
    parts = name.split(".")
    if not all(map(str.isidentifier, parts)) or name.endswith(".py") or name == "__main__":
        message = tr("-m takes a module's import name, such as package.train, not {name!r}")
        raise OptionError(message.format(name=name))
    importlib.invalidate_caches()
    is_here = parts[0] in sys.modules or PathFinder.find_spec(parts[0], [str(Path.cwd())])
    if not (is_here or importlib.util.find_spec(parts[0])):
        message = tr("There is no module {name}, neither in {folder} nor installed")
        raise OptionError(message.format(name=parts[0], folder=Path.cwd()))


def own_frames(error: BaseException, script: Path | None = None) -> Iterator[TracebackType]:
    """Yield the traceback's entries that are in the user's code, outermost first."""
    frames, is_own = error.__traceback__, OwnFiles(())
    if script:
        is_own[str(script)] = True
    while frames:
        if is_own[frames.tb_frame.f_code.co_filename]:
            yield frames
        frames = frames.tb_next


def users_frames(error: BaseException, script: Path | None = None) -> TracebackType | None:
    """The traceback from where it enters the user's code. None if it never does."""
    return next(own_frames(error, script), None)
