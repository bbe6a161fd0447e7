"""Invented captures that fill the tables which a CPU recording leaves empty."""

from dataclasses import replace

import asc_notebook as an
from asc_notebook.tables import schema
from asc_notebook.tables.problems import Problem
from asc_notebook.tables.recording_notes import NOTES_FILE
from tests.support.captures import OUTPUT, write_rows
from tests.support.synthetic.job import COMPUTE_STREAM
from tests.support.synthetic.machine import Machine
from tests.support.synthetic.timelines import Timeline
from tests.support.synthetic.traces import timestamp
from tests.support.synthetic.writers.machine import on_cuda

_LABEL = Problem(severity="info", file=NOTES_FILE, message="This is synthetic. No NPU made it.")


def synthetic_capture(folder, rank=0):
    """Three steps, each a product, a cast and an all-reduce, and a little longer than the last."""
    run = Timeline(folder, step_us=None)
    samples, blocks = [], []
    for step in (1, 2, 3):
        at = step * 1001
        run.op(f"ProfilerStep#{step}", at, 900 + 10 * step)
        product = run.op("aten::mm", at + 10, 50, line=7, shapes="64,128;128,32", types="half;half")
        run.kernel(
            *("MatMulV2", at + 100, 200 + step, product, "AI_CORE"),
            **{"shapes": "64,128;128,32", "types": "FLOAT16;FLOAT16", "formats": "ND;ND"},
            **{"output": "64,32", "output_types": "FLOAT16", "output_formats": "ND", "blocks": 20},
            **{"aic_mac_ratio": 0.75, "aic_mac_time(us)": 150.5, "OP State": "static"},
        )
        cast = run.op("转换 <µ>", at + 70, 20, line=8)
        run.kernel("Cast", at + 320, 80, cast, aiv_vec_ratio=0.25)
        run.collective(f"hcom_allReduce__1_{step}_1", at + 380, 400, transit=250, megabytes=2)
        run.trace.events[-1]["args"] = {"count": 1_000_000, "data_type": "FP16"}
        run.clock(at, 1800 - step)
        made, freed = (timestamp((at + us) * 1000) for us in (20, 800))
        sizes = {"Total Allocated(MB)": step, "Total Reserved(MB)": 20}
        samples.append({"Component": "PTA", "Timestamp(us)": made, **sizes})
        life = {"Allocation Time(us)": made, "Release Time(us)": freed if step > 1 else ""}
        blocks.append({"Name": "aten::mm", "Size(KB)": 1024, **life})
    run.hardware()
    run.files[f"profiler_info_{rank}.json"] = {"rank_id": rank}
    run.files[NOTES_FILE] = {"info": {"chip": "synthetic"}, "problems": [_LABEL]}
    capture = run.write()
    calls = {"API Name": "aclnnMatmul", "Time(us)": 90, "Count": 3, "Min(us)": 30, "Max(us)": 30}
    write_rows(capture / OUTPUT / "memory_record.csv", samples)
    write_rows(capture / OUTPUT / "operator_memory.csv", blocks)
    write_rows(capture / OUTPUT / "api_statistic.csv", [calls])
    return capture


def type_totals(folder):
    """Totals by type are kept only of a capture that lists no kernel."""
    times = {"Total Time(us)": 30, "Min Time(us)": 10, "Max Time(us)": 20}
    row = {"OP Type": "MatMulV2", "Core Type": "AI_CORE", "Count": 2, **times}
    folder.mkdir()
    write_rows(folder / "op_statistic.csv", [row])
    return an.load(folder / "op_statistic.csv")


def stream_waits(folder):
    """Only a GPU's trace says on which stream an awaited event was recorded."""
    machine, other_stream = Machine(), COMPUTE_STREAM + 10
    with machine.step():
        machine.launch("aten::mm", 20, "synthetic_gemm", 100)
        machine.wait(other_stream, machine.record(COMPUTE_STREAM))
        machine.launch("aten::add", 20, "synthetic_add", 50, other_stream)
        machine.synchronize()
    folder.mkdir()
    return an.load(on_cuda(folder, machine))


def model_columns(folder):
    """The columns that only a language model on many ranks fills, with invented values."""
    data = an.load(synthetic_capture(folder))._data
    tables = (
        (schema.OPS, {"layer": 1}),
        (schema.KERNELS, {"layer": 1, "hf32": True, "model_id": 7}),
        (schema.COLLECTIVES, {"parallelism": "pp", "peer": 1}),
        (schema.STEPS, {"tokens": 4096}),
    )
    filled = {
        table.name: table.conform(getattr(data, table.name).assign(**columns))
        for table, columns in tables
    }
    return an.Profile(replace(data, **filled))
