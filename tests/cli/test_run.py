import json
import os
import re
import sys

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.record.target import Target
from asc_notebook.record.workloads.models import ModelWorkload
from tests.support import msprof

SCRIPT = """\
import os, sys, torch
from neighbour import SIZE
assert __name__ == "__main__"
print("arguments", sys.argv[1:])
os.chdir("..")
model = torch.nn.Linear(SIZE, SIZE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(4):
    model(torch.ones(SIZE)).sum().backward()
    optimizer.step()
if "raise" in sys.argv:
    raise KeyError("mine")
sys.exit(3 if "exit" in sys.argv else 0)
"""
FACTORIES = """\
import torch
def net(batch_size):
    return torch.nn.Linear(8, 4), torch.ones(batch_size, 8)
def step(batch_size, device):
    return lambda: torch.empty(batch_size, 2**20, device=device)
def broken(batch_size):
    return lambda: {}["mine"]
def bare(batch_size):
    return torch.nn.Linear(8, 4)
"""
CONFIG = """\
profiling:
  model: factories:net
  batch_size: 010
  num_iterations: 3
  warmup_iterations: 0
output:
  format: json
  path: results
visualization:
  plot_memory: false
"""
# It leaves a capture where msprof tells a program to, and then runs its arguments.
RECORDS = """\
#!{python}
import json, os, shutil, subprocess, sys
target = json.loads(os.environ["PROFILER_SAMPLECONFIG"])["result_dir"] + "/PROF_000001_0_A"
shutil.copytree({capture!r}, target, copy_function=shutil.copyfile)
subprocess.call(["chmod", "-R", "u+w", target])
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def cli(command, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(SCRIPT)
    (tmp_path / "code/neighbour.py").write_text("SIZE = 8")
    (tmp_path / "factories.py").write_text(FACTORIES)
    (tmp_path / "c.yaml").write_text(CONFIG)
    return command


def titles(report):
    return set(re.findall(r'"title":"([\w ]+)"', report.read_text()))


def test_a_script_runs_as_under_python(cli, tmp_path):
    status, out, err = cli(
        "run", "--skip", 1, "--gc", "--save", "p.npuprof", "code/train.py", "--steps", "a b"
    )
    assert status == 0, err
    assert "arguments ['--steps', 'a b']" in out
    profile = an.load(tmp_path / "p.npuprof")
    assert (list(profile.steps.step), profile.info["options"]["gc"]) == ([1, 2, 3], True)
    assert set(profile.ops.line[profile.ops.name == "aten::linear"]) == {9}
    assert {"Memory", "Graph", "Utilization"} <= titles(tmp_path / "train-profile.html")


def test_a_script_that_fails_before_any_operator_leaves_the_last_report(cli, tmp_path):
    (tmp_path / "strict.py").write_text("import argparse\nargparse.ArgumentParser().parse_args()")
    (tmp_path / "last.json").write_text("{}")
    outcome = cli("run", "-o", "last.json", "strict.py", "--typo")
    assert (outcome.status, outcome.out) == (2, "")
    assert "--typo" in outcome.err
    assert (tmp_path / "last.json").read_text() == "{}"


@pytest.mark.parametrize(("ending", "status"), [("exit", 3), ("raise", 1)])
def test_a_failing_script_keeps_its_status_and_its_profile(cli, tmp_path, ending, status):
    outcome = cli("run", "-o", "p.json", "code/train.py", ending)
    assert outcome.status == status
    assert ("KeyError: 'mine'" in outcome.err) == (ending == "raise")
    assert re.findall(r'File ".*/(.*)"', outcome.err) == ["train.py"] * (ending == "raise")
    assert json.loads((tmp_path / "p.json").read_text())["summary"]["steps"] == 4


@pytest.mark.slow
def test_resnet50_runs_and_writes_its_report(cli, tmp_path):
    status, out, _ = cli("run", "--model", "resnet50", "--steps", 1, "--warmup", 0, "--json")
    calls = {row["name"]: row.get("calls") for row in json.loads(out)["breakdown"]["outer_op"]}
    # 49 convolutions on the main path and 4 shortcuts.
    assert (status, calls["aten::conv2d"], calls["aten::linear"]) == (0, 53, 1)
    assert "Timeline" in titles(tmp_path / "resnet50-profile.html")


@pytest.mark.parametrize(
    ("model", "millions"),
    [("resnet18", 11.7), ("resnet50", 25.6), ("vit", 86.6), ("bert", 109.5), ("gpt", 124.4)],
)
def test_architectures_have_their_published_size(model, millions):
    import torch

    with torch.device("meta"):
        built, _ = ModelWorkload(model)._built_in(1)
    assert round(sum(weights.numel() for weights in built.parameters()) / 1e6, 1) == millions


def test_training_changes_the_weights_in_the_type_asked_for(cli):
    step = ModelWorkload("factories:net", train=True, dtype="bfloat16").build(2, Target("cpu"))
    with an.profile(device="cpu") as run:
        step()
    ops = run.profile.ops
    assert set(ops.phase.dropna()) == {"forward", "backward", "optimizer"}
    assert "BFloat16" in ops.input_types[ops.name == "aten::linear"].iloc[0]


@pytest.mark.slow
def test_flags_win_over_the_file_and_old_reports_stay(cli, tmp_path):
    def written(name):
        document = json.loads((tmp_path / "results" / name).read_text())
        return document["info"]["options"]["batch_size"], document["summary"]["steps"]

    assert cli("run", "--config", "c.yaml").status == 0
    assert cli("run", "--config", "c.yaml", "--batch-size", 2, "--steps", 1).status == 0
    assert written("factories-net-profile.json") == (10, 3)
    assert written("factories-net-profile-2.json") == (2, 1)
    cli("run", "--config", "c.yaml", "-o", "r.html", "--no-plot-compute-graph")
    assert titles(tmp_path / "r.html") & {"Memory", "Graph", "Utilization"} == {"Utilization"}


@pytest.mark.slow
def test_bench_goes_on_after_running_out_of_memory(cli, tmp_path):
    arguments = ("bench", "--models", "factories:step", "--repeat", 3)
    status, out, _ = cli(*arguments, "--batch-size", f"1,{2**35},2", "--format", "csv")
    table = pd.read_csv(tmp_path / "benchmark.csv")
    assert (status, list(table.status)) == (0, ["ok", "out of memory", "ok"])
    assert list(table.peak_bytes.dropna()) == [4 * 2**20, 8 * 2**20]
    assert "Best: model=factories:step" in out
    assert cli(*arguments, "--batch-size", 2**35).status == 2


@pytest.mark.slow
def test_bench_takes_the_same_file(cli, tmp_path):
    (row,) = json.loads(cli("bench", "--config", "c.yaml", "--json").out)["table"]
    assert (row["batch_size"], len(row["times_us"])) == (10, 3)
    assert row["items_per_s"] == pytest.approx(10e6 / sorted(row["times_us"])[1])
    cli("bench", "--config", "c.yaml", "-o", "without.html")
    cli("bench", "--config", "c.yaml", "-o", "with.html", "--plot-memory")
    assert titles(tmp_path / "with.html") - titles(tmp_path / "without.html") == {"Peak in a call"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "batch_size",
            "batchsize",
            "c.yaml: Object contains unknown field `batchsize` - at `$.prof",
        ),
        ("batch_size", "batchsize", "The keys are profiling.model, profiling.batch_size, "),
        ("output:", "extras:", "unknown field `extras`"),
        ("010", "many", "Expected `int | array | null`, got `str` - at `$.profiling.batch_size`"),
        ("010", "true", "got `bool` - at `$.profiling.batch_size`"),
        ("iterations: 3", "iterations: 0", "Expected `int` >= 1 - at `$.profiling.num_iterations`"),
        ("json", "pdf", "'pdf' - at `$.output.format`"),
        ("json", "pdf", "The formats are html, json, csv."),
        ("false", "'no'", "got `str` - at `$.visualization.plot_memory`"),
        (
            "warmup_iterations",
            "num_iterations",
            "line 5 is not valid YAML: num_iterations is given",
        ),
        ("results", "[", "not valid YAML"),
        ("results", "r.csv", "The format is json, but the path r.csv says otherwise"),
    ],
)
def test_faults_in_the_file_are_named(cli, tmp_path, old, new, message):
    (tmp_path / "c.yaml").write_text(CONFIG.replace(old, new))
    status, out, err = cli("run", "--config", "c.yaml")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "Give a script"),
        ("run absent.py", "no script absent.py"),
        ("run c.yaml", "cannot be run as Python"),
        ("run --config absent.yaml", "absent.yaml"),
        ("run --model resnet5", "Choose from resnet18"),
        ("run --model absent:f", "absent cannot be imported"),
        ("run --model factories:absent", "no function absent"),
        ("run --model factories:bare", "must return (model, inputs)"),
        ("run --model bert,gpt", "one model"),
        ("run --model bert --seq-len 513", "at most 512"),
        ("run --batch-size 2 code/train.py", "--batch-size has no effect"),
        ("run --msprof --no-lines -- true", "--no-lines has no effect with --msprof"),
        ("run --level 3 code/train.py", "level must be 0, 1 or 2"),
        ("run -o r.pdf code/train.py", "r.pdf"),
        ("run --skip 9 code/train.py", "Nothing was recorded"),
        ("bench", "--models"),
        ("bench --models bert --batch-size 1,x", "not 'x'"),
    ],
)
def test_bad_commands_exit_with_2(cli, arguments, message):
    status, _, err = cli(*arguments.split())
    assert status == 2
    assert message in err
    assert "Traceback" not in err


@pytest.mark.parametrize("words", ["run --model", "bench --models"])
def test_an_error_in_a_factory_shows_the_users_frames_alone(cli, words):
    status, _, err = cli(*words.split(), "factories:broken")
    assert status == 1
    assert re.findall(r'File ".*/(.*)", line (\d+)', err) == [("factories.py", "7")]
    assert "KeyError: 'mine'" in err


@pytest.fixture
def under_msprof(cli, tmp_path, captures, monkeypatch):
    programs = msprof.install(tmp_path / "cann")
    capture = str(captures / "msprof-cann852")
    (programs / "infer").write_text(RECORDS.format(python=sys.executable, capture=capture))
    (programs / "infer").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    return lambda *arguments: cli("run", "--msprof", *arguments)


def test_any_command_runs_under_msprof(under_msprof, tmp_path):
    command = ("--task-time", "on", "infer", "printf", "[%s]", "a  b;", "", "$HOME")
    status, out, err = under_msprof("--json", "--keep-raw", "raw", "--", *command)
    assert (status, json.loads(out)["top"]["type"][0]["total_us"]) == (0, 7.84)
    assert "[a  b;][][$HOME]" in err
    assert (tmp_path / "infer-profile.html").exists()
    assert len(an.load(tmp_path / "raw").kernels) == 1
    assert "absent is not a program" in under_msprof("--", "absent").err
    assert "Put `python` before it" in under_msprof("code/train.py").err


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (("infer", "sh", "-c", "exit 1"), 1),
        (("infer", "sh", "-c", "exit 4"), 4),
        (("infer", "sh", "-c", "kill -SEGV $$"), 139),
        (("--application=infer env absent",), 127),
        (("--application", "infer env absent", "ignored"), 127),
    ],
)
def test_a_program_that_fails_under_msprof_keeps_its_status(under_msprof, words, status):
    outcome = under_msprof("--json", "--", *words)
    assert outcome.status == status
    assert f"The program ended with status {status}" in outcome.err
    assert f"The program ended with status {status}" in str(json.loads(outcome.out)["problems"])


def test_a_program_that_records_nothing_under_msprof(under_msprof):
    status, _, err = under_msprof("--", "sh", "-c", "exit 9")
    assert (status, "status 9. It recorded nothing" in err) == (2, True)
