"""Several ranks on the timeline, and what it says of their collectives and spans."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.analysis.cluster.rank_spans import HOST_LEVELS
from asc_notebook.analysis.cluster.waits import activity_words
from asc_notebook.analysis.timeline.lanes import COLLECTIVES, DEVICE, OPERATORS
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import format_bytes, format_moment, format_ns
from asc_notebook.tables.cluster import rank_ranges
from asc_notebook.tables.schema import Category
from asc_notebook.tables.source_text import code_at, file_and_line
from asc_notebook.views.cluster import text
from asc_notebook.views.cluster.job import RankIndexes
from asc_notebook.views.core import columns, palette
from asc_notebook.views.core.view import Figure, Panel, View
from asc_notebook.views.png.timeline_picture import timeline_picture
from asc_notebook.views.profile import details
from asc_notebook.views.timeline import inspection
from asc_notebook.views.timeline.panel import MOST_STILL_ROWS, open_rows, time_panel

_JOINED_PARTS, _STILL_PARTS, _TOP_ROWS = 1000, 300, 4


def ranks_view(indexes: RankIndexes) -> View:
    title, heading = tr("Timeline"), text.heading(indexes.job.data)
    if not len(indexes.lanes):
        why = tr("There is nothing to draw: no start times were recorded.")
        if indexes.timeline.is_outline:
            why = tr("No collective has a recorded start.")
        return View(title, prose(why, *_lacking(indexes)), heading=heading)
    joins = partial(join_table, indexes, *indexes.work, _STILL_PARTS)

    def build() -> Figure:
        from asc_notebook.views.timeline.figures import timeline_figure

        return timeline_figure(indexes, joins())

    def paint() -> Any:
        return timeline_picture(indexes, MOST_STILL_ROWS, joins())

    return View(title, _note(indexes), build, partial(_panel, indexes), paint, heading)


def _note(indexes: RankIndexes) -> str:
    job, timeline = indexes.job, indexes.timeline
    joined = timeline.joined
    notes = []
    if len(joined.parts):
        notes.append(
            tr(
                "A line joins a collective's parts where the last loaded rank arrived. Pale is the "
                "share of waiting, and a red mark is a rank that came late."
            )
        )
    if left_out := sorted({*job.data.ranks} - {*timeline.reasons}):
        named = [
            tr("rank {rank} ({reason})").format(rank=rank, reason=reason)
            for rank, reason in timeline.reasons.items()
            if reason
        ]
        notes.append(tr("Shown: {ranks}.").format(ranks=COMMA.join(named)) if named else "")
        note = tr("Left out: {ranks}; choose with `timeline(ranks=[…])`.")
        notes.append(note.format(ranks=rank_ranges(left_out)))
    if job.data.missing:
        notes.append(tr("Not loaded: {ranks}.").format(ranks=rank_ranges(job.data.missing)))
    if doubted := [rank for rank in timeline.reasons if rank in job.data.doubted]:
        note = tr("The times of {ranks} are in doubt, so nothing is joined there.")
        notes.append(note.format(ranks=rank_ranges(doubted)))
    notes += [*_lacking(indexes), job.clocks.note]
    if job.data.stages_inferred:
        notes.append(tr("The stages are inferred from the ranks' calls."))
    if joined.steps_of is not None:
        notes.append(tr("The steps are those of rank {rank}.").format(rank=joined.steps_of))
    if any(OPERATORS in kinds for kinds in joined.kinds.values()):
        notes.append(tr("Calls are {count} levels deep at most.").format(count=HOST_LEVELS))
    if len(open_rows(indexes.lanes)) > MOST_STILL_ROWS:
        note = tr("A picture or a figure has only the first {count} rows.")
        notes.append(note.format(count=MOST_STILL_ROWS))
    return prose(*notes)


def _lacking(indexes: RankIndexes) -> list[str]:
    """Say why a rank has few lanes or none, or it would seem to be idle."""
    timeline, kinds = indexes.timeline, indexes.timeline.joined.kinds
    if timeline.is_outline:
        return [tr("These are the collectives alone; `timeline()` adds kernels and operators.")]
    notes = []
    if timeline.unread:
        cause = clipped(next(iter(timeline.unread.values())), 300)
        note = tr("Only the collectives are shown of {ranks}, which could not be read again.")
        notes += [note.format(ranks=rank_ranges([*timeline.unread])), cause]
    read = [rank for rank in timeline.reasons if rank not in timeline.unread]
    if bare := [rank for rank in read if kinds.get(rank) == {COLLECTIVES}]:
        note = tr("Only collectives were recorded on {ranks}: there is no trace or kernel table.")
        notes.append(note.format(ranks=rank_ranges(bare)))
    if (blank := [rank for rank in read if rank not in kinds]) and kinds:
        notes.append(
            tr("No start times were recorded on {ranks}.").format(ranks=rank_ranges(blank))
        )
    return notes


def _panel(indexes: RankIndexes, detail: float) -> Panel:
    panel = time_panel(indexes, {}, True, detail)
    joins = join_table(indexes, *indexes.work, int(_JOINED_PARTS * detail))
    panel["tables"]["joins"] = columns.saved(joins)
    for group, rank in zip(
        panel["groups"], indexes.timeline.joined.rank_of_group.values(), strict=True
    ):
        group["rank"] = rank
    return panel | {"job": indexes.job.described()}


def join_table(
    indexes: RankIndexes, start: int, end: int, most: int = _JOINED_PARTS
) -> dict[str, Any]:
    """The parts of a window's longest collectives, from the top down."""
    parts = indexes.timeline.joined.parts_in(start, end, most)
    return {
        **{name: parts[name].to_numpy("int64") for name in ("collective", "span", "row")},
        "left": parts.start_ns.to_numpy("int64") - indexes.zero_ns,
        "width": parts.duration_ns.to_numpy("int64"),
        "lead": parts.lead_ns.fillna(0).to_numpy("int64"),
        "waiting": parts.waiting_ns.fillna(parts.lead_ns).fillna(0).to_numpy("int64"),
        "is_late": parts.is_late.to_numpy("int64"),
        "text": np.array([_told(part) for part in parts.itertuples()], dtype=object),
    }


