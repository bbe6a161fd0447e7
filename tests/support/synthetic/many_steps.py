"""A profile with more calls than an output saves, and totals that can be worked out on paper."""

import numpy as np

from tests.support.synthetic.profiles import profile_of

US = 1000


def many_steps(steps=30, launches=600):
    """Each step launches a kernel every 100 µs, from an operator that takes 10 µs.

    Of every three, the first is a MatMul of 40 µs from line 7 and the others are Adds of 5 µs from
    line 8. The module is `layer<n>` for the n-th three of a step. The last MatMul of all has a
    shape of its own and takes 90 µs. A step's kernels are dealt evenly to ten layers.
    """
    number = np.arange(steps * launches)
    is_product, start = number % 3 == 0, number * 100 * US
    shapes = np.where(is_product, "64,128;128,10", "64,10").astype(object)
    duration = np.where(is_product, 40, 5) * US
    shapes[-3], duration[-3] = "64,128;128,1000", 90 * US
    shared = {"step": number // launches + 1, "input_shapes": shapes}
    ops = shared | {
        "name": np.where(is_product, "aten::mm", "aten::add"),
        "start_ns": start,
        "duration_ns": 10 * US,
        "self_ns": 10 * US,
        "self_device_ns": duration,
        "module": [f"layer{n}" for n in number % launches // 3],
        "file": "train.py",
        "line": np.where(is_product, 7, 8),
    }
    kinds = np.where(is_product, "MatMul", "Add")
    times = {"start_ns": start + 5 * US, "duration_ns": duration}
    kernels = shared | times | {"name": kinds, "type": kinds, "op": number, "stream": 2}
    kernels["layer"] = number % launches * 10 // launches
    kernels["category"] = np.where(is_product, "matmul", "other")
    length = launches * 100 * US
    first = np.arange(steps)
    marks = {"step": first + 1, "start_ns": first * length, "duration_ns": length}
    return profile_of(ops=ops, kernels=kernels | {"is_communication": False}, steps=marks)
