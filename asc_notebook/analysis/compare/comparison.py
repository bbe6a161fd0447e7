"""Two runs compared: the verdict, the headline figures, and reasons to doubt them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.analysis.compare.changes import changes, counters, default_grouping
from asc_notebook.analysis.compare.cpu_noise import Undisturbed, undisturbed_change
from asc_notebook.analysis.compare.same_work import (
    WORKLOAD_OPTIONS,
    Difference,
    differences,
    has_comparable_shapes,
)
from asc_notebook.analysis.compare.significance import Judgement, judge
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_us
from asc_notebook.hardware.chips import may_be_the_same
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.tables.profile_data import DEVICE_NOUNS

# A device that takes this many times as long as the host's step sets the pace.
_LAGGING = 1.25
# A first step this many times the others' median was still warming up.
_COLD = 2
_SWITCHES = {True: tr("on"), False: tr("off")}
# Problems use these in place of the runs' names, which a redacted export must not hold.
_ROLES = (tr("the baseline"), tr("the current profile"))
# The same names, for the beginning of a sentence.
_SIDES = {"baseline": tr("The baseline"), "current": tr("The current profile")}
_UNTRUSTED = {
    "time": tr("The time figures of {side} cannot be trusted."),
    "memory": tr("The memory figures of {side} cannot be trusted."),
}
_MEMORY_FIGURE = "peak_allocated_bytes"


@dataclass(frozen=True, eq=False)
class ComparisonData:
    baseline: Digest
    current: Digest
    min_effect: float
    judgement: Judgement
    undisturbed: Undisturbed | None
    problems: pd.DataFrame
    work_differences: list[Difference]
    # The variable or file of each run; empty where it has none.
    names: Sequence[str] = ("", "")
    shows_code: bool = True

    @property
    def labels(self) -> list[str]:
        return [name or role for name, role in zip(self.names, _ROLES, strict=True)]

    def doubts(self, subject: str) -> list[str]:
        """For each side whose `time` or `memory` figures cannot be trusted, the reason."""
        return _doubts(self.baseline, self.current, subject)

    @property
    def grouping(self) -> str:
        return default_grouping(self.baseline, self.current)

    def changes(self, by: str | None = None) -> pd.DataFrame:
        table = changes(self.baseline, self.current, self.grouping if by is None else by)
        return table if self.shows_code else table.drop(columns="code", errors="ignore")

    def counters(self) -> pd.DataFrame:
        return counters(self.baseline, self.current)

    def figures(self) -> pd.DataFrame:
        """Each figure of the summary on both sides, with its difference and relative change."""
        sides = {
            name: side.summary | {"steps": len(side.step_us), "step_us": np.mean(side.step_us)}
            for name, side in (("baseline", self.baseline), ("current", self.current))
        }
        names = list(sides["baseline"] | sides["current"])
        table = pd.DataFrame(sides, index=names, dtype="float64")
        difference = table.current - table.baseline
        if self.doubts("memory"):
            difference = difference.mask(table.index == _MEMORY_FIGURE)
        change = difference / table.baseline.where(table.baseline > 0)
        return table.assign(difference=difference, change=change)


def compared(
    baseline: Digest, current: Digest, min_effect: float, names: Sequence[str] = ("", "")
) -> ComparisonData:
    problems = Problems()
    untimed = _doubts(baseline, current, "time")
    for reason in untimed:
        problems.error(reason)
    # Data that is cut short would pass for less work.
    unlike = [] if untimed else differences(baseline, current, _ROLES)
    has_shapes = has_comparable_shapes(baseline, current)
    hint = tr('top(by="shape") has the time of each shape on both sides.')
    for subject, evidence in unlike:
        problems.warning(prose(evidence, hint if has_shapes and subject != "phases" else None))
    for reason in _doubts(baseline, current, "memory"):
        problems.warning(reason)
    for role, side in (("baseline", baseline), ("current", current)):
        check_usable(role, side)
        _check_side(_SIDES[role], side, problems)
    _check_alike(baseline, current, problems)
    undisturbed = undisturbed_change(baseline, current)
    judgement = judge(baseline.step_us, current.step_us, min_effect, undisturbed)
    if any(problem.severity == "error" for problem in problems):
        judgement = judgement._replace(verdict="inconclusive", doubt="bad data")
    elif unlike and judgement.verdict in ("faster", "same"):
        # `slower` stands, since work that grew by accident is a regression like any other.
        judgement = judgement._replace(verdict="inconclusive", doubt="other work")
    elif judgement.verdict in ("faster", "slower") and not unlike and not has_shapes:
        problems.info(
            tr(
                "The sides have no shapes to hold against each other, so another batch size would "
                "go unnoticed. Record both with shapes, and export any older summary again."
            )
        )
    return ComparisonData(
        baseline, current, min_effect, judgement, undisturbed, problems.table(), unlike, names
    )


def _doubts(baseline: Digest, current: Digest, subject: str) -> list[str]:
    return [
        prose(_UNTRUSTED[subject].format(side=role), reason)
        for role, side in zip(_ROLES, (baseline, current), strict=True)
        if (reason := side.info.doubts.get(subject))
    ]


def check_usable(role: str, side: Digest) -> None:
    """Raise CaptureError if a side has no step time. `role` is `baseline` or `current`."""
    if not sum(side.step_us) > 0:
        causes = [doubt.message for doubt in side.problems if doubt.severity != "info"]
        advice = prose(*causes[:2]) or tr("Record at least one whole step.")
        message = tr("{side} has no step whose time is known.").format(side=_SIDES[role])
        raise CaptureError(prose(message, advice))


def _check_side(name: str, side: Digest, problems: Problems) -> None:
    problems.extend(
        Problem(doubt.severity, None, f"{name}: {doubt.message}")
        for doubt in side.problems
        if doubt.severity != "info" and doubt.message not in side.info.doubts.values()
    )
    device, times = DEVICE_NOUNS[side.info.backend], side.step_us
    if side.info.backend != "cpu" and not (side.has_device_data or side.breakdown.type):
        message = tr("{side} has no {device} kernels, so its steps cannot be judged.")
        problems.error(message.format(side=name, device=device))
    if missing := len(side.steps.duration_ns) - len(times):
        message = tr("{side} has {steps} without data, left out here.")
        problems.warning(message.format(side=name, steps=counted(missing, "step", "steps")))
    if len(times) > 2 and times[0] > _COLD * (usual_us := float(np.median(times[1:]))):
        message = tr(
            "{side} began with a step of {first}, against {usual} for the others. Leave it out "
            "with --warmup or --skip, or with select(step=...)."
        )
        first, usual = format_us(times[0]), format_us(usual_us)
        problems.warning(message.format(side=name, first=first, usual=usual))
    spans_us = [ns / 1000 for ns in side.steps.device_span_ns if ns is not None]
    if spans_us and (span_us := float(np.mean(spans_us))) > _LAGGING * np.mean(times):
        message = tr(
            "{side} takes {time} a step on the {device}, which runs behind the host, so its step "
            "time is too low. Synchronise at the end of a step."
        )
        problems.warning(message.format(side=name, time=format_us(span_us), device=device))


def _check_alike(baseline: Digest, current: Digest, problems: Problems) -> None:
    """Report how the sides differ in their hardware, options, steps and versions."""
    before, after = baseline.info, current.info
    if before.backend != after.backend:
        first, second = DEVICE_NOUNS[before.backend], DEVICE_NOUNS[after.backend]
        devices = tr("This compares the {first} with the {second}.")
        if default_grouping(baseline, current) == "op":
            matched = tr("Time is matched by framework operator.")
        else:
            matched = tr("A side has no framework operators, so its kernels cannot be matched.")
        problems.warning(prose(devices.format(first=first, second=second), matched))
    elif before.chip and after.chip and not may_be_the_same(before.chip, after.chip):
        message = tr("The hardware differs: chip {before} → {after}.")
        problems.warning(message.format(before=before.chip, after=after.chip))
    worked = [any(cost.calls for cost in side.breakdown.op) for side in (baseline, current)]
    if before.backend == after.backend == "cpu" and worked == [True, False]:
        problems.error(tr("The current profile ran no PyTorch operator, while the baseline did."))
    if changed := _changed(_options(baseline), _options(current)):
        message = tr(
            "The capture options differ: {changes}. Recording has a cost of its own, which may be "
            "part of the change."
        )
        problems.warning(message.format(changes=changed))
    old, new = before.options.get("steps_from"), after.options.get("steps_from")
    if old and new and old != new:
        message = tr(
            "A step may not be the same work on both sides: steps from {before} → {after}."
        )
        problems.warning(message.format(before=old, after=new))
    unmarked = [
        (name, side)
        for name, side in zip(_SIDES.values(), (baseline, current), strict=True)
        if side.steps.duration_ns == side.steps.device_span_ns
    ]
    if len(unmarked) == 1:
        name, side = unmarked[0]
        if len(side.step_us) == 1:
            step = tr("{side} marks no steps on the host, so a step there is the whole capture.")
        else:
            step = tr(
                "{side} marks no steps on the host, so a step there is its span on the device."
            )
        doubt = tr("A step may not be the same work on both sides.")
        problems.warning(prose(doubt, step.format(side=name)))
    if changed := _changed(before.versions, after.versions):
        problems.info(tr("The versions differ: {changes}.").format(changes=changed))


def _options(side: Digest) -> dict[str, Any]:
    """The options that a side was recorded with.

    Kineto lists only those that were on, so the others are inferred from what was recorded.
    """
    seen: dict[str, Any] = {
        "lines": bool(side.breakdown.line),
        "memory": side.summary.get(_MEMORY_FIGURE) is not None,
    }
    if side.info.backend != "npu":
        seen["shapes"] = False if side.info.options else None
    return seen | side.info.options | dict.fromkeys(("steps_from", *WORKLOAD_OPTIONS))


def _changed(before: dict[str, Any], after: dict[str, Any]) -> str:
    """List the values that both sides know and that differ, as in `level 0 → 1`."""

    def shown(value: object) -> object:
        return _SWITCHES[value] if isinstance(value, bool) else value

    return ", ".join(
        f"{key} {shown(value)} → {shown(after[key])}"
        for key, value in before.items()
        if value is not None and after.get(key) is not None and value != after[key]
    )
