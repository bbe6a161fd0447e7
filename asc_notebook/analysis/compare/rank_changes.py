"""Where in a job a change lies: on which ranks, and in which of their collectives."""

from collections import Counter
from collections.abc import Callable
from statistics import median_low
from typing import NamedTuple

import pandas as pd

from asc_notebook.analysis.compare.breakdown import DEVICE_IDLE
from asc_notebook.analysis.profile.groups import COLLECTIVES
from asc_notebook.tables.digest import Cost, Digest, Exchange, Ranks, RankStep

# Comparisons are matched by these names of rows, so they are ids.
COMPUTE, IDLE = "(compute)", "(idle)"
# Ranks that do the same work differ by less than this, as in the rule `slow-rank`.
_SPREAD = 0.05
# No smaller share of the step makes a straggler, whatever the minimum effect.
_LEAST_SHARE = 0.01


def exchanges(before: Ranks, after: Ranks) -> list[dict[str, Exchange]]:
    """Each side's communication by parallelism, or all in one row unless both know the split."""
    sides = before.shown, after.shown
    known = [
        side.by_parallelism
        for side in sides
        if all(part.exposed_us is not None for part in side.by_parallelism.values())
        and (side.by_parallelism or not side.exposed_us)
    ]
    is_named = [any(not name.startswith("(") for name in side) for side in known if side]
    if len(known) == len(sides) and all(is_named):
        return known
    return [{COLLECTIVES: side.communication} for side in sides]


def parts_of_step(baseline: Digest, current: Digest) -> list[list[Cost]]:
    """For each side, its shown rank's compute, exposed communication and idle time."""
    if not (baseline.ranks and current.ranks):
        return [[], []]
    idle = IDLE if baseline.info.backend == current.info.backend == "cpu" else DEVICE_IDLE
    sides = baseline.ranks.shown, current.ranks.shown
    return [
        [
            Cost(COMPUTE, device_us=side.compute_us),
            *(Cost(name, device_us=part.exposed_us or 0) for name, part in groups.items()),
            Cost(idle, host_us=max(side.own_us - side.compute_us, 0)),
        ]
        for side, groups in zip(sides, exchanges(baseline.ranks, current.ranks), strict=True)
    ]


def exchange_changes(before: Ranks, after: Ranks) -> pd.DataFrame:
    """By name of a row of communication, the change in its waiting and in its transfer."""
    old, new = exchanges(before, after)
    columns = ["waiting_change_us", "transfer_change_us"]
    names = list(old | new)
    first, second = (
        pd.DataFrame(
            [(side[n].waiting_us, side[n].transfer_us) if n in side else (0, 0) for n in names],
            names,
            columns,
            dtype="float64",
        )
        for side in (old, new)
    )
    return second - first


def own_work(before: Ranks, after: Ranks) -> pd.DataFrame:
    """A row per rank with its step outside exposed communication. NaN on a side that lacks it."""
    old, new = (
        pd.DataFrame(
            [(r.own_us, r.compute_us, r.exposed_us, r.stage) for r in side.measured],
            [r.rank for r in side.measured],
            ["own", "compute", "exposed", "stage"],
            dtype="float64",
        )
        for side in (before, after)
    )
    old, new = old.align(new)
    change = new - old
    return pd.DataFrame(
        {
            "baseline_us": old.own,
            "current_us": new.own,
            "change_us": change.own,
            "device_change_us": change.compute,
            "host_change_us": change.own - change.compute,
            "exposed_change_us": change.exposed,
            "stage": new.stage.fillna(old.stage).astype("Int64"),
        }
    )


class Stragglers(NamedTuple):
    """By rank, how far it is behind the typical rank of its stage. For the last, how far it was."""

    new: dict[int, float]
    worse: dict[int, float]
    gone: dict[int, float]


def stragglers(baseline: Digest, current: Digest, min_effect: float) -> Stragglers:
    """The ranks whose distance from their peers has changed."""
    found = Stragglers({}, {}, {})
    if not (baseline.ranks and current.ranks):
        return found
    before, after = baseline.ranks, current.ranks
    step_us = before.shown.step_us
    least_us = max(min(min_effect, _SPREAD), _LEAST_SHARE) * step_us
    _sort(found, before, after, lambda r: (r.lag_us, r.own_us, least_us))
    # Kernels take the same time in every run, so there a far smaller difference is real.
    if "cpu" not in (baseline.info.backend, current.info.backend):
        least_us = _LEAST_SHARE * step_us
        _sort(
            found,
            before,
            after,
            lambda r: (r.compute_lag_us, r.compute_us, max(least_us, _SPREAD * r.compute_us)),
        )
    return found


# A rank's lag, the time that it lags in, and the least lag that counts.
_Measure = Callable[[RankStep], tuple[float, float, float]]


def _sort(found: Stragglers, before: Ranks, after: Ranks, measure: _Measure) -> None:
    earlier = {rank.rank: rank for rank in before.measured}
    peers = Counter(rank.stage for rank in after.measured)
    was_behind, is_behind = _behind(before, measure), _behind(after, measure)
    for rank in after.measured:
        number, (lag_us, _, least_us) = rank.rank, measure(rank)
        # Nothing says what a rank did that the baseline had, but did not measure.
        if any(number in group for group in found) or (
            number not in earlier and number < before.size
        ):
            continue
        old_us = measure(earlier[number])[0] if number in earlier else 0
        if min(lag_us, is_behind[number] - max(was_behind.get(number, 0), 0)) > least_us:
            (found.worse if old_us > least_us else found.new)[number] = is_behind[number]
        elif (
            old_us > least_us
            and peers[rank.stage] > 1
            and is_behind[number] <= min(least_us, was_behind[number] / 2)
        ):
            found.gone[number] = was_behind[number]


def _behind(ranks: Ranks, measure: _Measure) -> dict[int, float]:
    """Each rank's mean time beyond the lower median of its stage."""
    stages: dict[int | None, list[float]] = {}
    for rank in ranks.measured:
        stages.setdefault(rank.stage, []).append(measure(rank)[1])
    typical = {stage: median_low(times) for stage, times in stages.items()}
    return {rank.rank: measure(rank)[1] - typical[rank.stage] for rank in ranks.measured}
