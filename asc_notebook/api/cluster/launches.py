"""Checks that the ranks in a folder, where we recorded them, come from one launch."""

import msgspec

from asc_notebook.analysis.cluster import Doubt
from asc_notebook.api.cluster.ranks import Outcome
from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.tables.cluster import RankData, rank_ranges


class _LaunchNote(msgspec.Struct):
    """A rank's `info["metadata"]["launch"]`. Its times are those of the process, in seconds."""

    id: str
    started: float
    ended: float


def of_one_launch(outcomes: list[Outcome], doubts: list[Doubt]) -> list[Outcome]:
    """Leave out the ranks that an earlier launch left behind, and report what else is amiss."""
    noted = {
        at: (data, note)
        for at, (_, data) in enumerate(outcomes)
        if not isinstance(data, str) and (note := _note_of(data))
    }
    if not noted:
        return outcomes
    newest = max((note for _, note in noted.values()), key=lambda note: note.ended)
    stale = {at: data for at, (data, note) in noted.items() if note.id != newest.id}
    if stale:
        names = listed([outcomes[at][0].run.root.name for at in stale])
        message = tr("Left out, as an earlier launch than the newest wrote them: {names}.")
        doubts.append(("warning", None, message.format(names=names), None))
    kept = [pair for at, pair in noted.items() if at not in stale]
    # Launches on a fixed port share their id, and hosts' clocks may differ, so this is no proof.
    began = max(note.started for _, note in kept)
    if early := sorted({data.info["rank"] for data, note in kept if note.ended < began}):
        message = tr(
            "The recording of {ranks} ended before another rank started, so it is from an earlier "
            "launch, unless the hosts' clocks differ."
        )
        doubts.append(("warning", None, message.format(ranks=rank_ranges(early)), None))
    _check_steps([data for data, _ in kept], doubts)
    return [outcome for at, outcome in enumerate(outcomes) if at not in stale]


def _note_of(data: RankData) -> _LaunchNote | None:
    try:
        note = msgspec.convert(data.info["metadata"].get("launch"), _LaunchNote)
    except msgspec.ValidationError:
        return None
    return note if isinstance(data.info["rank"], int) else None


def _check_steps(ranks: list[RankData], doubts: list[Doubt]) -> None:
    """Ranks count their steps alone, so the numbers agree only if they count the same thing."""
    by_source: dict[str, list[int]] = {}
    for data in ranks:
        if len(data.steps):
            source = str(data.info["options"].get("steps_from"))
            by_source.setdefault(source, []).append(data.info["rank"])
    if len(by_source) > 1:
        sources = [f"{rank_ranges(numbers)}: {name}" for name, numbers in sorted(by_source.items())]
        message = tr(
            "The ranks' steps come from different sources ({sources}), so one number may not be "
            "the same step on each. Call asc_notebook.step() on every rank."
        )
        doubts.append(("warning", None, message.format(sources="; ".join(sources)), None))
