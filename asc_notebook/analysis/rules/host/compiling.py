"""Compilers that run during the step."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.algorithms.intervals import timed
from asc_notebook.analysis.profile.workload import COMPILING_RANGE
from asc_notebook.analysis.rules.case import NEVER_NS, Case
from asc_notebook.analysis.rules.host.pauses import pause, runtime_calls
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.findings import Finding

_COMPILING_CALL = (
    r"aclopCompile|aclgrphBuild|(cu|hip)ModuleLoad|cuLibraryLoad|cudaLibraryLoad|cuLink"
    r"|(nv|hip)rtcCompile"
)
_WARM_UP = tr(
    "Warm up before measuring. If it compiles again in later steps, find out why with "
    "TORCH_LOGS=recompiles."
)


def compilation(case: Case) -> Iterator[Finding]:
    ranges = case.calls(case.outermost(case.named(COMPILING_RANGE)))
    calls = runtime_calls(case, _COMPILING_CALL, required=ranges.empty)
    # The task queue's thread makes these calls outside any operator; their kernel comes next.
    kernels = timed(case.tasks)
    following = np.searchsorted(kernels.start_ns.to_numpy("int64"), calls.start_ns.fillna(NEVER_NS))
    launcher = np.append(kernels.op.to_numpy("int64"), -1)[following]
    calls["op"] = np.where(calls.op >= 0, calls.op, launcher)
    title = tr("Operators go through the compiler during the step")
    cause = tr("Most of the delay comes while code is being compiled.")
    fix = _WARM_UP if len(ranges) else ""
    if len(ranges) and case.setup.recompiles:
        title, fix = tr("The model recompiles during the step"), case.fix("stop-recompiling")
        cause = tr("Most of the delay comes while the model recompiles.")
    if len(calls):
        first = prose(fix, tr("Warm up with every shape before measuring."))
        fix = case.fix("prebuilt-kernels", "public-layouts", first=first)
    parts = [part for part in (calls, ranges) if len(part)] or [calls]
    yield from pause(case, pd.concat(parts, ignore_index=True), title, fix, cause)
