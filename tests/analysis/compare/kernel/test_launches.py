"""Two runs of `msprof op`. The expected figures are those of the cases' README, or on paper."""

import json

import pandas as pd
import pytest

import asc_notebook as an
from tests.support.captures import messages
from tests.support.synthetic.kernel_calls import calls, kernel_table
from tests.support.synthetic.writers.msprof_op import CASES, Core, Launch, msprof_op
from tests.support.synthetic.writers.simulator import Run, simulator

MIB = 2**20


@pytest.fixture(scope="module")
def cases():
    return {name: an.load_kernel(CASES / name) for name in ("uneven", "even", "overlapped")}


@pytest.fixture
def compare(tmp_path):
    def compared(before, after, **options):
        sides = [side if isinstance(side, list) else [side] for side in (before, after)]
        paths = [msprof_op(tmp_path / name, *side) for name, side in zip("ab", sides, strict=True)]
        return an.compare(*paths, **options)

    return compared


def text(result):
    return result._repr_mimebundle_()["text/plain"]


def effects(result):
    """The effects of half a microsecond or more, which must add up with the others."""
    table = result.top("pipe").dropna(subset="effect_us")
    times = result.summary().loc["duration_us"]
    sums = table[["baseline_us", "current_us", "effect_us"]].sum().tolist()
    assert sums == pytest.approx([times.baseline, times.current, times.difference], abs=1e-3)
    return table[table.effect_us.abs() >= 0.5].set_index("name").effect_us.round().to_dict()


def test_sharing_the_work_is_put_down_to_the_cores(cases):
    result = an.compare(cases["uneven"], cases["even"])
    assert result.change == pytest.approx(252 / 402 - 1)
    assert effects(result) == {"(idle cores)": pytest.approx(-150, abs=1)}
    assert "shared by more cores, 8 in place of 5" in text(result)
    assert sorted(result.top("core").change_us) == [-150] * 5 + [249] * 3
    assert result.problems.empty


def test_overlap_is_put_down_to_no_pipe(cases):
    result = an.compare(cases["even"], cases["overlapped"])
    assert effects(result) == {"(overlap)": -140}
    pipes = result.table.set_index("name").loc[["vector", "mte2", "mte3", "scalar"]]
    assert pipes.baseline_us.tolist() == pipes.current_us.tolist() == [100, 100, 45, 5]
    assert "overlap more (-140 µs). Each pipe has the same busy time" in text(result)
    assert result.top("path").change_us.abs().max() == 0


def test_one_launch_reads_plainly_and_is_inconclusive(cases):
    result = an.compare(cases["uneven"], cases["overlapped"])
    assert result.verdict == "inconclusive"
    assert pd.isna([*result.interval, result.p_value]).all()
    assert "Inconclusive: a launch of toy_scale went from 402 µs to 112 µs" in text(result)
    assert "With one launch on a side" in text(result)
    assert set(effects(result)) == {"(overlap)", "(idle cores)"}


def test_several_launches_give_the_noise(compare):
    def launches(*times):
        return [Launch([Core(us - 2, vector=us - 2)]) for us in times]

    result = compare(launches(52, 54, 53), launches(63, 64, 68))
    assert (result.verdict, result.change) == ("slower", pytest.approx(65 / 53 - 1))
    assert result.interval[0] < result.change < result.interval[1]
    assert effects(result) == {"vector": 11, "(remainder)": 1}
    assert compare(launches(52, 54, 53), launches(40, 56, 72)).verdict == "inconclusive"
    assert "outliers" in messages(compare(launches(52, 54, 53), launches(90, 54, 53)), "warning")


def test_a_slower_pipe_is_named_with_its_path(compare):
    def launch(mte2):
        return Launch([Core(40 + mte2, vector=40, mte2=mte2, gm_to_ub=4_096_000)] * 4)

    result = compare(launch(40), launch(80))
    assert effects(result) == {"mte2": 40}
    (path,) = result.top("path").itertuples()
    assert (path.name, path.baseline_gb_per_s, path.current_gb_per_s) == ("gm_to_ub", 102.4, 51.2)
    assert "GM → UB moves" in text(result)


def test_a_hidden_pipe_explains_nothing(compare):
    before, after = Core(100, vector=100, mte3=55), Core(60, vector=60, mte3=5)
    assert effects(compare(Launch([before]), Launch([after]))) == {"vector": -40}


