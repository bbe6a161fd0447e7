"""The host launches work more slowly than the device does it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.intervals import EARLIEST, TimeSet, bounds, device_spans, timed
from asc_notebook.analysis.profile.workload import LOADER
from asc_notebook.analysis.replay.tasks import is_timed
from asc_notebook.analysis.roofline.pipes import SHORT_NS
from asc_notebook.analysis.rules import edits
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, short
from asc_notebook.analysis.rules.host.activity import host_activity
from asc_notebook.analysis.rules.host.graphs import left_to_the_host
from asc_notebook.analysis.rules.host.synchronization import has_host_timeline
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.findings import MINOR_SHARE, Finding
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.replay import Edit
from asc_notebook.tables.schema import Category, as_text
from asc_notebook.tables.structure import DECODE

_FEWEST_SMALL, _LEAST_SMALL_SHARE = 30, 0.3
# One launch costs the host about this much. The rest of a longer gap has another cause.
_LAUNCH_NS = 20_000
# A longer pause outside every operator and range may be Python's garbage collector.
_SUSPECTED_COLLECTION_NS = 200_000_000
# No launch takes this long.
_STALL_NS = 20_000_000
_PYTHON, _BEFORE = "Python between operators", "before "
_MORE_SEQUENCES = tr("Decode more sequences at once, since a step's launches then serve them all.")


def small_kernels(case: Case) -> Iterator[Finding]:
    yield from _small_launches(case)
    yield from _small_replays(case)


def _small_launches(case: Case) -> Iterator[Finding]:
    tasks = case.need_tasks()
    # A replayed kernel has no launch of its own.
    is_launched = is_timed(tasks) & ~tasks.replayed.to_numpy(bool, na_value=False)
    if case.data.on_cpu:
        is_launched &= case.is_unclaimed(tasks) & ~case.inside(LOADER, tasks.op)
    is_small, launches = is_launched & (tasks.duration_ns.to_numpy() < SHORT_NS), is_launched.sum()
    if is_small.sum() < max(_FEWEST_SMALL * case.step_count, _LEAST_SMALL_SHARE * launches):
        return
    small = tasks[["name", "type", "op", "start_ns", "duration_ns"]][is_small]
    start, end = bounds(small)
    if not case.data.on_cpu:
        # On a device, the cost is the idle time just before each kernel, and not the kernel.
        busy_until = np.append(EARLIEST, case.idle.busy.end)
        previous_end = busy_until[np.searchsorted(case.idle.busy.end, start, side="right")]
        start, end = np.maximum(start - _LAUNCH_NS, previous_end), start
    times = TimeSet(start, end)
    if not case.matters(case.idle.during(times)):
        return
    cost = case.idle.left.within(start, end)
    if case.data.on_cpu:
        title = tr("Many operators are too small to be worth their launch")
        counted, idles = case.counted(len(small), "operator", "operators"), None
    else:
        title = tr("Many kernels are too small to be worth their launch")
        counted = case.counted(len(small), "kernel", "kernels")
        idles = tr("The {device} idles just before them.").format(device=case.device)
    sentence = tr("{counted} per step ({share} of all) run for under {time} each.")
    share = format_share(len(small) / launches)
    evidence = prose(sentence.format(counted=counted, share=share, time=format_ns(SHORT_NS)), idles)
    first = tr("Replace loops over small tensors with one call, or raise the batch size.")
    if case.kind == DECODE:
        first = _MORE_SEQUENCES
    elif case.setup.server:
        first = tr("Let the server put more tokens into each step.")
    fix, saving_ns = case.fix("fewer-launches", first=first), case.idle.take(times)
    evidence = prose(evidence, left_to_the_host(case))
    labels = case.of_op("name", small.op).fillna(small.type)
    # One call does the work of many, so a device's kernels still take their time.
    edit = edits.without_launches(case, small)
    yield blame(
        case, small, cost, title, evidence, fix, labels=labels, saving_ns=saving_ns, edit=edit
    )


def pauses_in_graphs(case: Case) -> pd.DataFrame:
    """The brief pauses between two replayed kernels, which are the device's and not the host's.

    Each has the `name` of the kernel that it comes before.
    """
    kernels = case.data.kernels
    kernels = timed(kernels[["name", "type", "start_ns", "duration_ns", "replayed"]])
    kernels = kernels[kernels.replayed.fillna(False).to_numpy(bool)]
    busy, starts = TimeSet.of(kernels), kernels.start_ns.to_numpy("int64")
    start, end = busy.end[:-1], busy.start[1:]
    following = kernels.iloc[np.searchsorted(starts, end)]
    names = following.type.fillna(following["name"]).array
    pauses = pd.DataFrame({"name": names, "start_ns": start, "duration_ns": end - start, "op": -1})
    return pauses[(end - start <= _LAUNCH_NS) & (case.idle.busy.within(start, end) == 0)]


def _small_replays(case: Case) -> Iterator[Finding]:
    if not case.data.kernels.replayed.any():
        return
    pauses = pauses_in_graphs(case)
    times, cost = TimeSet.of(pauses), case.idle.left.during(pauses)
    if not case.matters(case.idle.during(times)):
        return
    title = tr("The {device} pauses between the kernels of a graph").format(device=case.device)
    evidence = tr(
        "It does so in {pauses} per step, of {mean} on average. The host launches none of those "
        "kernels."
    ).format(
        pauses=case.counted(int(np.count_nonzero(cost)), "place", "places"),
        mean=format_ns(cost[cost > 0].mean()),
    )
    fix = tr("Run fewer kernels by fusing them, or give each more work with a larger batch.")
    saving_ns = case.idle.take(times, pauses)
    # No edit can shorten a device's own pauses.
    yield blame(case, pauses, cost, title, evidence, fix, saving_ns=saving_ns)


def host_bound_decode(case: Case) -> Iterator[Finding]:
    """Blame a decode's remaining idle time, for which the general fixes are of no use."""
    if case.kind != DECODE or not case.idle.on_device:
        return
    pauses = TimeSet.of(pauses_in_graphs(case))
    times, saving_ns = case.idle.left - pauses, case.idle.left_ns - case.idle.during(pauses)
    if case.share(saving_ns) < MINOR_SHARE:
        return
    title = tr("The host holds up the decode: the {device} waits for its work")
    title = title.format(device=case.device)
    # A graph needs fixed shapes, which a cache that grows does not have.
    cache = ["static-cache"] if len(case.cache_copies) and not case.setup.replays_graph else []
    purposes = (*cache, "replay", "overlap-scheduling", "leave-notebook", "bind-cores")
    finding = _idle_finding(case, times, saving_ns, title, _MORE_SEQUENCES, purposes)
    case.idle.take(times)
    yield finding


