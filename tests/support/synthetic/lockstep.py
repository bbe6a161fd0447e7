"""Synthetic jobs whose ranks meet in one all-reduce a step. Times are in µs."""

from concurrent.futures import ThreadPoolExecutor

import asc_notebook as an
from tests.support.synthetic.timelines import Timeline

# HCCL names a kernel after the last three digits of its group's id. This is `group_name_19`'s.
_GROUP, _DIGITS = "group_name_19", "128"


def lockstep(folder, compute, extra=None, transfer=200, stages=1, steps=4, size=None):
    """Write a capture per rank, and return the folder.

    In a step, rank r runs a MatMul of `compute[r]`, a Sort of `extra(r, step)`, and the all-reduce,
    which ends `transfer` after the last rank arrives. It then idles for 100 ± 10.
    """
    ranks, size = range(len(compute)), size or len(compute)
    extra = extra or (lambda rank, step: 0)
    for rank in ranks:
        timeline, now = Timeline(folder / "unnamed", step_us=0), 0
        for step in range(steps):
            arrivals = [compute[other] + extra(other, step) for other in ranks]
            busy = max(arrivals) + transfer
            duration = busy + (90, 110)[step % 2]
            timeline.op(f"ProfilerStep#{step}", now, duration)
            op = timeline.op("aten::mm", now + 1, 1, line=10)
            timeline.kernel("MatMul", now + 2, compute[rank], op)
            if late := extra(rank, step):
                op = timeline.op("aten::sort", now + 3, 1, line=11)
                timeline.kernel("Sort", now + 2 + compute[rank], late, op)
            name = f"hcom_allReduce__{_DIGITS}_{step}_1"
            timeline.collective(name, now + 2 + arrivals[rank], busy - arrivals[rank])
            now += duration
        group = {"group_name": "dp", "group_rank": rank, "global_ranks": list(range(size))}
        timeline.files[f"profiler_info_{rank}.json"] = {"rank_id": rank}
        timeline.files["profiler_metadata.json"] = {
            "parallel_group_info": {_GROUP: group},
            "distributed_args": {"pipeline_model_parallel_size": stages, "world_size": size},
        }
        timeline.write().rename(folder / f"rank{rank}_ascend_pt")
    (folder / "unnamed").rmdir()
    return folder


def loaded(folder):
    """Threads start faster than the default processes."""
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(folder, executor)
