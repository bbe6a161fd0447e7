"""Synthetic runs of a few steps, whose comparison is worked out on paper. Times are in µs."""

import json

import asc_notebook as an


class Run:
    """A Kineto trace. An operator is (name, host time) or (name, host time, kernel time)."""

    def __init__(self):
        self.events, self.now, self.steps = [], 1_000_000, 0

    def span(self, name, start, duration, category="cpu_op", thread=1, **args):
        process = 0 if category == "kernel" else 9
        place = {"pid": process, "tid": thread, "ts": start, "dur": duration}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, "args": args})

    def step(self, *operators, python=0):
        """A kernel starts when its operator ends, and the host waits for it."""
        start = self.now
        for name, host, *kernel in operators:
            self.span(name, self.now, host)
            if kernel:
                link = {"correlation": len(self.events)}
                self.span("cudaLaunchKernel", self.now + 1, 1, "cuda_runtime", **link)
                self.span(f"k_{name}", self.now + host, *kernel, "kernel", 7, device=0, **link)
            self.now += host + sum(kernel)
        self.now += python
        self.span(f"ProfilerStep#{self.steps}", start, self.now - start, "user_annotation")
        self.steps += 1
        return self

    def holding(self, size):
        """Allocate this many bytes on the CPU in the first step."""
        args = {"Device Type": 0, "Device Id": -1, "Addr": 64, "Bytes": size}
        place = {"pid": 9, "tid": 1, "ts": 1_000_001, "args": args | {"Total Allocated": size}}
        self.events.append({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", **place})
        return self

    def write(self, file):
        file.write_text(json.dumps({"schemaVersion": 1, "traceEvents": self.events}))
        return file

    def load(self, file):
        return an.load(self.write(file))


def steady(mm=500, steps=6, extra=()):
    """Steps of 500 + mm, of which 100 ± 10 is outside operators."""
    run = Run()
    for step in range(steps):
        run.step(("aten::mm", mm), ("aten::relu", 400), *extra, python=(90, 110)[step % 2])
    return run
