"""Loading a large capture, against `json.load` plus `DataFrame` of its trace."""

import tempfile
from pathlib import Path

import asc_notebook as an
from tests.benchmarks.inputs import tiled
from tests.benchmarks.measuring import Measure, side_by_side
from tests.support.captures import OUTPUT


def loading(path):
    return "import asc_notebook as an", f"p = an.load({str(path)!r}); p.summary(); p.top(by='op')"


def measures():
    capture = tiled(100)
    trace = str(capture / OUTPUT / "trace_view.json")
    with tempfile.TemporaryDirectory() as folder:
        saved = an.load(capture).save(Path(folder) / "tiled.npuprof")
        baseline, ours, large, reopened = side_by_side(
            [
                ("import pandas", f"pandas.DataFrame(json.load(open({trace!r})))"),
                loading(capture),
                loading(tiled(1000)),
                ("import asc_notebook as an", f"an.load({str(saved)!r})"),
            ]
        )
        saved_bytes = saved.stat().st_size
    capture_bytes = sum(file.stat().st_size for file in capture.rglob("*") if file.is_file())
    print(f"  baseline {baseline}; 100 copies {ours}; 1,000 copies {large}; reopening {reopened}")
    yield Measure("load, summary and top: time", ours.seconds / baseline.seconds, 0.5)
    yield Measure("load, summary and top: peak memory", ours.peak_bytes / baseline.peak_bytes, 0.5)
    yield Measure("1,000 copies against 100: time", large.seconds / ours.seconds, 12)
    yield Measure("1,000 copies: peak memory", large.peak_bytes / 1e9, 3, "GB")
    yield Measure("reopening the .npuprof: time", reopened.seconds / baseline.seconds, 0.1)
    yield Measure("the .npuprof against the capture: size", saved_bytes / capture_bytes, 0.1)
