"""What the rules about late ranks share: the cost of a wait, and the fix for each cause."""

import pandas as pd

from asc_notebook.analysis.cluster.rules.job import (
    Job,
)
from asc_notebook.common.messages import tr
from asc_notebook.tables.cluster import LateCause

# A busy host takes a process off its core for up to about this long.
_TIME_SLICE_NS = 20_000_000
SEE_RANK = tr("See cluster[{rank}].advice().")
_BALANCE = tr(
    "If all kernels are slower, check the clock, temperature and other processes; if a few are, "
    "balance the data, such as sequence lengths or tokens per expert."
)
FIXES = {
    LateCause.KERNELS: _BALANCE,
    LateCause.EXPERTS: _BALANCE,
    LateCause.COLLECTION: tr(
        "Call gc.disable(), and gc.collect() at the same step on all ranks, so that they pause "
        "together."
    ),
    LateCause.COMPILATION: tr(
        "Warm up every shape on all ranks before measuring, or pad the inputs to a few sizes."
    ),
    LateCause.LOADER: tr(
        "Give the loader more workers and a larger prefetch_factor, and look for a slow disk or "
        "for samples that cost much more than others."
    ),
    LateCause.PYTHON: tr(
        "All ranks wait while one runs that line. Take its work out of the step, run it less "
        "often, or move it to another thread."
    ),
    LateCause.HOST: tr(
        "Look for logging or saving that not all ranks do, a slow disk, and CPU cores shared with "
        "others."
    ),
}


def lost_ns(calls: pd.DataFrame) -> pd.Series:
    """Each wait's cost per step. What compute hides is free, and waits at one time count once."""
    return calls[["lead_ns", "exposed_ns"]].astype("float64").min(axis=1) / calls.steps


def explained_waits(job: Job) -> pd.DataFrame:
    """The calls whose late rank has a cause of its own, with their `lost_ns`."""
    calls = job.calls
    # Stages do different work, so only collectives within one stage tell of an accident.
    stages = calls["rank"].map(job.ranks.stage).groupby(calls.collective).transform("nunique")
    causes = [cause for cause in FIXES if cause != LateCause.EXPERTS or not job.experts_are_uneven]
    calls = calls[(stages == 1) & calls.late_cause.isin(causes)]
    return calls.assign(lost_ns=lost_ns(calls))


def chance_note(job: Job, delay_ns: float) -> str:
    """Ranks on a CPU share its cores, with each other and with everything else."""
    if job.data.backend != "cpu" or delay_ns >= _TIME_SLICE_NS:
        return ""
    return tr("On a CPU, delays this short also come by chance: run again, and see if it stays.")
