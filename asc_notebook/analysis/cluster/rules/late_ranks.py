"""Ranks that keep their peers waiting: always the same one, or each in turn."""

from collections.abc import Iterator

import pandas as pd

from asc_notebook.analysis.cluster.rules.job import (
    SPREAD,
    UNKNOWN_STAGE,
    Job,
    difference_text,
    distinct,
    largest,
)
from asc_notebook.analysis.cluster.waits import activity_words
from asc_notebook.analysis.rules.evidence import short
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import format_ns
from asc_notebook.tables.cluster import LateCause, rank_ranges
from asc_notebook.tables.findings import Finding

_COMPUTING = (LateCause.KERNELS, LateCause.EXPERTS)
# For each kind of slow rank: the title, the title if its stage is unknown, and the evidence.
_SLOW_DEVICE = (
    tr("Rank {rank} computes for longer than {peers}"),
    tr("Rank {rank} computes for longer than {peers}, but may be another pipeline stage"),
    tr("Rank {rank} computes for {time} per step, against {usual}."),
)
_SLOW_HOST = (
    tr("Rank {rank}'s host is slower than {peers}"),
    tr("Rank {rank}'s host is slower than {peers}, but may be another pipeline stage"),
    tr("Rank {rank} leaves its device idle for {time} per step, against {usual}."),
)
_SLOW_ON_CPU = (
    *_SLOW_HOST[:2],
    tr("Rank {rank} runs no operator for {time} per step, against {usual}."),
)
_SEE_RANK = tr("See cluster[{rank}].advice().")
_BALANCE = tr(
    "If all kernels are slower, check the clock, temperature and other processes; if a few are, "
    "balance the data, such as sequence lengths or tokens per expert."
)
_FIXES = {
    LateCause.KERNELS: _BALANCE,
    LateCause.EXPERTS: _BALANCE,
    LateCause.COLLECTION: tr(
        "Call gc.disable(), and gc.collect() at the same step on all ranks, so that they pause "
        "together."
    ),
    LateCause.COMPILATION: tr(
        "Warm up every shape on all ranks before measuring, or pad the inputs to a few sizes."
    ),
    LateCause.LOADER: tr(
        "Give the loader more workers and a larger prefetch_factor, and look for a slow disk or "
        "for samples that cost much more than others."
    ),
    LateCause.PYTHON: tr(
        "All ranks wait while one runs that line. Take its work out of the step, run it less "
        "often, or move it to another thread."
    ),
    LateCause.HOST: tr(
        "Look for logging or saving that not all ranks do, a slow disk, and CPU cores shared with "
        "others."
    ),
}


def slow_rank(job: Job) -> Iterator[Finding]:
    ranks = job.ranks
    if not ranks.stage.duplicated().any():
        reason = tr(
            "No two loaded ranks with device data do the same work: record every rank of a stage."
        )
        raise job.unchecked(reason)
    usual_compute = job.typical(ranks.compute)
    extra_compute = ranks.compute - usual_compute
    # Fast ranks spend the difference in collectives, so all steps are equally long.
    own = ranks[["step", "device_span"]].max(axis=1) - ranks.exposed_communication
    extra_own = own - job.typical(own)
    # On a CPU, short operators vary by far more than those of a device do.
    least_ns = SPREAD * (job.step_ns if job.data.backend == "cpu" else usual_compute)
    computes_longer = extra_compute > least_ns
    is_slow = computes_longer | (extra_own > SPREAD * job.step_ns)
    if not is_slow.any():
        job.need_sound_times(tr("A slow rank may be among them."))
    on_host = _SLOW_ON_CPU if job.data.backend == "cpu" else _SLOW_HOST
    for rank in ranks.index[is_slow]:
        saving_ns = max(extra_compute[rank], extra_own[rank])
        if computes_longer[rank] and 2 * extra_compute[rank] >= extra_own[rank]:
            yield from _slow(job, rank, saving_ns, _SLOW_DEVICE, ranks.compute)
        else:
            yield from _slow(job, rank, saving_ns, on_host, own - ranks.compute)