def _told(part: Any) -> str:
    """Say how long a rank waited in a collective, and for whom."""
    split = tr("Waiting {waiting}, transfer {transfer}.").format(
        waiting=format_ns(part.waiting_ns), transfer=format_ns(part.transfer_ns)
    )
    if part.ranks_seen == 1:
        order = tr("No other rank's part in it is known.")
    elif pd.isna(part.last_rank):
        order = tr("The loaded ranks came together.")
    elif part.last_rank == part.rank:
        order = tr("Rank {last} came last, {spread} after the first.")
    else:
        order = tr("Rank {last} came last, {lead} after rank {rank}.")
    times = {"spread": format_ns(part.spread_ns), "lead": format_ns(part.lead_ns)}
    is_unsure = part.ranks_seen > 1 and not part.complete
    return prose(
        None if pd.isna(part.waiting_ns) else split,
        order.format(last=part.last_rank, rank=part.rank, **times),
        None if pd.isna(part.late_cause) else _cause(part),
        tr("A rank that is not loaded may have come later still.") if is_unsure else None,
    )


def _cause(part: Any) -> str:
    activity = activity_words(part.late_cause, part.late_line)
    return tr("Rank {rank} lost the time to {activity}.").format(
        rank=part.last_rank, activity=activity
    )


def span_report(indexes: RankIndexes, position: int) -> dict[str, Any]:
    """A span's details, in the form that one profile's timeline gives them."""
    lanes, parts = indexes.lanes, indexes.timeline.joined.parts
    (spot,) = inspection.spots(indexes, np.array([position]))
    lane, span = lanes.lane_of(position), lanes.spans.iloc[lanes.order[position]]
    facts = {
        tr("Duration"): format_ns(spot["right"] - spot["left"]),
        tr("Lane"): f"{lane.group} · {lane.name}",
        tr("Start"): format_moment(spot["left"]),
    }
    for part in parts[parts.span == position].itertuples():
        group = part.group if pd.isna(part.parallelism) else part.parallelism
        facts |= {tr("Group"): group, tr("Size"): format_bytes(part.size_bytes)}
    found = details.Details(spot["name"], details.known(facts))
    if span.category == Category.LINE:
        details.with_line(found, indexes.data, span["name"])
    elif pd.notna(span.place) and (line := file_and_line(span.place)):
        found.place = details.SourceLine(*line, clipped(code_at(indexes.data.sources, *line), 300))
    return inspection.unlinked(spot, found, lane.is_scope)


def stretch_report(indexes: RankIndexes, start: int, end: int) -> dict[str, Any]:
    """What each rank ran between two times."""
    joined, rankings = indexes.timeline.joined, []
    for group, rank in joined.rank_of_group.items():
        totals, kinds = joined.time_by_name(rank, start, end), joined.kinds[rank]
        title = tr("{rank}: collectives")
        if kinds & {DEVICE, OPERATORS}:
            title = tr("{rank}: kernels") if DEVICE in kinds else tr("{rank}: outermost calls")
        rows = [
            {
                "name": clipped(str(name), 160),
                "color": palette.color_of(str(name)),
                "calls": f"{count:,}",
                "time": format_ns(total_ns),
                "share": total_ns / max(end - start, 1),
            }
            for name, count, total_ns in totals[:_TOP_ROWS].itertuples()
        ]
        more = len(totals) - len(rows)
        rankings.append({"title": title.format(rank=group), "rows": rows, "more": more})
    return {"facts": [], "rankings": rankings}
