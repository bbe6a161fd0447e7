"""Two runs compared: the verdict, the headline figures, and reasons to doubt them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.analysis.compare.changes import changes, counters, default_grouping, matched_share
from asc_notebook.analysis.compare.cpu_noise import Undisturbed, undisturbed_change
from asc_notebook.analysis.compare.pairing import Pair, is_whole, paired
from asc_notebook.analysis.compare.same_work import (
    WORKLOAD_OPTIONS,
    Difference,
    differences,
    has_comparable_shapes,
)
from asc_notebook.analysis.compare.significance import Judgement, judge
from asc_notebook.common.errors import CaptureError, refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_us
from asc_notebook.hardware.chips import may_be_the_same
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.tables.profile_data import DEVICE_NOUNS
from asc_notebook.tables.schema import TEXT
from asc_notebook.tables.structure import StepsFrom

# A device that takes this many times as long as the host's step sets the pace.
_LAGGING = 1.25
# A first step this many times the others' median was still warming up.
_COLD = 2
# Where rows of both sides have less of the time, categories go with the ranking, or replace it.
_POORLY_MATCHED, _UNMATCHED = 0.5, 0.2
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
_VERDICT_COLUMNS = {
    **dict.fromkeys(("kind", "verdict"), TEXT),
    **dict.fromkeys(("baseline_steps", "current_steps"), "int64"),
    **dict.fromkeys(("baseline_us", "current_us", "change", "low", "high", "p_value"), "float64"),
}


@dataclass(frozen=True, eq=False)
class ComparisonData:
    """The comparison of one kind of step: of several, the one that decides the verdict."""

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
    # None unless the steps of both sides are known to be of one kind.
    kind: str | None = None
    # Where several kinds were judged: each one's comparison, in the order of their say.
    judged: tuple["ComparisonData", ...] = ()

    @property
    def kinds(self) -> list["ComparisonData"]:
        """The comparison of each kind that was judged, this one first."""
        shared: dict[str, Any] = {"names": self.names, "shows_code": self.shows_code}
        return [replace(one, **shared, judged=self.judged) for one in self.judged] or [self]

    def of_kind(self, kind: str | None) -> "ComparisonData":
        """The comparison of that kind, by default this one."""
        known = {one.kind: one for one in self.kinds if one.kind}
        if kind is None or kind in known:
            return known.get(kind or "", self)
        if known:
            message = tr("kind must be one of {kinds}, which both sides have, not {kind!r}")
        else:
            message = tr("kind cannot be {kind!r}, since the sides have no kind of step in common")
        raise refusal(ValueError(message.format(kinds=", ".join(known), kind=kind)))

    @property
    def labels(self) -> list[str]:
        return [name or role for name, role in zip(self.names, _ROLES, strict=True)]

    def doubts(self, subject: str) -> list[str]:
        """For each side whose `time` or `memory` figures cannot be trusted, the reason."""
        return _doubts(self.baseline, self.current, subject)

    @property
    def grouping(self) -> str:
        return default_grouping(self.baseline, self.current)

    @property
    def shows_categories(self) -> bool:
        """Whether the sides' kernels meet in their categories, but mostly not in their names."""
        return self._is_unmatched("type", _POORLY_MATCHED)

    @property
    def shown_grouping(self) -> str:
        """The grouping that explains the change to a reader."""
        return "category" if self._is_unmatched(self.grouping, _UNMATCHED) else self.grouping

    def _is_unmatched(self, by: str, least: float) -> bool:
        has_categories = self.baseline.breakdown.category and self.current.breakdown.category
        return bool(has_categories) and matched_share(self.baseline, self.current, by) < least

    def changes(self, by: str | None = None) -> pd.DataFrame:
        table = changes(self.baseline, self.current, self.grouping if by is None else by)
        return table if self.shows_code else table.drop(columns="code", errors="ignore")

    def counters(self) -> pd.DataFrame:
        return counters(self.baseline, self.current)

    def verdicts(self) -> pd.DataFrame:
        """A row for each kind that was judged."""
        rows = [
            (
                one.kind,
                one.judgement.verdict,
                *(len(side.step_us) for side in (one.baseline, one.current)),
                *(np.mean(side.step_us) for side in (one.baseline, one.current)),
                *one.judgement[1:5],
            )
            for one in self.kinds
        ]
        return pd.DataFrame(rows, columns=list(_VERDICT_COLUMNS)).astype(_VERDICT_COLUMNS)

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
    for role, side in (("baseline", baseline), ("current", current)):
        check_usable(role, side)
    problems = Problems()
    untimed = _doubts(baseline, current, "time")
    for reason in untimed:
        problems.error(reason)
    pairs = [pair for pair in paired(baseline, current, _ROLES, problems) if _is_timed(pair)]
    pairs = pairs or [Pair(None, baseline.as_all_steps(), current.as_all_steps())]
    # Data that is cut short would pass for less work.
    unlike = [[] if untimed else _other_work(pair, len(pairs) > 1, problems) for pair in pairs]
    for reason in _doubts(baseline, current, "memory"):
        problems.warning(reason)
    _check_side(_SIDES["baseline"], baseline, [pair.baseline for pair in pairs], problems)
    _check_side(_SIDES["current"], current, [pair.current for pair in pairs], problems)
    _check_alike(pairs[0].baseline, pairs[0].current, problems)
    _check_steps_alike(pairs[0].baseline, pairs[0].current, problems)
    results = [
        _judged(pair, found, min_effect, problems)
        for pair, found in zip(pairs, unlike, strict=True)
    ]
    table = problems.table()
    results = sorted((replace(result, problems=table) for result in results), key=_say)
    return replace(results[0], names=names, judged=tuple(results) if len(results) > 1 else ())


