"""What the replayed step gains from each finding, if that one alone is fixed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from asc_notebook.analysis.profile.time_use import Bound
from asc_notebook.analysis.replay import StepReplay, replay_of
from asc_notebook.analysis.replay.selected import on_whole_threads, whole_of, widest
from asc_notebook.analysis.replay.stretches import TaskQueue
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.edits import names_work
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_share
from asc_notebook.tables.findings import (
    AWAITED,
    MINOR_SHARE,
    OTHER_COMMUNICATION,
    OTHER_HOST,
    PACED,
    UNKNOWN_PACE,
    Finding,
    Outcome,
    ReplayFacts,
)
from asc_notebook.tables.replay import Edit

REPLAY_FAILED = tr("A fault in asc_notebook stopped the replay.")
# A step that gains less than this share from infinitely fast kernels is not bound by them.
_HARDLY = 0.05
_HOST_SETS_PACE = {
    Bound.COMPUTE: tr(
        "Though the {device} is mostly busy, the host sets the step's length: faster kernels would "
        "gain at best {share}."
    ),
    Bound.COMMUNICATION: tr(
        "Yet the host sets the step's length: faster communication would gain at best {share}."
    ),
}
# A fault is never the reason why mending it gains nothing, though more of its kind may be.
_REST_OF = {"host": OTHER_HOST, "communication": OTHER_COMMUNICATION}


def with_gains(
    case: Case, outcomes: Mapping[str, Outcome]
) -> tuple[dict[str, Outcome], ReplayFacts]:
    """Give `step_saving_ns` to each finding that says what its fix would change."""
    facts = ReplayFacts(step_count=case.step_count, step_us=case.step_ns / 1000)
    found = [one for outcome in outcomes.values() if isinstance(outcome, list) for one in outcome]
    try:
        gains_ns = _replayed(case, found, facts)
    except Exception as error:
        # Advice is on every card, and is of use without the replay.
        gains_ns = {}
        facts["obstacle"] = f"{REPLAY_FAILED} ({type(error).__name__}: {str(error)[:200]})"
    return {
        rule: outcome
        if isinstance(outcome, str)
        else [replace(one, step_saving_ns=gains_ns.get(id(one))) for one in outcome]
        for rule, outcome in outcomes.items()
    }, facts


def _replayed(case: Case, found: list[Finding], facts: ReplayFacts) -> dict[int, float]:
    """Return the gains by each finding's `id`, and add to the facts."""
    if not found:
        return {}
    # Findings name only the work of selected steps, so they get what the whole run gains by it.
    whole = whole_of(case.data)
    replay = replay_of(whole, case.kind)
    if replay.obstacle:
        facts["obstacle"] = replay.obstacle
        return {}
    # Where no kernel is linked to the host, nothing says what a quicker host would gain.
    has_host = case.data.on_cpu or replay.model.has_launches
    queue = TaskQueue(whole)
    edited = [
        (one, replace(edit, host=queue.with_dequeues(on_whole_threads(case.data, edit.host))))
        for one in found
        if (edit := one.edit) and (names_work(edit) if has_host else len(edit.kernels))
    ]
    if not edited:
        return {}
    steps_ns, awaited = replay.outlook([[edit] for _, edit in edited])
    gains_ns, covers, doubts = {}, {}, {}
    for (one, edit), step_ns, is_awaited in zip(edited, steps_ns, awaited, strict=True):
        if is_awaited:
            covers[one.title] = AWAITED
            continue
        gain_ns = float(replay.unchanged_ns - step_ns) * len(replay.steps)
        if len(replay.steps) > case.step_count:
            # Other steps would hide the bound that these meet if the fix is made in all of them.
            own = replay_of(case.data, case.kind)
            most_ns = own.unchanged_ns - own.steps_ns([[widest(whole, edit)]])[0]
            gain_ns = min(gain_ns, max(float(most_ns), 0) * case.step_count)
        if gain_ns > 0 and (doubt := replay.doubt([edit], step_ns)):
            covers[one.title] = doubts[doubt] = UNKNOWN_PACE
            continue
        if step_ns <= replay.pace([edit]).step_ns:
            covers[one.title] = PACED
        elif 2 * gain_ns < one.saving_ns:
            covers[one.title] = _cover(case, replay, edit, one.saving_ns / case.step_count)
        gains_ns[id(one)] = gain_ns
    notable = {one.title for one, _ in edited if case.share(one.saving_ns) >= MINOR_SHARE}
    facts["remarks"] = _remarks(case, {covers.get(title) for title in notable})
    facts["waits_for"], facts["assumptions"] = covers, [*replay.assumptions, *doubts]
    facts["error"] = replay.unchanged_ns / replay.recorded_ns - 1
    return gains_ns


def _cover(case: Case, replay: StepReplay, edit: Edit, saving_ns: float) -> str:
    """The kind of work that hides this saving.

    It takes the place of the mended work on the critical path, or else was there all along. That
    is the edit's own kind only if no other takes long enough.
    """
    own = "kernel" if len(edit.kernels) else "host"
    is_exchange = case.data.kernels.is_communication.reindex(edit.kernels.index).any()
    if is_exchange or (case.data.on_cpu and len(edit.events)):
        own = "communication"
    path_ns = _with_launches(replay.path_ns)
    others = {kind: time for kind, time in path_ns.items() if kind != own and time >= saving_ns}
    # Only work that may be on the path is worth another replay.
    if 2 * path_ns[own] > saving_ns:
        after_ns = _with_launches(replay.path_after([edit]))
        grown = {kind: after_ns[kind] - path_ns[kind] for kind in path_ns if kind != own}
        others = {kind: time for kind, time in grown.items() if 2 * time > saving_ns} or others
    kind = max(others or path_ns, key=(others or path_ns).__getitem__)
    return _REST_OF.get(kind, kind) if kind == own else kind


def _with_launches(path_ns: Mapping[str, float]) -> dict[str, float]:
    """Launches count as the host's."""
    merged = dict(path_ns)
    merged["host"] += merged.pop("launch")
    return merged


def host_sets_pace(case: Case) -> str | None:
    """Correct a verdict on a busy device, if the step would hardly gain from what it blames."""
    use = case.time_use
    # A fault of the replay is reported with the advice, and must not cost the verdict.
    with suppress(Exception):
        replay, kernels = replay_of(case.data, case.kind), whole_of(case.data).kernels
        if replay.obstacle or not replay.model.has_launches:
            return None
        blamed = ~kernels.is_communication
        if use.bound is Bound.COMMUNICATION:
            blamed = kernels.is_communication | kernels["name"].isin(use.exchanges["name"])
        gone = Edit(pd.Series(0.0, kernels.index[blamed]))
        gain = max(1 - replay.steps_ns([[gone]])[0] / replay.unchanged_ns, 0)
        if gain < _HARDLY and 2 * replay.path_ns["host"] > replay.unchanged_ns:
            return _HOST_SETS_PACE[use.bound].format(device=case.device, share=format_share(gain))
    return None


def _remarks(case: Case, covers: set[str | None]) -> list[str]:
    """Say why gains are less than the verdict leads one to expect, given what hides savings."""
    remarks = []
    if AWAITED in covers:
        if not (case.data.collectives.transfer_ns > 0).any():
            remarks.append(tr("The capture cannot tell whether this rank waits in collectives."))
        remarks.append(tr("Where other ranks may wait for this one, ask Cluster.what_if."))
    if covers & {"communication", OTHER_COMMUNICATION}:
        remarks.append(tr("A fix on every rank may gain more than one on this rank alone."))
    return remarks
