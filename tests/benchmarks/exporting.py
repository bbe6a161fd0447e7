"""Writing the HTML report of a large capture, against loading that capture."""

import tempfile
from pathlib import Path

from tests.benchmarks.inputs import tiled
from tests.benchmarks.measuring import Measure, side_by_side


def measures():
    load = f"p = an.load({str(tiled(100))!r})"
    # Both sides start with every module imported.
    imports = "import asc_notebook as an, asc_notebook.export.formats"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "report.html"
        loading, writing = side_by_side(
            [(imports, load), (f"{imports}; {load}", f"p.export({str(file)!r})")]
        )
        size = file.stat().st_size
    print(f"  loading {loading}; writing {writing}")
    yield Measure("report of 100 copies: size", size / 1e6, 10, "MB")
    yield Measure("writing it against loading: time", writing.seconds / loading.seconds, 1)
