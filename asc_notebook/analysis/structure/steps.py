"""Decides where the steps come from, for a capture that marks none or where the user says so."""

import re
from dataclasses import replace
from fnmatch import translate

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import EARLIEST, LATEST, bounds, timed
from asc_notebook.analysis.structure import repetition
from asc_notebook.analysis.structure.categories import Role
from asc_notebook.analysis.structure.cutting import as_one_step, cut, edges_at
from asc_notebook.analysis.structure.passes import Passes
from asc_notebook.analysis.structure.sequence import BACKWARD, CallSequence, Landmarks
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.units import counted, listed
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import as_text
from asc_notebook.tables.structure import Code, StepsFrom

_LONGEST_NAME = 40


def recorded_source(calls: CallSequence) -> str:
    """Where the steps that the profile came with are from."""
    info, steps = calls.data.info, calls.data.steps
    if source := info.get("steps_from") or info["options"].get("steps_from"):
        return str(source)
    has_ranges = (steps.duration_ns != steps.device_span_ns).fillna(False).any()
    is_marked = calls.ops.is_step.any() or has_ranges or (steps.step != 0).any()
    return StepsFrom.MARKERS if is_marked else StepsFrom.CAPTURE


def with_source(data: ProfileData, source: str) -> ProfileData:
    return replace(data, info=data.info | {"steps_from": source})


def with_inferred_steps(
    calls: CallSequence, passes: Passes, ranges: pd.DataFrame, problems: Problems
) -> ProfileData:
    """`ranges` are the framework's. When in doubt, the profile keeps its one step."""
    data = calls.data
    if data.doubt("time") or not calls.is_timed or not len(calls):
        return data
    if len(ranges):
        return _cut_at_ranges(calls, ranges, problems)
    # In a live cell, only what does not hang on the machine's timing is inferred.
    is_live = data.info["live"]
    if (calls.phase == BACKWARD).any():
        edges = None if is_live else repetition.training_steps(calls)
        sentence = tr("No steps are marked, so one was inferred for each update of the weights.")
    elif len(passes.first) > 1:
        edges = repetition.inference_steps(calls, passes)
        sentence = tr("No steps are marked, so one was inferred for each pass through the layers.")
    else:
        edges = None if is_live or len(passes.first) else repetition.cyclic_steps(calls)
        sentence = tr("No steps are marked, so one was inferred for each repetition of the work.")
    if edges is None or len(edges) < 2:
        return data
    hint = tr("step_at= (--step-at) cuts a capture otherwise.")
    problems.info(prose(sentence, _left_out(calls, edges), None if is_live else hint))
    return with_source(cut(calls, edges), StepsFrom.REPETITION)


def _cut_at_ranges(calls: CallSequence, ranges: pd.DataFrame, problems: Problems) -> ProfileData:
    host_ns = np.append(ranges.start_ns.to_numpy("int64"), LATEST)
    edges = edges_at(calls, host_ns)
    # A range that launched nothing is no step.
    is_kept = np.append(np.diff(edges) > 0, True)
    if is_kept.sum() < 2:
        return calls.data
    edges, host_ns = edges[is_kept], host_ns[is_kept]
    name = calls.ops.names[calls.ops.name[ranges.op.iloc[0]]]
    message = tr("Steps were taken from the serving framework's ranges, such as {name}.")
    problems.info(prose(message.format(name=clipped(name, _LONGEST_NAME)), _left_out(calls, edges)))
    return with_source(cut(calls, edges, host_ns), StepsFrom.FRAMEWORK)


def _left_out(calls: CallSequence, edges: Integers) -> str | None:
    if not (count := int(edges[0] + len(calls) - edges[-1])):
        return None
    if calls.on_host:
        work = counted(count, "operator call", "operator calls")
    else:
        work = counted(count, "kernel", "kernels")
    message = tr("The capture starts or ends inside a step, so {work} at its ends belong to none.")
    return message.format(work=work)


def with_asked_steps(calls: CallSequence, step_at: str | bool, problems: Problems) -> ProfileData:
    """Cut after each kernel or range that matches the glob. False makes one step."""
    data = calls.data
    if data.info["steps_from"] not in StepsFrom.WHOLE:
        problems.info(tr("The steps that the capture came with were replaced, as step_at asks."))
    if not isinstance(step_at, str):
        return as_one_step(data)
    if not calls.is_timed:
        message = tr("step_at cannot cut this capture, since its work has no start times.")
        raise refusal(ValueError(message))
    edges, host_ns = _asked_edges(calls, step_at)
    message = tr("Each step ends with {name}, as step_at asks. The first may be incomplete.")
    problems.info(prose(message.format(name=step_at), _left_out(calls, edges)))
    return with_source(cut(calls, edges, host_ns), StepsFrom.STEP_AT)


def _asked_edges(calls: CallSequence, glob: str) -> tuple[Integers, Integers | None]:
    pattern = re.compile(translate(glob), re.IGNORECASE)

    # A name such as `step[DECODE bs=4]` would not match itself as a glob.
    def matches(name: str) -> bool:
        return name == glob or bool(pattern.match(name))

    kernels, ops = calls.data.kernels, calls.data.ops
    is_end = categoricals.where(kernels["name"], matches)
    is_end |= categoricals.where(kernels.type, matches)
    if not calls.on_host:
        is_end[calls.row] |= calls.labelled(matches) & (calls.data.info["backend"] == "npu")
    if is_end.any():
        edges = np.unique(np.append(0, calls.row.searchsorted(np.flatnonzero(is_end), "right")))
        if len(edges) > 1:
            return edges, None
    ranges = timed(ops[calls.ops.named(matches)])
    host_ns = np.append(EARLIEST, np.unique(np.maximum.accumulate(bounds(ranges)[1])))
    edges = edges_at(calls, host_ns)
    is_kept = np.append(True, np.diff(edges) > 0)
    if is_kept.sum() > 1:
        return edges[is_kept], host_ns[is_kept]
    message = tr("step_at={glob!r} matches no kernel or range with work before it.")
    names = as_text(kernels.type.fillna(kernels["name"]) if len(kernels) else ops["name"])
    counts = names.value_counts()
    rare = [clipped(name, _LONGEST_NAME) for name in counts.index[counts > 1][::-1]]
    hint = tr("The rarest names that recur are {names}.").format(names=listed(rare))
    raise refusal(ValueError(prose(message.format(glob=glob), hint if rare else None)))


def note_passes_in_one_step(
    calls: CallSequence, passes: Passes, data: ProfileData, problems: Problems
) -> None:
    """Marked steps stay as they are, but the user may not know that they hold many tokens."""
    choices = Landmarks((calls.role == Role.CHOICE) & calls.of(Code.SAMPLING))
    is_sampled = choices.between(passes.after[:-1], passes.first[1:]) > 0
    if len(data.steps) != 1 or data.info["live"] or not (len(is_sampled) and is_sampled.all()):
        return
    name = calls.labels[calls.label[choices.last(passes.first[1:2])[0]]]
    message = tr(
        "The one marked step holds {passes} through the model. To make each a step, load with "
        "step_at={name!r} (--step-at)."
    )
    problems.info(message.format(passes=counted(len(passes.first), "pass", "passes"), name=name))
