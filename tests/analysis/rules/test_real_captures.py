"""Advice on real captures, against the figures in their README."""

import pickle
import re

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.rules import RULES
from tests.support.captures import (
    ALEXNET,
    ALEXNET_LEVEL0,
    FORWARD,
    OUTPUT,
    RESNET,
    edit_rows,
    writable_copy,
)
from tests.support.synthetic.timelines import only, savings

RESNET_4 = "cuda-2021-resnet50/resnet50_num_workers_4"
QWEN = "qwen3-4rank-csv/rank_{}_ascend_pt".format
EVERY_KIND = [
    *(ALEXNET, ALEXNET_LEVEL0, FORWARD, RESNET, RESNET_4, QWEN(0), QWEN(1), "cuda-2023-alexnet"),
    *("alexnet-db-level1/rank1_ascend_pt", "alexnet-db-level0", "msprof-2023", "msprof-cann852"),
    *("trimmed-2023", "trimmed-msprof-db"),
]
IDLE_RULES = list(RULES)[: list(RULES).index("host-bound") + 1]


def test_alexnet_waits_in_its_first_all_reduce(real, advice_on):
    advice = advice_on(ALEXNET)
    first = advice.iloc[0]
    assert first.rule == "exposed-communication"
    assert first.saving_us == pytest.approx(101_963.203, abs=0.01)
    assert "hcom_allReduce__586_0_1 is waiting for 78.9 ms of its 79.1 ms" in first.evidence
    window = real(ALEXNET).select(start_ns=first.start_ns, end_ns=first.end_ns)
    assert window.collectives["name"].tolist() == ["hcom_allReduce__586_0_1"]
    conversions = only(advice, "layout-conversion")
    assert "TransData alone takes 16% in 57 calls" in conversions.evidence
    assert conversions.lines[0].endswith("main.py:354")
    assert advice.rule.iloc[-1] == "environment"


@pytest.mark.parametrize(
    "name", [ALEXNET_LEVEL0, "alexnet-db-level0", "alexnet-db-level1/rank0_ascend_pt"]
)
def test_other_runs_of_alexnet_get_the_same_advice(advice_on, name):
    advice = advice_on(name)
    assert advice.rule[0] == "exposed-communication"
    assert "57 calls" in only(advice, "layout-conversion").evidence
    assert only(advice, "synchronization").lines[0].endswith("main.py:485")
    assert only(advice, "host-device-copies").lines[0].endswith("main.py:350")
    assert "23 kernels" in only(advice, "precision").evidence


def test_the_forward_run_is_host_bound(advice_on):
    first = advice_on(FORWARD).iloc[0]
    assert (first.rule, first.operators[0]) == ("host-bound", "aten::linear")
    assert first.share > 0.95


def test_resnet_waits_for_its_loader_only_without_workers(advice_on):
    without, with_four = advice_on(RESNET), advice_on(RESNET_4)
    assert without.rule[0] == "data-loader"
    assert "num_workers" in without.fix[0]
    assert without.saving_us[0] == pytest.approx(59_300, abs=50)
    assert with_four.rule[0] != "data-loader"
    assert savings(with_four)["data-loader"] == pytest.approx(1_200, abs=50)
    # Of ResNet-50's 53 convolutions, the stem and two in each of 16 blocks have their own ReLU.
    fusions = without[without.rule == "fusion"].set_index("title").evidence
    assert fusions["Conv+BN+ReLU runs as separate operators"].startswith("33 such runs per step")
    assert fusions["Conv+BN runs as separate operators"].startswith("20 such runs per step")


def test_copies_and_allocation_on_cuda(advice_on):
    copies = only(advice_on(RESNET_4), "host-device-copies")
    assert copies.operators[0] == "aten::to [32,3,224,224]"
    assert "not pinned" in copies.evidence
    cold_start = advice_on("cuda-2023-alexnet")
    assert (cold_start.rule[0], cold_start.operators[0][:2]) == (
        "allocation",
        ["cudaFree", "cudaMalloc"],
    )


def test_one_selected_step_is_not_blamed_for_the_next_ones_loader(real):
    assert real(RESNET).select(step=7).advice().rule[0] == "data-loader"


def test_idle_time_is_shared_out_exactly_once(advice_on):
    # Without a host timeline, the step's idle time is that of step_trace_time.csv.
    for rank in (0, 1):
        found = savings(advice_on(QWEN(rank)))
        idle_us = sum(found.get(rule, 0) for rule in IDLE_RULES if rule != "fusion")
        assert idle_us == pytest.approx((158_558, 136_819.56)[rank], abs=0.1)


@pytest.mark.parametrize("name", EVERY_KIND)
def test_findings_are_complete_ranked_and_within_the_step(real, advice_on, name):
    profile, advice = real(name), advice_on(name)
    steps = profile.steps[profile.steps.device_span_ns.notna()]
    longer_us = max(steps.duration_ns.mean(), steps.device_span_ns.mean()) / 1000
    assert list(advice)[:5] == ["rule", "title", "saving_us", "evidence", "fix"]
    assert advice.saving_us.is_monotonic_decreasing
    assert advice.saving_us.between(0, longer_us).all()
    for text in (*advice.title, *advice.evidence, *advice.fix):
        assert text and not any(word in text for word in ("nan", "<NA>", "n/a", "None"))
    assert not set(savings(advice)) & set(advice.attrs["unchecked"])
    assert "cpu-fallback" not in savings(advice)


