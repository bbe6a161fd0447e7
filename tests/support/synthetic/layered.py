"""Profiles whose layers are given, so that their times can be planted."""

import numpy as np
import pandas as pd

from tests.support.synthetic.language_model import KERNEL_US, LanguageModel
from tests.support.synthetic.profiles import profile_of


class Planted(LanguageModel):
    """The layers in `extra_us` take that much longer."""

    def __init__(self, layers, extra_us=None, **options):
        super().__init__(layers, **options)
        self.extra_us = extra_us or {}

    def kernel(self, kind, *inputs, **options):
        if kind == "ApplyRotaryPosEmb":
            options["us"] = KERNEL_US + self.extra_us.get(self.layer, 0)
        super().kernel(kind, *inputs, **options)


def served(folder, layers=8, extra_us=None, decodes=3, **options):
    """A prefill of 64 tokens and some decodes. A dense layer has ten kernels, 100 µs in all."""
    model = Planted(layers, extra_us, **options).serve(64, 1)
    for _ in range(decodes):
        model.serve(1, 1)
    return model.load(folder)


def on_the_cpu(times_us):
    """A decode for each row of the times, and in it a layer of one `aten::mm` for each column."""
    duration = (np.asarray(times_us) * 1000).astype("int64")
    start = (np.cumsum(duration) - duration.ravel()).reshape(duration.shape)
    step, layer = np.indices(duration.shape)
    ops = {"start_ns": start, "duration_ns": duration, "self_ns": duration}
    ops = pd.DataFrame({k: v.ravel() for k, v in (ops | {"step": step, "layer": layer}).items()})
    ops = ops.assign(name="aten::mm", phase="forward", category="matmul")
    events = ops.assign(category="cpu_op", process="Python", thread="Thread 1", op=ops.index)
    steps = {"step": step[:, 0], "start_ns": start[:, 0], "duration_ns": duration.sum(axis=1)}
    return profile_of("cpu", ops=ops, events=events, steps=steps | {"kind": "decode"})
