"""The rows of the CSV tables of torch_npu and msprof, and their JSON documents."""

from collections import defaultdict
from statistics import pvariance

from tests.support.synthetic.job import (
    BLOCK_COUNTS,
    COLLECTIVE,
    COMPUTE_STREAM,
    COPY,
    CUBE,
    GROUP,
    KIB,
    MIB,
    PIPE_RATIOS,
    VECTOR,
)
from tests.support.synthetic.traces import timestamp
from tests.support.synthetic.writers.host import ascend_spans, pytorch_spans, shape_list, task_name
from tests.support.synthetic.writers.timeline import (
    CANN_LAYERS,
    NONE,
    SEPARATOR,
    UPTIME_NS,
    readings,
)

L2_HIT_RATES = {CUBE: 0.875, VECTOR: 0.625}
_MSPROF_NAMES = {
    "Name": "Op Name",
    "Type": "OP Type",
    "Accelerator Core": "Task Type",
    "Start Time(us)": "Task Start Time(us)",
    "Duration(us)": "Task Duration(us)",
    "Wait Time(us)": "Task Wait Time(us)",
}


def _time_cell(time):
    """The tab keeps a spreadsheet from rounding it."""
    return "" if time is None else timestamp(time) + "\t"


def tensor_cells(task):
    """Shapes, types and formats of the inputs, and then of the output."""
    for shapes in (task.inputs, (task.output,)):
        yield f'"{shape_list(shapes)}"'
        yield ";".join("FLOAT" for _ in shapes)
        yield ";".join("ND" for _ in shapes)


def pipe_counters(task):
    """Times are in nanoseconds, as in the database. The core that is not used counts zero."""
    counters = {}
    for core, ratios in PIPE_RATIOS.items():
        time = task.duration if core == task.core else 0
        counters["aic_total_time" if core == CUBE else "aiv_total_time"] = time
        for pipe, ratio in ratios.items():
            counters |= {f"{pipe}_time": time * ratio, f"{pipe}_ratio": ratio if time else 0}
    return counters


def _counter_cells(task):
    for name, value in pipe_counters(task).items():
        name = {"aic_total_time": "aicore_time", "aiv_total_time": "aiv_time"}.get(name, name)
        yield (f"{name}(us)", value / 1000) if name.endswith("time") else (name, value)


def kernel_details(job, level=1):
    rows, previous_end = [], None
    for launch in job.launches(CUBE, VECTOR, COLLECTIVE):
        task = launch.task
        is_described = level > 0
        row = {
            "Step Id": launch.step,
            "Name": task_name(launch),
            "Type": task.type if is_described else "N/A",
            "Accelerator Core": task.core if is_described else "N/A",
            "Start Time(us)": _time_cell(task.start),
            "Duration(us)": task.duration / 1000,
            "Wait Time(us)": max(0, task.start - (previous_end or task.start)) / 1000,
            "Block Num": BLOCK_COUNTS.get(task.core, 0) if is_described else 0,
        }
        if is_described:
            details = _kernel_description(launch)
            row |= {"Device_id": job.device, "Model ID": NONE}
            row |= dict.fromkeys(details, "N/A") if task.core == COLLECTIVE else details
        rows.append(row)
        previous_end = task.end
    return rows


def _kernel_description(launch):
    headers = [
        f"{side} {what}"
        for side in ("Input", "Output")
        for what in ("Shapes", "Data Types", "Formats")
    ]
    return {
        "Task ID": launch.id,
        "Stream ID": COMPUTE_STREAM,
        "OP State": "dynamic",
        "HF32 Eligible": "YES" if launch.task.core == CUBE else "NO",
        **dict(zip(headers, tensor_cells(launch.task), strict=True)),
        **dict(_counter_cells(launch.task)),
    }


def op_summary(job):
    """msprof knows nothing of PyTorch's steps."""
    return [
        {_MSPROF_NAMES.get(name, name): cell for name, cell in row.items() if name != "Step Id"}
        for row in kernel_details(job)
    ]


def op_summary_of_2023(job, step):
    """A start is whole nanoseconds, and counters have no prefix that names their core."""
    rows = []
    for launch, row in zip(job.launches(CUBE, VECTOR, COLLECTIVE), op_summary(job), strict=True):
        if launch.step == step.number:
            kept = ("Task ID", "Stream ID", "Op Name", "OP Type", "Input Shapes", "Output Shapes")
            times = ("Task Duration(us)", "Task Wait Time(us)", "aicore_time(us)")
            pipes = [name for name in row if name.startswith(("aic_mac", "aiv_vec"))]
            rows.append(
                {
                    "Infer ID": step.number,
                    "Task Type": row["Task Type"].replace(COLLECTIVE, "HCCL"),
                    "Task Start Time": UPTIME_NS + launch.task.start,
                    "Block Dim": row["Block Num"],
                    **{name: row[name] for name in (*kept, *times)},
                    **{name[len("aic_") :]: row[name] for name in pipes},
                }
            )
    return rows


