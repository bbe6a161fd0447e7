"""Reasons to doubt a comparison, in one of its sides or in how the two differ."""

from typing import Any

import numpy as np

from asc_notebook.analysis.compare.changes import default_grouping
from asc_notebook.analysis.compare.pairing import is_whole
from asc_notebook.analysis.compare.same_work import (
    WORKLOAD_OPTIONS,
)
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import counted, format_us
from asc_notebook.hardware.chips import may_be_the_same
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.tables.profile_data import DEVICE_NOUNS
from asc_notebook.tables.structure import StepsFrom

# A device that takes this many times as long as the host's step sets the pace.
_LAGGING = 1.25
# A first step this many times as long as most others was still warming up.
_COLD = 2
_SWITCHES = {True: tr("on"), False: tr("off")}
# Problems use these in place of the runs' names, which a redacted export must not hold.
ROLES = (tr("the baseline"), tr("the current profile"))
# The same names, for the beginning of a sentence.
SIDE_NAMES = (tr("The baseline"), tr("The current profile"))
_UNTRUSTED = {
    "time": tr("The time figures of {side} cannot be trusted."),
    "memory": tr("The memory figures of {side} cannot be trusted."),
}
MEMORY_FIGURE = "peak_allocated_bytes"


def roles(side: Digest) -> tuple[str, str]:
    """What problems call the baseline and the current side, which are of the sort of this one."""
    return (ROLES[0], tr("the current job")) if side.ranks else ROLES


def side_names(side: Digest) -> tuple[str, str]:
    return (SIDE_NAMES[0], tr("The current job")) if side.ranks else SIDE_NAMES


def side_doubts(baseline: Digest, current: Digest, subject: str) -> list[str]:
    return [
        prose(_UNTRUSTED[subject].format(side=role), reason)
        for role, side in zip(roles(current), (baseline, current), strict=True)
        if (reason := side.info.doubts.get(subject))
    ]


def check_usable(role: str, side: Digest) -> None:
    """Raise CaptureError if a side has no step time. `role` is `baseline` or `current`."""
    if not sum(side.step_us) > 0:
        causes = [doubt.message for doubt in side.problems if doubt.severity != "info"]
        advice = prose(*causes[:2]) or tr("Record at least one whole step.")
        message = tr("{side} has no step whose time is known.").format(
            side=SIDE_NAMES[role == "current"]
        )
        raise CaptureError(prose(message, advice))


def of_side(name: str, message: str) -> str:
    return tr("{side}: {message}").format(side=name, message=message)


def own_problems(name: str, side: Digest) -> list[Problem]:
    """The errors and warnings that a side was loaded with."""
    return [
        Problem(doubt.severity, None, of_side(name, doubt.message))
        for doubt in side.problems
        if doubt.severity != "info" and doubt.message not in side.info.doubts.values()
    ]


def check_side(name: str, side: Digest, parts: list[Digest], problems: Problems) -> None:
    """`parts` are the steps of the side that are compared, kind by kind."""
    problems.extend(own_problems(name, side))
    device, times = DEVICE_NOUNS[side.info.backend], side.step_us
    if side.info.backend != "cpu" and not (side.has_device_data or side.breakdown.type):
        message = tr("{side} has no {device} kernels, so its steps cannot be judged.")
        problems.error(message.format(side=name, device=device))
    if missing := len(side.steps.duration_ns) - len(times):
        message = tr("{side} has {steps} without data, left out here.")
        problems.warning(message.format(side=name, steps=counted(missing, "step", "steps")))
    for part in parts:
        _check_times(name, part, problems)


def _check_times(name: str, side: Digest, problems: Problems) -> None:
    device, times = DEVICE_NOUNS[side.info.backend], side.step_us
    if len(times) > 2 and times[0] > _COLD * np.quantile(times[1:], 0.75):
        usual_us = float(np.median(times[1:]))
        message = tr(
            "{side} began with a step of {first}, against {usual} for the others. Leave it out "
            "with --warmup or --skip, or with select(step=...)."
        )
        if side.ranks:
            message = tr(
                "{side} began with a step of {first}, against {usual} for the others. Leave it "
                "out with --skip, or with the profiler's schedule."
            )
        first, usual = format_us(times[0]), format_us(usual_us)
        problems.warning(message.format(side=name, first=first, usual=usual))
    spans_us = [ns / 1000 for ns in side.steps.device_span_ns if ns is not None]
    if spans_us and (span_us := float(np.mean(spans_us))) > _LAGGING * np.mean(times):
        message = tr(
            "{side} takes {time} a step on the {device}, so its step time is too low. If the "
            "{device} runs behind the host, synchronise at the end of a step. If time passes "
            "between the marked steps, mark the whole of each."
        )
        problems.warning(message.format(side=name, time=format_us(span_us), device=device))


