"""The verdict, the split and the advice of one result tell one story."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from asc_notebook.analysis.rules import RULES
from asc_notebook.views.profile.advice import advised_overview
from asc_notebook.views.profile.advice_text import advice_text
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, FORWARD, RESNET
from tests.support.synthetic.timelines import Timeline, only, savings

CASES = Path(__file__).parent / "cases"
QWEN = "qwen3-4rank-csv/rank_{}_ascend_pt".format
SOUND = [
    *(ALEXNET, "alexnet-text-level1/rank1_ascend_pt", ALEXNET_LEVEL0, "alexnet-db-level0"),
    *("alexnet-db-level1/rank0_ascend_pt", "alexnet-db-level1/rank1_ascend_pt"),
    *map(QWEN, range(4)),
    *(FORWARD, "msprof-2023", "msprof-cann852", "cuda-2023-alexnet"),
    *(RESNET, "cuda-2021-resnet50/resnet50_num_workers_4"),
    *("gpu-qwen-eager/h100.json.gz", "gpu-qwen-eager/mi300.json.gz"),
    *("gpu-vllm/decode.json.gz", "gpu-vllm/mixed.json.gz"),
]
ON_HOST = {
    *("garbage-collection", "compilation", "allocation", "data-loader", "cpu-fallback"),
    *("environment", "host-device-copies", "synchronization", "python-code", "small-kernels"),
    *("host-bound", "host-bound-decode"),
}
ON_COMMUNICATION = {"exposed-communication", "small-packets"}
SHARE = r"<?([\d.]+)%"
STATED = {
    "host": rf"is idle for {SHARE}",
    "communication": rf"spends {SHARE}[^%]* in (?:collectives|kernels that exchange)",
    "compute": rf"computes for {SHARE}",
}
CAUSES = {
    "data-loader": "the data loader",
    "allocation": "allocates",
    "host-device-copies": "copies",
    "cpu-fallback": "back to the CPU",
}
ROUNDING = 0.006


def subject(rule):
    return "host" if rule in ON_HOST else "communication" if rule in ON_COMMUNICATION else "compute"


def assert_agreement(profile):
    sentence, advice = verdict(profile._data), profile.advice()
    savings(advice)
    if profile._data.doubt("time"):
        assert (sentence.startswith("No verdict"), len(advice)) == (True, 0)
        return
    stated = {
        name: sum(map(float, re.findall(pattern, sentence))) / 100
        for name, pattern in STATED.items()
    }
    # A part that the sentence leaves out is under a tenth of the step.
    most = {name: (share or 0.1) + ROUNDING for name, share in stated.items()}
    assert advice.share[advice.rule.isin(ON_HOST)].sum() <= most["host"]
    for finding in advice.itertuples():
        also_idle = most["host"] if finding.rule == "fusion" else 0
        assert finding.share <= most[subject(finding.rule)] + also_idle, finding.title
    bound = re.search(r"(?:partly )?(\w+)-bound: ", sentence.lower())[1].replace(
        "device", "compute"
    )
    for finding in advice[advice.share > 1 / 3].itertuples():
        if bound == "compute":
            assert subject(finding.rule) == "compute"
        if finding.share > 0.5 and subject(finding.rule) != "compute":
            assert subject(finding.rule) == bound
        if bound == "host" and finding.rule in CAUSES and finding.share > stated["host"] / 2:
            assert CAUSES[finding.rule] in sentence
    if bound != "compute":
        assert bound in set(map(subject, advice.rule[advice.share >= 0.1]))
    # A shape is whole or left out.
    assert not re.search(r"[\d,]…\]|\[[\d,;]*…(?!\])", " ".join(advice.evidence))


@pytest.mark.parametrize("name", [*SOUND, "trimmed-2023", "trimmed-msprof-db"])
def test_on_real_captures(real, name):
    assert name not in SOUND or not verdict(real(name)._data).startswith("No ")
    assert_agreement(real(name))


@pytest.mark.parametrize("folder", sorted(CASES.iterdir()), ids=lambda folder: folder.name)
def test_on_the_synthetic_cases(folder):
    assert_agreement(an.load(folder))


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        # 98.6 ms of kernels in a step of 175 ms, and 59.3 ms idle in the loader.
        (RESNET, "Partly host-bound: the GPU is idle for 44% of a 175 ms step. Most of the delay"),
        # step_trace_time.csv has 400 ms of compute and 278 ms of exposed communication.
        (QWEN(2), "Partly communication-bound: the NPU spends 34% of a 810 ms step"),
        # The step's own kernels take 31.8 ms, behind 13.4 ms of earlier ones.
        ("gpu-qwen-eager/h100.json.gz", "Compute-bound: the GPU computes for 67% of a 47.2 ms"),
    ],
)
def test_verdicts_of_mixed_steps(real, name, opening):
    assert opening in verdict(real(name)._data)


def test_the_idle_time_in_advice_is_the_step_less_its_kernels(real):
    # 174.32 µs of kernels in five steps of 2,174 µs.
    assert "is idle for 2.14 ms per step" in only(real(FORWARD).advice(), "host-bound").evidence


def test_an_exchange_is_communication_on_the_card_and_compute_in_the_table():
    profile = an.load(CASES / "moe-verdict")
    card = advised_overview(profile._data)
    assert card.verdict == (
        "Communication-bound: the NPU spends 99% of a 9.10 ms step in kernels that exchange data "
        "between ranks. The NPU computes for 1.1%."
    )
    assert [part.label for part in card.split] == [
        "Compute 100 µs (1.1%)",
        "Exchange in kernels 9.00 ms (99%)",
    ]
    assert "far above the quickest" not in card.findings[0].fix
    assert profile.steps.compute_ns.tolist() == [9_100_000]


def test_an_exchange_behind_compute_costs_only_what_sticks_out(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 0, 900)
    timeline.kernel("MoeDistributeDispatch", 1, 999)
    profile = timeline.load()
    assert savings(profile.advice()) == {"exposed-communication": 100}
    assert "computes for 90%" in verdict(profile._data)
    assert "Sort leads" in verdict(profile._data)


def test_kernels_on_two_streams_save_no_more_than_the_device_computes(tmp_path):
    timeline = Timeline(tmp_path)
    for start in (0, 1):
        timeline.kernel("Add", start, 299, aiv_vec_ratio=0.1, aiv_mte2_ratio=0.9, shapes="8")
    assert savings(timeline.advice()) == {"host-bound": 700, "memory-bound": 300}


def doubted(profile, **doubts):
    return an.Profile(replace(profile._data, info=profile.info | {"doubts": doubts}))


def test_times_in_doubt_give_no_verdict_split_or_advice(gap):
    reason = "The kernels take 1 ms, and the step table says 8 ms."
    profile = doubted(gap.load(), time=reason)
    card, advice = advised_overview(profile._data), profile.advice()
    assert (card.verdict, card.split, card.findings) == (f"No verdict: {reason}", [], [])
    assert advice.attrs["unchecked"] == dict.fromkeys(RULES, reason)
    assert advice_text(advice, None).startswith("There is no advice")


def test_memory_in_doubt_costs_only_the_peak(real):
    sound = advised_overview(real(ALEXNET)._data)
    card = advised_overview(doubted(real(ALEXNET), memory="The table is cut.")._data)
    assert (card.verdict, card.findings) == (sound.verdict, sound.findings)
    assert ("GiB" in str(sound.facts), "GiB" in str(card.facts)) == (True, False)


def test_without_device_data_nothing_is_said_of_the_device(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.op("aten::mm", 0, 100)
    timeline.op("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 300, 600)
    card = advised_overview(timeline.load()._data)
    assert ("no verdict" in card.verdict, card.split) == (True, [])
    assert [finding.title for finding in card.findings] == ["The step waits for the data loader"]
    assert "NPU" not in card.findings[0].evidence