def _is_timed(pair: Pair) -> bool:
    return sum(pair.baseline.step_us) > 0 and sum(pair.current.step_us) > 0


def _other_work(pair: Pair, names_kind: bool, problems: Problems) -> list[Difference]:
    found = differences(pair.baseline, pair.current, _ROLES)
    # A missing backward pass says more than the kinds of step that follow from it.
    if pair.difference and not any(subject == "phases" for subject, _ in found):
        found = [pair.difference]
    hint = tr('top(by="shape") has the time of each shape on both sides.')
    which = None
    if names_kind:
        which = tr("That is in the {kind} steps.").format(kind=pair.kind)
        hint = tr('top(by="shape", kind="{kind}") has the time of each shape on both sides.')
        hint = hint.format(kind=pair.kind)
    has_shapes = has_comparable_shapes(pair.baseline, pair.current)
    for subject, evidence in found:
        is_in_shapes = has_shapes and subject not in ("phases", "kinds")
        problems.warning(prose(evidence, which, hint if is_in_shapes else None))
    return found


def _judged(
    pair: Pair, unlike: list[Difference], min_effect: float, problems: Problems
) -> ComparisonData:
    kind, baseline, current, _ = pair
    undisturbed = undisturbed_change(baseline, current)
    judgement = judge(baseline.step_us, current.step_us, min_effect, undisturbed)
    has_shapes = has_comparable_shapes(baseline, current)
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
        baseline, current, min_effect, judgement, undisturbed, problems.table(), unlike, kind=kind
    )


def _say(result: ComparisonData) -> tuple[int, float]:
    """Sort kinds by their say in the verdict. None that may be slower hides behind another."""
    judgement = result.judgement
    if judgement.verdict == "slower":
        return 0, -judgement.change
    if result.work_differences or judgement.change > result.min_effect:
        return 1, -judgement.change
    # A run often has one prefill. If that has barely moved, it casts no doubt on the decodes.
    if judgement.doubt == "one step" and abs(judgement.change) <= result.min_effect:
        return 5, 0
    return {"faster": 2, "inconclusive": 3, "same": 4}[judgement.verdict], 0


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


def _check_side(name: str, side: Digest, parts: list[Digest], problems: Problems) -> None:
    """`parts` are the steps of the side that are compared, kind by kind."""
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
    for part in parts:
        _check_times(name, part, problems)


def _check_times(name: str, side: Digest, problems: Problems) -> None:
    device, times = DEVICE_NOUNS[side.info.backend], side.step_us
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
    if before.backend == after.backend == "cpu" and worked == [True, False]:
        problems.error(tr("The current profile ran no PyTorch operator, while the baseline did."))
    if changed := _changed(_options(baseline), _options(current)):
        message = tr(
            "The capture options differ: {changes}. Recording has a cost of its own, which may be "
            "part of the change."
        )
        problems.warning(message.format(changes=changed))
    if changed := _changed(before.versions, after.versions):
        problems.info(tr("The versions differ: {changes}.").format(changes=changed))


def _check_steps_alike(baseline: Digest, current: Digest, problems: Problems) -> None:
    """Report steps that are delimited in different ways."""
    sides = dict(zip(_SIDES.values(), (baseline, current), strict=True))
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
