"""The files of every release still open. Mend the reader, never the files."""

import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.store.npuprof import FORMAT_VERSION
from asc_notebook.tables.digest import SUMMARY_VERSION
from asc_notebook.tables.exported import TRACE_KEY, TRACE_VERSION
from asc_notebook.views.core.view import MIME_TYPE, PAYLOAD_VERSION
from tests.release.content import (
    GROUPINGS,
    KEPT,
    baseline_content,
    compared_content,
    differences,
    profile_content,
)
from tests.support.command import runner
from tests.support.requirements import ROOT

LATEST = KEPT / an.__version__


def read_json(file):
    return json.loads(file.read_bytes())


def kept_content(saved):
    return read_json(saved.with_suffix(".content.json"))


@pytest.fixture(
    params=sorted(KEPT.glob("*/*.npuprof")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def saved(request):
    return request.param


def test_the_formats_of_this_release_are_kept():
    advice = "Raise __version__ if need be, and run `python -m tests.release.keep`."
    assert LATEST.is_dir(), advice
    with zipfile.ZipFile(LATEST / "cpu.npuprof") as archive:
        manifest = json.loads(archive.read("npuprof.json"))
    (output,) = read_json(LATEST / "cpu.ipynb")["cells"][1]["outputs"]
    kept = (
        manifest["format_version"],
        read_json(LATEST / "cpu.json")["format_version"],
        read_json(LATEST / "synthetic.trace.json")[TRACE_KEY]["format_version"],
        output["data"][MIME_TYPE]["version"],
    )
    assert kept == (FORMAT_VERSION, SUMMARY_VERSION, TRACE_VERSION, PAYLOAD_VERSION), advice


def test_between_them_the_kept_profiles_fill_every_column():
    has_value = {}
    for file in LATEST.rglob("*.npuprof"):
        for table, content in kept_content(file)["profile"]["tables"].items():
            for name, column in content["columns"].items():
                known = any(value is not None for value in column["values"])
                has_value[table, name] = has_value.get((table, name)) or known
    assert has_value
    assert [column for column, known in has_value.items() if not known] == []


def each_kept(*patterns):
    files = sorted(file for pattern in patterns for file in KEPT.glob(pattern))
    return pytest.mark.parametrize("file", files, ids=lambda file: str(file.relative_to(KEPT)))


@each_kept("**/*.npuprof")
def test_a_profile_opens_whole(file):
    assert differences(kept_content(file)["profile"], profile_content(an.load(file))) == []


@each_kept("*/others/job.json", "*/others/kernel.json")
def test_the_file_of_a_job_or_a_kernel_opens_whole(file):
    assert differences(kept_content(file), compared_content(file)) == []


def test_the_newer_analyses_work_on_a_device_profile_of_the_first_release():
    """Steps 1 to 3 each have a product of 201 to 203 µs, a cast of 80 and an all-reduce of 400."""
    profile = an.load(KEPT / "0.1.0" / "synthetic.npuprof")
    by_category = profile.top(by="category").set_index("name").total_us
    assert by_category.to_dict() == {"communication": 1200, "matmul": 606, "layout": 240}
    assert profile.summary()["tflop_per_s"] > 0
    assert len(profile.select(step=2).kernels) == 3
    # The cast starts 220 µs after the product does.
    between = profile.gaps().query("before == 'MatMulV2' and after == 'Cast'")
    assert between.sort_values("step").duration_ns.tolist() == [19_000, 18_000, 17_000]
    assert profile.critical_path(step=2).duration_ns.sum() == 920_000
    assert profile.what_if(1).step_us == pytest.approx(920)


def test_the_newer_analyses_work_on_a_cpu_recording_of_the_first_release():
    """Its cell sleeps for 2 ms on line 4, in each of two steps."""
    profile = an.load(KEPT / "0.1.0" / "cpu.npuprof")
    total = profile.top(by="op").total_us.sum()
    for by in ("category", "phase"):
        assert profile.top(by=by).total_us.sum() == pytest.approx(total)
    assert {"forward", "backward"} <= set(profile.top(by="phase").name)
    assert "aten::addmm" not in set(profile.select(phase="backward").ops.name)
    path = profile.critical_path()
    assert path.duration_ns[path.line == 4].sum() >= 2_000_000
    assert -1 < profile.what_if(2, op="aten::addmm").change < 0


def test_a_profile_still_shows_its_card(saved):
    profile = an.load(saved)
    card = profile._repr_mimebundle_()
    assert profile.top().name[0] in card["text/plain"]
    assert card[MIME_TYPE]["panels"]


def test_a_summary_opens_whole(saved):
    found = baseline_content(saved.with_suffix(".json"))
    assert differences(kept_content(saved)["baseline"], found) == []


def test_a_summary_shows_no_change_against_its_own_profile(saved):
    result = an.compare(saved.with_suffix(".json"), saved)
    assert result.change == 0
    assert result.verdict not in ("slower", "faster")
    changes = pd.concat(table for by in GROUPINGS if len(table := result.top(by)))
    assert changes.filter(like="change_us").abs().max().max() < 0.001


def test_a_summary_is_the_baseline_of_the_gate(saved, tmp_path, monkeypatch, capfd):
    command = runner(tmp_path, monkeypatch, capfd)
    data = an.load(saved)._data
    longer = data.steps.assign(duration_ns=data.steps.duration_ns * 2)
    slower = an.Profile(replace(data, steps=longer)).save(tmp_path / "slower.npuprof")
    gate = ("compare", "--json", "--baseline", saved.with_suffix(".json"), "--current")
    outcomes = [command(*gate, current) for current in (saved, slower)]
    assert [outcome.status for outcome in outcomes] == [0, 1]
    assert json.loads(outcomes[1].out)["change"] == pytest.approx(1)


def key_paths(value, path=""):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    items = value.items() if isinstance(value, dict) else ()
    return {path, *(found for key, item in items for found in key_paths(item, f"{path}/{key}"))}


def test_a_new_summary_has_every_key_of_a_kept_one(saved, tmp_path):
    """Users' scripts read summaries too."""
    new = read_json(an.load(saved).export(tmp_path / "new.json"))
    assert key_paths(read_json(saved.with_suffix(".json"))) - key_paths(new) == set()


@pytest.mark.parametrize(
    "trace", sorted(KEPT.glob("*/synthetic.trace.json")), ids=lambda file: file.parent.name
)
def test_an_exported_trace_opens_with_its_spans_steps_and_launches(trace):
    kept = kept_content(trace.with_name("synthetic.npuprof"))["profile"]["tables"]
    profile, timed = an.load(trace), ["start_ns", "duration_ns"]
    wanted = {"ops": ["name", *timed], "kernels": ["name", "op", *timed], "steps": ["step", *timed]}
    found = profile_content(profile)["tables"]
    for table, names in wanted.items():
        columns = {name: kept[table]["columns"][name] for name in names}
        assert differences(columns, found[table]["columns"], table) == []


def test_kept_files_are_never_written_again():
    before = {file: file.read_bytes() for file in LATEST.rglob("*.*")}
    command = [sys.executable, "-m", "tests.release.keep"]
    refused = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "is kept for good" in refused.stderr
    assert {file: file.read_bytes() for file in LATEST.rglob("*.*")} == before
