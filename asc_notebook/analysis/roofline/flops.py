"""TFLOP/s and MFU of a step and of each category, and the floor that weights put on a decode."""

import math
from typing import NamedTuple

import pandas as pd

from asc_notebook.analysis.profile.step_kinds import steps_by_kind
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.analysis.roofline.calls import attends_causally
from asc_notebook.analysis.roofline.peaks import Peaks, family_note
from asc_notebook.analysis.roofline.products import products, timed_rows
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, format_share, format_us
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.structure import DECODE

# A sum is complete if the products that it lacks take less than this share of the products' time.
_NEGLIGIBLE = 0.01
# A sum that lacks more than this share says nothing about the whole.
_MOST_MISSING = 0.5
# Where products take less of the kernels' time, the card does not judge a step by them.
_TELLING_SHARE = 0.1
_LOWER_BOUND = tr("They are a lower bound: no shapes give them for {share} of those calls' time.")
_GIVE_PEAK = tr("MFU needs the device's peak: give peak_tflops (--peak-tflops).")


class Rate(NamedTuple):
    """What some products achieve in some time. Unknown figures are NaN."""

    tflop: float
    tflop_per_s: float
    # The peak for these products' element types.
    peak_tflops: float
    # The share of the kernels' time that is in products with known FLOPs.
    known_share: float
    # The share of the products' time whose FLOPs are unknown.
    missing_share: float

    @property
    def mfu(self) -> float:
        return self.tflop_per_s / self.peak_tflops

    @property
    def is_lower_bound(self) -> bool:
        return self.tflop > 0 and self.missing_share > _NEGLIGIBLE


class StepRate(NamedTuple):
    """The mean step of one kind. Only a decode has the figures on weights."""

    rate: Rate
    note: str
    weight_bytes: float = math.nan
    # The time that the peak bandwidth needs for `weight_bytes`.
    floor_us: float = math.nan
    has_more_weights: bool = False


def step_rate(data: ProfileData, steps: pd.DataFrame, kind: str, peaks: Peaks) -> StepRate:
    """The figures of these steps, which are all of that kind."""
    steps = steps[steps.duration_ns.notna()]
    rows, duration_ns = timed_rows(data)
    found = products(data)
    found = found[found.step.isin(steps.step)]
    # A host that does not wait for the device ends its steps before their work is done.
    length_ns = float(max(steps.duration_ns.sum(), steps.device_span_ns.sum()))
    rate = _rate(found, duration_ns[rows.step.isin(steps.step)].sum(), length_ns, peaks)
    count = max(len(steps), 1)
    result = StepRate(rate._replace(tflop=rate.tflop / count), _note(data, found, rate, peaks))
    if kind != DECODE:
        return result
    matmuls = found[~found.is_attention]
    weight_bytes, missing = _sum_of_known(matmuls, "weight_bytes")
    floor_ns = weight_bytes / peaks.gb_per_s
    return result._replace(
        weight_bytes=weight_bytes / count,
        # Steps that beat the floor found their weights in the cache, or the peak is wrong.
        floor_us=floor_ns / count / 1000 if floor_ns <= length_ns else math.nan,
        has_more_weights=missing > _NEGLIGIBLE or bool(matmuls.experts.notna().any()),
    )


def with_rates(ranking: pd.DataFrame, data: ProfileData, peaks: Peaks) -> pd.DataFrame:
    """Add `tflop, tflop_per_s, mfu, flops_known_share` to the ranking by category.

    A rate is over the row's time, less that of its products whose FLOPs are unknown.
    """
    found = products(data)
    groups = dict(list(found.groupby("category", observed=True)))
    rates = []
    for name, total_ns in zip(ranking["name"], ranking.total_us * 1000, strict=True):
        own = groups.get(name, found[:0])
        unknown_ns = own.duration_ns[own.flops.isna()].sum()
        rates.append(_rate(own, total_ns, total_ns - unknown_ns, peaks))
    columns = ["tflop", "tflop_per_s", "mfu", "flops_known_share"]
    figures = [(rate.tflop, rate.tflop_per_s, rate.mfu, rate.known_share) for rate in rates]
    table = ranking.assign(**pd.DataFrame(figures, ranking.index, columns, "float64"))
    if table.empty:
        return table
    # A category may be known although most products are not, so the note is on those shown.
    shown = found[found.category.isin(table["name"][table.tflop.notna()])]
    shown = shown if len(shown) else found
    kinds = None
    if len(steps_by_kind(data)) > 1 and table.tflop.notna().any():
        kinds = tr("The rows sum steps of all kinds; select(kind=...) gives those of one.")
    lacking = tr("They leave out {share} of those calls' time, for which no shapes give them.")
    note = _note(data, shown, _rate(shown, 0, 0, peaks), peaks, lacking)
    table.attrs["note"] = prose(ranking.attrs.get("note"), note, kinds)
    return table


def facts(work: Workload, peaks: Peaks) -> list[str]:
    """Short phrases on the steps' rate and a decode's floor, where those are known and telling."""
    if work.data.doubt("time"):
        return []
    step = step_rate(work.data, work.steps, work.kind, peaks)
    phrases = _rate_phrase(step.rate, peaks, work.data.on_cpu), _floor_phrase(step, peaks)
    return [phrase for phrase in phrases if phrase]


