"""Which kernels' hardware counters can be believed."""

import pandas as pd

# Sound records exceed the duration by up to 2%, and broken ones by hundreds of times.
_MOST_CORE_SHARE, _SLACK_NS = 2, 1000


def has_broken_counters(kernels: pd.DataFrame) -> pd.Series:
    """The profiler now and then reports a core as working far longer than its kernel ran."""
    core_ns = kernels.reindex(columns=["aic_ns", "aiv_ns"]).astype("float64").max(axis=1)
    return core_ns > _MOST_CORE_SHARE * kernels.duration_ns.astype("float64") + _SLACK_NS


def without_broken_counters(kernels: pd.DataFrame) -> pd.DataFrame:
    if not (is_broken := has_broken_counters(kernels)).any():
        return kernels
    counters = kernels.filter(regex=r"^(aic|aiv|cube|memory)_")
    return kernels.assign(**counters.mask(is_broken, axis=0))
