import json
import subprocess
import sys

import pytest

from tests.support.captures import ALEXNET, FORWARD
from tests.support.synthetic.traces import AscendTrace


def test_summary(command, captures):
    text = command("summary", captures / ALEXNET).out
    for expected in ("NPU 0", "Communication-bound", "Compute 8.87 ms", "hcom_allReduce_"):
        assert expected in text
    figures = json.loads(command("summary", captures / FORWARD, "--json", "--step", 3).out)
    assert (figures["steps"], figures["compute_us"]) == (1, 35.64)
    assert figures["peak_allocated_bytes"] is None
    assert "profile_memory" in figures["problems"][0]["message"]


def test_top(command, captures):
    result = command("top", captures / FORWARD, "--json", "-n", 1)
    (row,) = json.loads(result.out)
    assert (row["name"], row["count"], row["total_us"]) == ("MatMulV2", 20, 136.5)
    assert "aten::gelu" in command("top", captures / FORWARD, "--by", "op").out


def test_names_cannot_drive_the_terminal(command, tmp_path):
    trace = AscendTrace()
    trace.kernel("前向\x1b[2J", 0, 10)
    assert "前向\\x1b[2J" in command("top", trace.write(tmp_path)).out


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
def test_unusable_input_is_one_message_and_status_2(
    command, tmp_path, monkeypatch, arguments, message
):
    trace = AscendTrace()
    trace.kernel("k", 0, 10)
    monkeypatch.chdir(trace.write(tmp_path))
    result = command(*arguments)
    assert (result.status, result.out) == (2, "")
    (line,) = result.err.splitlines()
    assert message in line


@pytest.mark.slow
def test_loading_imports_neither_torch_nor_bokeh(tmp_path):
    trace = AscendTrace()
    trace.kernel("k", 0, 10)
    code = "import sys, asc_notebook as an; an.load('.').top(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=trace.write(tmp_path))
    assert not {b"torch", b"bokeh", b"IPython"} & set(modules.split())
