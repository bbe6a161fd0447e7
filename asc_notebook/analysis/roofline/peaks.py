"""The most that a device can compute and move."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.analysis.profile.operation_names import PRODUCTS
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware import chips

HOW_TO_GIVE = tr(
    "Give peak_tflops and peak_gb_per_s (--peak-tflops and --peak-gb-per-s on the command line)."
)
# Models that share cores and clock stand for one another if their bandwidths are this close.
_ALIKE = 0.95


class PeakSource(NamedTuple):
    """Where a peak came from: in a word or two for a legend, and in sentences with the figure."""

    brief: str = ""
    full: str = ""


_Peak = tuple[float, PeakSource]
_UNKNOWN = math.nan, PeakSource()


@dataclass(frozen=True)
class Peaks:
    """A device's peaks. An unknown one is NaN, so that whatever follows from it is too."""

    tflops: float = math.nan
    gb_per_s: float = math.nan
    # Whether `tflops` is the 16-bit rate of Ascend's cube cores.
    of_cube: bool = False
    tflops_source: PeakSource = _UNKNOWN[1]
    gb_per_s_source: PeakSource = _UNKNOWN[1]

    def tflops_for(self, calls: pd.DataFrame) -> pd.Series:
        """Each call's peak rate. Cube cores run only products, and int8 twice as fast."""
        peak = pd.Series(self.tflops, index=calls.index, dtype="float64")
        if not self.of_cube:
            return peak
        peak = peak.mask((calls["dtype"] == "int8").fillna(False).astype(bool), 2 * peak)
        return peak.where(calls.operation.isin(PRODUCTS))

    @property
    def described(self) -> str:
        """A sentence for each known peak, with its source. Show it wherever a peak is used."""
        return prose(self.tflops_source.full, self.gb_per_s_source.full)


def peaks_of(info: dict[str, Any], tflops: float | None, gb_per_s: float | None) -> Peaks:
    """The user's figures, else the capture's own, else the rated ones of its chip."""
    for name, value in (("peak_tflops", tflops), ("peak_gb_per_s", gb_per_s)):
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if value is not None and not (is_number and 0 < value < math.inf):
            message = tr("{name} must be a positive number, not {value!r}")
            raise refusal(ValueError(message.format(name=name, value=value)))
    rate, rate_source = _rate(info, tflops)
    bandwidth, bandwidth_source = _bandwidth(info, gb_per_s)
    return Peaks(rate, bandwidth, info["backend"] == "npu", rate_source, bandwidth_source)


def family_note(info: dict[str, Any]) -> str:
    """Why there is no peak rate, if the chip's name is that of a family; else empty."""
    rates = [model.tflops for model in _candidates(info)]
    if info["chip"] not in chips.FAMILIES.values() or len(rates) < 2:
        return ""
    return tr(
        "{chip} is the profiler's name for a family of chips, among them models of {least:.0f} to "
        "{most:.0f} TFLOP/s."
    ).format(chip=info["chip"], least=min(rates), most=max(rates))


def _candidates(info: dict[str, Any]) -> list[chips.Model]:
    return [model for model in chips.MODELS if model.series in chips.series_of(info)]


def _cores_and_clock(info: dict[str, Any]) -> tuple[Any, Any]:
    return info["hardware"].get("cube_cores"), info["hardware"].get("clock_mhz")


def _peak(value: float, brief: str, message: str, doubt: str = "", **facts: object) -> _Peak:
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    brief = tr("{source}, uncertain").format(source=brief) if doubt else brief
    return float(value), PeakSource(brief, prose(message.format(peak=figure, **facts), doubt))


def _rate(info: dict[str, Any], given: float | None) -> _Peak:
    if given:
        return _peak(float(given), tr("given"), tr("The peak rate is {peak} TFLOP/s, as given."))
    cores, mhz = _cores_and_clock(info)
    if cores and mhz:
        message = tr(
            "The peak rate is {peak} TFLOP/s, from the capture's {cores} cores at {mhz:,} MHz."
        )
        tflops = chips.cube_tflops(cores, mhz)
        return _peak(tflops, tr("from the capture"), message, cores=cores, mhz=mhz)
    if not (model := chips.model_of(info["chip"])):
        return _UNKNOWN
    message = tr(
        "The peak rate is {peak} TFLOP/s, from the {chip}'s rated {cores} cores at {mhz:,} MHz."
    )
    facts = {"chip": info["chip"], "cores": model.cube_cores, "mhz": model.clock_mhz}
    return _peak(model.tflops, tr("rated"), message, model.rate_doubt, **facts)


def _bandwidth(info: dict[str, Any], given: float | None) -> _Peak:
    if given:
        return _peak(float(given), tr("given"), tr("The peak bandwidth is {peak} GB/s, as given."))
    cores, mhz = _cores_and_clock(info)
    if model := chips.model_of(info["chip"]):
        brief, chip = tr("rated"), info["chip"]
        message = tr("The peak bandwidth is {peak} GB/s, from the vendor's table for the {chip}.")
    # The table lists too few of the other families' models to tell one by its cores.
    elif chips.series_of(info) == {"A2", "A3"}:
        alike = [m for m in _candidates(info) if (m.cube_cores, m.clock_mhz) == (cores, mhz)]
        listed = [m.gb_per_s for m in alike if m.gb_per_s]
        if not listed or min(listed) < _ALIKE * max(listed):
            return _UNKNOWN
        model = alike[0]
        brief, chip = tr("inferred"), f"Ascend{model.pattern}"
        message = tr(
            "The peak bandwidth is {peak} GB/s, inferred from the cores and clock, which are those "
            "of an {chip}."
        )
    if model is None or model.gb_per_s is None:
        return _UNKNOWN
    doubt = model.bandwidth_doubt
    if cores and cores != model.cube_cores:
        mismatch = tr("That is uncertain: this chip has {cores} cores, and the table's {listed}.")
        doubt = prose(doubt, mismatch.format(cores=cores, listed=model.cube_cores))
    return _peak(model.gb_per_s, brief, message, doubt, chip=chip)
