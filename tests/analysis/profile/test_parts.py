"""Rankings by a model's structure, and selections by kind, phase, module and range."""

import json

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from asc_notebook.tables.profile_data import TYPE_TOTALS, ProfileData, new_info
from tests.support.captures import ALEXNET, FORWARD
from tests.support.synthetic.layered import served
from tests.support.synthetic.traces import AscendTrace

US = 1000
RANK_0 = "qwen3-4rank-csv/rank_0_ascend_pt"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return served(tmp_path_factory.mktemp("server"), layers=4)


@pytest.fixture(scope="module")
def ranges(tmp_path_factory):
    """Two steps of 1,000 µs, whose device never waits. Each has three calls with a kernel each.

    The first and the third lie in ranges `part[a]` and launch 100 and 300 µs. The second lies in
    `grads`, runs on autograd's thread, and launches 600 µs.
    """
    trace = AscendTrace()
    backward = "autograd::engine::evaluate_function: MmBackward0"
    calls = [("part[a]", "aten::mm", 0, 100), ("grads", backward, 100, 600)]
    calls.append(("part[a]", "aten::relu", 700, 300))
    for step in (1, 2):
        zero = step * 1000 * US
        trace.op(f"ProfilerStep#{step}", zero, 1000 * US)
        for around, name, start, length in calls:
            at = zero + start * US
            trace.op(around, at + US, 40 * US)
            call = trace.op(name, at + 5 * US, 20 * US, thread=2 if name == backward else 1)
            trace.link(call, trace.kernel(f"Kernel{length}", at + 50 * US, length * US))
    return an.load(trace.write(tmp_path_factory.mktemp("ranges")))


def totals(profile, by):
    return profile.top(by).set_index("name").total_us.to_dict()


def test_layers_are_named_by_their_numbers(server):
    # Each of four steps has ten kernels in a layer, and seven outside the layers.
    assert totals(server, "layer") == dict.fromkeys("0123", 400) | {"(outside layers)": 280}
    assert totals(server, "category")["matmul"] == 4 * (4 * 4 + 1) * 10
    assert totals(server, "phase") == {"forward": 1880}


@pytest.mark.parametrize("by", ["category", "layer", "phase"])
@pytest.mark.parametrize(("name", "total_us"), [(ALEXNET, 114_865.613), (RANK_0, 651_464.36)])
def test_each_adds_up_to_the_kernel_time(real, name, total_us, by):
    assert real(name).top(by).total_us.sum() == pytest.approx(total_us)


def test_a_capture_without_layers_says_so(ranges):
    assert totals(ranges, "layer") == {"(outside layers)": 2000}
    assert "no layers" in ranges.top("layer").attrs["note"]


def test_totals_by_type_give_categories_and_nothing_else():
    rows = {"name": ["MatMulV2", "BatchMatMulV2", "RmsNorm"], "count": [1, 2, 3]}
    listed = TYPE_TOTALS.of(**rows, total_ns=[10 * US, 20 * US, 5 * US])
    profile = an.Profile(ProfileData(new_info("npu"), type_totals=listed))
    assert totals(profile, "category") == {"matmul": 30, "norm": 5}
    for by in ("layer", "phase"):
        assert totals(profile, by) == {"(unattributed)": 35}
        assert "only totals" in profile.top(by).attrs["note"]


def test_a_kind_keeps_whole_steps_and_their_verdict(server):
    decodes = server.select(kind="decode")
    pd.testing.assert_frame_equal(decodes.steps, server.steps[1:])
    assert "doubts" not in decodes.info
    assert server.select(kind="decode", step=[0, 2]).steps.step.tolist() == [2]
    with pytest.raises(ValueError, match="kinds are: prefill, decode"):
        server.select(kind="train")


def test_a_range_has_all_inside_it_and_what_other_threads_did_for_it(ranges):
    assert totals(ranges.select(name="part[a]"), "type") == {"Kernel300": 600, "Kernel100": 200}
    assert set(ranges.select(name="par*").ops.name) == {"part[a]", "aten::mm", "aten::relu"}
    assert totals(ranges.select(name="grads"), "type") == {"Kernel600": 1200}


def test_the_work_that_was_left_out_is_not_idle_time(ranges):
    part = ranges.select(name="part*")
    assert part.steps[["duration_ns", "compute_ns"]].to_numpy().tolist() == [[400 * US] * 2] * 2
    assert part.summary()[["idle_us", "utilization"]].isna().all()
    assert verdict(part._data).startswith("No verdict")
    assert part.advice().empty
    assert part.gaps().empty
    assert part._indexes().calls(on_host=True).pauses.empty


def test_conditions_combine_at_once_or_one_after_another(ranges):
    window = {"start_ns": ranges.zero_ns + 1600 * US}
    for part in (
        ranges.select(name="part*", step=2, **window),
        ranges.select(name="part*").select(step=2).select(**window),
        ranges.select(step=2).select(name="part*", **window),
    ):
        assert totals(part, "type") == {"Kernel300": 300}
        assert part.steps[["step", "duration_ns"]].to_numpy().tolist() == [[2, 300 * US]]
        assert part.steps.idle_ns.isna().all()


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"name": "loss"}, r"ranges are: part\[a\], grads"),
        ({"phase": "optimizer"}, "phases are: backward"),
        ({"module": "*"}, "no modules were recorded"),
        ({"name": "part*", "phase": "backward"}, "none meets them all"),
    ],
)
def test_no_match_says_what_there_is(ranges, conditions, message):
    with pytest.raises(ValueError, match=message):
        ranges.select(**conditions)


def test_the_phases_of_a_bare_table_have_their_flops_on_paper(real):
    forward, backward = (real(RANK_0).select(phase=p).summary() for p in ("forward", "backward"))
    # A product's gradient is two products, and an attention's takes 2.5 times its work.
    assert forward.flops == pytest.approx((10.823 / 3 + 6.735 / 3.5) * 1e12, rel=1e-3)
    assert forward.flops + backward.flops == pytest.approx(17.558e12, rel=1e-3)
    assert "tokens_per_s" not in forward
    assert real(RANK_0).select(phase="forward")._data.doubt("memory")


def test_alexnets_convolutions_in_the_backward_pass(real):
    assert len(real(ALEXNET).select(module="Conv2d_*", phase="backward").kernels) == 4 * 11 + 6
    assert len(real(FORWARD).select(name="aten::gelu").kernels) > 0


@pytest.mark.parametrize("suffix", [".npuprof", ".trace.json"])
def test_a_part_stays_one_when_it_is_written_and_opened(ranges, server, tmp_path, suffix):
    for number, part in enumerate((ranges.select(name="part*"), server.select(phase="forward"))):
        write = part.save if suffix == ".npuprof" else part.export
        opened = an.load(write(tmp_path / f"{number}{suffix}"))
        assert opened.steps.duration_ns.tolist() == part.steps.duration_ns.tolist()
        assert opened.steps.idle_ns.isna().all()
        assert verdict(opened._data) == verdict(part._data)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_view_of_a_part_draws(ranges, tmp_path):
    part = ranges.select(name="part*")
    part.roofline(), part.graph(), part.memory_report(), part.explore()
    for suffix in (".html", ".csv", ".svg"):
        assert part.export(tmp_path / f"part{suffix}").stat().st_size
    assert json.loads(part.export(tmp_path / "part.json").read_text())["format"]
    # A step's bar reaches from the part's first range to the end of its last.
    steps = part.timeline().figure.select_one({"name": "steps"}).data
    assert (steps["right"] - steps["left"]).tolist() == [740 * US] * 2
