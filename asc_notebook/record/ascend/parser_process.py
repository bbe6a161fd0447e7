"""Runs a vendor's parser in a process of its own, with progress and a time limit."""

import math
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.common.progress import progress_bar

LIMIT_VARIABLE = "ASC_NOTEBOOK_PARSE_SECONDS"
_DEFAULT_LIMIT_S = 1800
_POLL_S = 0.1
_MOST_BYTES = 2**20


def time_limit_s() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT_S
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise RecordingError(
        tr("{limit_variable} must be a positive number of seconds, not {text!r}.").format(
            limit_variable=LIMIT_VARIABLE, text=text
        )
    )


def run_parser(command: list[str], folder: Path, environment: dict[str, str]) -> list[str]:
    """Return the lines that it printed.

    However this ends, the parser and its workers have ended too.
    """
    limit_s = time_limit_s()
    deadline = time.monotonic() + limit_s
    with tempfile.TemporaryFile() as log, progress_bar(tr("Parsing the NPU capture")) as bar:
        try:
            parser = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise RecordingError(
                tr("{command} cannot be run: {strerror}.").format(
                    command=command[0], strerror=error.strerror
                )
            ) from None
        bar.mininterval = 1
        with parser:
            try:
                while parser.poll() is None:
                    if time.monotonic() > deadline:
                        raise RecordingError(
                            tr(
                                "Parsing was stopped after {limit_s:g} s. Record fewer steps, or "
                                "allow more time with the variable {limit_variable}."
                            ).format(limit_s=limit_s, limit_variable=LIMIT_VARIABLE)
                        )
                    time.sleep(_POLL_S)
                    bar.update(0)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(parser.pid, signal.SIGKILL)
        log.seek(0)
        lines = log.read(_MOST_BYTES).decode(errors="replace").splitlines()
    if parser.returncode:
        lines.append(
            tr("[ERROR] {name} ended with status {returncode}").format(
                name=Path(command[0]).name, returncode=parser.returncode
            )
        )
    return lines
