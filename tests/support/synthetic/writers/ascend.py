"""The folders that torch_npu and msprof leave. Each function returns the one that it wrote."""

import json

from tests.support.captures import OUTPUT, write_rows
from tests.support.synthetic.writers import database, tables
from tests.support.synthetic.writers.timeline import timeline, timeline_of_2023

MSPROF_OUTPUT = "mindstudio_profiler_output"
EXPORT_TIME = "20250109080000"


def _write(folder, files):
    """A CSV file is given as rows, and any other as a JSON document."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".csv"):
            write_rows(folder / name, content)
        else:
            (folder / name).write_text(json.dumps(content))
    return folder


def _torch_npu_folder(folder, job, level=1):
    files = {
        f"profiler_info_{job.rank}.json": tables.profiler_info(job, level),
        "profiler_metadata.json": tables.profiler_metadata(job),
    }
    return _write(folder / f"synthetic_{job.rank}_ascend_pt", files)


def torch_npu_text(folder, job, *, level=1, queue=True):
    files = {
        "trace_view.json": timeline(job, cann=level > 0, queue=queue),
        "kernel_details.csv": tables.kernel_details(job, level),
        "operator_details.csv": tables.operator_details(job),
        "step_trace_time.csv": tables.step_trace_time(job),
        "memory_record.csv": tables.memory_record(job),
        "operator_memory.csv": tables.operator_memory(job),
        "l2_cache.csv": tables.l2_cache(job),
    }
    if level > 0:
        files |= {
            "op_statistic.csv": tables.op_statistic(job),
            "api_statistic.csv": tables.api_statistic(job),
            "communication.json": tables.communication(job),
            "communication_matrix.json": tables.communication_matrix(job),
        }
    capture = _torch_npu_folder(folder, job, level)
    _write(capture / OUTPUT, files)
    return capture


def torch_npu_tables(folder, job):
    """The text export without its trace, as it is often passed on."""
    capture = torch_npu_text(folder, job)
    (capture / OUTPUT / "trace_view.json").unlink()
    return capture


def torch_npu_database(folder, job, *, queue=True):
    capture = _torch_npu_folder(folder, job)
    export = capture / OUTPUT / f"ascend_pytorch_profiler_{job.rank}.db"
    database.write_export(export, job, queue=queue)
    database.write_analysis(capture / OUTPUT / "analysis.db", job)
    return capture


def _msprof_folder(folder, jobs):
    files = {f"device_{job.device}/info.json.{job.device}": tables.device_info() for job in jobs}
    return _write(folder / f"PROF_000001_{EXPORT_TIME}000_SYNTHETIC{jobs[0].rank}", files)


def msprof_text(folder, *jobs):
    """Several jobs stand for the devices of one process."""
    makers = {
        "op_summary": tables.op_summary,
        "task_time": tables.task_time,
        "op_statistic": tables.op_statistic,
        "api_statistic": tables.api_statistic,
        "memory_record": lambda job: tables.memory_record(job, of_msprof=True),
        "operator_memory": tables.operator_memory_of_msprof,
        "hbm": tables.hbm,
    }
    files = {
        f"{name}_{EXPORT_TIME}.csv": [row for job in jobs for row in make(job)]
        for name, make in makers.items()
    }
    files[f"msprof_{EXPORT_TIME}.json"] = [
        event for job in jobs for event in timeline(job, pytorch=False, cann=job is jobs[0])
    ]
    capture = _msprof_folder(folder, jobs)
    _write(capture / MSPROF_OUTPUT, files)
    return capture


def msprof_database(folder, *jobs):
    capture = _msprof_folder(folder, jobs)
    database.write_export(capture / f"msprof_{EXPORT_TIME}.db", *jobs, pytorch=False)
    return capture


def msprof_2023(folder, *jobs, summary=True):
    """A folder for each device, and a file for each iteration of model 1."""
    files = {}
    for job in jobs:
        for step in job.steps:
            device, part = f"device_{job.device}", f"{job.device}_1_{step.number}"
            events = timeline_of_2023(job, step)
            files[f"{device}/timeline/msprof_{part}.json"] = events
            # The main timeline already holds the spans of the others.
            files[f"{device}/timeline/task_time_{part}.json"] = events
            if summary:
                files[f"{device}/summary/op_summary_{part}.csv"] = tables.op_summary_of_2023(
                    job, step
                )
    return _write(_msprof_folder(folder, jobs), files)
