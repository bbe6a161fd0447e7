"""The heading and sentences of a comparison of kernels."""

from typing import Any

import pandas as pd

from asc_notebook.analysis.compare.changes import KEPT, REMAINDER
from asc_notebook.analysis.compare.kernel import causes
from asc_notebook.analysis.compare.kernel.result import KernelComparisonData, KernelSide
from asc_notebook.analysis.compare.side_checks import ROLES
from asc_notebook.analysis.kernel.verdict import cores_name, pipe_name
from asc_notebook.common.messages import clipped, clipped_within, prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import counted, format_bytes, format_us
from asc_notebook.tables.kernel import PATHS, PIPES
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.compare.comparison import (
    VERDICTS,
    is_same_by_identity,
    why_same,
    with_interval,
)
from asc_notebook.views.compare.signs import signed, signed_us
from asc_notebook.views.core.overview import row_name

# A cause is named if it has this share of the change, and a line if it has most of it.
_NOTABLE, _MOST = 0.2, 0.5
# Figures that differ by less than this share are called the same.
_SAME = 0.05
_DOUBTS = {
    ("call", "one step"): tr("With one call on a side, the noise is unknown; record more steps."),
    ("call", "noise"): tr("That is too close to the noise to tell."),
    ("call", "stalls"): tr("The quicker calls barely moved, so only some of the calls changed."),
    ("call", "other work"): tr("The calls may not be the same work on both sides."),
    ("call", "outliers"): tr("The typical calls and the longest ones did not change alike."),
    ("launch", "other work"): tr("These are two kernels, and not two runs of one."),
    ("launch", "noise"): tr("That is too close to the noise to tell; record more launches."),
    ("launch", "stalls"): tr("The quickest launches barely moved, so only some of them changed."),
}
# What a cause says where it made the kernel faster, and where slower.
_CAUSES = {
    causes.IDLE_CORES: (
        tr("The cores share the work more evenly ({effect})."),
        tr("The cores share the work less evenly ({effect})."),
    ),
    causes.OVERLAP: (
        tr("The pipes overlap more ({effect})."),
        tr("The pipes overlap less ({effect})."),
    ),
    causes.WAITING: (
        tr("The cores wait less with no pipe busy ({effect})."),
        tr("The cores wait longer with no pipe busy ({effect})."),
    ),
    causes.IN_CORES: (
        tr("The cores take less time ({effect}), in pipes that are unknown."),
        tr("The cores take more time ({effect}), in pipes that are unknown."),
    ),
    causes.OUTSIDE_CORES: (
        tr("Less time passes outside the cores that set the length ({effect})."),
        tr("More time passes outside the cores that set the length ({effect})."),
    ),
    REMAINDER: (tr("The mean and the median launch moved apart ({effect})."),) * 2,
}


def heading(data: KernelComparisonData) -> str:
    sides = tr("Baseline: {baseline} · Current: {current}").format(
        baseline=_side(data, data.baseline), current=_side(data, data.current)
    )
    labels = [clipped(name or role, 120) for name, role in zip(data.names, ROLES, strict=True)]
    return f"{' → '.join(labels)} · {sides}" if any(data.names) else sides


def _side(data: KernelComparisonData, side: KernelSide) -> str:
    if data.unit == "call":
        return f"{device_label(side.info)}{COMMA}{counted(side.runs, 'call', 'calls')}"
    place = tr("simulator") if side.info["simulated"] else None
    parts = side.info["chip"], place, counted(side.runs, "launch", "launches")
    return COMMA.join(filter(None, parts))


def subject(data: KernelComparisonData) -> str:
    """Say what a time is of: `a call of Add`."""
    if not data.kernel:
        return tr("a launch")
    words = tr("a call of {kernel}") if data.unit == "call" else tr("a launch of {kernel}")
    return words.format(kernel=clipped(data.kernel, 80))


def sentence(data: KernelComparisonData) -> str:
    judgement = data.judgement
    if judgement.doubt == "bad data":
        reason = data.problems.message[data.problems.severity == "error"].tolist()
        return prose(tr("Inconclusive: the kernels cannot be compared."), *reason[:1])
    verdict, caveat = VERDICTS[judgement.verdict], _DOUBTS.get((data.unit, judgement.doubt or ""))
    is_large = abs(judgement.change) >= data.min_effect and judgement.change != 0
    if judgement.verdict == "same":
        caveat = why_same(judgement, data.min_effect)
    elif judgement.doubt == "noise" and data.sizes == "unpaired":
        caveat = tr("The launches differ too much among themselves to tell.")
    elif (data.unit, judgement.doubt) == ("launch", "one step"):
        caveat = _of_one_launch(data)
    is_bare = pd.isna(judgement.p_value) or is_same_by_identity(judgement, data.min_effect)
    opening = tr("{verdict}: {subject} went from {before} to {after}, {change}.").format(
        verdict=verdict,
        subject=subject(data),
        before=format_us(data.baseline.time_us),
        after=format_us(data.current.time_us),
        change=signed(judgement.change) if is_bare else with_interval(judgement),
    )
    if data.unit == "call":
        return prose(opening, caveat, _leading_shape(data) if is_large else None, coverage(data))
    if judgement.doubt is None and judgement.typical:
        caveat = tr("Without the slowest and quickest launches, it is {change}.")
        caveat = caveat.format(change=with_interval(judgement.typical))
    reasons = _causes(data) if is_large and not data.work_differences else []
    if data.sizes == "paired":
        pairs = tr("The launches differ in size, so each was held against that of its number.")
        leader = tr("Launch {number} moved most.").format(number=data.current.info["launch"])
        return prose(opening, caveat, pairs, leader if reasons else None, *reasons)
    return prose(opening, *reasons, caveat)


