"""The events of `trace_view.json` and of msprof's timelines."""

from tests.support.synthetic.job import (
    COLLECTIVE,
    COLLECTIVE_STREAM,
    COMPUTE_STREAM,
    COPY,
    CUBE,
    KIB,
    MIB,
    VECTOR,
)
from tests.support.synthetic.traces import CANN, DEVICE, HCCL, HOST, AscendTrace, timestamp
from tests.support.synthetic.writers.host import ascend_spans, pytorch_spans, shape_list, task_name

NONE = 2**32 - 1
# torch_npu puts this between the items of shapes, types and stacks.
SEPARATOR = ";\r\n"
CANN_LAYERS = {"acl": "AscendCL", "node": "Node"}
# The 2023 layout counts from the machine's start.
UPTIME_NS = 5000 * 10**9


def timeline(job, *, pytorch=True, cann=True, queue=True):
    """msprof's timeline has no PyTorch spans, and torch_npu's has no CANN calls at level 0."""
    trace = AscendTrace(job.device)
    if not pytorch:
        trace.events = [event for event in trace.events if event["pid"] != HOST]
    trace.label("thread_name", DEVICE | job.device, COMPUTE_STREAM, name=f"Stream {COMPUTE_STREAM}")
    trace.label("thread_name", HCCL | job.device, 1, name="Plane 0")
    tasks = {launch.id: _add_task(trace, job, launch) for launch in job.launches()}
    queued = {}
    for span in (*pytorch_spans(job), *ascend_spans(job, queue)):
        launch = span.launch
        if span.category in CANN_LAYERS and cann:
            name = f"{CANN_LAYERS[span.category]}@{span.name}"
            args = {"Thread Id": span.thread, "level": span.category, "id": span.name}
            event = trace.span(name, CANN, span.thread, span.start, span.duration, args=args)
            if launch:
                args["connection_id"] = launch.id
                flow = str(launch.id << 32)
                trace.link(event, tasks[launch.id], flow, "HostToDevice", f"HostToDevice{flow}")
        elif span.category not in CANN_LAYERS and pytorch:
            place = HOST, span.thread, span.start, span.duration
            event = trace.span(span.name, *place, cat=span.category, args=_python_args(span))
            if span.category == "enqueue":
                queued[launch.id] = event
            elif span.category == "dequeue":
                names = "async_task_queue", "enqueue_to_dequeue"
                trace.link(queued[launch.id], event, launch.id, *names)
            elif launch:
                task = tasks[launch.id]
                trace.link(event, task, int(task["ts"].replace(".", "")))
    _add_overlap(trace, job)
    _add_samples(trace, job)
    return trace.events


def _python_args(span):
    if span.category == "python_function":
        return {"Python id": span.start, "Python parent id": None}
    if span.category != "cpu_op":
        return {"correlation_id": span.launch.id}
    args = {"Sequence number": span.sequence, "Fwd thread id": int(span.is_autograd_node)}
    if span.inputs:
        args["Input Dims"] = shape_list(span.inputs, SEPARATOR)
        args["Input type"] = SEPARATOR.join("float" for _ in span.inputs)
    return args | {"Call stack": SEPARATOR.join(span.stack)}


def collective_parts(task):
    """A collective waits and then sends: (name in its plane, task on the hardware, start, end)."""
    sent = task.end - task.transfer
    parts = ("Notify_Wait", "Notify Wait", task.start, sent), ("Memcpy", "SDMA", sent, task.end)
    return [part for part in parts if part[2] < part[3]]


def _add_task(trace, job, launch):
    """Returns the event that flows end at."""
    task, name = launch.task, task_name(launch)

    def on_hardware(name, kind, stream, start, end):
        args = {"Model Id": NONE, "Task Type": kind, "Physic Stream Id": stream}
        args |= {"Task Id": launch.id, "Subtask Id": NONE, "connection_id": launch.id}
        return trace.span(name, DEVICE | job.device, stream, start, end - start, args=args)

    if task.core != COLLECTIVE:
        kind = "PCIE_DMA_SQE" if task.core == COPY else task.core
        return on_hardware(name, kind, COMPUTE_STREAM, task.start, task.end)
    for part, kind, start, end in collective_parts(task):
        args = {"task type": part, "src rank": job.rank, "dst rank": job.peer}
        trace.span(part, HCCL | job.device, 1, start, end - start, args=args)
        on_hardware(name, kind, COLLECTIVE_STREAM, start, end)
    args = {"connection_id": launch.id, "data_type": "FP32", "count": task.count}
    return trace.span(name, HCCL | job.device, 0, task.start, task.duration, args=args)


