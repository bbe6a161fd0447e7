"""The names are those in the sources of vLLM, vllm-ascend and SGLang."""

import pandas as pd
import pytest

import asc_notebook as an
from tests.support.synthetic.timelines import Timeline


def served(folder, names, lag=0, marked=False):
    """Each range launches a kernel, then replays one from a graph, and sampling follows it."""
    timeline = Timeline(folder, step_us=0)
    for number, name in enumerate(names):
        start, late = 1000 * number, 1000 * number + lag
        if marked:
            timeline.op(f"ProfilerStep#{number + 5}", start, 1000)
        timeline.op(name, start + 1, 100)
        timeline.kernel("Fill", late + 20, 10, timeline.op("aten::fill_", start + 10, 5))
        timeline.kernel("MatMulV2", late + 40, 500)
        timeline.kernel("ArgMaxV2", late + 600, 10, timeline.op("aten::argmax", start + 200, 5))
    return timeline.load()


def kinds(profile):
    rows = profile.steps[["kind", "tokens"]].itertuples(index=False)
    return [tuple(None if pd.isna(value) else value for value in row) for row in rows]


VLLM = [
    "execute_context_2(300)_generation_0(0)",
    "execute_context_1(50)_generation_2(2)",
    "execute_3_context_0(sq0sk0sqsq0sqsk0)_generation_3(sq3sk355sqsq3sqsk355)",
]
SGLANG = ["step[EXTEND bs=2 toks=300]", "step[MIXED bs=3 toks=52]", "step[DECODE bs=3]"]
KINDS = [("prefill", 300), ("mixed", 52), ("decode", 3)]


@pytest.mark.parametrize("lag", [0, 1700])
@pytest.mark.parametrize("names", [VLLM, SGLANG, ["prepare input"] * 3])
def test_each_range_begins_a_step_however_far_the_device_lags(tmp_path, names, lag):
    profile = served(tmp_path, names, lag)
    assert profile.info["steps_from"] == "framework ranges"
    assert profile.kernels.step.tolist() == profile.ops.step.tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert profile.steps.duration_ns.tolist() == [1_000_000, 1_000_000, 590_000]
    assert kinds(profile) == ([(None, None)] * 3 if names[0] == "prepare input" else KINDS)


def test_marked_steps_take_their_kinds_from_the_ranges(tmp_path):
    profile = served(tmp_path, VLLM, marked=True)
    assert (profile.steps.step.tolist(), kinds(profile)) == ([5, 6, 7], KINDS)


def test_an_idle_engines_range_is_no_step(tmp_path):
    names = [VLLM[0], "execute_context_0(0)_generation_0(0)", VLLM[2]]
    assert kinds(served(tmp_path, names)) == [KINDS[0], KINDS[2]]


def test_step_at_takes_a_ranges_name(tmp_path):
    profile = an.load(served(tmp_path, SGLANG, lag=1700).info["source"], step_at="aten::argmax")
    assert profile.kernels.step.tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert kinds(profile) == KINDS
