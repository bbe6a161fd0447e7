"""One row for each kernel, from the profiler's table and its trace together."""

import re

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers, follow
from asc_notebook.algorithms.intervals import Coverage, bounds, timed
from asc_notebook.common.messages import tr, tr_count
from asc_notebook.common.units import counted
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import KERNELS, Category, as_text

_carries_out_collective = re.compile(r"(Aiv|Aicpu)Kernel$").search


def unify_kernels(capture: Capture) -> pd.DataFrame:
    """Return the kernels in order of start, with each one's `span` or -1.

    Afterwards the spans of category `kernel` are exactly these.
    """
    traced = capture.traced_kernels.assign(span=capture.traced_kernels.index.astype("int64"))
    if capture.listed_kernels is None or (capture.listed_kernels.empty and len(traced)):
        kernels = traced
    else:
        kernels = _listed_with_spans(capture, capture.listed_kernels, traced)
    kernels, helpers = _without_helpers(kernels)
    order = ["start_ns", "stream"] if kernels.start_ns.notna().any() else []
    kernels = kernels.sort_values(order, kind="stable", ignore_index=True)

    category = np.array(capture.spans.category.cat.codes)
    for spans, name in (
        (traced.span, Category.DEVICE_TASK),
        (helpers.span, Category.COMMUNICATION_TASK),
        (kernels.span, Category.KERNEL),
    ):
        category[spans[spans >= 0].to_numpy()] = Category.ALL.index(name)
    capture.spans["category"] = pd.Categorical.from_codes(category, Category.ALL)
    return KERNELS.conform(kernels)


def _listed_with_spans(
    capture: Capture, listed: pd.DataFrame, traced: pd.DataFrame
) -> pd.DataFrame:
    """Give the table's kernels their spans. The table leads, since the trace mislabels cores."""
    spans = capture.spans
    # A task of a type that we do not know as a kernel's is one if the table lists it.
    others = spans[spans.category.isin([Category.DEVICE_TASK, Category.COPY])]
    others = others[others.name.isin(listed.name.unique())]
    others = others.assign(name=as_text(others.name), stream=others.thread_id, span=others.index)
    columns = ["name", "start_ns", "duration_ns", "stream", "span"]
    candidates = pd.concat([traced[columns], others[columns]]) if len(others) else traced
    found = match_tasks(listed, candidates)

    def from_trace(column: str) -> pd.Series:
        values = candidates[column].astype("Int64").array.take(found, allow_fill=True)
        return pd.Series(values, index=listed.index)

    listed = listed.assign(
        span=follow(candidates.span.to_numpy("int64"), found),
        start_ns=from_trace("start_ns").fillna(listed.start_ns),
        duration_ns=listed.duration_ns.astype("Int64").fillna(from_trace("duration_ns")),
        stream=listed.stream.fillna(from_trace("stream")),
    )
    unlisted = traced[~traced.span.isin(listed.span)]
    return _with_unlisted(listed, unlisted, capture) if len(unlisted) else listed


def _with_unlisted(listed: pd.DataFrame, unlisted: pd.DataFrame, capture: Capture) -> pd.DataFrame:
    """Take from the trace what the table lost, unless it could be part of a listed kernel."""
    unlisted = timed(unlisted[~are_helpers(unlisted)])
    lost = np.zeros(len(unlisted), dtype=bool)
    if listed.start_ns.notna().all():
        for communicates in (False, True):
            covered = Coverage.of(listed[listed.is_communication == communicates])
            same_kind = (unlisted.is_communication == communicates).to_numpy(bool)
            lost |= same_kind & (covered.within(*bounds(unlisted)) <= 1)
    if count := int(lost.sum()):
        message = tr(
            "The kernel table lacks {kernels} of the trace. They were taken from the trace, "
            "without types, shapes and counters."
        )
        capture.problems.warning(message.format(kernels=counted(count, "kernel", "kernels")))
        listed = pd.concat([listed, unlisted[lost].dropna(axis=1, how="all")], ignore_index=True)
    if count := int((~lost).sum()):
        message = tr_count(
            "{tasks} of the trace overlaps listed kernels but is not listed itself. It is in "
            "`events`, and not counted as a kernel.",
            "{tasks} of the trace overlap listed kernels but are not listed themselves. They are "
            "in `events`, and not counted as kernels.",
            count,
        )
        capture.problems.info(message.format(tasks=counted(count, "device task", "device tasks")))
    return listed