def test_rules_without_data_name_the_option(advice_on):
    unchecked = advice_on(ALEXNET_LEVEL0).attrs["unchecked"]
    for rule in ("ai-cpu", "compilation", "allocation"):
        assert "profiler_level=Level1" in unchecked[rule]
    assert "aic_metrics=PipeUtilization" in unchecked["memory-bound"]
    assert "aic_metrics=L2Cache" in unchecked["low-cache-hit"]
    assert "gc_detect_threshold" in unchecked["garbage-collection"]
    assert "record_shapes=True" in advice_on("cuda-2023-alexnet").attrs["unchecked"]["slow-kernel"]


def test_durations_still_serve_when_timestamps_are_lost(copy_of):
    table = copy_of() / OUTPUT / "kernel_details.csv"
    edit_rows(table, lambda rows: [row | {"Start Time(us)": "1.73641E+15"} for row in rows])
    found = savings(an.load(table).advice())
    assert found["exposed-communication"] == pytest.approx(105_991.88, abs=0.01)
    assert found["layout-conversion"] == pytest.approx(1423.2 + 118.96 + 5.78, abs=0.1)
    assert "host-bound" not in found


def test_an_empty_selection_has_no_findings_of_cost(real):
    nothing = real(ALEXNET).select(start_ns=0, end_ns=1)
    assert nothing.advice().saving_us.sum() == 0
    assert nothing.roofline().empty


def test_a_saved_profile_gives_the_same_advice(real, advice_on, tmp_path):
    reopened = an.load(real(ALEXNET).save(tmp_path / "run.npuprof"))
    pd.testing.assert_frame_equal(reopened.advice(), advice_on(ALEXNET))


def test_the_table_is_an_ordinary_data_frame(advice_on):
    advice = advice_on(ALEXNET)
    assert type(advice.head(2)) is pd.DataFrame
    assert pickle.loads(pickle.dumps(advice)).rule.tolist() == advice.rule.tolist()


def test_a_faulty_rule_is_reported_and_costs_only_itself(real, monkeypatch):
    monkeypatch.setitem(RULES, "precision", RULES["precision"]._replace(check=lambda case: 1 / 0))
    advice = real(ALEXNET).advice()
    assert advice.rule[0] == "exposed-communication"
    assert "ZeroDivisionError" in advice.attrs["unchecked"]["precision"]


def test_alexnets_convolutions_already_run_as_hf32(advice_on):
    # kernel_details.csv has 1,808.45 µs of float32 products marked HF32, and 997.40 µs not.
    finding = only(advice_on(ALEXNET), "precision")
    assert finding.saving_us == pytest.approx(1808.45 / 2 + 997.40 * 3 / 4, abs=0.1)
    assert "1.81 ms of it already runs as HF32" in finding.evidence
    assert "does not say whether" in only(advice_on(ALEXNET_LEVEL0), "precision").evidence


def test_the_910b_of_a_database_is_the_family_that_has_bfloat16(real):
    profile = real("alexnet-db-level1/rank0_ascend_pt")
    assert "dtype=torch.bfloat16)." in only(profile.advice(), "precision").fix
    assert "family of chips" in profile.roofline().attrs["notes"][0]


def test_alexnets_optimizer_is_not_told_to_use_foreach_again(advice_on):
    fix = only(advice_on(ALEXNET), "fusion").fix
    assert ("foreach" in fix, "NpuFused" in fix, "fused=True" in fix) == (False, False, False)


def test_mindspore_gets_no_advice_for_pytorch(advice_on):
    assert not [fix for fix in advice_on("msprof-2023").fix if "torch" in fix]


@pytest.mark.parametrize("name", [RESNET, "cuda-2023-alexnet", "gpu-qwen-eager/mi300.json.gz"])
def test_a_gpu_gets_no_advice_for_ascend(advice_on, name):
    assert not re.findall(r"(?i)npu(?!t)|task_queue|ascend|hf32", " ".join(advice_on(name).fix))


def test_a_v100_is_not_told_to_use_types_that_it_lacks(advice_on):
    fix = only(advice_on(RESNET_4), "precision").fix
    assert ("torch.float16" in fix, "bfloat16" in fix, "tf32" in fix) == (True, False, False)
    assert "bfloat16" in only(advice_on("cuda-2023-alexnet"), "precision").fix


def test_a_level_that_was_recorded_is_not_asked_for(captures, tmp_path):
    capture = writable_copy(captures / ALEXNET, tmp_path / "copy_ascend_pt")
    for name in ("communication.json", "analysis.db"):
        (capture / OUTPUT / name).unlink(missing_ok=True)
    evidence = " ".join(an.load(capture).advice().evidence)
    assert "lacks the transit times of its communication.json" in evidence
    assert "Level1" not in evidence
