"""Cuts a profile into other steps than it has."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.forest import Integers, follow
from asc_notebook.algorithms.intervals import EARLIEST, LATEST, bounds, split_device_time, timed
from asc_notebook.analysis.structure.sequence import CallSequence, Landmarks
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_ns
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import STEPS
from asc_notebook.tables.structure import MIXED, PREFILL, StepsFrom

# A pause of this many usual steps is no part of preparing the next.
_LONG_WAIT = 2


def edges_at(calls: CallSequence, host_ns: Integers) -> Integers:
    """For each moment on the host, the position of the first call that was launched from then on.

    The device runs behind the host, so a kernel without a launch is no later than the next one.
    """
    op_start = calls.data.ops.start_ns.fillna(LATEST).to_numpy("int64")
    launch = np.append(op_start, LATEST)[calls.op]
    following = np.minimum.accumulate(launch[::-1])[::-1]
    return np.minimum(following, calls.start).searchsorted(host_ns)


def cut(calls: CallSequence, edges: Integers, host_ns: Integers | None = None) -> ProfileData:
    """The profile whose step i has the calls from `edges[i]` to `edges[i + 1]`.

    `host_ns` has the same edges on the host's clock, if they are known.
    """
    data = calls.data
    if host_ns is None:
        host_ns = _on_host(calls, edges)
    if calls.on_host:
        start, end = bounds(data.ops.dropna(subset="start_ns"))
        host_ns = np.clip(host_ns, start.min(), end.max())
        steps = STEPS.of(
            step=np.arange(len(edges) - 1), start_ns=host_ns[:-1], duration_ns=np.diff(host_ns)
        )
        return replace(data, steps=steps, ops=data.ops.assign(step=_step_at(host_ns, data.ops)))
    is_placed = data.kernels.start_ns.notna().to_numpy()
    start, end = bounds(data.kernels.loc[is_placed, ["start_ns", "duration_ns"]])
    # A collective before the first kernel or after the last is part of the step beside it.
    device_ns = np.where(edges == 0, start.min(), np.append(calls.start, end.max())[edges])
    row_edges = np.where(edges == 0, 0, np.append(calls.row, len(is_placed))[edges])
    step = row_edges.searchsorted(np.arange(len(data.kernels)), side="right") - 1
    step = forest.as_labels(np.where((step < len(edges) - 1) & is_placed, step, -1))
    kernels = data.kernels.assign(step=step)
    of_kernel = kernels.step.reindex(data.collectives.kernel.fillna(-1).to_numpy("int64")).array
    by_time = pd.Series(_step_at(device_ns, data.collectives), data.collectives.index)
    return replace(
        data,
        steps=_device_steps(kernels, device_ns[:-1], device_ns[1:]),
        kernels=kernels,
        ops=data.ops.assign(step=_step_at(host_ns, data.ops)),
        collectives=data.collectives.assign(
            step=by_time.mask(data.collectives.kernel.notna(), of_kernel)
        ),
    )


def _on_host(calls: CallSequence, edges: Integers) -> Integers:
    """A step begins with the outermost range around its first call that holds no earlier call."""
    linked, ops = Landmarks(calls.op >= 0), calls.ops
    start = calls.data.ops.start_ns.fillna(LATEST).to_numpy("int64")
    op, previous = (np.append(calls.op, -1)[at] for at in (linked.next(edges), linked.last(edges)))
    bound = np.append(start, EARLIEST)[previous]
    while (climbs := np.append(start, EARLIEST)[above := follow(ops.parent, op)] > bound).any():
        op = np.where(climbs, above, op)
    by_device = np.append(calls.start, LATEST)[edges]
    moments = np.minimum(np.append(start, LATEST)[op], by_device)
    return np.maximum.accumulate(np.where(edges == 0, EARLIEST, moments))


def _step_at(edges_ns: Integers, table: pd.DataFrame) -> pd.arrays.IntegerArray:
    step = edges_ns.searchsorted(table.start_ns.fillna(LATEST).to_numpy("int64"), "right") - 1
    return forest.as_labels(np.where(step < len(edges_ns) - 1, step, -1))


def _device_steps(kernels: pd.DataFrame, start: Integers, end: Integers) -> pd.DataFrame:
    """With no range on the host, a step lasts from its first kernel to the next step's."""
    split = split_device_time(kernels, start, end)
    return STEPS.of(step=np.arange(len(start)), start_ns=start, duration_ns=end - start, **split)


def without_waits(data: ProfileData, problems: Problems) -> ProfileData:
    """End a step with its last kernel if the device then idles long before the next prefill."""
    steps, kernels = data.steps, data.kernels
    leads_to_prompt = steps.kind.shift(-1).isin([PREFILL, MIXED]).to_numpy()
    if kernels.empty or not leads_to_prompt.any():
        return data
    last_ns = steps.step.map((kernels.start_ns + kernels.duration_ns).groupby(kernels.step).max())
    own_ns = (last_ns - steps.device_start_ns).astype("Int64")
    wait_ns = steps.device_span_ns - own_ns
    waits = leads_to_prompt & (wait_ns > _LONG_WAIT * own_ns.median()).fillna(False).to_numpy(bool)
    if not waits.any():
        return data
    message = tr(
        "Before {prompts}, the device idles for {time} in all, as when a server has no request. "
        "That time is in no step."
    )
    prompts = counted(int(waits.sum()), "prefill", "prefills")
    problems.info(message.format(prompts=prompts, time=format_ns(wait_ns[waits].sum())))
    start = steps.device_start_ns.to_numpy("int64")
    end = start + steps.device_span_ns.mask(waits, own_ns).to_numpy("int64")
    shorter = _device_steps(kernels, start, end).assign(kind=steps.kind, tokens=steps.tokens)
    return replace(data, steps=shorter)


def as_one_step(data: ProfileData) -> ProfileData:
    """The profile with all its steps as one. Unless it is live, the work outside them joins too."""
    steps, kernels = data.steps, timed(data.kernels)
    # A part of a profile, or one without times, has nothing to tell its extent but its steps.
    is_live, on_host = data.info["live"], timed(steps)
    work = on_host if is_live or (kernels.empty and timed(data.ops).empty) else timed(data.ops)
    if len(kernels):
        start, end = bounds(kernels)
        whole = _device_steps(kernels, start.min(keepdims=True), end.max(keepdims=True))
    else:
        whole = STEPS.of(step=[0])
    if len(work) and (is_live or kernels.empty):
        start, end = bounds(work)
        whole = whole.assign(start_ns=start.min(), duration_ns=end.max() - start.min())
    kinds = steps.kind.dropna().unique()
    whole["kind"] = MIXED if len(kinds) > 1 else next(iter(kinds), None)
    whole["tokens"] = steps.tokens.sum() if len(steps) and steps.tokens.notna().all() else None
    tables = {"ops": data.ops, "kernels": data.kernels, "collectives": data.collectives}
    joined = {
        name: table.assign(step=table.step * 0 if is_live else pd.Series(0, table.index, "Int64"))
        for name, table in tables.items()
    }
    source = StepsFrom.CELL if is_live else StepsFrom.CAPTURE
    info: dict[str, Any] = data.info | {"steps_from": source}
    if "steps_from" in info["options"]:
        info["options"] = info["options"] | {"steps_from": source}
    return replace(data, info=info, steps=STEPS.conform(whole), **joined)