def host_bound(case: Case) -> Iterator[Finding]:
    """Blame whatever idle time no other rule has taken."""
    if not case.idle.on_device:
        case.need_tasks()
        return
    if case.kind == DECODE or case.share(case.idle.left_ns) < MINOR_SHARE:
        return
    title = tr("The {device} waits for the host to launch work").format(device=case.device)
    first = tr("Give each launch more work with a larger batch, or take Python out of the step.")
    if case.setup.server:
        first = tr("Give each step more tokens, by sending more requests at once.")
    purposes = ("leave-notebook", "task-queue", "bind-cores", "overlap-scheduling", "replay")
    yield _idle_finding(case, case.idle.left, case.idle.left_ns, title, first, purposes)


def _idle_finding(
    case: Case, left: TimeSet, saving_ns: int, title: str, first: str, purposes: tuple[str, ...]
) -> Finding:
    """Say what the host did in these times. The fix is `first`, and those for the purposes."""
    sentence = tr("The {device} is idle for {total} per step.")
    if saving_ns < case.idle.total_ns * 0.995:
        sentence = tr(
            "The {device} is idle for {total} per step, and other findings explain all but {rest}."
        )
    total, rest = case.per_step(case.idle.total_ns), case.per_step(saving_ns)
    evidence = sentence.format(device=case.device, total=total, rest=rest)
    evidence, hint = prose(evidence, left_to_the_host(case)), ""
    if not is_timed(case.ops).any():
        rows, worded = _gaps_before_kernels(case, left), _gap_in_words
        lack = tr(
            "The capture has no host operators to blame: record with the CPU activity, and keep "
            "trace_view.json or the database."
        )
        evidence = prose(evidence, lack)
    else:
        rows, info, worded = host_activity(case, left), case.data.info, _activity_in_words
        if (rows.duration_ns[rows["name"].isna()] > _SUSPECTED_COLLECTION_NS).any():
            hint = tr("A pause that long outside operators may be garbage collection.")
        rows["name"] = rows["name"].fillna(_PYTHON)
        if case.ops.line.isna().all() and not info["options"].get("lines"):
            evidence = prose(evidence, tr("No lines were recorded."), remedy("lines", info))
    cost = left.during(rows) * min(saving_ns / max(left.total_ns, 1), 1)
    fix = _host_fix(case, left, first, purposes)
    edit = _free_launches(case)
    finding = blame(
        case, rows, cost, title, evidence, fix, worded=worded, saving_ns=saving_ns, edit=edit
    )
    if len(left.start):
        gap = int(np.argmax(left.end - left.start))
        start, end = int(left.start[gap]), int(left.end[gap])
        evidence = prose(finding.evidence, _longest_gap(case, start, end), hint)
        finding = replace(finding, evidence=evidence, start_ns=start, end_ns=end)
    return finding