def test_idle_cores_get_no_blame_for_a_slower_pipe(compare):
    before, after = (Launch([Core(us, vector=us), Core(0.01, scalar=0.01)]) for us in (100, 200))
    assert effects(compare(before, after)) == {"vector": 100}


def test_more_blocks_are_more_cores_and_no_faster_pipe(compare):
    result = compare(Launch([Core(100, vector=100)] * 4), Launch([Core(50, vector=50)] * 8))
    assert effects(result) == {"(idle cores)": -50}
    assert (result.top("core").status == "new").sum() == 4


def test_a_cube_that_waits_is_not_the_cause(compare):
    def launch(us):
        cube = Core(us, "cube", cube=10, scalar=us * 0.98)
        return Launch([cube, Core(us, vector=us), Core(us, vector=us)])

    assert effects(compare(launch(100), launch(150))) == {"vector": 50}


def test_a_pipe_is_held_against_itself_when_the_other_cores_take_the_lead(compare):
    def launch(us):
        return Launch([Core(100, "cube", cube=100), Core(us, vector=us), Core(us, vector=us)])

    result = compare(launch(200), launch(50))
    assert effects(result) == {"vector": -150, "(outside the cores)": 50}
    assert "The cube cores set the length now" in text(result)


def test_missing_tables_leave_the_cause_unknown(compare):
    whole = Launch([Core(100, vector=100)])
    bare = compare(whole, Launch([Core(50, vector=50)], tables=["OpBasicInfo"]))
    assert bare.change == pytest.approx(52 / 102 - 1)
    assert all(bare.top(by).empty for by in ("pipe", "core", "path", "line"))
    assert "The current profile has no times of its cores" in text(bare)
    no_pipes = compare(whole, Launch([Core(50, vector=50)], tables=["OpBasicInfo", "L2Cache"]))
    assert effects(no_pipes) == {"(in the cores)": -50}


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ({"chip": "Ascend910B4"}, "Ascend910B3 → Ascend910B4"),
        ({"clock_mhz": 1500}, "1,800 → 1,500 MHz"),
        ({"kernel": "other"}, "toy_kernel → other"),
        ({"cores": [Core(100, mte2=100, gm_to_ub=2 * MIB)]}, "1.00 MiB → 2.00 MiB"),
    ],
)
def test_what_differs_besides_the_code_is_a_warning(compare, other, warning):
    usual = {"cores": [Core(100, mte2=100, gm_to_ub=MIB)]}
    assert warning in messages(compare(Launch(**usual), Launch(**usual | other)), "warning")


def test_a_board_against_the_simulator_is_a_warning(cases):
    assert "simulator" in messages(an.compare(cases["even"], CASES / "simulator"), "warning")


def test_lines_explain_two_simulations_although_they_moved(tmp_path):
    def simulated(name, blank_lines, cycles):
        load, add, caller = (f"/src/k.cpp:{blank_lines + line}" for line in (1, 2, 3))
        runs = [
            Run("MOV", "MTE2", 16, 0, 2000, (load, caller)),
            Run("VADD", "VECTOR", 32, 2000, 2000 + cycles, (add, caller)),
        ]
        source = "\n" * blank_lines + "DataCopy(x);\nAdd(x, y);\nProcess();\n"
        return simulator(tmp_path / name, {"core0.veccore0": runs}, {"/src/k.cpp": source})

    result = an.compare(simulated("a", 0, 2000), simulated("b", 1, 6000))
    assert effects(result) == {"vector": 2}
    lines = result.top("line")[["code", "baseline_cycles", "current_cycles"]]
    assert lines.to_numpy().tolist() == [["Add(x, y);", 2000, 6000], ["DataCopy(x);", 2000, 2000]]
    assert "Most of the change in cycles is at k.cpp:3" in text(result).replace("/src/", "")
    assert "Add(x" not in result.export(tmp_path / "a.json", redact=True).read_text()


def test_a_glob_picks_the_kernel(compare, cases):
    def launches(us):
        return [Launch([Core(500)], kernel="large"), Launch([Core(us)], kernel="small")]

    with pytest.raises(an.CaptureError, match=r"several kernels: large, small\..*--kernel"):
        compare(launches(8), launches(18))
    assert compare(launches(8), launches(18), kernel="sm*").change == 1
    assert an.compare(cases["even"], cases["even"], kernel="toy").change == 0
    with pytest.raises(an.CaptureError, match="toy_scale"):
        an.compare(cases["even"], cases["even"], kernel="other")


