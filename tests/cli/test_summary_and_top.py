import json
import subprocess
import sys

import pytest

from tests.support.captures import ALEXNET, FORWARD
from tests.support.synthetic.language_model import LanguageModel
from tests.support.synthetic.layered import served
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
        (["top", ".", "--fold"], "go with by='module'"),
        (["top", ".", "--kind", "decode"], "kind 'decode' matches no step"),
        (["summary", ".", "--peak-tflops", "0"], "peak_tflops"),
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


def test_top_by_category_has_rates_and_says_what_they_rest_on(command, tmp_path):
    model = LanguageModel()
    model.matmul(1000, 500, 1000)
    file = model.write(tmp_path)
    # 2 × 1000 × 500 × 1000 operations in 10 µs.
    text = command("top", file, "--by", "category", "--peak-tflops", 400).out
    assert text.splitlines()[2].split()[-3:] == ["100", "TFLOP/s", "25%"]
    result = command("top", file, "--by", "category", "--json")
    assert json.loads(result.out)[0]["mfu"] is None
    assert "--peak-tflops" in result.err
    figures = json.loads(command("summary", file, "--peak-tflops", 400, "--json").out)
    assert figures["mfu"] == pytest.approx(0.25)
    assert "MFU 25%" in command("summary", file, "--peak-tflops", 400).out


def test_top_by_layer_of_one_kind_marks_a_slow_layer(command, tmp_path):
    served(tmp_path, extra_us={5: 90})
    lines = command("top", tmp_path, "--by", "layer", "--kind", "decode", "-n", 2).out.splitlines()
    assert lines[2].split()[:5] == ["layer", "5", "30", "570", "µs"]
    assert lines[2].endswith("1.90× (slow)")


def test_the_module_tree_of_a_phase(command, captures):
    options = ("--by", "module", "--depth", 3, "--fold", "--phase", "forward", "--json")
    rows = json.loads(command("top", captures / ALEXNET, *options).out)
    assert {row["name"]: row["count"] for row in rows}["Sequential_0.Conv2d_*"] == 5 * 4
