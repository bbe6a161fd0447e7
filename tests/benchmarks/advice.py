"""Advice against loading, and a large job against a small one."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.inputs import one_step, tiled
from tests.benchmarks.measuring import Measure, side_by_side
from tests.support.captures import OUTPUT


def job(folder, ranks):
    """Every rank links to the output of the same one, trace included."""
    for rank in range(ranks):
        capture = folder / f"worker_{rank}_ascend_pt"
        shutil.copytree(one_step() / OUTPUT, capture / OUTPUT, copy_function=os.symlink)
        (capture / OUTPUT).chmod(0o755)
        (capture / f"profiler_info_{rank}.json").write_text(f'{{"rank_id": {rank}}}')
    code = f"c = an.load_cluster({str(folder)!r}); c.advice(); assert len(c) == {ranks}"
    return "import asc_notebook as an", code


def measures():
    load = f"p = an.load({str(tiled(100))!r})"
    loading, advising = side_by_side(
        [("import asc_notebook as an", load), (f"import asc_notebook as an; {load}", "p.advice()")]
    )
    with tempfile.TemporaryDirectory() as folder:
        jobs = [job(Path(folder) / str(ranks), ranks) for ranks in (26, 256)]
        small, large = side_by_side(jobs, rounds=1)
    print(f"  loading {loading}; advice {advising}; 26 ranks {small}; 256 ranks {large}")
    yield Measure("advice against loading, 100 copies: time", advising.seconds / loading.seconds, 1)
    yield Measure("256 ranks against 26: time", large.seconds / small.seconds, 12)
    yield Measure("256 ranks: the parent's peak memory", large.peak_bytes / 1e9, 1, "GB")
