"""A job on paper in which one rank comes late."""

from concurrent.futures import ThreadPoolExecutor

import asc_notebook as an
from tests.support.synthetic.timelines import Timeline

FIRST, SECOND = "hcom_allReduce__001_0_1", "hcom_allReduce__001_1_1"


def write_late_job(folder, size=2, late=1, clocks=None, product="MatMul"):
    """In µs: a product from 0 to 300, but to 700 on the late rank, then an all-reduce until 800.

    Its transfer takes 100. All ranks then add until 850, and all-reduce until 900. `clocks` says
    how far a rank's clock is ahead.
    """
    for rank in range(size):
        zero, arrival = (clocks or {}).get(rank, 0), 700 if rank == late else 300
        timeline = Timeline(folder / f"rank{rank}", step_us=0)
        timeline.op("ProfilerStep#1", zero, 1000)
        timeline.kernel(product, zero, arrival, timeline.op("aten::mm", zero, 50, line=7))
        timeline.collective(FIRST, zero + arrival, 800 - arrival, transit=100)
        timeline.kernel("Add", zero + 800, 50)
        timeline.collective(SECOND, zero + 850, 50, transit=50)
        timeline.files[f"profiler_info_{rank}.json"] = {"rank_id": rank}
        timeline.write()
    return folder


def load_job(folder):
    """Threads start faster than the default processes."""
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(folder, executor)
