"""What a comparison of two jobs says of their ranks and their communication."""

import pandas as pd

from asc_notebook.analysis.compare.comparison import ComparisonData
from asc_notebook.analysis.compare.jobs import LAYOUT, job_size
from asc_notebook.analysis.compare.rank_changes import exchange_changes, own_work
from asc_notebook.analysis.compare.side_checks import MEMORY_FIGURE
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import format_us
from asc_notebook.tables.cluster import as_runs, rank_ranges
from asc_notebook.tables.digest import Digest
from asc_notebook.views.compare.signs import signed_us
from asc_notebook.views.core.overview import row_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.wording import cells_of

# A part explains a change if it has this share of it.
_MOST = 0.5


def rank_count(side: Digest) -> str:
    """Say `4 ranks`, or `2 of at least 8 ranks`. Empty for a profile."""
    if not side.ranks:
        return ""
    if side.ranks.is_whole:
        return job_size(side.ranks)
    return tr("{count:,} of {ranks}").format(
        count=len(side.ranks.measured), ranks=job_size(side.ranks)
    )


def coverage(data: ComparisonData) -> str:
    """The sentence that a result rests on a part of the ranks, if it does."""
    sides = data.baseline, data.current
    if all(not side.ranks or side.ranks.is_whole for side in sides):
        return ""
    before, after = map(rank_count, sides)
    if before == after:
        return tr("Only {ranks} were compared.").format(ranks=before)
    message = tr("That rests on {before} of the baseline, and {after} of the current job.")
    return message.format(before=before, after=after)


def culprits(data: ComparisonData) -> str:
    """The sentences on the ranks that fell behind or caught up, or else on those that changed."""
    found = data.stragglers
    sentences = []
    if count := len(found.new):
        message = tr_count(
            "Rank {numbers} is a new straggler, {time} a step behind its peers.",
            "Ranks {numbers} are new stragglers, up to {time} a step behind their peers.",
            count,
        )
        sentences.append(_of_ranks(message, found.new))
    if count := len(found.worse):
        message = tr_count(
            "Rank {numbers} fell further behind its peers, to {time} a step.",
            "Ranks {numbers} fell further behind their peers, to up to {time} a step.",
            count,
        )
        sentences.append(_of_ranks(message, found.worse))
    if count := len(found.gone):
        message = tr_count(
            "Rank {numbers} is no longer a straggler; it was {time} a step behind.",
            "Ranks {numbers} are no longer stragglers; they were up to {time} a step behind.",
            count,
        )
        sentences.append(_of_ranks(message, found.gone))
    return prose(*sentences) or _changed_ranks(data)


def _of_ranks(message: str, behind_us: dict[int, float]) -> str:
    return message.format(numbers=as_runs([*behind_us]), time=format_us(max(behind_us.values())))


def _step_change_us(data: ComparisonData) -> float:
    """The change in the job's step, or 0 if it is not worth explaining."""
    is_large = abs(data.judgement.change) >= data.min_effect
    return float(data.figures().difference["step_us"]) if is_large else 0


def _has_like_ranks(data: ComparisonData) -> bool:
    return all(difference.subject != LAYOUT for difference in data.work_differences)


def _changed_ranks(data: ComparisonData) -> str:
    before, after, change_us = data.baseline.ranks, data.current.ranks, _step_change_us(data)
    if not (before and after and change_us and _has_like_ranks(data)):
        return ""
    ranks = own_work(before, after).dropna(subset="change_us")
    shares = ranks.change_us / change_us
    if len(ranks) < 2 or not shares.max() >= _MOST:
        return ""
    moved = ranks[shares >= _MOST * shares.max()]
    facts = {"ranks": rank_ranges(moved.index.tolist()), "stage": moved.stage.iloc[0]}
    if len(moved) == len(ranks):
        return tr("The ranks changed alike.") if shares.min() >= _MOST else ""
    if pd.notna(facts["stage"]) and moved.index.equals(
        ranks.index[ranks.stage.isin([facts["stage"]])]
    ):
        return tr("The change is in pipeline stage {stage} ({ranks}).").format(**facts)
    return tr("The change is on {ranks}.").format(**facts)


