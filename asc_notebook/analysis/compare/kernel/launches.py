"""Two runs of `msprof op`, compared by their launches."""

from collections.abc import Sequence
from numbers import Real

import pandas as pd

from asc_notebook.analysis.compare.kernel.causes import (
    explaining_kinds,
    pipe_changes,
    working_cores,
)
from asc_notebook.analysis.compare.kernel.kernel_choice import check_names
from asc_notebook.analysis.compare.kernel.launch_pairs import (
    has_sizes,
    judge_pairs,
    leading_pair,
    pair_up,
)
from asc_notebook.analysis.compare.kernel.launch_rows import (
    core_changes,
    has_bytes,
    line_changes,
    path_changes,
)
from asc_notebook.analysis.compare.kernel.result import KernelComparisonData, KernelSide
from asc_notebook.analysis.compare.side_checks import SIDE_NAMES, of_side
from asc_notebook.analysis.compare.significance import MIN_EFFECT, judge
from asc_notebook.analysis.kernel.launch import Launch
from asc_notebook.analysis.kernel.summary import kernel_summary
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.plain_values import with_none
from asc_notebook.common.units import format_bytes, format_ns, format_us
from asc_notebook.hardware.chips import may_be_the_same
from asc_notebook.tables.kernel import PATHS, KernelData
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.tables.schema import TEXT

# Clocks and bytes that differ by less than these shares are the same.
_SAME_CLOCK, _SAME_BYTES = 0.01, 0.1
_COUNTERS = ("_share", "_gb_per_s", "_rate")
_TRAFFIC = {
    "gm_to": tr("The bytes that are loaded from global memory differ: {before} → {after}."),
    "to_gm": tr("The bytes that are stored to global memory differ: {before} → {after}."),
}


def compared_launches(
    baseline: KernelData, current: KernelData, min_effect: float, names: Sequence[str]
) -> KernelComparisonData:
    """The time is the mean of the launches. The causes are those of one launch on each side."""
    launches = Launch(baseline), Launch(current)
    old, new = map(_times_us, launches, SIDE_NAMES)
    if is_paired := pair_up(old, new):
        number = leading_pair(old, new)
        launches = Launch(baseline, number), Launch(current, number)
    before, after = launches
    problems = Problems()
    for name, launch, times in zip(SIDE_NAMES, launches, (old, new), strict=True):
        _check_side(name, launch, problems)
        if not is_paired:
            _check_spread(name, times, problems)
    judgement = judge(old.tolist(), new.tolist(), min_effect)
    if is_paired:
        judgement = judge_pairs(old, new, min_effect)
    unlike = check_names(baseline, current, judgement.verdict, problems)
    _check_setting(before, after, problems)
    _check_bytes(before, after, problems)
    if any(problem.severity == "error" for problem in problems):
        judgement = judgement._replace(verdict="inconclusive", doubt="bad data")
    elif unlike:
        judgement = judgement._replace(verdict="inconclusive", doubt="other work")
    kinds = explaining_kinds(before, after)
    sides = _side(before, old, kinds[0]), _side(after, new, kinds[1])
    total_us = sides[1].time_us - sides[0].time_us
    rankings = {
        "pipe": pipe_changes(before, after, (sides[0].time_us, sides[1].time_us)),
        "core": core_changes(before, after, total_us),
        "path": path_changes(before, after, total_us),
        "line": line_changes(before, after, total_us),
    }
    kernel = current.info["kernel"] or baseline.info["kernel"] or ""
    return KernelComparisonData(
        "launch",
        kernel,
        *sides,
        min_effect,
        judgement,
        problems.table(),
        unlike,
        rankings,
        _counters(kernel, *sides),
        names,
        sizes="paired" if is_paired else "unpaired" if has_sizes(old) or has_sizes(new) else "one",
    )


def _check_side(name: str, shown: Launch, problems: Problems) -> None:
    data = shown.data
    for severity, file, message in with_none(data.problems).itertuples(index=False):
        # A comparison takes no `launch=`, and has its own words on launches that differ.
        if severity != "info" and "launch=N" not in message:
            problems.extend([Problem(severity, file, of_side(name, message))])
        elif severity != "info" and data.info["simulated"]:
            message = tr(
                "{side} has several launches, and only launch {number} is compared. For another, "
                "give that launch's own folder."
            )
            problems.warning(message.format(side=name, number=shown.number))
    if data.launches.blocks.nunique() > 1:
        message = tr("{side} has launches that differ in blocks, so their inputs may differ.")
        problems.warning(message.format(side=name))
    # A schedule for each of thousands of launches would be slow, so the likeliest is asked.
    longest = data.cores.duration_ns.astype("float64").groupby(data.cores.launch).max()
    ratios = (longest / data.launches.set_index("launch").duration_ns.astype("float64")).dropna()
    if len(ratios) and (launch := Launch(data, int(ratios.idxmax()))).is_contradictory:
        message = tr(
            "{side} contradicts itself: in launch {number}, a core takes {core} of a task that "
            "takes {task}. Record it again."
        )
        core, task = format_ns(longest[launch.number]), format_ns(launch.duration_ns)
        problems.error(message.format(side=name, number=launch.number, core=core, task=task))


