"""Turns raw Ascend data into tables with the vendor's parsers, which work in place.

Each runs in a process of its own, with progress and a time limit. A user's capture is parsed as a
temporary copy.
"""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import breakable, uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.common.progress import progress_bar
from asc_notebook.hardware.installation import find_msprof
from asc_notebook.record.ascend.vendor_errors import errors_in, quoted
from asc_notebook.record.torch_import import is_installed

LIMIT_VARIABLE = "ASC_NOTEBOOK_PARSE_SECONDS"
_DEFAULT_LIMIT_S = 1800
_POLL_S = 0.1
_MOST_BYTES = 2**20
OUTPUT = "ASCEND_PROFILER_OUTPUT"
TRACE = Path(OUTPUT, "trace_view.json")
CANN_OUTPUT = "mindstudio_profiler_output"
_PROGRAM = Path(__file__).with_name("analyse_main.py")
# The search path is passed as arguments. As PYTHONPATH it would reach msprof's own `python3`,
# which may be of another version and crash on our standard library.
_RUN_PROGRAM = """
import runpy, sys
sys.path[:] = sys.argv[3:]
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def can_parse(folder: Path) -> bool:
    """Whether torch_npu or msprof is installed, whichever this raw capture needs."""
    is_cann_run = not (folder / "FRAMEWORK").is_dir()
    has_cann_data = is_cann_run or bool(cann_runs(folder))
    return _suits_torch_npu(folder) or (has_cann_data and find_msprof() is not None)


@contextmanager
def parsed_copy(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yield the copy, however far parsing got, and what the tools said of any failure."""
    with tempfile.TemporaryDirectory(prefix="asc_notebook_") as temporary:
        # The tools accept few characters in a path, and know a run by its name.
        is_cann_run = not (cann_runs(folder) or (folder / "FRAMEWORK").is_dir())
        name = "PROF_000001_0_copy" if is_cann_run else "copy_ascend_pt"
        copy = Path(temporary).resolve() / name
        shutil.copytree(folder, copy, copy_function=_copy_file, ignore=_unwanted)
        printed = []
        if _suits_torch_npu(folder):
            _ask_for_all_tables(copy)
            printed += parse_with_torch_npu(copy)
        if not (copy / TRACE).is_file() and find_msprof():
            for run in [copy] if is_cann_run else cann_runs(copy):
                printed += parse_with_msprof(run)
        said = quoted(tr("The parser said: {quotes}"), errors_in(printed))
        yield copy, said.replace(str(copy), str(folder))


def _suits_torch_npu(folder: Path) -> bool:
    return (folder / "FRAMEWORK").is_dir() and is_installed("torch_npu")


def _copy_file(source: str, target: str) -> None:
    """Skip pipes, devices and broken links."""
    if Path(source).is_file():
        shutil.copyfile(source, target)


def _unwanted(folder: str, names: list[str]) -> list[str]:
    """The names not to copy: earlier output, and links to folders, which may lead anywhere."""
    paths = [Path(folder, name) for name in names]
    return [p.name for p in paths if p.name == OUTPUT or (p.is_symlink() and p.is_dir())]


def _ask_for_all_tables(copy: Path) -> None:
    """Rewrite the capture's settings, since older releases of the parser obey nothing else.

    The settings may ask for a database alone, or to delete CANN's tables, HBM bandwidth included.
    """
    for file in copy.glob("profiler_info*.json"):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            info = json.loads(file.read_bytes())
            info["config"]["experimental_config"] |= {
                "_data_simplification": False,
                "_export_type": "text",
            }
            file.write_text(json.dumps(info))


@uninterrupted
def parse_with_torch_npu(capture: Path) -> list[str]:
    """Return what the parser printed. Neither its status nor its `analyse.done` proves success."""
    command = [sys.executable, "-c", _RUN_PROGRAM, str(_PROGRAM), str(capture), *_search_path()]
    try:
        printed = breakable(_run_parser)(command, capture)
    except BaseException:
        # Half of the output would pass for a parsed capture.
        for output in (capture / OUTPUT, *(run / CANN_OUTPUT for run in cann_runs(capture))):
            shutil.rmtree(output, ignore_errors=True)
        raise
    if (capture / TRACE).is_file():
        _close_host_trace(capture / TRACE)
    return printed


def parse_with_msprof(run: Path) -> list[str]:
    command = [find_msprof() or "msprof", "--export=on", f"--output={run}"]
    return _run_parser(command, run)


def cann_runs(capture: Path) -> list[Path]:
    """The folders of CANN's own raw data inside a capture of torch_npu."""
    return sorted(path for path in capture.glob("PROF_*") if path.is_dir())


def _close_host_trace(trace: Path) -> None:
    """Close the JSON array. The parser leaves it open for device events, which may never come."""
    with trace.open("r+b") as file:
        file.seek(max(trace.stat().st_size - 1, 0))
        if file.read() == b"}":
            file.write(b"]")


def _search_path() -> list[str]:
    """Our search path, without the user's own folders, whose files might shadow a module."""
    own_folders = (Path.cwd(), Path(sys.argv[0] if sys.argv else "").absolute().parent)
    folders = [Path(entry).absolute() for entry in sys.path]
    return [str(f) for f in folders if f not in own_folders or (f / "torch_npu").is_dir()]


def time_limit_s() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT_S
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    message = tr("{variable} must be a positive number of seconds, not {text!r}.")
    raise RecordingError(message.format(variable=LIMIT_VARIABLE, text=text))


def _run_parser(command: list[str], folder: Path) -> list[str]:
    """Run the command on the raw data in the folder, and return the lines that it printed.

    However this ends, the parser and its workers have ended too.
    """
    # The tools refuse data that others may write, as a loose umask or a copy leaves it.
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o700 if path.is_dir() else 0o600)
    limit_s = time_limit_s()
    deadline = time.monotonic() + limit_s
    with tempfile.TemporaryFile() as log, progress_bar(tr("Parsing the NPU capture")) as bar:
        try:
            parser = subprocess.Popen(
                command,
                cwd=folder,
                env=_environment(),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            message = tr("{tool} cannot be run: {reason}.")
            raise RecordingError(message.format(tool=command[0], reason=error.strerror)) from None
        bar.mininterval = 1
        with parser:
            try:
                while (status := parser.poll()) is None and time.monotonic() <= deadline:
                    time.sleep(_POLL_S)
                    bar.update(0)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(parser.pid, signal.SIGKILL)
        log.seek(0)
        lines = log.read(_MOST_BYTES).decode(errors="replace").splitlines()
    if status is None:
        message = tr(
            "Parsing was stopped after {seconds:g} s. Record fewer steps, or allow more time with "
            "the variable {variable}."
        )
        raise RecordingError(message.format(seconds=limit_s, variable=LIMIT_VARIABLE))
    if status:
        # The vendor's prefix makes `errors_in` pick this line too.
        message = tr("{program} ended with status {status}")
        lines.append("[ERROR] " + message.format(program=Path(command[0]).name, status=status))
    return lines


def _environment() -> dict[str, str]:
    # A rank other than 0 prints no warnings.
    environment = {name: value for name, value in os.environ.items() if name != "RANK"}
    # torch_npu looks for msprof on PATH, and msprof for python3.
    fallbacks = [str(Path(tool).parent) for tool in (find_msprof(), sys.executable) if tool]
    environment["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), *fallbacks])
    return environment
