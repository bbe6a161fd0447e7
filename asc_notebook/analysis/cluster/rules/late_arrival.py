"""Ranks that are late now and then, or each in turn."""

from collections.abc import Iterator

import pandas as pd

from asc_notebook.analysis.cluster.rules.job import (
    SPREAD,
    Job,
)
from asc_notebook.analysis.cluster.rules.lateness import (
    FIXES,
    SEE_RANK,
    chance_note,
    explained_waits,
)
from asc_notebook.analysis.cluster.waits import activity_words
from asc_notebook.analysis.rules.evidence import short
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_ns
from asc_notebook.tables.cluster import LateCause, rank_ranges
from asc_notebook.tables.findings import Finding


def late_arrival(job: Job) -> Iterator[Finding]:
    """A rank that is late now and then holds up its peers, though it is not slow on average."""
    calls, stage = explained_waits(job), job.ranks.stage
    for cause, rows in calls[~calls.last_rank.isin(job.blamed)].groupby("late_cause"):
        # Without the cause, the late rank too gains the time for which the others wait.
        is_late = (rows["rank"] == rows.last_rank).to_numpy(bool)
        usual_ns = rows.lost_ns.mask(is_late).groupby(rows.collective).transform("median")
        gains = rows.lost_ns.mask(is_late, usual_ns).groupby(rows["rank"]).sum()
        gains = gains.reindex(stage.index, fill_value=0)
        saving_ns = gains.groupby(stage).quantile(0.5, interpolation="higher").max()
        if saving_ns > SPREAD * job.step_ns:
            job.late_causes.add(cause)
            yield _late(job, cause, rows, saving_ns)


def _late(job: Job, cause: str, rows: pd.DataFrame, saving_ns: float) -> Finding:
    delays = rows.sort_values("lost_ns", ascending=False).drop_duplicates("collective")
    # Every rank is a little late now and then, which must not make it one of those to blame.
    delays = delays[delays.lost_ns >= SPREAD * delays.lost_ns.max()]
    by_rank, by_line = (
        delays.groupby(key).lost_ns.sum().sort_values(ascending=False, kind="stable")
        for key in ("last_rank", "late_line")
    )
    late, worst = [int(rank) for rank in by_rank.index], delays.iloc[0]
    is_one_line = len(by_line) and 2 * by_line.iloc[0] > delays.lost_ns.sum()
    title = tr("At times, rank {rank} comes late because of {activity}")
    if len(late) > 1:
        title = tr("Ranks take turns to come late because of {activity}")
    title = title.format(
        rank=late[0], activity=activity_words(cause, by_line.index[0] if is_one_line else None)
    )
    evidence = tr(
        "It delays {count:,} of {total:,} collectives, on {ranks}. The worst is {name}, for which "
        "rank {rank} is {time} late."
    ).format(
        count=len(delays),
        total=job.calls.collective.nunique(),
        ranks=rank_ranges(late),
        name=short(worst["name"]),
        rank=worst.last_rank,
        time=format_ns(worst.lead_ns),
    )
    when = None if pd.isna(worst.step) else tr("That is in step {step}.").format(step=worst.step)
    uneven = tr(
        "Give all ranks the same amount of work in each step: pack or sort the sequences by length."
    )
    fix = prose(
        uneven if cause == LateCause.KERNELS else FIXES[cause], SEE_RANK.format(rank=late[0])
    )
    evidence = prose(evidence, when, chance_note(job, worst.lead_ns), job.caveat)
    names, lines, gain_ns = [worst["name"]], list(by_line.index), _gain(job, rows, delays)
    return Finding(
        title, saving_ns, evidence, fix, names, lines, ranks=late, step_saving_ns=gain_ns
    )


def _gain(job: Job, rows: pd.DataFrame, delays: pd.DataFrame) -> float | None:
    """The late rank of each delayed collective arrives with the typical other one."""
    others = rows[rows.collective.isin(delays.collective) & (rows["rank"] != rows.last_rank)]
    lead_ns = others.lead_ns.astype("float64").groupby([others.collective, others.last_rank])
    late = lead_ns.median().rename_axis(["collective", "rank"]).reset_index(name="sooner_ns")
    return job.gains.of_arriving_sooner(late.astype({"rank": "int64"}))