def _gap_in_words(label: str) -> str:
    return tr("before {kernel}").format(kernel=label.removeprefix(_BEFORE))


def _activity_in_words(label: str) -> str:
    return tr("Python between operators") if label == _PYTHON else label


def _free_launches(case: Case) -> Edit | None:
    """At best, as in a graph, launching takes no time. The work of other findings stays."""
    if not has_host_timeline(case):
        return None
    times = (TimeSet.of(case.steps) | TimeSet.of(device_spans(case.steps))) - case.not_launching
    # A decode's fix is a graph, which also takes in the calls that fusion would remove.
    for edit in case.edits if case.kind != DECODE else []:
        times -= TimeSet.of(edit.host)
    return edits.less_host(case, edits.on_threads(times, [edits.EVERY_THREAD]))


def _host_fix(case: Case, left: TimeSet, first: str, purposes: tuple[str, ...]) -> str:
    gaps_ns = left.end - left.start
    if 2 * gaps_ns[gaps_ns >= _STALL_NS].sum() > gaps_ns.sum():
        first = tr(
            "Most of it is in gaps of over {time}. If those are first calls, warm up; otherwise "
            "move what the host does then out of the step. Quicker launches shorten only the rest."
        ).format(time=format_ns(_STALL_NS))
    lines = tr("Recording lines slows the host too; confirm the gain without it.")
    last = lines if case.data.info["options"].get("lines") else ""
    return case.fix(*purposes, first=first, last=last)


def _gaps_before_kernels(case: Case, left: TimeSet) -> pd.DataFrame:
    """A row for each idle stretch, named for the kernel that ends it."""
    kernels = timed(case.data.kernels)
    following = np.searchsorted(kernels.start_ns.to_numpy("int64"), left.end)
    following[following == len(kernels)] = -1
    names = forest.take(kernels.type.fillna(kernels["name"]), following)
    gaps = pd.DataFrame({"start_ns": left.start, "duration_ns": left.end - left.start, "op": -1})
    labels = categoricals.rewrite(names, lambda name: _BEFORE + name)
    return gaps.assign(name=as_text(labels))


def _longest_gap(case: Case, start: int, end: int) -> str:
    """Give the gap's length, and the innermost recorded function that ran for most of it."""
    frames, time = timed(case.events_of(Category.PYTHON)), format_ns(end - start)
    first, last = bounds(frames)
    frames = frames[np.minimum(last, end) - np.maximum(first, start) > (end - start) / 2]
    if frames.empty:
        return tr("The longest gap is {time}.").format(time=time)
    name = short(frames["name"][frames.duration_ns.idxmin()])
    return tr("The longest gap is {time}, mostly in {name}.").format(time=time, name=name)