def run_of(folder, **times):
    return msprof_op(folder, *(Launch([Core(us - 2)], kernel=n) for n, us in times.items()))


def test_kernels_pair_by_name_and_none_goes_unjudged(tmp_path):
    both, swapped = run_of(tmp_path / "a", add=100, mul=90), run_of(tmp_path / "b", add=60, mul=99)
    result = an.compare(run_of(tmp_path / "c", mul=50), both)
    assert result.change == 0.8
    assert "not judged, since the other side lacks them: add" in messages(result, "warning")
    renamed = run_of(tmp_path / "d", add=100, times=45)
    with pytest.raises(an.CaptureError, match=r"holds add, times\..*OLD\|NEW"):
        an.compare(both, renamed)
    assert an.compare(both, renamed, kernel="mul|times").change == -0.5
    file = an.load_kernel(both).export(tmp_path / "add.json")
    with pytest.raises(an.CaptureError, match="several kernels: add, mul"):
        an.compare(file, swapped)
    assert an.compare(file, swapped, kernel="add").change == -0.4


def test_two_kernels_of_one_run_are_never_the_same(tmp_path):
    times = {"add": 100, "mul": 100, "fused": 50}
    run = msprof_op(tmp_path, *(Launch([Core(us)], kernel=n) for n, us in [*times.items()] * 2))
    add, mul, fused = (an.load_kernel(run, kernel=name) for name in times)
    result = an.compare(add, mul)
    assert result.verdict == "inconclusive"
    assert "These are two kernels" in text(result)
    assert an.compare(add, fused).verdict == "faster"
    assert an.compare(an.load_kernel(run), fused).verdict == "inconclusive"


def test_a_launch_that_its_cores_outlast_gets_no_verdict(compare):
    usual = [Launch([Core(100)])] * 2
    result = compare(usual, [*usual, Launch([Core(100)], duration_us=10)])
    assert result.verdict == "inconclusive"
    assert "contradicts itself: in launch 2" in messages(result, "error")


def sized(*times):
    return [Launch([Core(us - 2, vector=us - 2)]) for us in times]


@pytest.mark.parametrize(
    ("after", "verdict", "change"),
    [((30, 600), "slower", 0.5), ((20, 610), "slower", 0.5), ((20, 400), "same", 0)],
)
def test_launches_of_several_sizes_are_judged_in_pairs(compare, after, verdict, change):
    result = compare(sized(20, 400) * 3, sized(*after) * 3)
    assert (result.verdict, result.change) == (verdict, change)
    assert result.problems.empty
    assert ("vector pipe went from 398 µs" in text(result)) == (verdict == "slower")


def test_sizes_that_do_not_pair_up_name_a_remedy_that_works(tmp_path):
    old = msprof_op(tmp_path / "a", *sized(20, 400) * 2)
    new = msprof_op(tmp_path / "b", *sized(600, 30) * 2)
    result = an.compare(old, new)
    assert result.verdict == "inconclusive"
    assert "give the folder of one launch" in text(result)
    assert "launch=N" not in text(result)
    assert an.compare(old / "toy_kernel/0", new / "toy_kernel/1").change == 0.5


def test_a_kernel_is_not_compared_with_a_profile(cases, tmp_path):
    profile = kernel_table(tmp_path, calls(5, 3))
    with pytest.raises(ValueError, match="The baseline is one kernel"):
        an.compare(cases["even"], profile)
    with pytest.raises(an.CaptureError, match="The current side is one kernel"):
        an.compare(profile, CASES / "even")


def test_an_exported_kernel_is_a_side_and_the_result_exports(cases, tmp_path):
    result = an.compare(cases["uneven"].export(tmp_path / "old.json"), cases["even"])
    pd.testing.assert_frame_equal(result.table, an.compare(cases["uneven"], cases["even"]).table)
    document = json.loads(result.export(tmp_path / "change.json").read_text())
    assert (document["unit"], document["top"]["pipe"][0]["name"]) == ("launch", "(idle cores)")
    assert set(pd.read_csv(result.export(tmp_path / "a.csv")).by) == {"pipe", "core", "path"}
    assert str(CASES) not in result.export(tmp_path / "a.html", redact=True).read_text()
    with pytest.raises(ValueError, match="pipe, core, path, line"):
        result.top("op")