def check_alike(baseline: Digest, current: Digest, problems: Problems) -> None:
    """Report how the sides differ in their hardware, options and versions."""
    before, after = baseline.info, current.info
    if before.backend != after.backend:
        first, second = DEVICE_NOUNS[before.backend], DEVICE_NOUNS[after.backend]
        devices = tr("This compares the {first} with the {second}.")
        if default_grouping(baseline, current) == "op":
            matched = tr("Time is matched by framework operator.")
        else:
            matched = tr("A side has no framework operators, so its kernels cannot be matched.")
            if baseline.breakdown.category and current.breakdown.category:
                matched = prose(matched, tr("Time is matched by category."))
        problems.warning(prose(devices.format(first=first, second=second), matched))
    elif before.chip and after.chip and not may_be_the_same(before.chip, after.chip):
        message = tr("The hardware differs: chip {before} → {after}.")
        problems.warning(message.format(before=before.chip, after=after.chip))
    worked = [any(cost.calls for cost in side.breakdown.op) for side in (baseline, current)]
    is_recorded = not current.ranks or current.breakdown.has_rows
    if before.backend == after.backend == "cpu" and worked == [True, False] and is_recorded:
        problems.error(tr("The current profile ran no PyTorch operator, while the baseline did."))
    if changed := _changed(_options(baseline), _options(current)):
        message = tr(
            "The capture options differ: {changes}. Recording has a cost of its own, which may be "
            "part of the change."
        )
        problems.warning(message.format(changes=changed))
    if changed := _changed(before.versions, after.versions):
        problems.info(tr("The versions differ: {changes}.").format(changes=changed))


def check_steps_alike(baseline: Digest, current: Digest, problems: Problems) -> None:
    """Report steps that are delimited in different ways."""
    sides = dict(zip(side_names(current), (baseline, current), strict=True))
    # Only a live recording has its source among its options.
    sources = [side.info.options.get("steps_from") for side in sides.values()]
    if any(side.info.steps_from in StepsFrom.INFERRED for side in sides.values()):
        sources = [
            side.info.steps_from or source
            for side, source in zip(sides.values(), sources, strict=True)
        ]
    unmarked = [name for name, s in sides.items() if s.steps.duration_ns == s.steps.device_span_ns]
    if len(unmarked) == 1:
        if is_whole(sides[unmarked[0]]):
            step = tr("{side} marks no steps on the host, so a step there is the whole capture.")
        else:
            step = tr(
                "{side} marks no steps on the host, so a step there is its span on the device."
            )
        doubt = tr("A step may not be the same work on both sides.")
        problems.warning(prose(doubt, step.format(side=unmarked[0])))
    elif all(sources) and sources[0] != sources[1] and not all(map(is_whole, sides.values())):
        message = tr(
            "A step may not be the same work on both sides: steps from {before} → {after}."
        )
        problems.warning(message.format(before=sources[0], after=sources[1]))


def _options(side: Digest) -> dict[str, Any]:
    """The options that a side was recorded with.

    Kineto lists only those that were on, so the others are inferred from what was recorded.
    """
    seen: dict[str, Any] = {
        "lines": bool(side.breakdown.line),
        "memory": side.summary.get(MEMORY_FIGURE) is not None,
    }
    if side.info.backend != "npu":
        seen["shapes"] = False if side.info.options else None
    # A rank that has only its steps shows nothing of the job's options.
    if side.ranks and not side.breakdown.has_rows:
        seen = {}
    return seen | side.info.options | dict.fromkeys(("steps_from", *WORKLOAD_OPTIONS))


def _changed(before: dict[str, Any], after: dict[str, Any]) -> str:
    """List the values that both sides know and that differ, as in `level 0 → 1`."""

    def shown(value: object) -> object:
        return _SWITCHES[value] if isinstance(value, bool) else value

    return COMMA.join(
        f"{key} {shown(value)} → {shown(after[key])}"
        for key, value in before.items()
        if value is not None and after.get(key) is not None and value != after[key]
    )
