import ast
import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from asc_notebook.hardware import known_errors
from asc_notebook.record.options import METRIC_GROUPS
from tests.support.requirements import ROOT


@pytest.fixture(params=["2.7.1.post4", "2.1.0.post17"])
def package(request):
    return ROOT / ".cache/torch-npu" / request.param / "torch_npu"


def record(package, folder, **options):
    folder.mkdir()
    command = [sys.executable, "-m", "tests.npu.older_wheel", package, folder, json.dumps(options)]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def test_our_calls_are_accepted(package, tmp_path):
    outcome = record(package, tmp_path / "raw", level=2, metrics="Memory", l2_cache=True, gc=True)
    steps = ("init", "start", "stop", "finalize")
    assert outcome["calls"] == [f"_{step}_profiler" for step in steps]
    wanted = {"trace_level": "Level2", "metrics": "ACL_AICORE_MEMORY_BANDWIDTH"}
    assert outcome["settings"].items() >= {**wanted, "l2_cache": True, "msprof_tx": True}.items()
    assert [line for line in outcome["printed"] if "current state is RECORD" not in line] == []
    assert outcome["problems"] == []
    info = json.loads(next(tmp_path.glob("raw/*_ascend_pt/profiler_info.json")).read_text())
    settings = info["config"]["experimental_config"]
    assert (settings["_data_simplification"], settings["_gc_detect_threshold"]) == (False, 1)


def test_a_refused_path_is_explained(package, tmp_path):
    assert "Set TMPDIR" in record(package, tmp_path / "a (b)")["error"]
    assert not (ROOT / "export_only_prof_dir").exists()


def test_the_parser_and_the_metrics_have_the_names_that_we_use(package):
    def defined(file, name):
        tree = ast.parse((package / "profiler" / file).read_text())
        return next(node for node in tree.body if getattr(node, "name", None) == name)

    parameters = [parameter.arg for parameter in defined("profiler.py", "analyse").args.args]
    assert parameters == ["profiler_path", "max_process_number", "export_type"]
    groups = {node.targets[0].id for node in defined("experimental_config.py", "AiCMetrics").body}
    assert groups >= {*METRIC_GROUPS, "AiCoreNone"} - {"none"}


def test_error_codes_are_the_vendors():
    package = Path(importlib.util.find_spec("torch_npu").origin).parent
    header = next(package.rglob("NPUErrorCodes.h")).read_text()
    python = (package / "utils/_error_code.py").read_text()
    meanings = {int(code): text for code, text in re.findall(r'\{(\d+),\s*"([^"\\]*)', header)}
    timeout = re.search(r'timeout_exception = "error code is (\d+)', python)
    meanings[int(timeout[1])] = "timeout"
    topics = {
        "ran out of memory": "memory",
        "Another profiler": "profiling data collection task exists",
        "profiler's settings": "profiling configuration",
        "refused an operator": "parameter verification failed",
        "no NPU of that number": "invalid device id",
        "no NPU selected": "context",
        "cannot open the NPU": "soc version|start the device|driver",
        "kernel failed": "execution (failed|is abnormal)",
        "timed out": "time[sd]? ?out",
    }
    # The other two come from CANN's own headers.
    for code in {code for codes in known_errors._BY_CODES for code in codes} - {161001, 161002}:
        hint = known_errors.hint_for(f"NPU function error: call failed, error code is {code}")
        (meaning,) = (pattern for words, pattern in topics.items() if words in hint)
        assert re.search(meaning, meanings[code], re.I), code
