"""An export replaces what a rerun wrote, and nothing else."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

import asc_notebook as an
from tests.support.captures import FORWARD, OUTPUT
from tests.support.exports import SUFFIXES
from tests.support.synthetic.traces import AscendTrace

KEPT = Path(__file__).parents[1] / "release/kept/0.1.0"


def capture(folder, kernel_ns):
    trace = AscendTrace()
    trace.op("ProfilerStep#1", 0, 100_000)
    trace.link(trace.op("aten::mm", 1000, 2000), trace.kernel("MatMul", 4000, kernel_ns))
    return trace.write(folder)


def kineto(file, name="aten::mm"):
    span = {"ph": "X", "cat": "cpu_op", "name": name, "pid": 1, "tid": 1, "ts": 10**15, "dur": 5}
    file.write_text(json.dumps({"schemaVersion": 1, "traceEvents": [span]}))
    return file


def write(profile, file, **options):
    return (profile.save if file.suffix == ".npuprof" else profile.export)(file, **options)


def assert_protected(profile, file, reason):
    before = file.read_bytes()
    with pytest.raises(FileExistsError, match=f"{reason}.*overwrite=True or --force"):
        write(profile, file)
    assert file.read_bytes() == before
    write(profile, file, overwrite=True)
    assert file.read_bytes() != before


def test_a_glob_of_traces_replaces_none_and_writes_nothing(tmp_path, command):
    first, second = kineto(tmp_path / "a.json"), kineto(tmp_path / "b.json", "aten::add")
    refused = command("export", first, "report.svg", second)
    assert refused.status == 2
    assert "b.json is part of a capture" in refused.err
    assert an.load(second).ops.name.tolist() == ["aten::add"]
    assert not (tmp_path / "report.svg").exists()
    assert command("export", first, second, "--force").status == 0
    assert json.loads(second.read_text())["format"] == "asc_notebook summary"


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("mine.csv", "Name,Start Time(us),Duration(us)\nAdd,1,2\n", "is part of a capture"),
        ("mine.trace.json", '[{"ph":"X","name":"a","ts":1,"dur":1}]', "is part of a capture"),
        ("results.csv", "\ufeffmodel,latency_us\r\na,1\r\n", "not written by asc_notebook"),
        ("config.json", '{"format": "bf16"}', "not written by asc_notebook"),
        ("index.html", "<!doctype html><p>My page</p>", "not written by asc_notebook"),
        ("logo.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>', "not written by asc_notebook"),
        ("renamed.npuprof", "PK, but not ours", "not written by asc_notebook"),
        ("broken.ipynb", '{"cells": [', "notebook with cells that no export wrote"),
    ],
)
def test_other_files_are_known_by_content(awkward, tmp_path, name, content, reason):
    (file := tmp_path / name).write_text(content, encoding="utf-8")
    assert_protected(awkward, file, reason)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".npuprof"])
def test_a_rerun_writes_again_and_an_empty_file_is_no_obstacle(tmp_path, suffix):
    (target := tmp_path / f"out{suffix}").touch()
    written = [
        write(an.load(capture(tmp_path / str(ns), ns)), target).read_bytes() for ns in (5000, 9000)
    ]
    assert written[0] != written[1]


@pytest.mark.parametrize("name", ["cpu.json", "synthetic.trace.json", "synthetic.npuprof"])
def test_a_rerun_replaces_what_the_first_release_wrote(tmp_path, name):
    target = Path(shutil.copyfile(KEPT / name, tmp_path / name))
    write(an.load(capture(tmp_path, 5000)), target)
    assert target.read_bytes() != (KEPT / name).read_bytes()


FIRST_RELEASE_CELLS = (
    "# Profile analysis\n\n"
    "The profile is the `.npuprof` file beside this notebook; keep the two together. Running the "
    "cells\nneeds `asc_notebook`, but neither PyTorch nor an NPU. Until you trust the notebook, "
    "the card below\nshows as a picture.",
    *("import asc_notebook as an\n\nprof = an.load('analysis.npuprof')", "prof"),
    *("## Per-step figures", "prof.summary()", "## What to change first", "prof.advice()"),
    *("## Time by operator", 'prof.top(by="op", n=15)'),
    *("## Time by module", 'prof.top(by="module", n=15)'),
    *("## Time by line", 'prof.top(by="line", n=15)'),
    "## Going further\n\n`prof.ops`, `prof.kernels` and the other tables are DataFrames.",
    "prof.steps.head(20)",
)


def test_a_notebook_is_the_users_once_it_has_a_cell_of_theirs(awkward, tmp_path):
    file = tmp_path / "analysis.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell("prof.export('analysis.ipynb')")]), file)
    assert_protected(awkward, file, "notebook with cells")
    # This is how release 0.1.0 left it, after a run to its end.
    cells = [new_code_cell(source) for source in (*FIRST_RELEASE_CELLS, "")]
    nbformat.write(new_notebook(cells=cells, metadata={"asc_notebook": {}}), file)
    notebook = nbformat.read(awkward.export(file), 4)
    notebook.cells[-1].source += "  # The third step is odd."
    nbformat.write(notebook, file)
    assert_protected(awkward, file, "notebook with cells")


@pytest.mark.parametrize("suffix", [".npuprof", ".trace.json"])
def test_a_profile_replaces_another_only_if_that_was_made_from_it(tmp_path, command, suffix):
    a, b, copy = (tmp_path / f"{stem}{suffix}" for stem in ("a", "b", "copy"))
    write(an.load(capture(tmp_path / "b", 7000)), b)
    for kernel_ns in (5000, 9000):
        write(an.load(capture(tmp_path / "a", kernel_ns)), a)
        assert command("export", a, copy, "--redact").status == 0
        assert an.load(copy).kernels.duration_ns.tolist() == [kernel_ns]
    refused = command("export", a, b)
    assert (refused.status, "was not made from" in refused.err) == (2, True)
    assert an.load(b).kernels.duration_ns.tolist() == [7000]
    assert_protected(an.load(b), copy, "was not made from")


def test_a_profile_is_not_replaced_by_one_rebuilt_from_its_trace(tmp_path):
    file = an.load(capture(tmp_path, 5000)).save(tmp_path / "run.npuprof")
    trace = an.load(file).export(tmp_path / "run.trace.json")
    assert_protected(an.load(trace), file, "was not made from")


def test_a_failed_cell_costs_neither_the_saved_file_nor_the_baseline(kernel):
    kernel.ok("%%npuprof good -q --repeat 5 --save good.npuprof\ny = x + 1")
    typo = kernel.run("%%npuprof good -q --vs good --save good.npuprof\ny = xx + 1")
    assert "NameError" in typo.traceback
    assert "good.npuprof stays as it is" in typo.stderr
    kernel.run("%%npuprof -q --skip 500 --save good.npuprof\ntrain()")
    kernel.ok("assert len(good.steps) == len(an.load('good.npuprof').steps) == 5")


@pytest.mark.parametrize(
    "line", ["npucheck model", "npuprof optimizer", "npumem x", "npubench model"]
)
def test_a_result_does_not_take_the_place_of_a_model(kernel, line):
    name = line.split()[1]
    kernel.ok(f"before, ran = {name}, False")
    assert "which the result would replace" in kernel.run(f"%%{line}\nran = model(x)").stderr
    kernel.ok(f"assert {name} is before and ran is False")


def test_a_notebook_and_a_profile_may_share_a_name(command):
    for _ in range(2):
        assert command("export", KEPT / "cpu.npuprof", "out.ipynb", "out.npuprof").status == 0


def test_a_recording_gives_way_to_a_recording_only(tmp_path):
    file = Path(shutil.copyfile(KEPT / "cpu.npuprof", tmp_path / "run.npuprof"))
    with an.profile(device="cpu", save=file):
        pass
    assert an.load(file).origin_ns != an.load(KEPT / "cpu.npuprof").origin_ns
    assert_protected(an.load(capture(tmp_path, 5000)), file, "holds a recording")


def test_a_profile_goes_back_into_its_own_file_only_whole(tmp_path):
    file = Path(shutil.copyfile(KEPT / "cpu.npuprof", tmp_path / "run.npuprof"))
    profile = an.load(an.load(file).save(file))
    with pytest.raises(FileExistsError, match="is the source"):
        profile.save(file, redact=True)
    assert_protected(profile.select(end_ns=0), file, "is the source")


@pytest.mark.slow
def test_other_results_and_commands_keep_the_same_rule(tmp_path, command):
    a, b = (capture(tmp_path / str(ns), ns) for ns in (5000, 5001))
    # Summaries are much quicker to read than the captures.
    old, new = (an.load(run).export(tmp_path / f"{run.parent.name}.json") for run in (a, b))
    commands = {
        ("compare", "--baseline", old, "--current", new): (".html", ".json", ".csv", ".md"),
        ("cluster", a.parent): (".html", ".json", ".csv"),
    }
    for arguments, suffixes in commands.items():
        for suffix in suffixes:
            (file := tmp_path / f"mine{suffix}").write_text("# My notes\n")
            assert command(*arguments, "-o", file).status == 2
            assert file.read_text() == "# My notes\n"
            assert command(*arguments, "-o", file, "--force").status == 0
            assert command(*arguments, "-o", file).status == 0


def test_memory_reports_and_benchmarks_keep_the_same_rule(kernel):
    kernel.ok("%%npumem\ny = torch.ones(4)")
    kernel.ok("%%npubench --repeat 3\ny = torch.ones(4)")
    for result in ("_npumem", "_npubench"):
        kernel.ok(f"""
