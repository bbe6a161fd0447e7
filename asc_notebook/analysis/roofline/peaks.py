"""The most that a device can compute and move."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from asc_notebook.analysis.operations import PRODUCTS

# A cube core multiplies and adds two 16 × 16 matrices of 16-bit numbers in each cycle.
_FLOPS_PER_CYCLE = 8192
HOW_TO_GIVE = (
    "give peak_tflops and peak_gb_per_s (--peak-tflops and --peak-gb-per-s on the command line)"
)


@dataclass(frozen=True)
class Peaks:
    """NaN where unknown, so that whatever is derived from it is unknown too."""

    tflops: float = math.nan
    gb_per_s: float = math.nan
    # Whether `tflops` is the 16-bit rate of Ascend's cube cores.
    of_cube: bool = False

    def tflops_for(self, calls: pd.DataFrame) -> pd.Series:
        peak = pd.Series(self.tflops, index=calls.index, dtype="float64")
        if not self.of_cube:
            return peak
        peak = peak.mask((calls["dtype"] == "int8").fillna(False).astype(bool), 2 * peak)
        return peak.where(calls.operation.isin(PRODUCTS))


def peaks_of(info: dict[str, Any], tflops: float | None, gb_per_s: float | None) -> Peaks:
    """The user's figures, else those that follow from the capture's device information."""
    for name, value in (("peak_tflops", tflops), ("peak_gb_per_s", gb_per_s)):
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if value is not None and not (is_number and 0 < value < math.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}")
    hardware = info.get("hardware", {})
    cycles_per_us = hardware.get("cube_cores", math.nan) * hardware.get("clock_mhz", math.nan)
    return Peaks(
        float(tflops or cycles_per_us * _FLOPS_PER_CYCLE / 1e6),
        float(gb_per_s or math.nan),
        of_cube=info["backend"] == "npu",
    )