def are_helpers(kernels: pd.DataFrame) -> np.ndarray:
    """Which kernels only carry out a collective, which usually has a row of its own too.

    `AllGatherMatmulAicpu` does so for the fused `AllGatherMatmul`, and its collective may have
    the same name.
    """
    is_fused_half = categoricals.where(kernels.name, lambda name: name.endswith("Aicpu"))
    is_fused_half &= ~kernels.is_communication.to_numpy(bool)
    return categoricals.where(kernels.name, _carries_out_collective) | is_fused_half


def _without_helpers(kernels: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split off the helpers that run during a collective. Any others count as communication."""
    is_helper = are_helpers(kernels)
    if not is_helper.any():
        return kernels, kernels[:0]
    collectives = Coverage.of(kernels[kernels.is_communication & ~is_helper])
    helpers = timed(kernels[is_helper])
    duplicates = helpers[collectives.within(*bounds(helpers)) > 0]
    kernels = kernels.assign(is_communication=kernels.is_communication | is_helper)
    return kernels.drop(duplicates.index), duplicates


# Tables of 2023 and communication.json hold times that have passed through a float.
_ROUNDING_NS = 1000


def match_tasks(left: pd.DataFrame, right: pd.DataFrame) -> Integers:
    """For each row of `left`, its position in `right` or -1. No row is used twice.

    Rows match by name and start; failing that by name and a nearly equal start; where a table
    renamed them, by start and duration; and where the start was lost or rounded, by name and
    duration, in order.
    """
    names = pd.factorize(pd.concat([left.name, right.name], ignore_index=True))[0]
    unmatched = [_keys(left, names[: len(left)]), _keys(right, names[len(left) :])]
    found = np.full(len(left), -1)
    for rule in (_by_start, _by_near_start, _by_times, _by_duration):
        if unmatched[0].empty or unmatched[1].empty:
            break
        pairs = rule(*unmatched)
        found[pairs.row_x.to_numpy("int64")] = pairs.row_y.to_numpy("int64")
        unmatched = [
            side[~side.row.isin(taken)]
            for side, taken in zip(unmatched, (pairs.row_x, pairs.row_y), strict=True)
        ]
    return found


def _keys(tasks: pd.DataFrame, names: Integers) -> pd.DataFrame:
    columns = {
        "row": np.arange(len(tasks)),
        "name": names,
        "start": tasks.start_ns.fillna(-1).to_numpy("int64"),
        "duration": tasks.duration_ns.fillna(-1).to_numpy("int64"),
        "stream": tasks.stream.fillna(-1).to_numpy("int64") if "stream" in tasks else -1,
    }
    return pd.DataFrame(columns)


def _in_turn(left: pd.DataFrame, right: pd.DataFrame, keys: list[str], order: str) -> pd.DataFrame:
    """Among rows with equal keys, pair the n-th of each side."""

    def numbered(side: pd.DataFrame) -> pd.DataFrame:
        side = side.sort_values(order, kind="stable")
        return side[[*keys, "row"]].assign(turn=side.groupby(keys).cumcount())

    return numbered(left).merge(numbered(right), on=[*keys, "turn"])


def _by_start(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return _in_turn(left[left.start >= 0], right, ["name", "start"], "stream")


def _by_near_start(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    left, right = (side[side.start >= 0].sort_values("start") for side in (left, right))
    pairs = pd.merge_asof(
        left, right, on="start", by="name", direction="nearest", tolerance=_ROUNDING_NS
    )
    return pairs.dropna(subset="row_y").drop_duplicates("row_y")


def _by_times(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    return _in_turn(left[left.start >= 0], right, ["start", "duration"], "stream")


def _by_duration(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    # A table cuts off the fraction of a nanosecond that a trace keeps.
    exact = _in_turn(left, right, ["name", "duration"], "start")
    left, right = left[~left.row.isin(exact.row_x)], right[~right.row.isin(exact.row_y)]
    near = _in_turn(left.assign(duration=left.duration + 1), right, ["name", "duration"], "start")
    return pd.concat([exact, near])