def _of_one_launch(data: KernelComparisonData) -> str:
    unknown = tr("With one launch on a side, the noise is unknown, so the verdict is inconclusive.")
    if data.baseline.info["simulated"] and data.current.info["simulated"]:
        return unknown
    return prose(unknown, tr("Record several with --launch-count."))


def coverage(data: KernelComparisonData) -> str:
    """The sentence that a result rests on a part of the calls, if it does."""
    if data.unit != "call":
        return ""
    figures = data.figures()
    calls, compared = figures.loc["calls"], figures.loc["compared_calls"]
    if calls.equals(compared):
        return ""
    return tr(
        "Only like calls were compared: {old:,.0f} of {before:,.0f} in the baseline, and "
        "{new:,.0f} of {after:,.0f} now."
    ).format(
        old=compared.baseline, before=calls.baseline, new=compared.current, after=calls.current
    )


def _leading_shape(data: KernelComparisonData) -> str:
    table = data.changes("shape").dropna(subset="effect_us")
    if len(table) < 2:
        return ""
    row = table.iloc[0]
    return tr("The largest part is {name}, from {before} to {after}.").format(
        name=clipped_within(row["name"], 100),
        before=format_us(row.baseline_us),
        after=format_us(row.current_us),
    )


def _causes(data: KernelComparisonData) -> list[str]:
    table = data.changes("pipe").dropna(subset="share")
    if data.sizes == "paired":
        # One size lies far from the mean of all, which is no cause of anything.
        table = table[table["name"] != REMAINDER]
        table = table.assign(share=table.effect_us / table.effect_us.sum())
    if table.empty:
        return [table.attrs["note"]]
    sentences = []
    before, after = (side.info["leading_cores"] for side in (data.baseline, data.current))
    if before != after:
        message = tr("The {after} set the length now, where the {before} did.")
        sentences.append(message.format(before=cores_name(before), after=cores_name(after)))
    named = table[(table.share >= _NOTABLE) | (table.index == table.index[0])][:3]
    sentences += [_cause(data, row) for row in named.itertuples()]
    pipes = table[table["name"].isin(PIPES)]
    is_same = pipes.change_us.abs() <= _SAME * pipes.baseline_us.max()
    if len(pipes) and is_same.all() and not named["name"].isin(PIPES).any():
        sentences.append(tr("Each pipe has the same busy time in all as before."))
    return [*sentences, _leading_line(data)]


def _cause(data: KernelComparisonData, row: Any) -> str:
    effect, is_slower = signed_us(row.effect_us), row.effect_us > 0
    if row.name == causes.IDLE_CORES and (counts := _working_cores(data, is_slower)):
        message = tr("The work is shared by more cores, {after} in place of {before} ({effect}).")
        if is_slower:
            message = tr(
                "The work is shared by fewer cores, {after} in place of {before} ({effect})."
            )
        return message.format(before=counts[0], after=counts[1], effect=effect)
    if row.name in _CAUSES:
        return _CAUSES[row.name][is_slower].format(effect=effect)
    message = tr("A core's time in {pipe} went from {before} to {after} ({effect}).")
    if pd.notna(row.cores) and data.changes("pipe").cores.nunique() > 1:
        message = tr("On the {cores}, the time in {pipe} went from {before} to {after} ({effect}).")
    message = message.format(
        cores=cores_name(None if pd.isna(row.cores) else row.cores),
        pipe=pipe_name(row.name),
        before=format_us(row.baseline_us),
        after=format_us(row.current_us),
        effect=effect,
    )
    return prose(message, _of_path(data, row.name))


def _working_cores(data: KernelComparisonData, is_slower: bool) -> tuple[int, int] | None:
    """How many cores work on each side, if their number moved the way that explains the change."""
    before, after = (int(side.figures["working_cores"]) for side in (data.baseline, data.current))
    return (before, after) if before != after and (after < before) == is_slower else None


def _of_path(data: KernelComparisonData, pipe: str) -> str:
    paths = data.changes("path")
    if paths.empty or (paths := paths[paths["pipe"] == pipe].dropna(subset="change_us")).empty:
        return ""
    row = paths.iloc[0]
    message = tr("{path} moves {new}, where it moved {old}.")
    if row.status == KEPT:
        message = tr(
            "{path} moves {new} at {now:,.0f} GB/s a core, where it moved {old} at "
            "{then:,.0f} GB/s."
        )
    return message.format(
        path=PATHS[row["name"]].label,
        old=format_bytes(row.baseline_bytes),
        new=format_bytes(row.current_bytes),
        then=row.baseline_gb_per_s,
        now=row.current_gb_per_s,
    )


def _leading_line(data: KernelComparisonData) -> str:
    lines = data.changes("line")
    if lines.empty:
        return ""
    growth = lines.current_cycles - lines.baseline_cycles
    # The cycles explain nothing where they stayed the same, as when only the overlap changed.
    moved = growth.sum() / lines.baseline_cycles.sum()
    if moved / data.judgement.change < _MOST or growth.iloc[0] / growth.sum() < _MOST:
        return ""
    message = tr("Most of the change in cycles is at {line}.")
    return message.format(line=row_name("line", {"name": lines["name"].iloc[0]}))