def communication_leader(data: ComparisonData) -> str | None:
    """The sentences on communication. None unless that is most of the busiest rank's change."""
    before, after, change_us = data.baseline.ranks, data.current.ranks, _step_change_us(data)
    if not (before and after and change_us):
        return None
    if (after.shown.exposed_us - before.shown.exposed_us) / change_us < _MOST:
        return None
    table = data.changes("parallelism")
    row = next(table[table["name"].isin(exchange_changes(before, after).index)].itertuples(), None)
    # Unless it is known to be transfer, this is only the echo of a straggler that was named.
    if row is None or (any(data.stragglers) and not row.transfer_change_us / change_us >= _MOST):
        return ""
    largest = tr("The largest part is exposed {name} communication, {change}.")
    if row.name.startswith("("):
        largest = tr("The largest part is exposed communication, {change}.")
    largest = largest.format(name=row.name, change=signed_us(row.change_us))
    if pd.isna(row.waiting_change_us) or pd.isna(row.transfer_change_us):
        return largest
    split = tr("Its transfer changed by {transfer}, and its waiting by {waiting}.").format(
        transfer=signed_us(row.transfer_change_us), waiting=signed_us(row.waiting_change_us)
    )
    cause = None
    if change_us > 0 and row.waiting_change_us > max(row.transfer_change_us, 0):
        if not after.is_whole:
            cause = tr("The rank that is waited for may be one that was not loaded.")
        elif len({rank.stage for rank in after.measured}) == 1:
            cause = tr(
                "Even the rank that waits least waits longer, so ranks may be late in turns."
            )
    return prose(largest, split, cause)


def python_line(data: ComparisonData) -> str:
    """The sentence on the line that has most of a job's change, where no operator has it."""
    lines = data.changes("line")
    if not data.current.ranks or lines.empty:
        return ""
    line = lines.iloc[0]
    if line["name"].startswith("(") or not line.share >= _MOST:
        return ""
    message = tr("Most of the change is at {line}.")
    return message.format(line=row_name("line", {"name": line["name"]}))


def whose_figures(data: ComparisonData) -> str:
    """The note on the rank that the figures and rankings are of."""
    if not (data.baseline.ranks and data.current.ranks):
        return ""
    before, after = data.baseline.ranks.shown, data.current.ranks.shown
    who = tr("rank {after}")
    if before.rank != after.rank:
        who = tr("rank {before} before, and rank {after} now")
    others = tr("The other figures and the rankings are of the busiest rank: {who}.")
    if before.stage == after.stage and len({r.stage for r in data.current.ranks.measured}) > 1:
        others = tr(
            "The other figures and the rankings are of the busiest rank in pipeline stage "
            "{stage}: {who}."
        )
    whole = tr("The step is the whole job's.")
    if data.baseline.summary[MEMORY_FIGURE] or data.current.summary[MEMORY_FIGURE]:
        whole = tr("The step is the whole job's, and the peak is the highest of any rank.")
    who = who.format(before=before.rank, after=after.rank)
    stand_in = None
    if busier := [
        rank.rank
        for ranks in (data.baseline.ranks, data.current.ranks)
        for rank in ranks.measured
        if rank.stage == ranks.shown.stage and rank.busy_us > ranks.shown.busy_us
    ]:
        stand_in = tr("That leaves aside {ranks}, about as busy but without kernels to rank.")
        stand_in = stand_in.format(ranks=rank_ranges([*set(busier)]))
    return prose(whole, others.format(who=who, stage=after.stage), stand_in)


def usual_groupings(data: ComparisonData) -> tuple[str, ...]:
    """The rankings that two jobs show besides those of two profiles."""
    if not data.current.ranks:
        return ()
    return ("rank", "parallelism") if _has_like_ranks(data) else ("parallelism",)


def ranks_table(data: ComparisonData, most: int) -> TextTable:
    table = data.changes("rank")
    if table.empty:
        return TextTable([tr("Rank")], [], table.attrs["note"])
    # A rank that moved against the step is as notable as one that moved with it.
    sizes = table.change_us.abs().sort_values(ascending=False, kind="stable")
    shown = table.loc[sizes.index[: most + MOST_FOLDED]]
    columns = {tr("Own work of rank"): shown["name"], tr("Stage"): cells_of(shown.stage)}
    if table.stage.nunique() < 2:
        del columns[tr("Stage")]
    columns |= {
        tr("Baseline"): shown.baseline_us.map(format_us, na_action="ignore").fillna("–"),
        tr("Current"): shown.current_us.map(format_us, na_action="ignore").fillna("–"),
        tr("Change"): shown.change_us.map(signed_us, na_action="ignore"),
        tr("In compute"): shown.device_change_us.map(signed_us, na_action="ignore"),
        tr("In exposed communication"): shown.exposed_change_us.map(signed_us, na_action="ignore"),
    }
    note = tr(
        "A rank's own work is its step outside exposed communication. Waiting for a slow rank "
        "shows as the others' communication."
    )
    whole = TextTable.of(columns, note)
    return whole.folded(most, len(table), (), shown.index)
