"""msprof's `PROF_*` folders: several devices, slices, repeated exports and raw data."""

import shutil

import pytest

import asc_notebook as an
from tests.support.captures import messages, read_rows, write_rows
from tests.support.synthetic.job import MIB, US
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend

SECOND_DEVICE_US = [200, 50, 350, 100, 30] * 2


@pytest.mark.parametrize("write", [ascend.msprof_text, ascend.msprof_database])
def test_one_of_two_devices(tmp_path, write):
    profile = an.load(write(tmp_path, paper_job(0), paper_job(1)), device=1)
    assert profile.info["device"] == 1
    assert (profile.kernels.duration_ns / US).tolist() == SECOND_DEVICE_US
    assert (profile.counters.name == "AI Core Freq").sum() == 2
    assert profile.allocations.size_bytes.sum() == 14.25 * MIB
    assert messages(profile, "warning") == ""


def test_one_of_two_devices_in_2023_from_its_timelines_alone(tmp_path):
    capture = ascend.msprof_2023(tmp_path, paper_job(0), paper_job(1), summary=False)
    kernels = an.load(capture, device=1).kernels
    assert (kernels.duration_ns / US).tolist() == SECOND_DEVICE_US
    assert kernels.step.tolist() == [7] * 5 + [8] * 5
    with pytest.raises(an.CaptureError, match="device"):
        an.load(capture, device=2)


def test_the_slices_of_the_newest_export_are_joined_and_a_missing_one_is_named(written, tmp_path):
    (whole,) = written("msprof").rglob("op_summary_*.csv")
    rows, output = read_rows(whole), tmp_path / "PROF_1" / ascend.MSPROF_OUTPUT
    output.mkdir(parents=True)
    shutil.copy(whole, output)
    write_rows(output / "op_summary_slice_0_20250110080001.csv", rows[:3])
    # Slices are written in parallel, so this one may be a second older.
    write_rows(output / "op_summary_slice_2_20250110080000.csv", rows[8:])
    profile = an.load(output.parent)
    assert (profile.kernels.duration_ns / US).tolist() == [200, 50, 300, 250, 30]
    assert "exported more than once" in messages(profile, "info")
    assert "are missing" in messages(profile, "warning")


def test_raw_data_asks_to_be_exported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "PROF_1" / "device_0" / "data").mkdir(parents=True)
    with pytest.raises(an.CaptureError, match="msprof --export=on --output="):
        an.load(tmp_path / "PROF_1")
