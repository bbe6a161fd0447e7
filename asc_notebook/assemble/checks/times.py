"""Finds times that cannot be true, and sets their rows aside or puts the capture in doubt."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import Coverage, bounds, timed
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import counted, format_ns, format_share, listed
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import STEP_RANGE, Category

Mask = NDArray[np.bool_]
_MS, _SECOND = 10**6, 10**9
# No recording passes a day without an event.
_DAY = 24 * 3600 * _SECOND
# Where no operator shows what the host did, it may have compiled or slept for this long.
_UNSEEN_PAUSE = 1800 * _SECOND
# A last collective may wait this long for another rank after the host has finished.
_LAST_WAIT = 60 * _SECOND
# The clocks of host and device drift apart by a share of a step, within these bounds.
_LEAST_DRIFT, _MOST_DRIFT = _MS // 2, 10 * _MS
_DRIFT_SHARE = 0.1
# More stray kernels than this are real work, and no fault of the profiler's.
_MOST_GLITCHES = 20
# A kernel may overlap its neighbour on a stream, but not the third one after it. A spreadsheet
# rounds starts by up to so many nanoseconds.
_STREAM_DEPTH, _ROUNDING = 3, 10_000
# An error below this share of the steps' time changes no verdict.
NEGLIGIBLE = 0.02
_RECORD_AGAIN = tr("The profiler's clock or its export failed; record the capture again.")
_OPEN_ORIGINALS = tr("Open the profiler's original files.")


def set_aside_distant_events(capture: Capture) -> None:
    """Leave out whatever lies days from the rest. Kernels are judged later, with their launches."""
    capture.memory = _without_distant(capture, capture.memory, "component")
    capture.counters = _without_distant(capture, capture.counters, "name")
    blocks, calls = capture.allocations, capture.collectives
    times = pd.concat([blocks.start_ns, blocks.end_ns]).dropna()
    if (far := _are_distant(times.to_numpy("int64"))).any():
        capture.allocations = blocks.drop(times.index[far].unique())
        count = len(blocks) - len(capture.allocations)
        _report_distant(capture, counted(count, "memory block", "memory blocks"))
    times = calls.start_ns.dropna()
    if (far := _are_distant(times.to_numpy("int64"))).any():
        calls["start_ns"] = calls.start_ns.astype("Int64").mask(calls.start_ns.isin(times[far]))
    start, end = bounds(capture.spans)
    if len(start) and int(end.max()) - int(start.min()) > _DAY:
        _set_aside_distant_spans(capture, start, end)


def _without_distant(capture: Capture, samples: pd.DataFrame, series: str) -> pd.DataFrame:
    """Drop the distant samples. Each series is judged alone, since it may have its own clock."""
    if not _are_distant(samples.time_ns.dropna().to_numpy("int64")).any():
        return samples
    known = samples.time_ns.dropna().astype("int64")
    by_series = known.groupby(samples[series], observed=True, dropna=False)
    far = by_series.transform(lambda times: _are_distant(times.to_numpy())).astype(bool)
    if far.any():
        _report_distant(capture, counted(int(far.sum()), "sample", "samples"))
    return samples.drop(known.index[far])


def _set_aside_distant_spans(capture: Capture, start: Integers, end: Integers) -> None:
    spans = capture.spans
    is_framework = (spans.category == Category.OP).to_numpy()
    is_kernel = (spans.category == Category.KERNEL).to_numpy()
    far = _are_distant(start, is_framework if is_framework.any() else None)
    endless = ~is_kernel & ~far & (end - _DAY > start[~far].max())
    far &= ~is_kernel
    # All spans of one kind can share a clock of their own, and then their durations hold.
    own_clock = [
        kind
        for kind, starts in spans.start_ns[far].groupby(spans.category, observed=True)
        if starts.nunique() > 1 and len(starts) == (spans.category == kind).sum()
    ]
    if own_clock:
        far &= ~spans.category.isin(own_clock).to_numpy()
        message = tr(
            "The events of category {categories} lie days from the rest of the capture, on another "
            "clock. Their durations hold, but not their places."
        )
        capture.problems.warning(message.format(categories=listed(own_clock)))
    if count := int(endless.sum()):
        spans["duration_ns"] = spans.duration_ns.astype("Int64").mask(endless)
        message = tr(
            "The duration of {events} reaches days past the end of the capture. It cannot be true, "
            "and is NA."
        )
        capture.problems.warning(message.format(events=counted(count, "event", "events")))
    is_operator = spans.category.isin(Category.OPERATORS).to_numpy()
    is_lost = (far | endless) & is_operator
    is_step = categoricals.where(spans.name, lambda name: name.startswith(STEP_RANGE))
    if (is_lost & is_step).any() or is_lost.sum() > NEGLIGIBLE * is_operator.sum():
        reason = tr("The times of {count:,} of the host's steps and operators cannot be true.")
        capture.doubt("time", reason.format(count=is_lost.sum()), _RECORD_AGAIN)
    if far.any():
        _report_distant(capture, counted(int(far.sum()), "event", "events"))
        capture.keep_spans(~far)


def _report_distant(capture: Capture, rows: str) -> None:
    message = tr(
        "Left out {rows} whose time cannot be true: it is zero, or days from the rest of the "
        "capture."
    )
    capture.problems.warning(message.format(rows=rows))


def _are_distant(times: Integers, trusted: Mask | None = None) -> Mask:
    """Which times lie more than a day from the bulk of the `trusted` ones, or of all."""
    if not len(times) or int(times.max()) - int(times.min()) <= _DAY:
        return np.zeros(len(times), dtype=bool)
    return _are_apart(times, times, _DAY, times if trusted is None else times[trusted])


def _are_apart(start: Integers, end: Integers, silence: int, anchors: Integers) -> Mask:
    """Which spans lie outside the main stretch.

    Gaps longer than `silence` cut the spans into stretches. The main one holds the most distinct
    `anchors`.
    """
    stretches = Coverage(start, np.maximum(start, end) + silence).start
    votes = np.bincount(np.searchsorted(stretches, np.unique(anchors), side="right"))
    # In a tie the later one wins, since a lost time reads as zero.
    main = len(votes) - 1 - votes[::-1].argmax()
    return np.searchsorted(stretches, start, side="right") != main


def without_impossible_times(
    capture: Capture, kernels: pd.DataFrame, ranges: pd.DataFrame
) -> pd.DataFrame:
    """Return the kernels by start, with NA for each start or duration that cannot be true."""
    placed = kernels.loc[
        kernels.start_ns.notna(),
        ["start_ns", "duration_ns", "stream", "is_communication", "launch_ns"],
    ]
    if placed.empty:
        return kernels
    host = _host_extent(capture, ranges)
    misplaced, shares_clock = _are_misplaced(capture, placed, host, ranges)
    start, end = bounds(placed)
    # A record that was never filled in has a start and a duration of zero.
    unmeasured = (end == start) & (misplaced | (2 * (end == start).sum() > len(placed)))
    unmeasured |= end - start > _DAY
    if _overlap_on_their_streams(rest := placed[~misplaced]):
        reason = tr(
            "Most kernels last beyond the start of several later ones on their own stream, so "
            "their starts and durations cannot both be in microseconds."
        )
        capture.doubt("time", reason, _OPEN_ORIGINALS)
    elif len(rest):
        unmeasured[~misplaced] |= _are_endless(rest, host if shares_clock else None)
    if not (misplaced | unmeasured).any():
        return kernels
    calls = capture.collectives
    is_collective = placed.is_communication.to_numpy(bool)
    for column, lost in (("duration_ns", unmeasured), ("start_ns", misplaced)):
        is_lost = kernels.index.isin(placed.index[lost])
        kernels[column] = kernels[column].astype("Int64").mask(is_lost)
        is_lost = calls.start_ns.isin(start[lost & is_collective])
        calls[column] = calls[column].astype("Int64").mask(is_lost)
    return kernels.sort_values("start_ns", kind="stable", ignore_index=True)


def with_times_of_kernels(events: pd.DataFrame, kernels: pd.DataFrame) -> pd.DataFrame:
    """Clear the durations that kernels have lost, and drop the events of those without a start."""
    if (unmeasured := kernels.span[kernels.duration_ns.isna() & (kernels.span >= 0)]).size:
        events["duration_ns"] = events.duration_ns.astype("Int64")
        events.loc[unmeasured, "duration_ns"] = pd.NA
    misplaced = kernels.span[kernels.start_ns.isna() & (kernels.span >= 0)]
    return events.drop(misplaced).reset_index(drop=True) if len(misplaced) else events


def _host_extent(capture: Capture, ranges: pd.DataFrame) -> tuple[int, int] | None:
    """When the host's events begin and end.

    None unless the operators were recorded in full, since runtime calls alone leave long gaps.
    """
    spans = capture.spans
    is_framework = (spans.category == Category.OP).to_numpy()
    if not is_framework.any() or "trace" in capture.cut_short:
        return None
    start, end = bounds(spans)
    on_host = spans.category.isin(Category.HOST).to_numpy()
    on_host = on_host & (np.abs(start - start[is_framework.argmax()]) < _DAY)
    first = np.append(start[on_host], ranges.start_ns.to_numpy("int64")).min()
    return int(first), int(np.append(end[on_host], ranges.end_ns.to_numpy("int64")).max())


def _are_misplaced(
    capture: Capture, kernels: pd.DataFrame, host: tuple[int, int] | None, ranges: pd.DataFrame
) -> tuple[Mask, bool]:
    """Return which kernels have an impossible start, and whether the rest use the host's clock."""
    start, end = bounds(kernels)
    launch = kernels.launch_ns.to_numpy()
    stray = _are_strays(start, end, host)
    if not stray.all() and len(np.unique(start[stray & (launch < 0)])) > _MOST_GLITCHES:
        # That many strays without a launch are the work of a thread that was not recorded.
        stray = _are_strays(start, end, None)
    step_ns = (ranges.end_ns - ranges.start_ns).median() if len(ranges) else np.inf
    lead = np.where(launch >= 0, launch - start, 0)
    early = lead > np.clip(_DRIFT_SHARE * step_ns, _LEAST_DRIFT, _MOST_DRIFT)
    shifted = stray if stray.all() else early & ~stray
    # Kernels that only lost their time share one start; those of another clock keep their order.
    if len(np.unique(start[shifted])) <= max(1, _DRIFT_SHARE * len(start)):
        return stray | early, True
    _doubt_device_clock(capture, start, lead[early], host)
    return _are_strays(start, end, None), False