import pathlib, pytest
pathlib.Path("mine.csv").write_text("my,own")
pytest.raises(FileExistsError, {result}.export, "mine.csv")
{result}.export("mine.csv", overwrite=True)
{result}.export("mine.csv")
""")


@pytest.mark.slow
def test_a_notebook_replaces_only_its_own_profile(awkward, tmp_path):
    kept = awkward.save(tmp_path / "run.npuprof")
    before = kept.read_bytes()
    for _ in range(2):
        an.load(kept).export(tmp_path / "run.ipynb", redact=True)
    assert kept.read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {
        "run.npuprof",
        "run-2.npuprof",
        "run.ipynb",
    }
    later = awkward.save(tmp_path / "run-2.npuprof").read_bytes()
    awkward.export(tmp_path / "run.ipynb")
    assert (tmp_path / "run-2.npuprof").read_bytes() == later
    assert (tmp_path / "run-3.npuprof").exists()


def test_a_capture_is_never_overwritten(copy_of, tmp_path):
    capture = copy_of(FORWARD)
    lone = tmp_path / "mine.json"
    shutil.copyfile(capture / OUTPUT / "trace_view.json", lone)
    (link := tmp_path / "link.json").symlink_to(lone)
    for source, target in (
        (capture, capture / OUTPUT / "trace_view.json"),
        (capture, capture / OUTPUT / "op_statistic.csv"),
        (capture, capture / "profiler_info.json"),
        (lone, lone),
        (lone, link),
    ):
        before = target.read_bytes()
        with pytest.raises(FileExistsError, match="part of a capture"):
            an.load(source).select(step=3).export(target, redact=True)
        assert target.read_bytes() == before


def test_a_failed_export_leaves_the_old_file(awkward, tmp_path, monkeypatch):
    (old := tmp_path / "flame.svg").write_text("old")
    monkeypatch.setattr("asc_notebook.export.flame_svg.heading", lambda data: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        awkward.export(old)
    assert ([*tmp_path.iterdir()], old.read_text()) == ([old], "old")
