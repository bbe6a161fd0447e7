import subprocess
import sys
import tempfile
import threading

import pytest
import torch

import asc_notebook as an
from asc_notebook.record import recorder
from asc_notebook.record.patches import budget
from tests.support.captures import messages


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_cpu_profile_says_so_and_has_no_device_figures():
    with an.profile(device="cpu") as run:
        torch.ones(64, 32) @ torch.ones(32, 8)
    profile = run.profile
    assert (profile.info["backend"], profile.info["device"]) == ("cpu", None)
    assert profile.kernels.empty
    assert profile.summary()[["compute_us", "idle_us", "utilization"]].isna().all()
    assert profile.ops.device_ns.isna().all()
    assert profile.ops.set_index("name").input_shapes["aten::mm"] == "64,32;32,8"
    assert profile.top().total_us.sum() == pytest.approx(profile.ops.self_ns.sum() / 1000)
    assert profile.summary().peak_allocated_bytes == 4 * (64 * 32 + 32 * 8 + 64 * 8)
    assert not profile.events.name.str.contains("asc_notebook").any()


def test_memory_counts_from_the_start_of_each_recording():
    with an.profile():
        older = torch.empty(1000)
    with an.profile() as run:
        del older
        kept = torch.empty(10)
    assert run.profile.memory.allocated_bytes.tolist() == [0, kept.nbytes]
    blocks = run.profile.allocations
    assert blocks.size_bytes.tolist() == [4000, 40]
    assert blocks.start_ns.isna().tolist() == blocks.end_ns.notna().tolist() == [True, False]


def test_range_names_stay_as_typed(tmp_path):
    names = ['say "hi"', "前向", "C:\\data\\new", "two\nlines", "</script>", "x" * 5000, ""]
    with an.profile(keep_raw=tmp_path) as run:
        for name in names:
            with torch.profiler.record_function(name) as typed:
                assert typed.name == name
    assert run.profile.ops.name.tolist() == names
    assert an.load(tmp_path).ops.name.tolist() == names


def test_kept_raw_data_loads_as_the_same_profile(tmp_path, temporary):
    with an.profile(skip=1, keep_raw=tmp_path / "new" / "folder") as run:
        for _ in range(3):
            torch.ones(2).neg()
            an.step()
    loaded = an.load(tmp_path / "new")
    assert loaded.ops.equals(run.profile.ops)
    assert loaded.steps.step.tolist() == [1, 2]
    assert not list(temporary.glob("asc_notebook*"))


def test_options_that_are_off_are_named():
    with an.profile(shapes=False, memory=False, lines=False) as run:
        torch.ones(2)
    for option in ("--no-shapes", "--no-memory", "--no-lines"):
        assert option in messages(run.profile)
    assert "--no-shapes" in run.profile.top("shape").name[0]
    assert "--no-lines" in run.profile.top("line").name[0]


def test_an_error_keeps_the_partial_profile_and_undoes_every_patch():
    def patched():
        ranges = torch.profiler.record_function
        return ranges.__enter__, ranges.__exit__, threading.Thread.start, sys.gettrace()

    before = patched()
    with pytest.raises(ZeroDivisionError), an.profile() as run:
        torch.ones(2).neg()
        1 / 0  # noqa: B018
    assert "aten::neg" in set(run.profile.ops.name)
    assert "ZeroDivisionError" in messages(run.profile, "warning")
    assert patched() == before
    assert not torch.autograd._profiler_enabled()


def test_a_failed_export_does_not_bury_the_error(monkeypatch, capsys):
    def full_disk(self, path):
        raise OSError("No space left on device")

    monkeypatch.setattr(torch.profiler.profile, "export_chrome_trace", full_disk)
    with pytest.raises(KeyError), an.profile():
        raise KeyError
    assert "No space left" in capsys.readouterr().err
    with pytest.raises(an.RecordingError, match="No space left"), an.profile():
        pass


def test_a_torch_that_cannot_count_its_calls_still_records(monkeypatch):
    for module in (budget, recorder):
        monkeypatch.setattr(module, "can_count", lambda: False)
    with an.profile(max_ops=1) as run:
        torch.ones(2).neg()
    assert "aten::neg" in set(run.profile.ops.name)
    assert "--max-ops is not kept" in messages(run.profile, "info")


def test_another_profiler_is_refused_and_left_intact(temporary):
    with torch.profiler.profile() as other:
        with pytest.raises(an.RecordingError, match="Another profiler"), an.profile(skip=1):
            pytest.fail("the block ran")
        torch.ones(2).neg()
    assert "aten::neg" in {event.name for event in other.events()}
    assert not list(temporary.glob("asc_notebook*"))


def test_nested_recordings_are_refused():
    with an.profile() as outer:
        with pytest.raises(an.RecordingError, match="cannot be nested"), an.profile():
            pytest.fail("the block ran")
        torch.ones(2).neg()
    assert "aten::neg" in set(outer.profile.ops.name)


def test_work_in_a_subprocess_is_explained():
    with an.profile() as run:
        subprocess.run([sys.executable, "-c", "pass"], check=True)
    assert "subprocess" in messages(run.profile)
    assert "profile is empty" in messages(run.profile, "warning")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "device must be"),
        ({"steps": 0}, "steps must be"),
        ({"skip": 1.5}, "skip must be"),
        ({"level": 3}, "level must be"),
        ({"metrics": "Pipes"}, "metrics must be one of PipeUtilization"),
        ({"level": 0, "metrics": "Memory"}, "need level 1"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        an.profile(**options)


def test_there_is_no_profile_inside_the_block():
    with an.profile() as run, pytest.raises(an.RecordingError, match="until"):
        run.profile  # noqa: B018