def _slow(
    job: Job, rank: int, saving_ns: float, texts: tuple[str, ...], times: pd.Series
) -> Iterator[Finding]:
    stage, computes = job.ranks.stage, texts is _SLOW_DEVICE
    peers = stage.index[(stage == stage[rank]) & (stage.index != rank)]
    excess = job.excess([rank], peers)
    excess = excess[excess.cause.isin(_COMPUTING) == computes]
    by_cause = excess.groupby("cause").excess_ns.sum()
    cause = LateCause.KERNELS if computes else LateCause.HOST
    if len(by_cause) and 2 * by_cause.max() > saving_ns:
        cause = by_cause.idxmax()
    if cause == LateCause.EXPERTS and job.experts_are_uneven:
        return
    job.blamed.add(rank)
    usual, named = job.typical(times), largest(excess)
    facts = {"rank": rank, "peers": _outdone(times - usual, rank, peers)}
    facts |= {"time": format_ns(times[rank]), "usual": format_ns(usual[rank])}
    title, unsure_title, evidence = (text.format(**facts) for text in texts)
    fix = prose(_FIXES[cause], _SEE_RANK.format(rank=rank))
    if stage[rank] == UNKNOWN_STAGE:
        doubt = tr("The parallel layout is unknown, so its peers may do other work.")
        first = tr(
            "First copy each rank's whole capture folder, which tells the stages apart. The rest "
            "holds if these ranks are one stage."
        )
        title, evidence, fix = unsure_title, prose(evidence, doubt), prose(first, fix)
    difference = difference_text(named, times[rank] - usual[rank])
    evidence = prose(evidence, difference, _lateness(job, rank), job.caveat)
    names, lines = distinct(named["name"]), distinct(named.line)
    yield Finding(title, saving_ns, evidence, fix, names, lines, ranks=[int(rank)])


def _outdone(excess: pd.Series, rank: int, peers: pd.Index) -> str:
    """Count the peers that are nearer to the typical rank than to this one: `6 of its 7 peers`."""
    count, total = int((2 * excess[peers] < excess[rank]).sum()), len(peers)
    if 0 < count < total:
        return tr("{count:,} of its {total:,} peers").format(count=count, total=total)
    return tr_count("its peer", "its {total:,} peers", total).format(total=total)


def _lateness(job: Job, rank: int) -> str:
    """Say how often and for how long the rank keeps the others waiting, if it does."""
    held_up = job.calls[job.calls.last_rank.isin([rank]) & (job.calls.lead_ns > 0).fillna(False)]
    if held_up.empty:
        return ""
    waited = _lost_ns(held_up).groupby(held_up["rank"]).sum().max()
    count, total = held_up.collective.nunique(), (job.calls["rank"] == rank).sum()
    sentence = tr(
        "It arrives last at {count:,} of its {total:,} collectives, where others wait up to {time} "
        "per step for it."
    )
    return sentence.format(count=count, total=total, time=format_ns(waited))


def _lost_ns(calls: pd.DataFrame) -> pd.Series:
    """Each wait's cost per step. What compute hides is free, and waits at one time count once."""
    return calls[["lead_ns", "exposed_ns"]].astype("float64").min(axis=1) / calls.steps


def late_arrival(job: Job) -> Iterator[Finding]:
    """A rank that is late now and then holds up its peers, though it is not slow on average."""
    calls, stage = job.calls, job.ranks.stage
    # Stages do different work, so only collectives within one stage tell of an accident.
    is_within = calls["rank"].map(stage).groupby(calls.collective).transform("nunique") == 1
    causes = [c for c in _FIXES if c != LateCause.EXPERTS or not job.experts_are_uneven]
    calls = calls[is_within & calls.late_cause.isin(causes) & ~calls.last_rank.isin(job.blamed)]
    calls = calls.assign(lost_ns=_lost_ns(calls))
    for cause, rows in calls.groupby("late_cause"):
        # The typical rank's loss is what the job gains if no rank is late.
        waits = rows.groupby("rank").lost_ns.sum().reindex(stage.index, fill_value=0)
        saving_ns = waits.groupby(stage).quantile(0.5, interpolation="higher").max()
        if saving_ns > SPREAD * job.step_ns:
            yield _late(job, cause, rows, saving_ns)


def _late(job: Job, cause: str, rows: pd.DataFrame, saving_ns: float) -> Finding:
    delays = rows.sort_values("lost_ns", ascending=False).drop_duplicates("collective")
    by_rank, by_line = (
        delays.groupby(key).lost_ns.sum().sort_values(ascending=False, kind="stable")
        for key in ("last_rank", "late_line")
    )
    late, worst = [int(rank) for rank in by_rank.index], delays.iloc[0]
    is_one_line = len(by_line) and 2 * by_line.iloc[0] > delays.lost_ns.sum()
    title = tr_count(
        "At times, rank {rank} comes late because of {activity}",
        "Ranks take turns to come late because of {activity}",
        len(late),
    ).format(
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
        uneven if cause == LateCause.KERNELS else _FIXES[cause], _SEE_RANK.format(rank=late[0])
    )
    evidence = prose(evidence, when, job.caveat)
    return Finding(
        title, saving_ns, evidence, fix, [worst["name"]], list(by_line.index), ranks=late
    )
