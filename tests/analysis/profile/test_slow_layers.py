import numpy as np
import pytest

from asc_notebook.analysis.profile.slow_layers import facts
from tests.support.synthetic.layered import Planted, on_the_cpu, served


def slow(profile):
    table = profile.top("layer")
    return table.name[table.is_slow].tolist()


def test_a_planted_layer_stands_out_by_its_own_ratio(tmp_path):
    profile = served(tmp_path, extra_us={5: 90})
    table = profile.top("layer").set_index("name")
    assert table.against_like[["5", "3"]].tolist() == pytest.approx([1.9, 1])
    assert np.isnan(table.against_like["(outside layers)"])
    assert slow(profile) == ["5"]
    assert facts(profile._data) == ["Layer 5 takes 1.9× as long as the usual layer"]


def test_a_layer_that_is_slow_in_one_kind_of_step_is_said_to_be(tmp_path):
    model = Planted(8, {5: 200}).serve(64, 1)
    model.extra_us = {}
    profile = model.serve(1, 1).serve(1, 1).serve(1, 1).load(tmp_path)
    assert facts(profile._data) == ["Layer 5 takes 3.0× as long as the usual layer in prefill"]


def test_two_slow_layers_are_both_marked(tmp_path):
    profile = served(tmp_path, 24, {3: 100, 17: 150})
    assert slow(profile) == ["17", "3"]
    assert facts(profile._data)[0].startswith("Layer 17 takes 2.5×")


@pytest.mark.parametrize(
    "extra_us",
    [
        {layer: 24 + layer % 3 for layer in range(2, 24, 2)},
        dict.fromkeys((5, 11, 17, 23), 100),
        dict.fromkeys(range(16, 24), 100),
    ],
    ids=["every other", "every sixth", "the last third"],
)
def test_layers_that_are_slow_by_design_are_not(tmp_path, extra_us):
    assert slow(served(tmp_path, 24, extra_us)) == []


def test_a_slow_layer_stands_out_among_alternating_ones(tmp_path):
    assert slow(served(tmp_path, 24, dict.fromkeys(range(0, 24, 2), 25) | {7: 150})) == ["7"]


def test_experts_are_held_against_experts_and_without_their_waiting(tmp_path):
    model = Planted(12, dict.fromkeys((10, 11), 300), dense=10)
    profile = model.serve(1, 1).serve(1, 1).serve(1, 1).load(tmp_path / "few")
    assert slow(profile) == []

    model = Planted(8, dense=1).serve(1, 1).serve(1, 1).serve(1, 1)
    waited = 0
    for row, (_, layer, _) in zip(model.rows, model.truth, strict=True):
        row["Start Time(us)"] += waited
        if layer == 4 and row["Type"] == "MoeDistributeDispatchV2":
            row["Duration(us)"] += 5000
            waited += 5000
    table = model.load(tmp_path / "waits").top("layer").set_index("name")
    assert table.total_us["4"] > 15_000
    assert table.against_like["4"] == pytest.approx(1)


def test_the_noise_of_a_busy_cpu_marks_nothing_and_hides_no_steady_fault():
    random = np.random.default_rng(0)
    for steps in (1, 2, 3, 5, 5, 5, 8, 20):
        # A layer of 1 ms loses the processor for 4 ms in one call of five.
        times = random.normal(1000, 50, (steps, 12)) + 4000 * (random.random((steps, 12)) < 0.2)
        assert slow(on_the_cpu(times)) == []
    times[:, 7] += 1000
    assert slow(on_the_cpu(times)) == ["7"]


@pytest.mark.parametrize(
    "name",
    [
        "gpu-vllm/decode.json.gz",
        "gpu-vllm/mixed.json.gz",
        "gpu-qwen-eager/mi300.json.gz",
        "qwen3-4rank-csv/rank_2_ascend_pt",
    ],
)
def test_real_models_have_likes_and_no_slow_layer(real, name):
    assert real(name).top("layer").against_like.count() >= 13
    assert facts(real(name)._data) == []


def test_the_first_layer_is_judged_although_its_norm_differs(tmp_path):
    assert slow(served(tmp_path, extra_us={0: 90})) == ["0"]


def test_a_layer_like_no_other_stands_out_only_if_far_slower(tmp_path):
    for extra_us, expected in ((90, []), (400, ["0"])):
        assert slow(served(tmp_path / str(extra_us), extra_us={0: extra_us}, dense=1)) == expected


def test_the_advice_names_the_layer_and_all_that_it_loses(tmp_path):
    advice = served(tmp_path, extra_us={5: 90}).advice()
    found = advice[advice.rule == "slow-layer"]
    assert found.kind.tolist() == ["decode", "prefill"]
    assert found.saving_us.tolist() == pytest.approx([90, 90])
    assert found.title.iloc[0].startswith("Layer 5")
    assert found.operators.iloc[0] == ["ApplyRotaryPosEmb"]
    assert "ApplyRotaryPosEmb 90.0 µs" in found.evidence.iloc[0]
