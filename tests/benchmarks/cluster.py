"""A large job against a small one, read in local processes and on Dask."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.inputs import one_step
from tests.benchmarks.measuring import Measure, side_by_side
from tests.support.captures import OUTPUT

_IMPORT = "import asc_notebook as an"
# The scheduler runs in the parent, and so counts towards its memory.
_DASK = f"""{_IMPORT}, os
from distributed import Client, LocalCluster
loopback = "127.0.0.1:0"
workers = LocalCluster(
    n_workers=len(os.sched_getaffinity(0)), threads_per_worker=1, host="127.0.0.1",
    dashboard_address=None, scheduler_kwargs=dict(dashboard_address=loopback),
    worker_dashboard_address=loopback, silence_logs=50,
)
executor = Client(workers).get_executor()
"""
_SET_UPS = {"locally": f"{_IMPORT}; executor = None", "on Dask": _DASK}


def job(folder, ranks):
    """Every rank links to the output of the same one, trace included."""
    for rank in range(ranks):
        capture = folder / f"worker_{rank}_ascend_pt"
        shutil.copytree(one_step() / OUTPUT, capture / OUTPUT, copy_function=os.symlink)
        (capture / OUTPUT).chmod(0o755)
        (capture / f"profiler_info_{rank}.json").write_text(f'{{"rank_id": {rank}}}')
    return f"""
c = an.load_cluster({str(folder)!r}, executor)
assert len(c) == {ranks}
c.advice(), c.communication(), c._repr_mimebundle_(), c.timeline()._repr_mimebundle_()
"""


def measures():
    with tempfile.TemporaryDirectory() as folder:
        jobs = [job(Path(folder) / str(ranks), ranks) for ranks in (26, 256)]
        for where, set_up in _SET_UPS.items():
            small, large = side_by_side([(set_up, code) for code in jobs], rounds=1)
            print(f"  {where}: 26 ranks {small}; 256 ranks {large}")
            yield Measure(f"256 ranks against 26, {where}: time", large.seconds / small.seconds, 12)
            peak_gb = large.peak_bytes / 1e9
            yield Measure(f"256 ranks, {where}: the parent's peak memory", peak_gb, 1, "GB")
