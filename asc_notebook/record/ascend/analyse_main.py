"""The program that runs torch_npu's parser on the capture named second on its command line.

It needs a process of its own: the parser forks, changes the start method and takes over SIGINT.
Our package may not be importable there, so this file must not import it.
"""

import importlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_run = subprocess.run
# This is as long as three of the parser's polls for msprof's output.
_LINGER_S = 0.3
# msprof exits with 0 after most failures of its exporter, and only prints this.
_EXPORT_FAILED = "An exception has occurred in process"
_CAUSE = re.compile(r"(?:\[ERROR\] (?:\[MSVP\] \[\d+\] \S+ )?|^(?=\w*Error: ))(.+)", re.MULTILINE)


def _run_watching_msprof(command: Any, *arguments: Any, **options: Any) -> Any:
    """Stands in for `subprocess.run`, and looks after the parser's calls of `msprof --export`."""
    finished = _run(command, *arguments, **options)
    if not isinstance(command, list) or "--export=on" not in command:
        return finished
    text = "\n".join(os.fsdecode(part or b"") for part in (finished.stdout, finished.stderr))
    if finished.returncode or _EXPORT_FAILED in text:
        # The parser would throw msprof's own words away.
        for line in _CAUSE.findall(text)[:2] or text.strip().splitlines()[-1:]:
            print(f"\n[ERROR] msprof: {line}")
        return finished
    # The parser polls for msprof's first CSV file, and drops the device's side of the capture if
    # its other tasks end before the poll sees one. A small capture can lose that race.
    output = Path(command[-1].removeprefix("--output="), "mindstudio_profiler_output")
    if output.is_dir() and not any(output.glob("*.csv")):
        (output / "no_tables.csv").touch(0o600)
    time.sleep(_LINGER_S)
    return finished


def _end_with_parent() -> None:
    """Kill our process group once standard input closes, as it does if the parent is killed."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _write_no_database() -> None:
    """With a recent CANN the parser would also fill databases, which takes long and is not read."""
    with suppress(ImportError, AttributeError):
        module = "torch_npu.profiler.analysis.prof_common_func._cann_package_manager"
        importlib.import_module(module).CannPackageManager.SUPPORT_DEFAULT_EXPORT_DB = False


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import torch  # noqa: F401
    from torch_npu.profiler.profiler import analyse

    subprocess.run = _run_watching_msprof  # type: ignore[assignment]
    _write_no_database()
    analyse(sys.argv[2], max_process_number=1)
