"""A synthetic capture whose names would be markup, mathematics or formulas if mishandled."""

import asc_notebook as an
from tests.support.synthetic.traces import AscendTrace

NAMES = [
    *("前向", "</script><script>window.hacked=1</script>", '<img src=x onerror="window.hacked=1">'),
    *("<!--<script>", "$x$", "=SUM(A1)", " @cmd", "a;=1+1", "1E5"),
]


def awkward_profile(folder):
    trace = AscendTrace()
    for index, name in enumerate(NAMES):
        trace.link(
            trace.op(name, 1000 * index, 800), trace.kernel(name, 1000 * index + 500, 900 - index)
        )
    return an.load(trace.write(folder))
