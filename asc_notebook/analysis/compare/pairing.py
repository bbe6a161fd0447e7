"""Which steps of one run are held against which of the other."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from asc_notebook.analysis.compare.same_work import Difference
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted
from asc_notebook.tables.digest import Digest, Steps
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.structure import DECODE, UNKNOWN_KIND, StepsFrom

# Step times rise steadily if they correlate this well with their order.
_RISING = 0.7
_FEWEST_TO_RISE = 5


class Pair(NamedTuple):
    """The two sides, each reduced to the steps that are compared."""

    # None unless the steps of both sides are known to be of one kind.
    kind: str | None
    baseline: Digest
    current: Digest
    # Why the steps are not alike, where the pairing itself knows.
    difference: Difference | None = None


def paired(
    baseline: Digest, current: Digest, roles: tuple[str, str], problems: Problems
) -> list[Pair]:
    """A pair for each kind that both sides have, the main one first. There is always one."""
    sides = baseline, current
    for at, (side, other) in enumerate((sides, sides[::-1])):
        if side.whole and is_whole(other):
            message = tr(
                "A step of {one} is its whole run, so {cut} is taken as one step too, and not as "
                "the {steps} that were inferred."
            )
            steps = counted(len(side.step_us), "step", "steps")
            if len(side.step_us) > 1:
                problems.info(message.format(one=roles[1 - at], cut=roles[at], steps=steps))
            pair = side.as_whole(), other
            return [Pair(None, *(pair[::-1] if at else pair))]
    before, after = (side.by_kind() for side in sides)
    if [UNKNOWN_KIND] in (list(before), list(after)):
        return [_all_steps(baseline, current, roles, problems)]
    if not (common := [kind for kind in before if kind in after]):
        (old, first), (new, second) = (next(iter(kinds.items())) for kinds in (before, after))
        message = tr(
            "The work differs in its kinds of step: {first} has {old} steps, and {second} has "
            "{new} steps."
        )
        evidence = message.format(first=roles[0], old=old, second=roles[1], new=new)
        return [Pair(None, first, second, Difference("kinds", evidence))]
    for role, kinds in zip(roles, (before, after), strict=True):
        for kind in [kind for kind in kinds if kind not in common]:
            message = tr(
                "Only {side} has {kind} steps, so its {steps} of that kind cannot be judged."
            )
            steps = counted(len(kinds[kind].step_us), "step", "steps")
            problems.warning(message.format(side=role, kind=kind, steps=steps))
    pairs = [Pair(kind, before[kind], after[kind]) for kind in common]
    return [_as_far(pair, roles, problems) if pair.kind == DECODE else pair for pair in pairs]


def is_whole(side: Digest) -> bool:
    """Whether a side's one step is its whole capture or cell."""
    if source := side.info.steps_from or side.info.options.get("steps_from"):
        return source in StepsFrom.WHOLE
    # Release 0.1.0 did not say. It made an unmarked capture step 0, as long as its device span.
    steps = side.steps
    return steps.step == [0] and steps.device_span_ns in (steps.duration_ns, [None])


def _all_steps(
    baseline: Digest, current: Digest, roles: tuple[str, str], problems: Problems
) -> Pair:
    """All steps against all, for want of one side's kinds."""
    pair = Pair(None, baseline.as_all_steps(), current.as_all_steps())
    if not (baseline.kinds or current.kinds):
        return pair
    mixed, unknown = roles if baseline.kinds else roles[::-1]
    averaged = tr(
        "The kinds of step are unknown in {unknown}, so those of {mixed} are averaged: {kinds}."
    ).format(unknown=unknown, mixed=mixed, kinds=", ".join(baseline.kinds or current.kinds))
    if len(baseline.step_us) == len(current.step_us):
        problems.warning(averaged)
        return pair
    unlike = tr("The sides differ in their number of steps, and so may in their mix of kinds.")
    return pair._replace(difference=Difference("kinds", prose(averaged, unlike)))


def _as_far(pair: Pair, roles: tuple[str, str], problems: Problems) -> Pair:
    """Leave out the later decodes of a longer run, if its growing cache makes them slower."""
    sides = [pair.baseline, pair.current]
    counts = [len(side.step_us) for side in sides]
    longer, count = int(np.argmax(counts)), min(counts)
    times = pd.Series(sides[longer].step_us)
    if not 0 < count < len(times) or len(times) < _FEWEST_TO_RISE or times.nunique() < 2:
        return pair
    if np.corrcoef(times.rank(), times.index)[0, 1] < _RISING:
        return pair
    steps = sides[longer].steps
    first = Steps(steps.duration_ns[:count], steps.device_span_ns[:count], steps.tokens[:count])
    sides[longer] = replace(sides[longer], steps=first)
    message = tr(
        "The decodes of {side} get slower as they go on, so its step is the mean of the first "
        "{count:,} of {total:,}, as many as the other side has. Its other figures are of them all."
    )
    problems.info(message.format(side=roles[longer], count=count, total=len(times)))
    return Pair(pair.kind, sides[0], sides[1])
