"""The SQLite exports of torch_npu and msprof, and `analysis.db`."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

from tests.support.synthetic.job import (
    BLOCK_COUNTS,
    COLLECTIVE,
    COLLECTIVE_STREAM,
    COMPUTE_STREAM,
    COPY,
    CUBE,
    GROUP,
    VECTOR,
)
from tests.support.synthetic.traces import EPOCH_US, HOST
from tests.support.synthetic.writers import tables
from tests.support.synthetic.writers.host import ascend_spans, pytorch_spans, shape_list, task_name
from tests.support.synthetic.writers.timeline import NONE, SEPARATOR, collective_parts, readings

CHIP = "Ascend910B4"
_CANN_TYPES = {"acl": 20000, "node": 10000}
_PYTORCH_TYPES = {"cpu_op": 50001, "enqueue": 50002, "dequeue": 50002, "python_function": 50003}
_TASK_TYPES = {CUBE: "KERNEL_AICORE", VECTOR: "KERNEL_AIVEC", COPY: COPY}
_FP32 = 4
_TENSOR_COLUMNS = [
    side + what for side in ("input", "output") for what in ("Shapes", "DataTypes", "Formats")
]


def epoch_ns(time):
    return None if time is None else EPOCH_US * 1000 + time


class _Rows:
    """Collects rows, and then makes a table of each kind with the columns that they name."""

    def __init__(self):
        self.tables, self._strings = defaultdict(list), {}

    def add(self, table, /, **row):
        self.tables[table].append(row)

    def string(self, text):
        """Its key in STRING_IDS."""
        if text and text not in self._strings:
            self._strings[text] = len(self._strings)
            self.add("STRING_IDS", id=self._strings[text], value=text)
        return self._strings.get(text)

    def write(self, file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            for table, rows in self.tables.items():
                columns = (f"{name} {_column_type(rows, name)}" for name in rows[0])
                connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
                cells = ", ".join(f":{name}" for name in rows[0])
                connection.executemany(f"INSERT INTO {table} VALUES ({cells})", rows)


def _column_type(rows, name):
    kinds = {type(row[name]) for row in rows}
    return "TEXT" if str in kinds else "NUMERIC" if float in kinds else "INTEGER"


def write_export(file, *jobs, pytorch=True, queue=True):
    """msprof's own export lacks PyTorch's tables, and can hold several devices."""
    rows = _Rows()
    rows.add("HOST_INFO", hostUid="1", hostName="paper")
    rows.add("META_DATA", name="SCHEMA_VERSION", value="1.0.0")
    rows.add("ENUM_HCCL_DATA_TYPE", id=_FP32, name="FP32")
    for job in jobs:
        rows.add("NPU_INFO", id=job.device, name=CHIP)
        _add_tasks(rows, job)
        _add_cann_calls(rows, job, queue)
        _add_samples(rows, job)
        if pytorch:
            _add_pytorch_calls(rows, job, queue)
            _add_pytorch_memory(rows, job)
            _add_pytorch_facts(rows, job)
        else:
            _add_graph_engine_memory(rows, job)
    rows.write(file)


def _interval(start, end):
    return {"startNs": epoch_ns(start), "endNs": epoch_ns(end)}


def _connection(job, launch):
    return 1000 * job.device + launch.id


def _add_tasks(rows, job):
    def add_task(launch, kind, stream, start, end):
        """Returns its global id."""
        identity = len(rows.tables["TASK"])
        ids = {"connectionId": _connection(job, launch), "globalTaskId": identity}
        place = {"deviceId": job.device, "streamId": stream, "taskId": launch.id, "modelId": NONE}
        rows.add("TASK", **_interval(start, end), **ids, **place, taskType=rows.string(kind))
        return identity

    for launch in job.launches(CUBE, VECTOR, COPY):
        task = launch.task
        identity = add_task(launch, _TASK_TYPES[task.core], COMPUTE_STREAM, task.start, task.end)
        if task.core != COPY:
            _add_kernel(rows, launch, identity)
    for launch in job.launches(COLLECTIVE):
        task, name = launch.task, rows.string(task_name(launch))
        shared = {"groupName": rows.string(GROUP), "opId": _connection(job, launch)}
        rows.add(
            "COMMUNICATION_OP",
            opName=name,
            opType=rows.string(task.type),
            connectionId=_connection(job, launch),
            dataType=_FP32,
            count=task.count,
            # Older exports hold one device, and lack this column.
            deviceId=job.device,
            **_interval(task.start, task.end),
            **shared,
        )
        for part, kind, start, end in collective_parts(task):
            identity = add_task(launch, kind, COLLECTIVE_STREAM, start, end)
            described = {"name": name, "globalTaskId": identity, "taskType": rows.string(part)}
            rows.add("COMMUNICATION_TASK_INFO", **described, **shared)
    for lane, intervals in enumerate(job.activity().values()):
        for interval in intervals:
            rows.add("OVERLAP_ANALYSIS", deviceId=job.device, type=lane, **_interval(*interval))


def _add_kernel(rows, launch, identity):
    task = launch.task
    texts = {"name": task_name(launch), "taskType": task.core, "opType": task.type}
    texts |= {"opState": "dynamic", "hf32Eligible": "YES" if task.core == CUBE else "NO"}
    texts |= zip(_TENSOR_COLUMNS, tables.tensor_cells(task), strict=True)
    keys = {column: rows.string(text) for column, text in texts.items()}
    rows.add("COMPUTE_TASK_INFO", globalTaskId=identity, blockDim=BLOCK_COUNTS[task.core], **keys)
    for name, value in tables.pipe_counters(task).items():
        rows.add("TASK_PMU_INFO", globalTaskId=identity, name=rows.string(name), value=value)


def _add_cann_calls(rows, job, queue):
    for span in ascend_spans(job, queue):
        if span.category in _CANN_TYPES:
            unlinked = 10**6 + len(rows.tables["CANN_API"])
            rows.add(
                "CANN_API",
                type=_CANN_TYPES[span.category],
                globalTid=HOST << 32 | span.thread,
                connectionId=_connection(job, span.launch) if span.launch else unlinked,
                name=rows.string(span.name),
                **_interval(span.start, span.end),
            )


def _add_pytorch_calls(rows, job, queue):
    spans = [
        s for s in (*pytorch_spans(job), *ascend_spans(job, queue)) if s.category in _PYTORCH_TYPES
    ]
    for at, span in enumerate(spans):
        for depth, frame in enumerate(span.stack):
            rows.add("PYTORCH_CALLCHAINS", id=at, stack=rows.string(frame), stackDepth=depth)
        is_operator = span.category == "cpu_op"
        # torch_npu links no copy to its operator, and numbers the queue's links by themselves.
        is_linked = span.launch and not (is_operator and span.launch.task.core == COPY)
        if is_linked:
            link = _connection(job, span.launch) if is_operator else 500 + span.launch.id
            rows.add("CONNECTION_IDS", id=at, connectionId=link)
        rows.add(
            "PYTORCH_API",
            # These two are stored as text.
            startNs=str(epoch_ns(span.start)),
            endNs=str(epoch_ns(span.end)),
            globalTid=HOST << 32 | span.thread,
            connectionId=at if is_linked else None,
            name=rows.string(span.name),
            sequenceNumber=span.sequence if is_operator else None,
            fwdThreadId=int(span.is_autograd_node) if is_operator else None,
            inputDtypes=rows.string(SEPARATOR.join("float" for _ in span.inputs)),
            inputShapes=rows.string(shape_list(span.inputs, SEPARATOR)),
            callchainId=at if span.stack else None,
            type=_PYTORCH_TYPES[span.category],
        )


def _add_pytorch_facts(rows, job):
    rows.add("RANK_DEVICE_MAP", rankId=job.rank, deviceId=job.device)
    for name, value in tables.profiler_metadata(job).items():
        rows.add("META_DATA", name=name, value=json.dumps(value))
    for step in job.steps:
        rows.add("STEP_TIME", id=step.number, **_interval(step.start, step.start + step.duration))


def _add_pytorch_memory(rows, job):
    for change in job.memory_changes():
        for component in ("PTA", "PTA+GE"):
            rows.add(
                "MEMORY_RECORD",
                component=rows.string(component),
                timestamp=epoch_ns(change.time),
                totalAllocated=change.allocated,
                totalReserved=job.reserved,
                deviceId=job.device,
            )
    totals = tables.allocated_after(job)
    for operator, size, start, end in job.blocks:
        rows.add(
            "OP_MEMORY",
            name=rows.string(operator),
            size=size if start else -size,
            allocationTime=epoch_ns(start),
            releaseTime=epoch_ns(end),
            allocationTotalAllocated=totals.get(start),
            deviceId=job.device,
        )


def _add_graph_engine_memory(rows, job):
    operators = {block.start: block.operator for block in job.blocks if block.start}
    for change in job.memory_changes():
        rows.add(
            "NPU_OP_MEM",
            operatorName=rows.string(operators.get(change.time)),
            addr=change.address,
            type=rows.string("allocate" if change.size > 0 else "release"),
            size=abs(change.size),
            timestampNs=epoch_ns(change.time),
            totalAllocate=change.allocated,
            totalReserve=job.reserved,
            component=rows.string("GE"),
            deviceId=job.device,
        )


def _add_samples(rows, job):
    for time, load in job.samples:
        read, place = readings(job, load), {"deviceId": job.device, "timestampNs": epoch_ns(time)}
        rows.add("AICORE_FREQ", **place, freq=read["clock"])
        for way in ("read", "write"):
            rows.add("HBM", **place, hbmId=0, type=rows.string(way), bandwidth=read[f"hbm_{way}"])
        cache = {"hitRate": float(read["llc_hit_rate"]), "throughput": read["llc_throughput"]}
        rows.add("LLC", **place, llcId=0, mode=rows.string("read"), **cache)
        for kind, size in (("app", read["process_memory"]), ("device", read["device_memory"])):
            rows.add("NPU_MEM", **place, type=rows.string(kind), ddr=0, hbm=size)
        rows.add("ACC_PMU", **place, accId=4, readBwLevel=read["level"])
        rows.add("SOC_BANDWIDTH_LEVEL", **place, mataBwLevel=read["level"])


def write_analysis(file, job):
    """The step table and the two JSON documents on communication, as tables."""
    rows = _Rows()
    for step in tables.step_trace_time(job):
        rows.add(
            "StepTraceTime",
            deviceId=job.device,
            step=str(step["Step"]),
            computing=step["Computing"],
            communication_not_overlapped=step["Communication(Not Overlapped)"],
            communication=step["Communication"],
            free=step["Free"],
        )
    for call, detail in _entries(tables.communication(job)):
        times = detail["Communication Time Info"]
        rows.add(
            "CommAnalyzerTime",
            start_timestamp=times["Start Timestamp(us)"],
            elapse_time=times["Elapse Time(ms)"],
            transit_time=times["Transit Time(ms)"],
            **call,
        )
        for transport, link in detail["Communication Bandwidth Info"].items():
            # A link's total is repeated for each size of packet.
            for packet_mb in (0.25, 0.5):
                link_row = _link_row(transport, link)
                rows.add("CommAnalyzerBandwidth", **call, **link_row, package_size=packet_mb)
    for call, links in _entries(tables.communication_matrix(job)):
        for ends, link in links.items():
            ranks = dict(zip(("src_rank", "dst_rank"), ends.split("-"), strict=True))
            rows.add(
                "CommAnalyzerMatrix", **call, **ranks, **_link_row(link["Transport Type"], link)
            )
    rows.write(file)


def _entries(document):
    """Each collective of a JSON document: the columns that identify it, and its detail."""
    for step, kinds in document.items():
        for label, detail in kinds["collective"].items():
            name, _, group = label.partition("@")
            yield (
                {"hccl_op_name": name, "group_name": group, "step": step, "type": "collective"},
                detail,
            )


def _link_row(transport, link):
    return {
        "transport_type": transport,
        "transit_size": link["Transit Size(MB)"],
        "transit_time": link["Transit Time(ms)"],
    }
