"""Turns raw Ascend data into tables with the vendor's parsers, which work in place.

Each runs in a process of its own, with progress and a time limit.
"""

import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import breakable, uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.common.progress import progress_bar
from asc_notebook.hardware.installation import find_msprof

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
