"""The most that a device can compute and move."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.analysis.profile.operation_names import PRODUCTS
from asc_notebook.common.messages import tr
from asc_notebook.hardware import chips

HOW_TO_GIVE = tr(
    "give peak_tflops and peak_gb_per_s (--peak-tflops and --peak-gb-per-s on the command line)"
)
# Models that share cores and clock stand for one another if their bandwidths are this close.
_ALIKE = 0.95


class PeakSource(NamedTuple):
    """Where a peak came from: in a word or two for a legend, and in full."""

    brief: str = ""
    full: str = ""

    def doubted(self, doubt: str) -> "PeakSource":
        if not doubt:
            return self
        return PeakSource(f"{self.brief}, uncertain", f"{self.full} (uncertain: {doubt})")


_GIVEN = PeakSource("given", "as given")
_UNKNOWN = math.nan, PeakSource()


@dataclass(frozen=True)
class Peaks:
    """NaN where unknown, so that whatever is derived from it is unknown too."""

    tflops: float = math.nan
    gb_per_s: float = math.nan
    # Whether `tflops` is the 16-bit rate of Ascend's cube cores.
    of_cube: bool = False
    tflops_source: PeakSource = _UNKNOWN[1]
    gb_per_s_source: PeakSource = _UNKNOWN[1]

    def tflops_for(self, calls: pd.DataFrame) -> pd.Series:
        peak = pd.Series(self.tflops, index=calls.index, dtype="float64")
        if not self.of_cube:
            return peak
        peak = peak.mask((calls["dtype"] == "int8").fillna(False).astype(bool), 2 * peak)
        return peak.where(calls.operation.isin(PRODUCTS))

    @property
    def described(self) -> str:
        """A sentence for each known peak, with its source. It goes wherever a peak is used."""
        peaks = (
            ("rate", self.tflops, "TFLOP/s", self.tflops_source),
            ("bandwidth", self.gb_per_s, "GB/s", self.gb_per_s_source),
        )
        return " ".join(
            f"The peak {name} is {value:{',.0f' if value >= 100 else '.3g'}} {unit}, {source.full}."
            for name, value, unit, source in peaks
            if value > 0
        )


def peaks_of(info: dict[str, Any], tflops: float | None, gb_per_s: float | None) -> Peaks:
    """The user's figures, else the capture's own, else the rated ones of its chip."""
    for name, value in (("peak_tflops", tflops), ("peak_gb_per_s", gb_per_s)):
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if value is not None and not (is_number and 0 < value < math.inf):
            raise ValueError(
                tr("{name} must be a positive number, not {value!r}").format(name=name, value=value)
            )
    rate, rate_source = (float(tflops), _GIVEN) if tflops else _rate(info)
    bandwidth, bandwidth_source = (float(gb_per_s), _GIVEN) if gb_per_s else _bandwidth(info)
    return Peaks(rate, bandwidth, info["backend"] == "npu", rate_source, bandwidth_source)


def family_note(info: dict[str, Any]) -> str:
    """Why a chip that has a name has no peak rate, if that is because it is a family's."""
    rates = [model.tflops for model in _candidates(info)]
    if info["chip"] not in chips.FAMILIES.values() or len(rates) < 2:
        return ""
    return tr(
        "{chip} is the profiler's name for a family of chips, among them models of {rates:.0f} to "
        "{rates2:.0f} TFLOP/s."
    ).format(chip=info["chip"], rates=min(rates), rates2=max(rates))


def _candidates(info: dict[str, Any]) -> list[chips.Model]:
    return [model for model in chips.MODELS if model.series in chips.series_of(info)]


def _cores_and_clock(info: dict[str, Any]) -> tuple[Any, Any]:
    return info["hardware"].get("cube_cores"), info["hardware"].get("clock_mhz")


def _rate(info: dict[str, Any]) -> tuple[float, PeakSource]:
    cores, mhz = _cores_and_clock(info)
    if cores and mhz:
        source = PeakSource(
            tr("from the capture"),
            tr("from the capture's {cores} cores at {mhz:,} MHz").format(cores=cores, mhz=mhz),
        )
        return chips.cube_tflops(cores, mhz), source
    if model := chips.model_of(info["chip"]):
        rated = tr("{cube_cores} cores at {clock_mhz:,} MHz").format(
            cube_cores=model.cube_cores, clock_mhz=model.clock_mhz
        )
        source = PeakSource(
            "rated", tr("from the {chip}'s rated {rated}").format(chip=info["chip"], rated=rated)
        )
        return model.tflops, source.doubted(model.rate_doubt)
    return _UNKNOWN


def _bandwidth(info: dict[str, Any]) -> tuple[float, PeakSource]:
    cores, mhz = _cores_and_clock(info)
    if model := chips.model_of(info["chip"]):
        source = PeakSource(
            "rated", tr("from the vendor's table for the {chip}").format(chip=info["chip"])
        )
    # The table lists too few of the other families' models to tell one by its cores.
    elif chips.series_of(info) == {"A2", "A3"}:
        alike = [m for m in _candidates(info) if (m.cube_cores, m.clock_mhz) == (cores, mhz)]
        listed = [m.gb_per_s for m in alike if m.gb_per_s]
        if not listed or min(listed) < _ALIKE * max(listed):
            return _UNKNOWN
        model = alike[0]
        like = tr(
            "inferred from the cores and clock, which are those of an Ascend{pattern}"
        ).format(pattern=model.pattern)
        source = PeakSource("inferred", like)
    if model is None or model.gb_per_s is None:
        return _UNKNOWN
    doubts = [model.bandwidth_doubt]
    if cores and cores != model.cube_cores:
        doubts.append(
            tr("this chip has {cores} cores, and the table's {cube_cores}").format(
                cores=cores, cube_cores=model.cube_cores
            )
        )
    return float(model.gb_per_s), source.doubted("; ".join(filter(None, doubts)))
