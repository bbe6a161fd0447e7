"""The captures that the benchmarks read: one step, and large ones made by repeating it."""

import hashlib
import shutil
import tempfile
from functools import cache
from pathlib import Path

from tests.benchmarks import tiling
from tests.support.captures import ALEXNET
from tests.support.requirements import CAPTURES
from tests.support.synthetic.training_job import training_job
from tests.support.synthetic.writers.ascend import torch_npu_text

# Large captures take minutes to make, so they are kept between runs.
CACHE = Path(tempfile.gettempdir()) / "asc_notebook_bench"


def description():
    if CAPTURES:
        return f"Input: the real AlexNet step in {CAPTURES / ALEXNET}, repeated."
    return (
        "Input: a synthetic training step, repeated. Its contents are invented; set "
        "ASC_NOTEBOOK_CAPTURES to measure on a real capture."
    )


@cache
def one_step():
    """A torch_npu capture of about 10,000 events."""
    if not CAPTURES:
        return torch_npu_text(CACHE, training_job())
    if not (CAPTURES / ALEXNET).is_dir():
        raise FileNotFoundError(f"ASC_NOTEBOOK_CAPTURES is set, but {CAPTURES} lacks {ALEXNET}.")
    return CAPTURES / ALEXNET


def tiled(copies):
    """100 copies hold 1.0 million events in over 200 MB."""
    digest = hashlib.sha256()
    sources = sorted(filter(Path.is_file, one_step().rglob("*")))
    for file in (*sources, Path(tiling.__file__)):
        digest.update(file.read_bytes())
    # With the digest in its name, a capture made from other files is never taken for this one.
    stem = f"{'real' if CAPTURES else 'synthetic'}_{copies}_copies"
    target = CACHE / f"{stem}_{digest.hexdigest()[:8]}_ascend_pt"
    if not target.exists():
        for outdated in CACHE.glob(f"{stem}_*"):
            shutil.rmtree(outdated)
        draft = target.with_suffix(".draft")
        tiling.tile(one_step(), draft, copies)
        draft.rename(target)
    return target
