"""Advice against loading."""

from tests.benchmarks.inputs import tiled
from tests.benchmarks.measuring import Measure, side_by_side


def measures():
    load = f"p = an.load({str(tiled(100))!r})"
    loading, advising = side_by_side(
        [("import asc_notebook as an", load), (f"import asc_notebook as an; {load}", "p.advice()")]
    )
    print(f"  loading {loading}; advice {advising}")
    yield Measure("advice against loading, 100 copies: time", advising.seconds / loading.seconds, 1)
