import numpy as np
import pytest

from asc_notebook.analysis.timeline import curves
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, FORWARD, OUTPUT, read_rows
from tests.support.synthetic.profiles import MIB, profile_of, spiked


def tracks_of(profile):
    return {track.name: track.curves for track in curves.utilization_tracks(profile._data)}


def test_a_spike_of_one_sample_is_in_every_window_at_its_own_time():
    profile = spiked()
    (track,) = curves.memory_tracks(profile._data)
    for reach in (10**9, 10**8, 10**6, 10**4, 100):
        for bins in (7, 900):
            time, value = track.curves["Allocated"].points(
                654_321_000 - reach // 3, 654_321_000 + reach, bins
            )
            assert (time[value.argmax()], value.max()) == (654_321_000, 500 * MIB)
            assert len(time) <= 3 * bins + 8
    assert (
        profile.memory_curve().figure.select_one({"name": "allocated"}).data["y"].max() == 500 * MIB
    )


def test_the_memory_curve_has_the_known_peak_and_the_axis_of_the_timeline(real):
    memory, timeline = real(ALEXNET).memory_curve().figure, real(ALEXNET).timeline().figure
    assert memory.select_one({"name": "allocated"}).data["y"].max() == 1_245_688_832
    assert (memory.x_range.start, memory.x_range.end) == (
        timeline.x_range.start,
        timeline.x_range.end,
    )


def test_shares_on_paper():
    kernels = {
        "name": ["a", "b", "c"],
        "start_ns": [0, 50, 300],
        "duration_ns": [100, 100, 100],
        "is_communication": [False, False, True],
        "aic_mac_ns": [80.0, 0.0, np.nan],
    }
    tracks = tracks_of(profile_of(kernels=kernels))
    # Four bins make one share.
    shares = {
        name: list(curve.points(0, 400, 16)[1][:4])
        for t in tracks.values()
        for name, curve in t.items()
    }
    assert shares == {
        "Compute": [1, 0.5, 0, 0],
        "Communication": [0, 0, 0, 1],
        "Cube": [0.8, 0, 0, 0],
    }


def test_utilization_adds_up_to_the_vendors_tables(real, captures):
    tracks, start, end = tracks_of(real(ALEXNET)), 700_000_000, 850_000_000

    def busy_us(curve):
        time, share = curve.points(start, end, 40_000)
        return (share[:-1] * np.diff(time)).sum() / 1000

    rows = read_rows(captures / ALEXNET / OUTPUT / "kernel_details.csv")
    cube_us = sum(
        float(row["aic_mac_time(us)"]) for row in rows if row["aic_mac_time(us)"] not in ("", "N/A")
    )
    assert busy_us(tracks["NPU busy"]["Compute"]) == pytest.approx(8873.756, rel=1e-3)
    assert busy_us(tracks["Cube and vector"]["Cube"]) == pytest.approx(cube_us, rel=1e-3)
    assert tracks["Clock"]["AI Core"].peak == 1800
    # Four stacks, each of which peaks at about 22,330 binary MB/s.
    assert tracks["HBM bandwidth"]["Read"].peak == pytest.approx(4 * 22_330 * 2**20 / 1e9, rel=0.01)


def test_what_is_missing_names_the_option_that_records_it(real):
    assert "profile_memory=True" in real(FORWARD).memory_curve().note
    assert "aic_metrics=PipeUtilization" in real(ALEXNET_LEVEL0).utilization().note
    assert "profile_memory=True" in real(FORWARD).graph_view(color="memory").note