def format_tflops(tflop_per_s: float) -> str:
    value, unit = (tflop_per_s, "TFLOP/s") if tflop_per_s >= 1 else (tflop_per_s * 1000, "GFLOP/s")
    return f"{value:,.0f} {unit}" if value >= 99.95 else f"{value:.3g} {unit}"


def _sum_of_known(found: pd.DataFrame, column: str) -> tuple[float, float]:
    """A column's sum, NaN if too much is missing, and the share of the time that it misses."""
    total_ns = found.duration_ns.sum()
    missing = found.duration_ns[found[column].isna()].sum() / total_ns if total_ns else math.nan
    total = float(found[column].sum())
    return total if total and missing <= _MOST_MISSING else math.nan, float(missing)


def _rate(found: pd.DataFrame, kernels_ns: float, length_ns: float, peaks: Peaks) -> Rate:
    flops, missing = _sum_of_known(found, "flops")
    known_ns = float(found.duration_ns[found.flops.notna()].sum())
    peak = peaks.tflops
    if flops > 0 and peak > 0:
        peak = round(flops / float((found.flops / peaks.tflops_for(found)).sum()), 9)
    return Rate(
        tflop=flops / 1e12,
        tflop_per_s=flops / length_ns / 1000 if length_ns > 0 else math.nan,
        peak_tflops=peak,
        known_share=min(known_ns / float(kernels_ns), 1) if kernels_ns > 0 else math.nan,
        missing_share=missing,
    )


def _note(
    data: ProfileData, found: pd.DataFrame, rate: Rate, peaks: Peaks, lacking: str = _LOWER_BOUND
) -> str:
    """Why the FLOPs are unknown, or what they leave out and assume, and which peak was used."""
    info, missing = data.info, format_share(rate.missing_share)
    if data.kernels.empty and not data.on_cpu:
        return tr("FLOPs come from single kernels, and the profile holds none.")
    if found.empty:
        return tr("FLOPs are those of matmuls, convolutions and attention, and none was recorded.")
    if math.isnan(rate.tflop):
        if data.ops.input_shapes.isna().all() and data.kernels.input_shapes.isna().all():
            option = "types" if info["backend"] == "npu" else "shapes"
            return prose(tr("FLOPs come from shapes."), remedy(option, info))
        message = tr("FLOPs are unknown: no shapes give them for {share} of the products' time.")
        return message.format(share=missing)
    sentences = [tr("FLOPs are those of matmuls, convolutions and attention.")]
    if rate.is_lower_bound:
        sentences.append(lacking.format(share=missing))
    if found.is_assumed.any() and attends_causally(data):
        sentences.append(tr("Attention without a mask is taken to be causal, which halves it."))
    elif found.is_assumed.any():
        sentences.append(tr("Attention is counted in full; if it is causal, it has half as many."))
    if math.isnan(peaks.tflops):
        return prose(*sentences, family_note(info), _GIVE_PEAK)
    sentences.append(peaks.tflops_source.full)
    if not math.isclose(rate.peak_tflops, peaks.tflops, rel_tol=1e-6):
        sentences.append(tr("Products in int8 are held against twice that."))
    if rate.mfu > 1:
        sentences.append(tr("An MFU above 100% means that this peak is too low."))
    return prose(*sentences)


def _rate_phrase(rate: Rate, peaks: Peaks, on_cpu: bool) -> str:
    if not (rate.tflop_per_s > 0 and rate.known_share >= _TELLING_SHARE):
        return ""
    # With no peak to hold it against, a CPU's rate says little.
    if on_cpu and math.isnan(rate.mfu):
        return ""
    figures = format_tflops(rate.tflop_per_s)
    if rate.mfu <= 1:
        figures = tr("{rate}, MFU {mfu} of {peak} ({source})").format(
            rate=figures,
            mfu=format_share(rate.mfu),
            peak=format_tflops(rate.peak_tflops),
            source=peaks.tflops_source.brief,
        )
    if rate.is_lower_bound:
        figures = tr("At least {figures}").format(figures=figures)
    if on_cpu:
        message = tr("{figures}; FLOPs known for {share} of operator time")
    else:
        message = tr("{figures}; FLOPs known for {share} of compute time")
    return message.format(figures=figures, share=format_share(rate.known_share))


def _floor_phrase(step: StepRate, peaks: Peaks) -> str:
    if math.isnan(step.weight_bytes):
        return ""
    size = format_bytes(step.weight_bytes)
    if step.has_more_weights:
        size = tr("{size} or more").format(size=size)
    if math.isnan(step.floor_us):
        return tr("A decode reads {size} of weights").format(size=size)
    return tr(
        "Reading {size} of weights takes at least {time} a decode at {peak:,.0f} GB/s ({source})"
    ).format(
        size=size,
        time=format_us(step.floor_us),
        peak=peaks.gb_per_s,
        source=peaks.gb_per_s_source.brief,
    )
