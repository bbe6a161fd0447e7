"""A profile's headline figures."""

import numpy as np
import pandas as pd

from asc_notebook.analysis.profile.step_kinds import measured_steps
from asc_notebook.tables.counters import GB_PER_MB, hbm_samples
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import TENSOR_COMPONENTS


def mean_us(durations_ns: pd.Series) -> float:
    return float(durations_ns.astype("float64").mean()) / 1000


def summarize(data: ProfileData) -> pd.Series:
    steps = measured_steps(data)
    compute_us, span_us = mean_us(steps.compute_ns), mean_us(steps.device_span_ns)
    allocated = data.memory.allocated_bytes[data.memory.component.isin(TENSOR_COMPONENTS)]
    figures = {
        "steps": len(data.steps),
        "step_us": mean_us(steps.duration_ns),
        "compute_us": compute_us,
        "exposed_communication_us": mean_us(steps.exposed_communication_ns),
        "idle_us": mean_us(steps.idle_ns),
        "utilization": compute_us / span_us if span_us > 0 else np.nan,
        "peak_allocated_bytes": int(allocated.max()) if allocated.notna().any() else np.nan,
    }
    for way in ("Read", "Write"):
        if (bandwidth := _memory_bandwidth(data, steps, way)) is not None:
            figures[f"memory_{way.lower()}_gb_per_s"] = bandwidth
    # As floats, the counts would turn every figure into scientific notation.
    return pd.Series(figures, dtype=object, name="summary")


def _memory_bandwidth(data: ProfileData, steps: pd.DataFrame, way: str) -> float | None:
    """The sum over HBM stacks of each one's mean, while the steps were on the device."""
    samples = hbm_samples(data.counters, way)
    if samples.empty:
        return None
    start, end = steps.device_start_ns.min(), (steps.device_start_ns + steps.device_span_ns).max()
    if pd.notna(start):
        during = samples.time_ns.between(start, end).fillna(False)
        samples = samples[during] if during.any() else samples
    return float(samples.groupby("name", observed=True).value.mean().sum()) * GB_PER_MB
