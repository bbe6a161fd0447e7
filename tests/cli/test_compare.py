import json
import re
import shutil

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, OUTPUT, edit_trace
from tests.support.command import asc_notebook
from tests.support.synthetic.runs import Run, steady


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sides")
    an.load(steady(500).write(folder / "old.trace")).export(folder / "old.json")
    an.load(steady(700).write(folder / "new.trace")).save(folder / "new.npuprof")
    return folder


@pytest.fixture
def gate(command, sides, tmp_path):
    shutil.copytree(sides, tmp_path, dirs_exist_ok=True)
    return lambda baseline, current, *more: command(
        "compare", "--baseline", baseline, "--current", current, *more
    )


@pytest.mark.slow
def test_the_three_exit_statuses(gate):
    assert gate("new.npuprof", "old.json").status == 0
    # Only a real process shows that a status which the command returns reaches the shell.
    slower = asc_notebook("compare", "--baseline", "old.json", "--current", "new.npuprof")
    assert slower.returncode == 1
    for text in ("FAILED", "+20.0%", "95% interval", "The largest part is aten::mm, +200 µs"):
        assert text in slower.stdout
    missing = gate("old.json", "absent")
    assert (missing.status, missing.out, missing.err.count("\n")) == (2, "", 1)
    assert "--current" in missing.err


@pytest.mark.parametrize(
    ("threshold", "status"),
    [("19.9%", 1), ("20%", 0), ("0.2", 0), ("0", 1), ("5", 2), ("-5%", 2), ("nan", 2), ("", 2)],
)
def test_thresholds(gate, threshold, status):
    assert gate("old.json", "new.trace", "--threshold", threshold).status == status


def test_an_uncertain_regression_fails_too(gate, tmp_path):
    Run().step(("aten::mm", 1500)).write(tmp_path / "one.trace")
    status, out, _ = gate("old.json", "one.trace")
    assert status == 1
    assert "noise is unknown" in out


def test_json_markdown_and_files(gate, tmp_path):
    steady(extra=[("a|b <img src=x> @all", 200)]).write(tmp_path / "odd.trace")
    outputs = [word for name in ("r.md", "r.html", "r.csv", "new/r.json") for word in ("-o", name)]
    status, out, _ = gate("old.json", "odd.trace", "--json", *outputs)
    document = json.loads(out)
    assert (status, document["passed"], document["threshold"]) == (1, False, 0.05)
    assert json.loads((tmp_path / "new/r.json").read_text()) == document
    page = gate("old.json", "odd.trace", "--markdown").out
    assert page == (tmp_path / "r.md").read_text()
    unpadded = re.sub(" +", " ", page)
    assert "| a\\|b \\<img src=x\\> @\u200ball (new) | – | 200 µs | +200 µs | 100% |" in unpadded


def test_unusable_input_never_passes(gate, tmp_path):
    (tmp_path / "empty.json").touch()
    (tmp_path / "other.json").write_text('{"steps": 3}')
    Run().step(python=100).write(tmp_path / "idle.trace")
    for current in ("", "empty.json", "other.json", "idle.trace"):
        assert gate("old.json", current)[:2] == (2, ""), current
    before = (tmp_path / "old.json").read_bytes()
    assert gate("old.json", "new.trace", "-o", "old.json").status == 2
    assert (tmp_path / "old.json").read_bytes() == before


def test_a_capture_that_lost_its_device_side_never_passes(gate, captures, copy_of):
    blind = copy_of()
    for table in (blind / OUTPUT).glob("*.csv"):
        table.unlink()
    edit_trace(blind, lambda events: [e for e in events if e.get("cat") == "cpu_op"])
    status, out, err = gate(captures / ALEXNET, blind)
    assert (status, out) == (2, "")
    assert "no NPU kernels" in err