def _are_strays(start: Integers, end: Integers, host: tuple[int, int] | None) -> Mask:
    """Which kernels a long silence separates from the host's events, or else from most kernels.

    A device may run far behind the host, but it works off its queue without a pause.
    """
    end = np.where(end - start > _UNSEEN_PAUSE, start, end)
    if host is None:
        return _are_apart(start, end, _UNSEEN_PAUSE, start)
    first, last = np.array(host)[:, None]
    silence = max(_SECOND, host[1] - host[0])
    return _are_apart(np.append(start, first), np.append(end, last), silence, first)[:-1]


def _doubt_device_clock(
    capture: Capture, start: Integers, lead: Integers, host: tuple[int, int] | None
) -> None:
    if len(lead):
        reason = tr_count(
            "The device's clock disagrees with the host's: {count:,} kernel starts about {time} "
            "before its own launch.",
            "The device's clock disagrees with the host's: {count:,} kernels start about {time} "
            "before their own launch.",
            len(lead),
        ).format(count=len(lead), time=format_ns(np.median(lead)))
    else:
        reason = tr(
            "The device's clock disagrees with the host's: its kernels lie {time} from the host's "
            "events."
        ).format(time=format_ns(np.abs(start[:, None] - np.array(host)).min()))
    capture.doubt("time", reason, prose(tr("Durations and rankings hold."), _RECORD_AGAIN))