def _process_id(job, layer):
    return HOST << 10 | layer << 5 | job.device


def _add_overlap(trace, job):
    pid = _process_id(job, 16)
    trace.process(pid, "Overlap Analysis", f"NPU {job.device}")
    for thread, (lane, intervals) in enumerate(job.activity().items()):
        trace.label("thread_name", pid, thread, name=lane)
        for start, end in intervals:
            trace.span(lane, pid, thread, start, end - start)


def readings(job, load):
    """What the device's counters show, in bytes, bytes a second, MHz, percent or plain levels."""
    return {
        "clock": 1500,
        "hbm_read": load * 1000 * MIB,
        "hbm_write": load * 500 * MIB,
        "llc_throughput": load * 250 * MIB,
        "llc_hit_rate": 75,
        "process_memory": job.reserved + 16 * MIB,
        "device_memory": job.reserved + 64 * MIB,
        "level": load,
    }


def _add_samples(trace, job):
    pids = {}
    for time, load in job.samples:
        read = readings(job, load)
        for process, name, args in (
            ("AI Core Freq", "AI Core Freq", {"MHz": read["clock"]}),
            ("HBM", "HBM 0/Read", {"Read(MB/s)": read["hbm_read"] / MIB}),
            ("HBM", "HBM 0/Write", {"Write(MB/s)": read["hbm_write"] / MIB}),
            ("LLC", "LLC 0 Read/Throughput", {"Throughput(MB/s)": read["llc_throughput"] / MIB}),
            # Labelled as a percentage, but written as a fraction.
            ("LLC", "LLC 0 Read/Hit Rate", {"Hit Rate(%)": read["llc_hit_rate"] / 100}),
            ("NPU MEM", "APP/HBM", {"KB": read["process_memory"] / KIB}),
            ("NPU MEM", "Device/HBM", {"KB": read["device_memory"] / KIB}),
            ("Acc PMU", "read_bandwidth", {"value": read["level"], "acc_id": 4}),
            ("Stars Soc Info", "Mata Bw Level", {"Mata Bw Level": read["level"]}),
        ):
            if process not in pids:
                pids[process] = _process_id(job, 17 + len(pids))
                trace.process(pids[process], process, f"NPU {job.device}")
            place = {"pid": pids[process], "tid": 0, "ts": timestamp(time)}
            trace.events.append({"ph": "C", "name": name, **place, "args": args})


def timeline_of_2023(job, step):
    """One iteration of a graph: times are numbers, ids are not packed, and there are no flows."""
    hardware, hccl, iterations, collectives = 3, 4, 9000, 70_000
    events = []

    def label(kind, pid, tid, **args):
        events.append({"name": kind, "pid": pid, "tid": tid, "args": args, "ph": "M"})

    def span(name, pid, tid, start, duration, **more):
        times = {"ts": (UPTIME_NS + start) / 1000, "dur": duration / 1000}
        events.append({"name": name, "pid": pid, "tid": tid, **times, **more, "ph": "X"})

    for pid, name in ((hardware, "Ascend Hardware"), (hccl, "HCCL")):
        label("process_name", pid, 0, name=name)
        label("process_labels", pid, 0, labels="NPU")
    label("thread_name", hardware, iterations, name="Step Trace(Model ID:1)")
    label("thread_name", hardware, COMPUTE_STREAM, name=f"Stream {COMPUTE_STREAM}")
    label("thread_name", hccl, collectives, name="Communication Kernel")
    label("thread_name", hccl, 0, name="Plane 0")
    iteration = {"cat": "Iteration Time", "args": {"Iteration ID": step.number}}
    span(f"Iteration {step.number}", hardware, iterations, step.start, step.duration, **iteration)
    for launch in job.launches(CUBE, VECTOR, COLLECTIVE):
        task, name = launch.task, task_name(launch)
        if launch.step != step.number:
            continue
        if task.core == COLLECTIVE:
            span(name, hccl, collectives, task.start, task.duration)
            for part, _, start, end in collective_parts(task):
                span(part, hccl, 0, start, end - start, args={"task type": part})
        else:
            args = {"Task Type": task.core, "Stream Id": COMPUTE_STREAM, "Task Id": launch.id}
            span(name, hardware, COMPUTE_STREAM, task.start, task.duration, args=args)
    return events
