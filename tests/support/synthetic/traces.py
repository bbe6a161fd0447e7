"""Small synthetic traces, for cases whose answer is worked out on paper."""

import json

EPOCH_US = 1_736_408_883_000_000
HOST, CANN, DEVICE, HCCL = 100, 100 << 10 | 7 << 5 | 31, 100 << 10 | 13 << 5, 100 << 10 | 15 << 5


def timestamp(ns):
    return f"{EPOCH_US + ns // 1000}.{ns % 1000:03}"


class AscendTrace:
    """Times are nanoseconds after EPOCH_US, which is a whole second and so becomes the origin."""

    def __init__(self, device=0):
        self.events = []
        self._flows = 0
        for pid, name, label in (
            (HOST, "Python", "CPU"),
            (CANN, "CANN", "CPU"),
            (DEVICE | device, "Ascend Hardware", f"NPU {device}"),
            (HCCL | device, "Communication", f"NPU {device}"),
        ):
            self.process(pid, name, label)
        self.label("thread_name", HCCL | device, 0, name="Group 0 Communication")

    def process(self, pid, name, label):
        self.label("process_name", pid, 0, name=name)
        self.label("process_labels", pid, 0, labels=label)

    def label(self, kind, pid, tid, **args):
        self.events.append({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args})

    def span(self, name, pid, tid, start, duration, **fields):
        event = {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": timestamp(start)}
        self.events.append({**event, "dur": duration / 1000, **fields})
        return self.events[-1]

    def op(self, name, start, duration, thread=1, args=None):
        return self.span(name, HOST, thread, start, duration, cat="cpu_op", args=args or {})

    def kernel(self, name, start, duration, stream=2, task_type="AI_CORE", pid=DEVICE):
        return self.span(name, pid, stream, start, duration, args={"Task Type": task_type})

    def collective(self, name, start, duration):
        return self.span(name, HCCL, 0, start, duration, args={})

    def link(self, origin, task, flow_id=None, category="async_npu", name="torch_to_npu"):
        self._flows += 1
        flow = {"name": name, "cat": category, "id": flow_id or self._flows}
        for phase, span in (("s", origin), ("f", task)):
            self.events.append({"ph": phase, **flow, **{k: span[k] for k in ("pid", "tid", "ts")}})

    def write(self, folder):
        output = folder / "synthetic_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
        output.mkdir(parents=True, exist_ok=True)
        (output / "trace_view.json").write_text(json.dumps(self.events))
        return output.parent
