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
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_us
from asc_notebook.hardware.chips import may_be_the_same
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.tables.profile_data import DEVICE_NOUNS

# A device that needs this many times the host's step is what sets the pace.
_LAGGING = 1.25
# A first step this many times the others' median was still warming up.
_COLD = 2
_SWITCHES = {True: "on", False: "off"}
# Problems use these in place of the runs' names, which a redacted export must not hold.
_ROLES = ("the baseline", tr("the current profile"))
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
    for subject, evidence in unlike:
        listing = has_comparable_shapes(baseline, current) and subject != "phases"
        hint = tr(' top(by="shape") has the time of each shape on both sides.') * listing
        problems.warning(
            tr("The work differs in its {subject}: {evidence}.{hint}").format(
                subject=subject, evidence=evidence, hint=hint
            )
        )
    for reason in _doubts(baseline, current, "memory"):
        problems.warning(reason)
    for name, side in (("The baseline", baseline), (tr("The current profile"), current)):
        check_usable(name, side)
        _check_side(name, side, problems)
    _check_alike(baseline, current, problems)
    undisturbed = undisturbed_change(baseline, current)
    judgement = judge(baseline.step_us, current.step_us, min_effect, undisturbed)
    if any(problem.severity == "error" for problem in problems):
        judgement = judgement._replace(verdict="inconclusive", doubt="bad data")
    elif unlike and judgement.verdict in ("faster", "same"):
        # `slower` stands, since work that grew by accident is a regression like any other.
        judgement = judgement._replace(verdict="inconclusive", doubt="other work")
    elif judgement.verdict in ("faster", "slower") and not unlike:
        _note_unseen_shapes(baseline, current, problems)
    return ComparisonData(
        baseline, current, min_effect, judgement, undisturbed, problems.table(), unlike, names
    )


def _doubts(baseline: Digest, current: Digest, subject: str) -> list[str]:
    return [
        tr("The {subject} figures of {role} cannot be trusted. {reason}").format(
            subject=subject, role=role, reason=reason
        )
        for role, side in zip(_ROLES, (baseline, current), strict=True)
        if (reason := side.info.doubts.get(subject))
    ]


def _note_unseen_shapes(baseline: Digest, current: Digest, problems: Problems) -> None:
    if not has_comparable_shapes(baseline, current):
        problems.info(
            tr(
                "The sides have no shapes to hold against each other, so another batch size would "
                "go unnoticed. Record both with shapes, and export any older summary again."
            )
        )


def check_usable(name: str, side: Digest) -> None:
    if not sum(side.step_us) > 0:
        causes = [doubt.message for doubt in side.problems if doubt.severity != "info"]
        advice = " ".join(causes[:2]) or tr("Record at least one whole step.")
        raise CaptureError(
            tr("{name} has no step whose time is known. {advice}").format(name=name, advice=advice)
        )


def _check_side(name: str, side: Digest, problems: Problems) -> None:
    problems.extend(
        Problem(doubt.severity, None, f"{name}: {doubt.message}")
        for doubt in side.problems
        if doubt.severity != "info" and doubt.message not in side.info.doubts.values()
    )
    device, times = DEVICE_NOUNS[side.info.backend], side.step_us
    if side.info.backend != "cpu" and not (side.has_device_data or side.breakdown.type):
        problems.error(
            tr("{name} has no {device} kernels, so its steps cannot be judged.").format(
                name=name, device=device
            )
        )
    if missing := len(side.steps.duration_ns) - len(times):
        problems.warning(
            tr("{name} has {steps} without data, left out here.").format(
                name=name, steps=counted(missing, "step", "steps")
            )
        )
    if len(times) > 2 and times[0] > _COLD * np.median(times[1:]):
        problems.warning(
            tr(
                "{name} began with a step of {time}, against {time2} for the others. Leave it out "
                "with --warmup or --skip, or with select(step=...)."
            ).format(
                name=name, time=format_us(times[0]), time2=format_us(float(np.median(times[1:])))
            )
        )
    spans_us = [ns / 1000 for ns in side.steps.device_span_ns if ns is not None]
    if spans_us and np.mean(spans_us) > _LAGGING * np.mean(times):
        problems.warning(
            tr(
                "{name} takes {time} a step on the {device}, which runs behind the host, so its "
                "step time is too low. Synchronise at the end of a step."
            ).format(name=name, time=format_us(float(np.mean(spans_us))), device=device)
        )


def _check_alike(baseline: Digest, current: Digest, problems: Problems) -> None:
    before, after = baseline.info, current.info
    if before.backend != after.backend:
        devices = tr("the {device_nouns} with the {device_nouns2}").format(
            device_nouns=DEVICE_NOUNS[before.backend], device_nouns2=DEVICE_NOUNS[after.backend]
        )
        matched = (
            tr("Time is matched by framework operator.")
            if default_grouping(baseline, current) == "op"
            else tr("A side has no framework operators, so its kernels cannot be matched.")
        )
        problems.warning(
            tr("This compares {devices}. {matched}").format(devices=devices, matched=matched)
        )
    elif not may_be_the_same(before.chip, after.chip) and (
        differing := _differences({"chip": before.chip}, {"chip": after.chip})
    ):
        problems.warning(tr("The hardware differs: {differing}.").format(differing=differing))
    worked = [any(cost.calls for cost in side.breakdown.op) for side in (baseline, current)]
    if before.backend == after.backend == "cpu" and worked == [True, False]:
        problems.error(tr("The current profile ran no PyTorch operator, while the baseline did."))
    options = [_options(side) for side in (baseline, current)]
    if differing := _differences(*options):
        problems.warning(
            tr(
                "The capture options differ: {differing}. Recording has a cost of its own, which "
                "may be part of the change."
            ).format(differing=differing)
        )
    sources = [{"steps from": info.options.get("steps_from")} for info in (before, after)]
    if differing := _differences(*sources):
        problems.warning(
            tr("A step may not be the same work on both sides: {differing}.").format(
                differing=differing
            )
        )
    is_unmarked = [
        side.steps.duration_ns == side.steps.device_span_ns for side in (baseline, current)
    ]
    if sum(is_unmarked) == 1:
        name, side = (
            ("The baseline", baseline) if is_unmarked[0] else (tr("The current profile"), current)
        )
        step = tr("the whole capture") if len(side.step_us) == 1 else tr("its span on the device")
        problems.warning(
            tr(
                "A step may not be the same work on both sides. {name} marks no steps on the host, "
                "so a step there is {step}."
            ).format(name=name, step=step)
        )
    if differing := _differences(before.versions, after.versions):
        problems.info(tr("The versions differ: {differing}.").format(differing=differing))


def _options(side: Digest) -> dict[str, Any]:
    """Kineto lists only the options that were on, and what was recorded shows the others."""
    seen: dict[str, Any] = {
        "lines": bool(side.breakdown.line),
        "memory": side.summary.get("peak_allocated_bytes") is not None,
    }
    if side.info.backend != "npu":
        seen["shapes"] = False if side.info.options else None
    return seen | side.info.options | dict.fromkeys(("steps_from", *WORKLOAD_OPTIONS))


def _differences(before: dict[str, Any], after: dict[str, Any]) -> str:
    def shown(value: object) -> object:
        return _SWITCHES[value] if isinstance(value, bool) else value

    return ", ".join(
        f"{key} {shown(value)} → {shown(after[key])}"
        for key, value in before.items()
        if value is not None and after.get(key) is not None and value != after[key]
    )
