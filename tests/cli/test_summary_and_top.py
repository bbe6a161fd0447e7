import json
import subprocess
import sys

import pytest

from tests.support.captures import ALEXNET, FORWARD
from tests.support.command import asc_notebook
from tests.support.synthetic.traces import AscendTrace


def test_summary(captures):
    text = asc_notebook("summary", captures / ALEXNET).stdout
    for expected in ("NPU 0", "Communication-bound", "Compute 8.87 ms", "hcom_allReduce_"):
        assert expected in text
    figures = json.loads(asc_notebook("summary", captures / FORWARD, "--json", "--step", 3).stdout)
    assert (figures["steps"], figures["compute_us"]) == (1, 35.64)
    assert figures["peak_allocated_bytes"] is None
    assert "profile_memory" in figures["problems"][0]["message"]


def test_top(captures):
    result = asc_notebook("top", captures / FORWARD, "--json", "-n", 1)
    (row,) = json.loads(result.stdout)
    assert (row["name"], row["count"], row["total_us"]) == ("MatMulV2", 20, 136.5)
    assert "aten::gelu" in asc_notebook("top", captures / FORWARD, "--by", "op").stdout


def test_names_cannot_drive_the_terminal(tmp_path):
    trace = AscendTrace()
    trace.kernel("前向\x1b[2J", 0, 10)
    assert "前向\\x1b[2J" in asc_notebook("top", trace.write(tmp_path)).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["summary", "nowhere"], "nowhere does not exist"),
        (["summary"], "Missing argument"),
        (["top", ".", "--by", "colour"], "'colour' is not one of"),
        (["top", ".", "--step", "4"], "no step 4"),
        (["top", ".", "--rank", "4"], "no rank 4"),
        (["top", ".", "--limit", "size=4"], "--limit takes"),
        (["top", ".", "--limit", "4"], "For fewer rows, use -n"),
        (["top", ".", "--device", "npu:3"], "nothing for device 3"),
        (["top", ".", "--device", "cpu"], "such as 0 or npu:0"),
        (["sumary"], "No such command"),
    ],
)
def test_unusable_input_is_one_message_and_status_2(tmp_path, arguments, message):
    trace = AscendTrace()
    trace.kernel("k", 0, 10)
    result = asc_notebook(*arguments, cwd=trace.write(tmp_path))
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line


def test_loading_imports_neither_torch_nor_bokeh(tmp_path):
    trace = AscendTrace()
    trace.kernel("k", 0, 10)
    code = "import sys, asc_notebook as an; an.load('.').top(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=trace.write(tmp_path))
    assert not {b"torch", b"bokeh", b"IPython"} & set(modules.split())
