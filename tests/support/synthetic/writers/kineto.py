"""The traces of torch.profiler. Each function returns the file that it wrote."""

import json

from tests.support.synthetic.job import (
    COLLECTIVE,
    COLLECTIVE_STREAM,
    COMPUTE_STREAM,
    COPY,
    GROUP,
    MAIN_THREAD,
    US,
)
from tests.support.synthetic.traces import EPOCH_US, HOST
from tests.support.synthetic.writers.host import pytorch_spans

CHIP = "Paper GPU"
_CPU, _CUDA = 0, 1
_CATEGORIES_OF_2021 = {
    "cpu_op": "Operator",
    "user_annotation": "Operator",
    "cuda_runtime": "Runtime",
    "kernel": "Kernel",
    "gpu_memcpy": "Memcpy",
}


def cpu_trace(folder, job):
    """The job's operators and memory, as if it had no device."""
    return _write(folder, job, [*_operators(job), *_memory(job, _CPU, -1)])


def cuda_trace(folder, job):
    return _write(folder, job, _cuda_events(job), **_devices(job), cuda_runtime_version=12040)


def cuda_trace_of_2021(folder, job):
    """Times are whole microseconds since 1970, and memory has neither addresses nor totals."""
    events = [event for event in _cuda_events(job) if event["cat"] != "python_function"]
    for event in events:
        event["ts"] = EPOCH_US + int(event["ts"])
        event["tid"] = str(event["tid"]) if event["pid"] == HOST else f"stream {event['tid']}"
        event["cat"] = _CATEGORIES_OF_2021.get(event["cat"], event["cat"])
        for key in ("Addr", "Total Allocated", "Total Reserved"):
            event["args"].pop(key, None)
    return _write(folder, job, events, **_devices(job), baseTimeNanoseconds=None)


def _write(folder, job, events, **more):
    header = {
        "schemaVersion": 1,
        "distributedInfo": {"backend": "nccl", "rank": job.rank, "world_size": 2},
        "record_shapes": 1,
        "profile_memory": 1,
        "host_name": "paper",
        "baseTimeNanoseconds": EPOCH_US * 1000,
        **more,
    }
    header = {key: value for key, value in header.items() if value is not None}
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"synthetic_{job.rank}.pt.trace.json"
    file.write_text(json.dumps({**header, "traceEvents": events}))
    return file


def _devices(job):
    return {"deviceProperties": [{"id": job.device, "name": CHIP}]}


def _span(category, name, pid, tid, start, duration, args):
    place = {"pid": pid, "tid": tid, "ts": start / 1000, "dur": duration / 1000}
    return {"ph": "X", "cat": category, "name": name, **place, "args": args}


def _operators(job):
    for span in pytorch_spans(job):
        category = "user_annotation" if "#" in span.name else span.category
        args = {}
        if span.inputs:
            args |= {"Input Dims": span.inputs, "Input type": ["float"] * len(span.inputs)}
        if span.sequence >= 0:
            args |= {"Sequence number": span.sequence, "Fwd thread id": int(span.is_autograd_node)}
        yield _span(category, span.name, HOST, span.thread, span.start, span.duration, args)


def _memory(job, device_type, device):
    calls = [launch.call for launch in job.launches()]
    for change in job.memory_changes():
        threads = (c.thread for c in calls if c.start <= change.time < c.start + c.duration)
        args = {
            "Device Type": device_type,
            "Device Id": device,
            "Addr": change.address,
            "Bytes": change.size,
            "Total Allocated": change.allocated,
            "Total Reserved": job.reserved if device_type == _CUDA else 0,
        }
        place = {"pid": HOST, "tid": next(threads, MAIN_THREAD), "ts": change.time / 1000}
        yield {
            "ph": "i",
            "cat": "cpu_instant_event",
            "s": "t",
            "name": "[memory]",
            **place,
            "args": args,
        }


def _cuda_events(job):
    events = [*_operators(job), *_memory(job, _CUDA, job.device)]
    for identity, _, call, task in job.launches():
        function, category, name, stream = "cudaLaunchKernel", "kernel", task.type, COMPUTE_STREAM
        args = {"device": job.device, "correlation": identity}
        if task.core == COPY:
            function, category, name = "cudaMemcpyAsync", "gpu_memcpy", "Memcpy HtoD"
        elif task.core == COLLECTIVE:
            name, stream = "ncclDevKernel_AllReduce_Sum_f32_RING_LL", COLLECTIVE_STREAM
            args |= {"In msg nelems": task.count, "dtype": "Float", "Process Group Name": GROUP}
        launched, link = call.start + 22 * US, {"correlation": identity}
        events += [
            _span("cuda_runtime", function, HOST, call.thread, launched, 4 * US, link),
            _span(
                category,
                name,
                job.device,
                stream,
                task.start,
                task.duration,
                args | {"stream": stream},
            ),
        ]
    return events
