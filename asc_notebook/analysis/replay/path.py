"""The chain of work that set a step's length, as it was recorded."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.intervals import TimeSet
from asc_notebook.analysis.profile.step_kinds import steps_by_kind
from asc_notebook.analysis.replay.graph import Spent
from asc_notebook.analysis.replay.step_replay import StepReplay, replay_of
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns, listed
from asc_notebook.tables.profile_data import ProfileData

# Device work beside this share of the path sets the path notably apart from the summary.
_NOTABLE = 0.1


def critical_path(data: ProfileData, step: int | None = None) -> pd.DataFrame:
    """Walk back from a step's end along whichever dependency came last.

    The default is the measured step of median length. `attrs` has the `step`, and `notes`.
    """
    replay = _replay_with(data, step)
    model, steps = replay.model, replay.steps
    if step is None:
        asked = steps[steps.step.isin(data.steps.step)]
        length = asked[["duration_ns", "device_span_ns"]].astype("float64").max(axis=1).to_numpy()
        step = int(asked.step.iloc[np.argsort(length, kind="stable")[(len(asked) - 1) // 2]])
    (own,) = steps[steps.step == step].itertuples()
    graph, tasks = model.graph, model.tasks
    is_own = (tasks.kernel >= 0) & (tasks.step == np.flatnonzero(steps.step == step)[0])
    is_behind = graph.device is not None and step in graph.device.step
    if is_behind and graph.host is not None:
        is_behind = own.device_span_ns > own.duration_ns
        is_behind &= tasks.end[is_own].max() > own.start_ns + own.duration_ns
    extents = graph.device if is_behind else graph.host
    if extents is None:
        raise refusal(ValueError(_no_times(step)))
    position = np.flatnonzero(extents.step == step)
    if is_behind:
        # The span may last until a step that a selection has left out.
        reached = graph.time_ns[extents.last_moments(graph.time_ns)]
        extents = extents._replace(rest_ns=own.device_start_ns + own.device_span_ns - reached)
    pieces = replay.pieces.along(model.recorded_cause, graph.time_ns, extents, position)
    if pieces.empty:
        raise refusal(ValueError(_no_times(step)))
    path = replay.pieces.table(replay.pieces.cut(pieces))
    note = tr("The pieces add up to step {step} on the host.")
    if is_behind:
        note = tr("The pieces add up to step {step} on the device, from its first kernel on.")
    notes = [note.format(step=step)]
    if not path.event.dropna().isin(data.events.index).all():
        notes.append(tr("Some pieces are work that the selection has left out."))
    if graph.device is not None and not model.has_launches:
        notes.append(
            tr(
                "The capture links no kernel to the host. A task after a gap is taken to wait for "
                "the last task that ended in it, and the gap may be the host's."
            )
        )
    is_kernel = tasks.kernel >= 0
    busy = TimeSet(tasks.start[is_kernel], tasks.end[is_kernel])
    beside_ns = (busy & TimeSet.of(path[path.kind == "host"])).total_ns
    if beside_ns > _NOTABLE * path.duration_ns.sum():
        message = tr(
            "The device is busy during {time} of this host work, but the step does not wait for "
            "it then. The summary splits the device's time, and so counts that as compute or "
            "communication."
        )
        notes.append(message.format(time=format_ns(beside_ns)))
    if unexplained_ns := (pieces.end - pieces.start)[pieces.spent == Spent.UNEXPLAINED].sum():
        message = tr("No recorded dependency explains {time} of waiting, which counts as launch.")
        notes.append(message.format(time=format_ns(unexplained_ns)))
    path.attrs.update(step=step, notes=notes)
    return path


def _replay_with(data: ProfileData, step: int | None) -> StepReplay:
    if step is None:
        return replay_of(data)
    recorded = data.steps.step.tolist()
    if step not in recorded:
        message = tr("There is no step {step!r}. The steps are: {steps}.")
        raise refusal(ValueError(message.format(step=step, steps=listed(recorded))))
    for kind, steps in steps_by_kind(data).items():
        if step in steps.step.tolist():
            replay = replay_of(data, kind)
            if replay.obstacle or step in replay.steps.step.tolist():
                return replay
    raise refusal(ValueError(_no_times(step)))


def _no_times(step: int) -> str:
    return tr("Step {step} has no timed work, so it has no critical path.").format(step=step)
