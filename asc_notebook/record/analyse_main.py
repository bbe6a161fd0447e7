"""The program that runs torch_npu's parser on the capture named last on its command line.

It needs a process of its own: the parser forks, changes the start method and takes over SIGINT.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

_run = subprocess.run
# Three of the parser's polls.
_LINGER_S = 0.3


def _run_watching_msprof(command: Any, *arguments: Any, **options: Any) -> Any:
    finished = _run(command, *arguments, **options)
    if not isinstance(command, list) or "--export=on" not in command:
        return finished
    if finished.returncode:
        # The parser would throw msprof's own words away.
        text = os.fsdecode(finished.stdout or b"") + os.fsdecode(finished.stderr or b"")
        lines = text.strip().splitlines()
        for line in [line for line in lines if "ERROR" in line][:2] or lines[-1:]:
            print(f"\n[ERROR] msprof: {line.replace('[ERROR]', '').strip()}")
        return finished
    # The parser polls for msprof's first CSV file, and drops the device's side of the capture if
    # its other tasks end before the poll sees one. A small capture can lose that race.
    output = Path(command[-1].removeprefix("--output="), "mindstudio_profiler_output")
    if output.is_dir() and not any(output.glob("*.csv")):
        (output / "no_tables.csv").touch(0o600)
    time.sleep(_LINGER_S)
    return finished


def _end_with_parent() -> None:
    """Standard input is a pipe, which closes even if the parent is killed."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import torch  # noqa: F401
    from torch_npu.profiler.profiler import analyse

    subprocess.run = _run_watching_msprof  # type: ignore[assignment]
    analyse(sys.argv[-1], max_process_number=1, export_type="text")
