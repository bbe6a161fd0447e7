"""A profile's headline figures."""

import numpy as np
import pandas as pd

from asc_notebook.analysis.profile.step_kinds import steps_by_kind, tokens_per_s
from asc_notebook.analysis.roofline.flops import StepRate, step_rate
from asc_notebook.analysis.roofline.peaks import Peaks, peaks_of
from asc_notebook.tables.counters import GB_PER_MB, hbm_samples
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import TENSOR_COMPONENTS
from asc_notebook.tables.structure import UNKNOWN_KIND


def mean_us(durations_ns: pd.Series) -> float:
    return float(durations_ns.astype("float64").mean()) / 1000


def summarize(data: ProfileData, peaks: Peaks | None = None, kind: str | None = None) -> pd.Series:
    """The figures of the mean step of one kind, by default the main one.

    `attrs["note"]` says what the FLOPs rest on. Without `peaks`, those of the chip are used.
    """
    kinds = steps_by_kind(data)
    kind = kind or next(iter(kinds))
    steps = kinds[kind]
    compute_us, span_us = mean_us(steps.compute_ns), mean_us(steps.device_span_ns)
    figures: dict[str, object] = {
        "steps": len(data.steps),
        "step_us": mean_us(steps.duration_ns),
        "compute_us": compute_us,
        "exposed_communication_us": mean_us(steps.exposed_communication_ns),
        "idle_us": mean_us(steps.idle_ns),
        "utilization": compute_us / span_us if span_us > 0 else np.nan,
        "peak_allocated_bytes": peak_allocated_bytes(data),
    }
    for way in ("Read", "Write"):
        if (bandwidth := _memory_bandwidth(data, steps, way)) is not None:
            figures[f"memory_{way.lower()}_gb_per_s"] = bandwidth
    peaks = peaks or peaks_of(data.info, None, None)
    step = step_rate(data, steps, kind, peaks)
    figures |= _rate_figures(step, peaks) | _kind_figures(kinds, kind)
    # As floats, the counts would turn every figure into scientific notation.
    summary = pd.Series(figures, dtype=object, name="summary")
    summary.attrs["note"] = step.note
    return summary


def peak_allocated_bytes(data: ProfileData) -> float:
    allocated = data.memory.allocated_bytes[data.memory.component.isin(TENSOR_COMPONENTS)]
    return int(allocated.max()) if allocated.notna().any() else np.nan


def _rate_figures(step: StepRate, peaks: Peaks) -> dict[str, object]:
    rate = step.rate
    figures: dict[str, object] = {
        "flops": round(rate.tflop * 1e12) if rate.tflop > 0 else np.nan,
        "tflop_per_s": rate.tflop_per_s,
        "mfu": rate.mfu,
        "peak_tflops": rate.peak_tflops,
        "flops_known_share": rate.known_share,
    }
    if rate.is_lower_bound:
        figures["flops_are_lower_bound"] = True
    if step.weight_bytes > 0:
        figures |= {
            "weight_bytes": round(step.weight_bytes),
            "weight_floor_us": step.floor_us,
            "peak_gb_per_s": peaks.gb_per_s,
        }
        if step.has_more_weights:
            figures["weights_are_lower_bound"] = True
    return figures


def _kind_figures(kinds: dict[str, pd.DataFrame], kind: str) -> dict[str, object]:
    """The kind that the figures are of, its tokens, and each kind's steps if there are more."""
    figures: dict[str, object] = {}
    if kind != UNKNOWN_KIND or len(kinds) > 1:
        figures["kind"] = kind
    if rate := tokens_per_s(kinds[kind]):
        figures["tokens_per_s"] = rate
    if len(kinds) > 1:
        for name, rows in kinds.items():
            figures |= {f"{name}_steps": len(rows), f"{name}_step_us": mean_us(rows.duration_ns)}
    return figures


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
