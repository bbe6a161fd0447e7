"""Turns raw Ascend data into tables with the vendor's tools, which work in place."""

import shutil
import sys
from pathlib import Path

from asc_notebook.common.interrupts import breakable, uninterrupted
from asc_notebook.hardware.installation import find_msprof
from asc_notebook.record.ascend.parser_process import run_parser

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
        printed = breakable(run_parser)(command, capture)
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
    return run_parser(command, run)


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
