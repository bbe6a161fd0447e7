"""Values over time: memory and utilization, at the resolution that a window calls for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import Coverage, bounds, timed
from asc_notebook.common.messages import tr
from asc_notebook.tables.counters import GB_PER_MB, hbm_samples, without_broken_counters
from asc_notebook.tables.profile_data import DEVICE_NOUNS, ProfileData, memory_title
from asc_notebook.tables.schema import TENSOR_COMPONENTS, Category

Reals = NDArray[np.float64]
BYTES, SHARE, BANDWIDTH, CLOCK = "bytes", "share", "GB/s", "MHz"
CURVE_LABELS = {
    "Allocated": tr("Allocated"),
    "Reserved": tr("Reserved"),
    "In operators": tr("In operators"),
    "Compute": tr("Compute"),
    "Communication": tr("Communication"),
    "Cube": tr("Cube"),
    "Vector": tr("Vector"),
    "Read": tr("Read"),
    "Write": tr("Write"),
    "AI Core": "AI Core",
}
# A share of a very short time is either nothing or everything, which reads as noise.
_BINS_PER_SHARE = 4


class Samples:
    """A value that was measured at certain times."""

    def __init__(self, time: pd.Series, value: pd.Series) -> None:
        known = ~(pd.isna(time.array) | pd.isna(value.array))
        times = time.array[known].to_numpy("int64")
        order = np.argsort(times, kind="stable")
        self.time, self.value = times[order], value.array[known].to_numpy("float64")[order]
        self.peak = float(self.value.max(initial=0))

    def points(self, start: int, end: int, bins: int) -> tuple[Integers, Reals]:
        """Real samples only. Each bin keeps its highest and lowest, so no spike is lost."""
        low = max(int(self.time.searchsorted(start)) - 1, 0)
        high = int(self.time.searchsorted(end, side="right")) + 1
        time, value = self.time[low:high], self.value[low:high]
        if len(time) <= 3 * bins:
            return time, value
        firsts = np.unique(np.append(0, time.searchsorted(_edges(start, end, bins))))
        firsts = firsts[firsts < len(time)]
        sizes = np.diff(firsts, append=len(time))
        kept = [np.array([0]), firsts + sizes - 1]
        for extreme in (np.maximum, np.minimum):
            reached = np.flatnonzero(value == np.repeat(extreme.reduceat(value, firsts), sizes))
            kept.append(reached[reached.searchsorted(firsts)])
        chosen = np.unique(np.concatenate(kept))
        return time[chosen], value[chosen]


@dataclass(frozen=True, eq=False)
class Share:
    """The part of the time in which something was busy."""

    busy_within: Callable[[Integers, Integers], np.ndarray]
    peak: float = 1.0

    def points(self, start: int, end: int, bins: int) -> tuple[Integers, Reals]:
        edges = np.unique(_edges(start, max(end, start + 1), max(1, bins // _BINS_PER_SHARE)))
        share = (self.busy_within(edges[:-1], edges[1:]) / np.diff(edges)).clip(0, 1).round(4)
        return edges, np.append(share, share[-1])


def mean_share(each: list[Coverage]) -> Share:
    return Share(lambda start, end: np.mean([one.within(start, end) for one in each], axis=0))


# `points` gives a curve's times and values in a window. Each value holds until the next time.
Curve = Samples | Share


@dataclass(frozen=True)
class Track:
    # An id: `memory`, `busy`, `pipes`, `bandwidth` or `clock`.
    kind: str
    name: str
    unit: str
    # By the ids that are the keys of `CURVE_LABELS`.
    curves: dict[str, Curve]


def _edges(start: int, end: int, bins: int) -> Integers:
    return start + np.linspace(0, end - start, bins + 1).astype("int64")


def memory_tracks(data: ProfileData) -> list[Track]:
    """The track of the tensors' allocator, else of another component. They are never added up."""
    recorded = data.memory.component.dropna().unique().tolist()
    for component in (*(name for name in TENSOR_COMPONENTS if name in recorded), *recorded):
        rows = data.memory[data.memory.component == component]
        curves = {
            name: Samples(rows.time_ns, rows[f"{name.lower()}_bytes"])
            for name in ("Allocated", "Reserved")
        }
        if known := {name: curve for name, curve in curves.items() if len(curve.time)}:
            is_plain = component in TENSOR_COMPONENTS
            title = memory_title(data.info) if is_plain else tr("Memory ({component})")
            return [Track("memory", title.format(component=component), BYTES, {**known})]
    return []