def task_time(job):
    return [
        {
            "Device_id": job.device,
            "kernel_name": "N/A" if launch.task.core == COPY else task_name(launch),
            "kernel_type": launch.task.core,
            "stream_id": COMPUTE_STREAM,
            "task_id": launch.id,
            "task_time(us)": launch.task.duration / 1000,
            "task_start(us)": _time_cell(launch.task.start),
            "task_stop(us)": _time_cell(launch.task.end),
        }
        for launch in job.launches(CUBE, VECTOR, COPY)
    ]


def l2_cache(job):
    return [
        {
            "Stream Id": COMPUTE_STREAM,
            "Task Id": launch.id,
            "Hit Rate": L2_HIT_RATES[launch.task.core],
            "Victim Rate": 0.125,
            "Op Name": task_name(launch),
        }
        for launch in job.launches(CUBE, VECTOR)
    ]


def op_statistic(job):
    times = defaultdict(list)
    for launch in job.launches(CUBE, VECTOR):
        times[launch.task.type, launch.task.core].append(launch.task.duration / 1000)
    return [
        {
            "Device_id": job.device,
            "OP Type": kind,
            "Core Type": core,
            "Count": len(each),
            "Total Time(us)": round(sum(each), 3),
            "Min Time(us)": min(each),
            "Avg Time(us)": round(sum(each) / len(each), 3),
            "Max Time(us)": max(each),
            "Ratio(%)": round(100 * sum(each) / sum(map(sum, times.values())), 3),
        }
        for (kind, core), each in times.items()
    ]


def api_statistic(job):
    times = defaultdict(list)
    for span in ascend_spans(job):
        if span.category in CANN_LAYERS:
            times[span.category, span.name].append(span.duration / 1000)
    return [
        {
            "Device_id": "host",
            "Level": level,
            "API Name": name,
            "Time(us)": sum(each),
            "Count": len(each),
            "Avg(us)": sum(each) / len(each),
            "Min(us)": min(each),
            "Max(us)": max(each),
            "Variance": pvariance(each),
        }
        for (level, name), each in times.items()
    ]


def operator_details(job):
    spans = [s for s in (*pytorch_spans(job), *ascend_spans(job)) if s.category == "cpu_op"]
    rows, open_spans = [], []
    for span in sorted(spans, key=lambda span: (span.thread, span.start)):
        open_spans = [
            (s, row) for s, row in open_spans if s.thread == span.thread and s.end > span.start
        ]
        on_device = span.launch.task.duration / 1000 if span.launch else 0
        if open_spans:
            open_spans[-1][1]["Host Self Duration(us)"] -= span.duration / 1000
        for _, outer in open_spans:
            outer["Device Total Duration(us)"] += on_device
        row = {
            "Name": span.name,
            "Input Shapes": shape_list(span.inputs, SEPARATOR),
            "Call Stack": SEPARATOR.join(span.stack),
            "Host Self Duration(us)": span.duration / 1000,
            "Host Total Duration(us)": span.duration / 1000,
            "Device Self Duration(us)": on_device,
            "Device Total Duration(us)": on_device,
        }
        rows.append(row)
        open_spans.append((span, row))
    return rows


def step_trace_time(job):
    rows = []
    for step, lanes in job.step_splits().items():
        split = {lane: time / 1000 for lane, time in lanes.items()}
        exposed = split["Communication(Not Overlapped)"]
        derived = {
            "Overlapped": split["Communication"] - exposed,
            "Stage": split["Computing"] + exposed + split["Free"],
            "Bubble": 0,
        }
        rows.append({"Device_id": job.device, "Step": step, **split, **derived})
    return rows


def memory_record(job, *, of_msprof=False):
    """torch_npu lists its own allocator in MB. msprof lists the graph engine's, in KB."""
    unit, size = ("KB", KIB) if of_msprof else ("MB", MIB)
    samples = [
        (component, change.time, change.allocated / size, job.reserved)
        for change in job.memory_changes()
        for component in (["GE"] if of_msprof else ["PTA", "PTA+GE"])
    ]
    if not of_msprof:
        samples += [
            ("APP", t, "", readings(job, load)["process_memory"]) for t, load in job.samples
        ]
    return [
        {
            "Component": component,
            "Timestamp(us)": _time_cell(time),
            f"Total Allocated({unit})": allocated,
            f"Total Reserved({unit})": reserved / size,
            "Device" if of_msprof else "Device Type": f"NPU:{job.device}",
        }
        for component, time, allocated, reserved in samples
    ]


def allocated_after(job):
    """The allocator's total by the time of each change."""
    return {change.time: change.allocated for change in job.memory_changes()}


