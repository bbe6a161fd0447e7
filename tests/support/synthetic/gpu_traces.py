"""Synthetic Kineto traces with a device side. Times are microseconds."""

import json

import asc_notebook as an
from tests.support.synthetic.traces import EPOCH_US


def span(category, name, start, duration, pid=500, tid=500, **args):
    event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
    return {**event, "ts": EPOCH_US + start, "dur": duration, "args": args}


def kernel(start, duration, correlation):
    return span("kernel", "gemm", start, duration, pid=0, tid=7, correlation=correlation)


def busy_steps(count=3):
    """Steps of 1,000 µs. Each launches four kernels of 200 µs, which run 205 µs apart."""
    events = []
    for step in range(count):
        events.append(span("user_annotation", f"ProfilerStep#{step + 1}", 1000 * step, 1000))
        for turn in range(4):
            called, correlation = 1000 * step + 10 + 30 * turn, 100 + 4 * step + turn
            events += [
                span("cpu_op", "aten::mm", called, 20),
                span("cuda_runtime", "cudaLaunchKernel", called + 5, 8, correlation=correlation),
                kernel(1000 * step + 40 + 205 * turn, 200, correlation),
            ]
    return events


def kernels_of(events):
    return [event for event in events if event["cat"] == "kernel"]


def opened(folder, events, **header):
    file = folder / "trace.json"
    file.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}))
    return an.load(file)