def _overlap_on_their_streams(kernels: pd.DataFrame) -> bool:
    """Whether most compute kernels outlast the start of several later ones on their stream.

    A table without streams counts as one stream, since compute overlaps little across streams too.
    """
    kernels = kernels[~kernels.is_communication]
    start, end = bounds(kernels)
    stream = kernels.stream.fillna(-1).to_numpy("int64")
    later = pd.Series(start, dtype="Int64").groupby(stream).shift(-_STREAM_DEPTH)
    return bool(2 * (later + _ROUNDING < end).sum() > later.count())


def _are_endless(kernels: pd.DataFrame, host: tuple[int, int] | None) -> Mask:
    """Which kernels would outlast everything else by more than the capture's own length."""
    start, end = bounds(kernels)
    last = max(int(start.max()), host[1] if host else 0)
    length = last - min(int(start.min()), host[0] if host else last)
    stream = kernels.stream.fillna(-1).to_numpy("int64")
    # A stream runs its kernels in turn, so one that a later kernel follows has ended.
    is_followed = pd.Series(stream).duplicated(keep="last").to_numpy() & (stream >= 0)
    allowance = np.where(is_followed, _MS, _LAST_WAIT if host else _UNSEEN_PAUSE)
    return end - last > np.maximum(allowance, length)


