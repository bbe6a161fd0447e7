"""An invented Ascend capture that fills the tables which a CPU recording leaves empty."""

from asc_notebook.tables.problems import Problem
from asc_notebook.tables.recording_notes import NOTES_FILE
from tests.support.captures import OUTPUT, write_rows
from tests.support.synthetic.timelines import Timeline
from tests.support.synthetic.traces import timestamp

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
