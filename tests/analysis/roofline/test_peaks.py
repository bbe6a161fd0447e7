"""The chip of a capture, and its peaks. Figures are from CANN's platform files and msopprof."""

import sqlite3
from contextlib import closing

import pytest

import asc_notebook as an
from asc_notebook.tables.recording_notes import NOTES_FILE
from tests.support.captures import OUTPUT
from tests.support.synthetic.timelines import Timeline, only

# 2 GFLOP and 6 MB in 100 µs, which is 20 TFLOP/s and 60 GB/s.
SQUARE = {
    **{"shapes": "1000,1000;1000,1000", "output": "1000,1000", "core": "AI_CORE"},
    **{"types": "FLOAT16;FLOAT16", "output_types": "FLOAT16"},
}


@pytest.fixture
def timeline(tmp_path):
    timeline = Timeline(tmp_path, step_us=None)
    timeline.kernel("MatMul", 0, 100, **SQUARE)
    return timeline


def peaks(profile, **given):
    table = profile.roofline(**given)
    shares = table.iloc[0]
    return [20 / shares.compute_share, 60 / shares.bandwidth_share], " ".join(table.attrs["notes"])


def about(*figures):
    return pytest.approx([float(figure) for figure in figures], abs=0.05, nan_ok=True)


@pytest.mark.parametrize(
    ("chip", "tflops", "gb_per_s", "says"),
    [
        ("Ascend910B1", 363.7, 1800, "from the Ascend910B1's rated 24 cores at 1,850 MHz"),
        ("Ascend910B2", 353.9, 1750, "from the vendor's table for the Ascend910B2"),
        ("Ascend910B3", 294.9, 1750, "uncertain: boards with the other type of memory have 1,300"),
        ("Ascend910B4", 245.8, 800, "uncertain: some run at 1,650 MHz"),
        ("Ascend910_9392", 363.7, 1800, "uncertain: the vendor's tools have no figure for an A3"),
        ("Ascend910_9382", 353.9, 1800, "354 TFLOP/s"),
        ("Ascend910_9372", 294.9, 1800, "295 TFLOP/s"),
        ("Ascend910_9362", 245.8, 1800, "246 TFLOP/s"),
        ("Ascend950PR_9599", 530.8, 1600, "1,600 GB/s"),
        ("Ascend950PR_9579", 378.5, 1600, "378 TFLOP/s"),
        ("Ascend310P3", 69.5, "nan", "peak bandwidth is unknown"),
        ("Ascend910B", "nan", "nan", "a family of chips, among them models of 246 to 364 TFLOP/s"),
        ("Ascend999", "nan", "nan", "peak rates are unknown"),
    ],
)
def test_a_named_chip_has_its_rated_peaks(timeline, chip, tflops, gb_per_s, says):
    figures, notes = peaks(timeline.load(chip=chip))
    assert figures == about(tflops, gb_per_s)
    assert says in notes


def test_the_captures_own_figures_come_before_the_tables(timeline):
    timeline.hardware(cube=24, mhz=1800)
    figures, notes = peaks(timeline.load(chip="Ascend910B4"))
    assert figures == about(353.9, 800)
    assert "from the capture's 24 cores at 1,800 MHz" in notes
    assert "this chip has 24 cores, and the table's 20" in notes


def test_the_users_figures_come_first(timeline):
    figures, notes = peaks(timeline.load(chip="Ascend910B3"), peak_gb_per_s=1000)
    assert figures == about(294.9, 1000)
    assert "1,000 GB/s, as given" in notes


@pytest.mark.parametrize(
    ("platform", "mhz", "chip", "gb_per_s"),
    [
        ("5", 1800, "Ascend910B", 1750),
        # A 910B4 and a 910_9362 both have these cores and this clock.
        ("5", 1500, "Ascend910B", "nan"),
        ("4", 1800, "Ascend310P", "nan"),
        ("99", 1800, None, "nan"),
    ],
)
def test_the_device_information_names_the_family(timeline, platform, mhz, chip, gb_per_s):
    timeline.hardware(cube=20, mhz=mhz, platform_version=platform)
    profile = timeline.load()
    figures, notes = peaks(profile)
    assert (profile.info["chip"], figures[1:]) == (chip, about(gb_per_s))
    assert ("inferred from the cores and clock" in notes) == (gb_per_s == 1750)


@pytest.mark.parametrize(
    "place",
    [f"{OUTPUT}/ascend_pytorch_profiler.db", "PROF_000001_1_A/msprof_20260101000000.db"],
)
@pytest.mark.parametrize(("name", "chip"), [("Ascend310P", "Ascend310P"), ("UNKNOWN", None)])
def test_a_database_beside_the_trace_names_the_chip(timeline, place, name, chip):
    capture = timeline.write()
    (capture / place).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(capture / place)) as database, database:
        database.execute("CREATE TABLE NPU_INFO (id, name)")
        database.executemany("INSERT INTO NPU_INFO VALUES (?, ?)", [(3, "Ascend950"), (0, name)])
    assert an.load(capture).info["chip"] == chip


def test_a_damaged_database_beside_the_trace_costs_only_the_name(timeline):
    capture = timeline.write()
    (capture / OUTPUT / "ascend_pytorch_profiler.db").write_text("SQLite format 3\0 cut short")
    profile = an.load(capture)
    assert (profile.info["chip"], len(profile.kernels)) == (None, 1)
    assert "warning" not in set(profile.problems.severity)


def test_a_live_recordings_model_is_kept_over_the_family(timeline):
    timeline.hardware(platform_version="5")
    timeline.files[NOTES_FILE] = {"info": {"chip": "Ascend910B3", "live": True}}
    assert timeline.load().info["chip"] == "Ascend910B3"


@pytest.mark.parametrize(("other", "differs"), [("Ascend910B", False), ("Ascend910B4", True)])
def test_a_model_is_not_other_hardware_than_its_family(timeline, other, differs):
    comparison = an.compare(timeline.load(chip="Ascend910B3"), timeline.load(chip=other))
    assert ("hardware differs" in " ".join(comparison.problems.message)) == differs


def test_a_finding_and_a_plot_that_use_a_peak_say_where_it_is_from(timeline):
    profile = timeline.load(chip="Ascend910B3")
    assert "Ascend910B3's rated 20 cores" in only(profile.advice(), "slow-kernel").evidence
    legend = profile.roofline().figure.legend[0].items[0].label.value
    assert legend == "Peak: 295 TFLOP/s (rated), 1,750 GB/s (rated, uncertain)"