def report_untimed(capture: Capture, kernels: pd.DataFrame, steps: pd.DataFrame) -> None:
    """Report kernels without a start or a duration, whose time would pass for idle time."""
    untimed = kernels.start_ns.isna() | kernels.duration_ns.isna()
    if not untimed.any():
        return
    count = int(untimed.sum())
    outcome = tr("The time split leaves them out.")
    if untimed.all() and steps.device_span_ns.notna().any():
        outcome = tr("The time split comes from the profiler's step table.")
    message = tr_count(
        "{count:,} kernel has no time: the start or duration of {count:,} among {total:,} is "
        "unknown or cannot be true.",
        "{count:,} kernels have no time: the start or duration of {count:,} among {total:,} is "
        "unknown or cannot be true.",
        count,
    )
    reason = prose(message.format(count=count, total=len(kernels)), outcome)
    duration = kernels.duration_ns.astype("float64")
    likely = duration.fillna(duration.groupby(kernels.name).transform("mean"))
    missing_ns = likely.fillna(duration.max())[untimed].sum(skipna=False)
    # If no kernel has a start, no split is made from them, and their durations can still be ranked.
    only_ranked = kernels.start_ns.isna().all() and duration.notna().all()
    if only_ranked or missing_ns <= NEGLIGIBLE * steps.device_span_ns.sum():
        capture.problems.warning(reason)
    else:
        remedy = tr("The device only seems idle meanwhile. Record or export the capture again.")
        capture.doubt("time", reason, remedy)


def doubt_repeats(capture: Capture, kernels: pd.DataFrame) -> None:
    """Doubt a capture whose kernels appear twice, as they do in a file joined to itself."""
    rows = timed(kernels[["name", "stream", "start_ns", "duration_ns"]])
    rows = rows[rows.start_ns.duplicated(keep=False)]
    repeats = rows.duration_ns[rows.duplicated()]
    if repeats.sum() > NEGLIGIBLE * (total_ns := kernels.duration_ns.sum()):
        reason = tr(
            "The name, start and duration of {kernels} repeat another's, which makes up {share} of "
            "all kernel time."
        )
        count = counted(len(repeats), "kernel", "kernels")
        share = format_share(repeats.sum() / total_ns)
        capture.doubt("time", reason.format(kernels=count, share=share), _OPEN_ORIGINALS)


def doubt_step_ranges(capture: Capture, ranges: pd.DataFrame) -> None:
    """Doubt a capture in which a step lasts long past the end of the next."""
    following = ranges.shift(-1)
    overhang = ranges.end_ns - following.end_ns
    too_long = ranges[overhang > np.maximum(following.end_ns - following.start_ns, _MS)]
    if len(too_long):
        step, start_ns, end_ns = too_long[["step", "start_ns", "end_ns"]].iloc[0]
        reason = tr("Step {step} lasts {time}, long past the end of the next.")
        reason = reason.format(step=step, time=format_ns(end_ns - start_ns))
        capture.doubt("time", reason, _RECORD_AGAIN)
