"""Runs a vendor's parser in a process of its own, with progress and a time limit."""

import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.common.progress import progress_bar
from asc_notebook.hardware.installation import find_msprof

LIMIT_VARIABLE = "ASC_NOTEBOOK_PARSE_SECONDS"
_DEFAULT_LIMIT_S = 1800
_POLL_S = 0.1
_MOST_BYTES = 2**20


def time_limit_s() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT_S
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    message = tr("{variable} must be a positive number of seconds, not {text!r}.")
    raise RecordingError(message.format(variable=LIMIT_VARIABLE, text=text))


def run_parser(command: list[str], folder: Path) -> list[str]:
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
