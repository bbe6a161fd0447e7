"""Large captures, made by repeating a real one and kept between runs."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.captures import ALEXNET
from tests.support.requirements import SHARED

CACHE = Path(tempfile.gettempdir()) / "asc_notebook_bench"


def tiled(copies):
    """100 copies hold 1.0 million events in 235 MB."""
    target = CACHE / f"tiled_{copies}_ascend_pt"
    if not target.exists():
        source = SHARED / "captures" / ALEXNET
        if not source.exists():
            sys.exit(f"This benchmark needs the real capture {source}.")
        draft = target.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        tool = SHARED / "tools" / "tile_capture.py"
        subprocess.run([sys.executable, tool, source, draft, str(copies)], check=True)
        draft.rename(target)
    return target