def operator_memory(job):
    totals = allocated_after(job)
    return [
        {
            "Name": operator,
            # A block from before the capture has a negative size.
            "Size(KB)": size / KIB if start else -size / KIB,
            "Allocation Time(us)": _time_cell(start),
            "Release Time(us)": _time_cell(end),
            "Duration(us)": (end - start) / 1000 if start and end else "",
            "Allocation Total Allocated(MB)": totals[start] / MIB if start else "",
            "Device Type": f"NPU:{job.device}",
        }
        for operator, size, start, end in job.blocks
    ]


def operator_memory_of_msprof(job):
    """It gives no time of release, and lists only the blocks whose allocation it saw."""
    totals = allocated_after(job)
    return [
        {
            "Name": operator,
            "Size(KB)": size / KIB,
            "Allocation Time(us)": _time_cell(start),
            "Duration(us)": (end - start) / 1000 if end else "N/A",
            "Allocation Total Allocated(KB)": totals[start] / KIB,
            "Device": f"NPU:{job.device}",
        }
        for operator, size, start, end in job.blocks
        if start
    ]


def hbm(job):
    """The mean bandwidth over the stacks, and then that of each. The job has one."""
    read = [readings(job, load) for _, load in job.samples]
    means = {
        f"{way}(MB/s)": sum(one[f"hbm_{way.lower()}"] for one in read) / len(read) / MIB
        for way in ("Read", "Write")
    }
    return [{"Device_id": job.device, "Metric": metric, **means} for metric in ("Average", 0)]


def _transit(payload, transfer):
    """Unlike those of memory, these megabytes are decimal."""
    return {
        "Transit Size(MB)": payload / 1e6,
        "Transit Time(ms)": transfer / 1e6,
        "Bandwidth(GB/s)": payload / transfer if transfer else 0,
    }


def _by_step(job, describe):
    """`describe` makes the entries of a step from the launches of its collectives."""
    return {
        f"step{step.number}": {
            "p2p": {},
            "collective": describe([x for x in job.launches(COLLECTIVE) if x.step == step.number]),
        }
        for step in job.steps
    }


def communication(job):
    def detail(tasks):
        transfer = sum(task.transfer for task in tasks)
        elapsed, moved = (
            sum(t.duration for t in tasks),
            _transit(sum(t.payload for t in tasks), transfer),
        )
        return {
            "Communication Time Info": {
                "Start Timestamp(us)": float(timestamp(tasks[0].start)),
                "Elapse Time(ms)": elapsed / 1e6,
                "Transit Time(ms)": transfer / 1e6,
                "Wait Time(ms)": (elapsed - transfer) / 1e6,
            },
            # SDMA repeats the traffic of HCCS.
            "Communication Bandwidth Info": {"RDMA": _transit(0, 0), "HCCS": moved, "SDMA": moved},
        }

    def describe(launches):
        calls = {f"{task_name(launch)}@{GROUP}": detail([launch.task]) for launch in launches}
        return calls | {"Total Op Info": detail([launch.task for launch in launches])}

    return _by_step(job, describe)


def communication_matrix(job):
    def links(tasks):
        moved = _transit(sum(task.payload for task in tasks), sum(task.transfer for task in tasks))
        return {
            f"{job.rank}-{job.rank}": {"Transport Type": "LOCAL", **moved},
            f"{job.rank}-{job.peer}": {"Transport Type": "HCCS", **moved},
        }

    def describe(launches):
        tasks = [launch.task for launch in launches]
        return {
            f"allreduce-top1@{GROUP}": links(tasks[:1]),
            f"allreduce-total@{GROUP}": links(tasks),
        }

    return _by_step(job, describe)


def profiler_info(job, level=1):
    switches = ("record_shapes", "profile_memory", "with_stack", "with_modules")
    experimental = {
        "_profiler_level": f"Level{level}",
        "_aic_metrics": "ACL_AICORE_PIPE_UTILIZATION" if level else "ACL_AICORE_NONE",
        "_l2_cache": True,
        "_gc_detect_threshold": None,
    }
    return {
        "config": {
            "common_config": dict.fromkeys(switches, True),
            "experimental_config": experimental,
        },
        "rank_id": job.rank,
        "torch_npu_version": "2.7.1",
        "cann_version": "8.3.RC1",
    }


def profiler_metadata(job):
    group = {"group_name": "default_group", "group_rank": job.rank, "global_ranks": [0, 1]}
    return {
        "ENV_VARIABLES": {"PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"},
        "parallel_group_info": {"group_name_0": group},
    }


def device_info():
    cores = {"ai_core_num": BLOCK_COUNTS[CUBE], "aiv_num": BLOCK_COUNTS[VECTOR]}
    return {"platform_version": "5", "DeviceInfo": [{**cores, "aic_frequency": "1500"}]}
