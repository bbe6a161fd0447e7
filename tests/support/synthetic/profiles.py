"""Synthetic profiles for the views: one small enough for paper, and some too large to draw."""

import numpy as np
import pandas as pd

import asc_notebook as an
from asc_notebook.tables import schema
from asc_notebook.tables.profile_data import ProfileData, new_info
from tests.support.synthetic.traces import AscendTrace

MIB = 2**20
HOSTILE = '<img src=x onerror=alert(1)></script>$x$ $$y$$ =SUM(A1) 前向"'


def three_launches(folder, last_name="aten::relu"):
    """In µs: two products at 0 and 400 and a third operator at 800, each 100 long on the host.

    Their kernels run from 200 to 300, from 500 to 700 and from 950 to 1000.
    """
    trace = AscendTrace()
    launches = [("aten::mm", "MatMul", 0, 200, 100), ("aten::mm", "MatMul", 400, 500, 200)]
    launches.append((last_name, last_name.replace("aten::relu", "Relu"), 800, 950, 50))
    for op, kernel, called, started, lasted in launches:
        trace.op(op, called * 1000, 100_000)
        call = trace.op("aclnnLaunch", called * 1000 + 20_000, 60_000)
        trace.link(call, trace.kernel(kernel, started * 1000, lasted * 1000))
    return trace.write(folder)


def two_call_paths(folder):
    """`aten::mm` runs twice for 60 µs inside `aten::linear`, and once for 200 µs on its own.

    Half of each call is an `aclnnMm`. Their kernels take 10, 20 and 300 µs.
    """
    trace = AscendTrace()
    for called, host, device in ((0, 60, 10), (200, 60, 20), (400, 200, 300)):
        if host == 60:
            trace.op("aten::linear", called * 1000, 100_000)
        trace.op("aten::mm", (called + 10) * 1000, host * 1000)
        call = trace.op("aclnnMm", (called + 20) * 1000, host * 500)
        trace.link(call, trace.kernel("MatMul", (called + 150) * 1000, device * 1000))
    return trace.write(folder)


def paused():
    """A step of 400 ms on the CPU. In ms:

    0-10 `aten::mm`, 10-310 a sleep, 315-360 the range `loading` with Python from 318 to 358, and
    360-390 `Optimizer.step`. Nothing is recorded for 310-315 and 390-400.
    """
    names = ["aten::mm", "loading", "Optimizer.step", "train.py:2", "train.py:4"]
    start, duration = np.array([[0, 315, 360, 10, 318], [10, 45, 30, 300, 40]]) * 1_000_000
    spans = {"name": names, "start_ns": start, "duration_ns": duration}
    kinds = ["cpu_op", *["user_annotation"] * 2, *["python_line"] * 2]
    lane = {"process": "Python", "thread": "Thread 1"}
    events = spans | lane | {"category": kinds, "op": [0, 1, 2, None, None]}
    ops = {name: values[:3] for name, values in spans.items()}
    ops |= {"self_ns": duration[:3], "step": 1, "file": "train.py", "line": [1, 3, 5]}
    step = {"name": "ProfilerStep#1", "start_ns": 0, "duration_ns": 400_000_000, "step": 1}
    ops = pd.concat([pd.DataFrame(ops), pd.DataFrame([step | {"self_ns": 315_000_000}])])
    profile = profile_of("cpu", events=events, ops=ops.reset_index(drop=True), steps=[step])
    source = "x @ x\ntime.sleep(0.3)\nwith record_function('loading'):\n    decode()\nopt.step()"
    profile.sources["train.py"] = source
    return profile


def profile_of(backend="npu", **tables):
    declared = {table.name: table for table in schema.TABLES}
    frames = {name: declared[name].conform(pd.DataFrame(rows)) for name, rows in tables.items()}
    return an.Profile(ProfileData(new_info(backend), **frames))


def crowded(count, names=None, streams=1):
    """Kernels of 60 to 90 ns, one every 100 ns. Two thirds of the way along is one `Needle`."""
    random = np.random.default_rng(0)
    name = np.array(names or ["Add", "Mul", "Cast"], dtype=object)
    name = name[random.integers(len(name), size=count)]
    name[count * 2 // 3] = "Needle"
    kernels = {
        "name": name,
        "start_ns": np.arange(count) * 100,
        "duration_ns": random.integers(60, 91, count),
        "stream": np.arange(count) % streams,
        "is_communication": False,
    }
    return profile_of(kernels=kernels)


def spiked(count=1_000_000, at=654_321):
    """A sample every µs, between 100 and 110 MiB, except for a single one of 500 MiB."""
    allocated = 100 * MIB + np.random.default_rng(0).integers(10 * MIB, size=count)
    allocated[at] = 500 * MIB
    memory = {"time_ns": np.arange(count) * 1000, "component": "PTA", "allocated_bytes": allocated}
    return profile_of(memory=memory)