def utilization_tracks(data: ProfileData) -> list[Track]:
    busy = tr("{device} busy").format(device=DEVICE_NOUNS[data.info["backend"]])
    tracks = [
        Track("busy", busy, SHARE, _busy(data)),
        Track("pipes", tr("Cube and vector"), SHARE, _pipes(without_broken_counters(data.kernels))),
        Track("bandwidth", tr("HBM bandwidth"), BANDWIDTH, _bandwidth(data.counters)),
        Track("clock", tr("Clock"), CLOCK, _clock(data.counters)),
    ]
    return [track for track in tracks if track.curves]


def _busy(data: ProfileData) -> dict[str, Curve]:
    times = ["start_ns", "duration_ns"]
    if data.on_cpu:
        parts = {"In operators": data.events.loc[data.events.category == Category.OP, times]}
    else:
        communicates = data.kernels.is_communication
        parts = {
            "Compute": data.kernels.loc[~communicates, times],
            "Communication": data.kernels.loc[communicates, times],
        }
    return {
        name: Share(Coverage.of(rows).within) for name, rows in parts.items() if len(timed(rows))
    }


def _pipes(kernels: pd.DataFrame) -> dict[str, Curve]:
    curves: dict[str, Curve] = {}
    for name, pipe in (("Cube", "aic_mac"), ("Vector", "aiv_vec")):
        if f"{pipe}_ns" not in kernels and f"{pipe}_ratio" not in kernels:
            continue
        rows = timed(kernels.filter(["start_ns", "duration_ns", f"{pipe}_ns", f"{pipe}_ratio"]))
        rows = rows[rows.duration_ns > 0]
        unknown = pd.Series(np.nan, rows.index)
        share = rows.get(f"{pipe}_ns", unknown) / rows.duration_ns.astype("float64")
        share = share.fillna(rows.get(f"{pipe}_ratio", unknown))
        if share.notna().any():
            curves[name] = _spread(*bounds(rows), share.fillna(0).to_numpy("float64"))
    return curves


def _spread(start: Integers, end: Integers, share: Reals) -> Share:
    """Spread each kernel's share evenly, as counters say how long a pipe worked but not when."""
    times = np.concatenate([start, end])
    order = np.argsort(times, kind="stable")
    moments = times[order].astype("float64")
    rate = np.cumsum(np.concatenate([share, -share])[order])
    total = np.append(0, np.cumsum(rate[:-1] * np.diff(moments)))
    return Share(lambda low, high: np.interp(high, moments, total) - np.interp(low, moments, total))


def _bandwidth(counters: pd.DataFrame) -> dict[str, Curve]:
    """The sum over the HBM stacks, at the times at which the first was sampled."""
    curves: dict[str, Curve] = {}
    for way in ("Read", "Write"):
        rows = hbm_samples(counters, way)
        stacks = [Samples(s.time_ns, s.value) for _, s in rows.groupby("name", observed=True)]
        if stacks := [stack for stack in stacks if len(stack.time)]:
            time = stacks[0].time
            total = sum(np.interp(time, stack.time, stack.value) for stack in stacks)
            curves[way] = Samples(pd.Series(time), pd.Series(total * GB_PER_MB))
    return curves


def _clock(counters: pd.DataFrame) -> dict[str, Curve]:
    is_clock = categoricals.where(counters["name"], lambda name: name.startswith("AI Core Freq"))
    clock = Samples(counters.time_ns[is_clock], counters.value[is_clock])
    return {"AI Core": clock} if len(clock.time) else {}
