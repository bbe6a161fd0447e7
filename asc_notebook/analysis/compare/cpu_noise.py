"""The change in a CPU step without interruptions, and how much of it is the machine's own.

A clock that steps down, or a busy neighbour on a shared core, slows a whole recording evenly, which
the spread between its steps cannot show. Operators such as `aten::view` cost the same whatever
their tensors, so they serve as a control.
"""

import math
from typing import NamedTuple

import numpy as np

from asc_notebook.tables.digest import Digest

# An operator is a control if a call takes less than this.
_TRIVIAL_US = 5
_FEWEST_CONTROLS = 3
# Heavy operators also lose cache and memory bandwidth, so they may move further than the controls.
_HEAVY_FACTOR = 2
# Memory peaks count as equal within this share.
_SAME_PEAK = 0.1
# Other work on a machine seldom makes even the quickest step this many times as long.
_BEYOND_LOAD = 5


class Undisturbed(NamedTuple):
    # The change with each call at its quickest, as a share of the baseline's step.
    change: float
    # The most of that change which the machine's own speed explains, in the same unit.
    from_machine: float = 0
    # The change in the trivial operators' time: 0.1 is 10% longer. None without enough of them.
    of_controls: float | None = None


def undisturbed_change(baseline: Digest, current: Digest) -> Undisturbed | None:
    """The change with each call at its quickest. None unless both sides ran on the CPU."""
    earlier, later = (
        {cost.name: cost for cost in side.breakdown.undisturbed} for side in (baseline, current)
    )
    step_us, later_us = (sum(cost.host_us for cost in side.values()) for side in (earlier, later))
    if not (step_us and later_us):
        return None
    change = _with_waits(later_us / step_us - 1, baseline, current)
    same_work = [
        (cost.calls, cost.host_us, later[cost.name].host_us)
        for cost in earlier.values()
        if cost.host_us and cost.name in later and later[cost.name].calls == cost.calls
    ]
    calls, before_us, after_us = np.array(same_work).reshape(-1, 3).T
    is_control = np.minimum(before_us, after_us) < _TRIVIAL_US * calls
    if is_control.sum() < _FEWEST_CONTROLS or _memory_differs(baseline, current):
        return Undisturbed(change)
    of_controls = float(np.median(after_us[is_control] / before_us[is_control])) - 1
    bound_us = before_us * of_controls * _HEAVY_FACTOR
    explained_us = (after_us - before_us).clip(np.minimum(bound_us, 0), np.maximum(bound_us, 0))
    return Undisturbed(change, float(explained_us.sum()) / step_us, of_controls)


def _with_waits(change: float, baseline: Digest, current: Digest) -> float:
    """One rank's quickest calls miss what ranks do in turn, which the job's quickest step shows."""
    ratio = min(current.step_us) / max(min(baseline.step_us), 1)
    is_plain = baseline.ranks and not 1 / _BEYOND_LOAD < ratio < _BEYOND_LOAD
    return ratio - 1 if is_plain and abs(ratio - 1) > abs(change) else change


def _memory_differs(baseline: Digest, current: Digest) -> bool:
    """Another peak means other work, as under `no_grad`, which also speeds up the controls."""
    before, after = (side.summary.get("peak_allocated_bytes") for side in (baseline, current))
    if any(side.info.doubts.get("memory") for side in (baseline, current)):
        return False
    return bool(before and after and not math.isclose(before, after, rel_tol=_SAME_PEAK))
