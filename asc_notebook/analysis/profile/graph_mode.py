"""What a run replays from captured graphs, and where torch.compile breaks or compiles again."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import timed
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.common.messages import tr, tr_count
from asc_notebook.common.units import counted, format_share

REGION = "Torch-Compiled Region"
_FRAME_COMPILATION = r"(_compile\.)?compile_inner|entire_frame_compile"
# In an id such as `0/2`, the 2 counts the frame's earlier compilations.
_ID, _LATER_ID = r".*compile_id=", r".*(compile_id=|Region: )(!\d+/)?\d+/[1-9]"


def facts(work: Workload) -> list[str]:
    """Short phrases on the measured steps' graphs. There are none for a plain eager run."""
    phrases, steps = [], max(len(work.steps), 1)
    if share := replayed_share(work):
        # CUDA gives its graphs no ids, so they cannot be counted.
        graphs = _kernels(work).model_id.nunique()
        source = counted(graphs, "graph", "graphs") if graphs else tr("graphs")
        phrase = tr("{share} of kernel time replayed from {graphs}")
        phrases.append(phrase.format(share=format_share(share), graphs=source))
    if breaks := len(graph_breaks(work)):
        mean = breaks / steps
        phrase = tr_count(
            "{count} graph break a step", "{count} graph breaks a step", 1 + (mean != 1)
        )
        phrases.append(phrase.format(count=f"{mean:,.0f}" if mean >= 10 else f"{mean:.2g}"))
    if again := len(recompilations(work)):
        phrases.append(counted(again, "recompilation", "recompilations"))
    return phrases


def _kernels(work: Workload) -> pd.DataFrame:
    kernels = work.data.kernels
    return kernels.loc[work.measured(kernels), ["duration_ns", "replayed", "model_id"]]


def replayed_share(work: Workload) -> float | None:
    """The share of the measured steps' kernel time that graphs replayed; None if unknown."""
    kernels = _kernels(work)
    total_ns = kernels.duration_ns.sum()
    if kernels.replayed.isna().all() or not total_ns:
        return None
    return float(kernels.duration_ns[kernels.replayed.fillna(False)].sum() / total_ns)


def graph_breaks(work: Workload) -> Integers:
    """For each graph break in the measured steps, the compiled region that follows it.

    A frame that breaks runs the rest of its work as further regions inside its own. One that is
    inside an operator was compiled apart, and is no sign of a break.
    """
    is_region = work.named(REGION)
    region = np.flatnonzero(is_region & work.op_is_measured & ~work.is_traced)
    if not len(region):
        return region
    enclosing = forest.nearest(work.parent, is_region | work.named(r"[\w.]+::"))
    outer = forest.follow(enclosing, work.parent[region])
    is_resumed = np.append(is_region, False)[outer]
    return region[is_resumed][np.unique(outer[is_resumed], return_index=True)[1]]


def recompilations(work: Workload) -> Integers:
    """The ranges of the measured steps in which torch.compile compiled a frame once again."""
    is_compilation = work.named(_FRAME_COMPILATION)
    ranges = work.outermost(is_compilation)
    if not len(ranges):
        return ranges
    is_later = work.named(_LATER_ID)
    if work.named(_ID).any():
        return ranges[np.isin(ranges, work.owner(is_compilation)[is_later])]
    # Older torch gives the id only to the region that runs the new code.
    regions = timed(work.calls(np.flatnonzero(work.named(REGION)))).sort_values("start_ns")
    calls = timed(work.calls(ranges))
    ends = (calls.start_ns + calls.duration_ns).to_numpy("int64")
    following = np.searchsorted(regions.start_ns.to_numpy("int64"), ends)
    return calls.op.to_numpy("int64")[np.append(is_later[regions.op], False)[following]]
