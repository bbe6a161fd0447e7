"""Synthetic decodes for the tests of advice, in microseconds."""

from dataclasses import replace

import asc_notebook as an
from tests.support.synthetic.language_model import HEAD_SIZE, HEADS, LanguageModel
from tests.support.synthetic.timelines import Timeline

KV_HEADS, PROMPT = 2, 100
ON_A2 = {"chip": "Ascend910B3", "versions": {"torch_npu": "2.7.1"}}


class Generating(LanguageModel):
    """A model with grouped-query attention, whose cache is joined, static, or a full window."""

    def __init__(self, cache, **options):
        super().__init__(**options)
        self.cache, self.length = cache, 0

    def own_attention(self, tokens, sequences):
        count = tokens // sequences
        query, half = (sequences, HEADS, count, HEAD_SIZE), (sequences, HEADS, count, 64)
        old, new, whole = (
            (sequences, KV_HEADS, length, HEAD_SIZE)
            for length in (self.length, count, self.length + count)
        )
        self.kernel("ConcatD", half, half, output=query)
        for _ in ("keys", "values"):
            if self.cache == "static":
                whole = (sequences, KV_HEADS, 512, HEAD_SIZE)
                self.kernel("Scatter", whole, (count,), new, types="DT_BF16;INT64;DT_BF16")
            elif self.length:
                self.kernel("ConcatD", old, new, output=whole, us=30)
        self.kernel("FlashAttentionScore", query, whole, whole)

    def generate(self, tokens, sequences=3):
        for count in (PROMPT, *[1] * (tokens - 1)):
            self.serve(count * sequences, sequences, "own")
            self.length = PROMPT if self.cache == "window" else self.length + count
        return self


def with_kinds(profile, *kinds, **info):
    data = profile._data
    steps = data.steps.assign(kind=data.steps.kind.iloc[:0].reindex(data.steps.index))
    steps.loc[:, "kind"] = kinds
    return an.Profile(replace(data, steps=steps, info=data.info | ON_A2 | info))


def token_by_token(folder, read="aten::item", steps=3):
    """Steps of 1,000 µs. The device works from 100 to 700, and the host waits for it from 400."""
    timeline = Timeline(folder, step_us=None)
    for step in range(steps):
        at = 1000 * step
        timeline.op(f"ProfilerStep#{step}", at, 1000)
        attention = timeline.op("npu::npu_fusion_attention", at + 90, 10, line=3)
        timeline.kernel("FlashAttentionScore", at + 100, 500, attention)
        choice = timeline.op("aten::argmax", at + 200, 10, line=4)
        timeline.kernel("ArgMaxV2", at + 600, 100, choice)
        timeline.api("aclnnArgMax", at + 201, 5)
        if read:
            timeline.op(read, at + 400, 300, line=5)
            timeline.api("aclrtSynchronizeStream", at + 401, 298)
    return timeline