def _check_spread(name: str, times: pd.Series, problems: Problems) -> None:
    if has_sizes(times):
        message = tr(
            "{side} has launches from {least} to {most}, which do not pair up with the other "
            "side's. If their inputs differ, record the same ones in the same order, or give the "
            "folder of one launch on each side."
        )
        least, most = format_us(times.min()), format_us(times.max())
        problems.warning(message.format(side=name, least=least, most=most))
    elif abs(times.mean() / times.median() - 1) > MIN_EFFECT:
        message = tr(
            "{side} has outliers among its launches: their mean, which is judged, is {mean}, and "
            "their median {median}. Record with a longer --warm-up, or give one launch's folder."
        )
        mean, median = format_us(times.mean()), format_us(times.median())
        problems.warning(message.format(side=name, mean=mean, median=median))


def _times_us(launch: Launch, side: str) -> pd.Series:
    """The launches' times, by their numbers."""
    times = launch.data.launches.set_index("launch").duration_ns.astype("float64")
    if not (times > 0).any():
        # Without a task's duration, a launch lasts as long as its cores.
        times = pd.Series([Launch(launch.data, n).duration_ns for n in times.index], times.index)
    if (times := times[times > 0] / 1000).empty:
        message = tr("{side} has no launch whose time is known. It needs its OpBasicInfo table.")
        raise CaptureError(message.format(side=side))
    return times


def _side(launch: Launch, times_us: pd.Series, kind: str) -> KernelSide:
    summary, time_us = kernel_summary(launch), float(times_us.mean())
    figures = {
        str(name): float(value) for name, value in summary.items() if isinstance(value, Real)
    }
    info = launch.data.info | {"launch": launch.number, "leading_cores": launch.kind}
    figures |= {"duration_us": time_us, "launches": len(times_us)}
    figures["working_cores"] = working_cores(launch, kind)
    return KernelSide(info, len(times_us), time_us, figures)


def _counters(kernel: str, before: KernelSide, after: KernelSide) -> pd.DataFrame:
    rows = [
        (kernel, name, before.figures.get(name), after.figures.get(name))
        for name in before.figures | after.figures
        if name.endswith(_COUNTERS)
    ]
    types = {"kernels": TEXT, "counter": TEXT, "baseline": "float64", "current": "float64"}
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    return table.assign(difference=table.current - table.baseline)


def _check_setting(before: Launch, after: Launch, problems: Problems) -> None:
    """Report whatever differs besides the kernel's code."""
    old, new = before.data.info, after.data.info
    if bool(old["simulated"]) != bool(new["simulated"]):
        problems.warning(
            tr(
                "This compares a board with the simulator, which only models the chip and leaves "
                "out the start of a task. The change may be theirs and not the kernel's."
            )
        )
    elif pd.isna(before.row.duration_ns) != pd.isna(after.row.duration_ns):
        problems.warning(
            tr(
                "A side has no task duration, so its time is that of its cores, without the "
                "microseconds that starting and ending a task take."
            )
        )
    if old["chip"] and new["chip"] and not may_be_the_same(old["chip"], new["chip"]):
        message = tr("The hardware differs: chip {before} → {after}.")
        problems.warning(message.format(before=old["chip"], after=new["chip"]))
    clocks = before.clock_mhz, after.clock_mhz
    if all(clock > 0 for clock in clocks) and abs(clocks[0] / clocks[1] - 1) > _SAME_CLOCK:
        message = tr(
            "The clocks differ: {before:,.0f} → {after:,.0f} MHz. That alone would change the time "
            "of the same cycles by {change:+.1%}."
        )
        change = clocks[0] / clocks[1] - 1
        problems.warning(message.format(before=clocks[0], after=clocks[1], change=change))


def _check_bytes(before: Launch, after: Launch, problems: Problems) -> None:
    if not (has_bytes(before) and has_bytes(after)):
        return
    doubt = tr("Unless the change is meant to do that, the inputs may differ.")
    for direction, message in _TRAFFIC.items():
        columns = [f"{path}_bytes" for path in PATHS if direction in path]
        old, new = (float(launch.cores[columns].sum().sum()) for launch in (before, after))
        if abs(new - old) > _SAME_BYTES * max(old, new):
            sizes = message.format(before=format_bytes(old), after=format_bytes(new))
            problems.warning(prose(sizes, doubt))
