"""Turns raw Ascend data into tables with the vendor's tools, which work in place."""

import os
import shutil
import sys
from pathlib import Path

from asc_notebook.common.interrupts import breakable, uninterrupted
from asc_notebook.hardware.installation import find_msprof
from asc_notebook.record.ascend.parser_process import run_parser

OUTPUT = "ASCEND_PROFILER_OUTPUT"
CANN_OUTPUT = "mindstudio_profiler_output"
_PROGRAM = Path(__file__).with_name("analyse_main.py")
# The search path goes by arguments. As PYTHONPATH it would reach msprof's own `python3`, which may
# be of another version and crash on our standard library.
_RUN_PROGRAM = """
import runpy, sys
sys.path[:] = sys.argv[3:]
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@uninterrupted
def parse_with_torch_npu(capture: Path) -> list[str]:
    """Return what it printed. Neither that, its status nor its `analyse.done` proves success."""
    _make_private(capture)
    command = [sys.executable, "-c", _RUN_PROGRAM, str(_PROGRAM), str(capture), *_search_path()]
    try:
        printed = breakable(run_parser)(command, capture, _environment())
    except BaseException:
        # Half of the output would pass for a parsed capture.
        for output in (capture / OUTPUT, *(run / CANN_OUTPUT for run in cann_runs(capture))):
            shutil.rmtree(output, ignore_errors=True)
        raise
    if has_trace(capture):
        _close_host_trace(capture / OUTPUT / "trace_view.json")
    return printed


def parse_with_msprof(run: Path) -> list[str]:
    _make_private(run)
    command = [find_msprof() or "msprof", "--export=on", f"--output={run}"]
    return run_parser(command, run, _environment())


def cann_runs(capture: Path) -> list[Path]:
    return sorted(path for path in capture.glob("PROF_*") if path.is_dir())


def has_trace(capture: Path) -> bool:
    return (capture / OUTPUT / "trace_view.json").is_file()


def has_kernels(capture: Path) -> bool:
    return (capture / OUTPUT / "kernel_details.csv").is_file()


def _close_host_trace(trace: Path) -> None:
    """The host's events are written first, and left open for the device's, which may never come."""
    with trace.open("r+b") as file:
        file.seek(max(trace.stat().st_size - 1, 0))
        if file.read() == b"}":
            file.write(b"]")


def _make_private(folder: Path) -> None:
    """The tools refuse data that others may write, as a loose umask or a copy leaves it."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o700 if path.is_dir() else 0o600)


def _search_path() -> list[str]:
    """The same torch_npu as ours, but none of the user's files that might shadow a module."""
    own_folders = (Path.cwd(), Path(sys.argv[0] if sys.argv else "").absolute().parent)
    folders = [Path(entry).absolute() for entry in sys.path]
    return [str(f) for f in folders if f not in own_folders or (f / "torch_npu").is_dir()]


def _environment() -> dict[str, str]:
    # A rank other than 0 prints no warnings.
    environment = {name: value for name, value in os.environ.items() if name != "RANK"}
    # torch_npu looks for msprof on PATH, and msprof for python3.
    fallbacks = [
        str(Path(program).parent) for program in (find_msprof(), sys.executable) if program
    ]
    environment["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), *fallbacks])
    return environment
