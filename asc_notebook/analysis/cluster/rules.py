"""Advice for a job: a slow rank, an overloaded stage, or a wait for a rank that is not here."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from asc_notebook.analysis.cluster import compared_steps, rank_means
from asc_notebook.analysis.rules.evidence import short
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.findings import (
    CLUSTER_FINDINGS,
    Finding,
    UncheckedError,
    outcome_of,
    ranked,
)

# Ranks that do the same work differ by less than this.
_SPREAD = 0.05
_NAMED_KERNELS = 3
# Ranks of unknown stage are compared only with each other.
_UNKNOWN_STAGE = -1
# For each kind of slow rank: the title, the title if its stage is unknown, the evidence, the fix.
_SLOW_DEVICE = (
    tr("Rank {rank} computes for longer than {peers}"),
    tr("Rank {rank} computes for longer than {peers}, but may be another pipeline stage"),
    tr("Rank {rank} computes for {time} per step, against {usual}."),
    tr(
        "See cluster[{rank}].advice(). If all kernels are slower, check the clock, temperature and "
        "other processes; if a few are, balance the data, such as sequence lengths or tokens per "
        "expert."
    ),
)
_SLOW_HOST = (
    tr("Rank {rank}'s host is slower than {peers}"),
    tr("Rank {rank}'s host is slower than {peers}, but may be another pipeline stage"),
    tr("Rank {rank} leaves its device idle for {time} per step, against {usual}."),
    tr(
        "See cluster[{rank}].advice() for what its host does meanwhile. Look for logging or saving "
        "on that rank alone, a slow disk, and CPU cores shared with others."
    ),
)


class Job:
    """What every rule is given. `ranks` has those with device data, in nanoseconds per step."""

    def __init__(self, data: ClusterData) -> None:
        self.data = data
        means = rank_means(data).dropna(subset="compute_us")
        self.ranks = (means.filter(like="_us") * 1000).rename(columns=lambda name: name[:-3])
        self.ranks["stage"] = means.stage.fillna(_UNKNOWN_STAGE)
        self.step_ns = float(self.ranks[["step", "device_span"]].mean().max())
        steps = compared_steps(data.steps)
        calls = data.collectives[data.collectives.step.isin(steps.step)]
        self.calls = calls.assign(steps=calls["rank"].map(means.steps))
        left_out = [
            (tr("Not loaded, and so not compared: {ranks}."), data.missing),
            (tr("In doubt, and so not compared: {ranks}."), data.doubted),
        ]
        self.caveat = prose(*(text.format(ranks=rank_ranges(r)) for text, r in left_out if r))

    def unchecked(self, reason: str) -> UncheckedError:
        return UncheckedError(prose(reason, self.caveat))

    def need_sound_times(self, consequence: str) -> None:
        """Leave the rule unchecked if a rank's times are in doubt, and say what follows."""
        if doubted := self.data.doubted:
            doubt = tr("The times of {ranks} are in doubt.").format(ranks=rank_ranges(doubted))
            fix = tr("Copy or record those captures again.")
            raise UncheckedError(prose(doubt, consequence, fix))

    def typical(self, values: pd.Series) -> pd.Series:
        """For each rank, its stage's lower median, which one slow rank of two does not move."""
        return values.groupby(self.ranks.stage).transform("quantile", 0.5, interpolation="lower")

    def costlier_kernels(self, ranks: Iterable[int], others: Iterable[int]) -> pd.Series:
        """The few kernel types on which `ranks` spend most beyond `others`, with that excess."""
        totals = self.data.kernel_totals
        own, usual = (
            totals[totals["rank"].isin(chosen)].pivot_table("step_ns", "name", "rank")
            for chosen in (ranks, others)
        )
        if own.empty or usual.empty:
            return pd.Series(dtype="float64")
        excess = own.median(axis=1).sub(usual.median(axis=1), fill_value=0)
        return excess[excess > _SPREAD * excess.clip(lower=0).sum()].nlargest(_NAMED_KERNELS)


def _kernels_text(excess: pd.Series) -> str:
    kernels = ", ".join(f"{short(name)} +{format_ns(time)}" for name, time in excess.items())
    return kernels and tr("Most of the difference: {kernels}.").format(kernels=kernels)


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
    idle = own - ranks.compute
    extra_own = own - job.typical(own)
    computes_longer = extra_compute > _SPREAD * usual_compute
    is_slow = computes_longer | (extra_own > _SPREAD * job.step_ns)
    if not is_slow.any():
        job.need_sound_times(tr("A slow rank may be among them."))
    for rank in ranks.index[is_slow]:
        peers = ranks.index[(ranks.stage == ranks.stage[rank]) & (ranks.index != rank)]
        if computes_longer[rank] and 2 * extra_compute[rank] >= extra_own[rank]:
            texts, times, kernels = _SLOW_DEVICE, ranks.compute, job.costlier_kernels([rank], peers)
        else:
            texts, times, kernels = _SLOW_HOST, idle, pd.Series(dtype="float64")
        usual = job.typical(times)
        facts = {"rank": rank, "peers": _outdone(times - usual, rank, peers)}
        facts |= {"time": format_ns(times[rank]), "usual": format_ns(usual[rank])}
        title, unsure_title, evidence, fix = (text.format(**facts) for text in texts)
        if ranks.stage[rank] == _UNKNOWN_STAGE:
            doubt = tr("The parallel layout is unknown, so its peers may do other work.")
            first = tr(
                "First copy each rank's whole capture folder, which tells the stages apart. The "
                "rest holds if these ranks are one stage."
            )
            title, evidence, fix = unsure_title, prose(evidence, doubt), prose(first, fix)
        evidence = prose(evidence, _kernels_text(kernels), _lateness(job, rank), job.caveat)
        saving_ns = max(extra_compute[rank], extra_own[rank])
        yield Finding(title, saving_ns, evidence, fix, list(kernels.index), ranks=[int(rank)])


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
    waited = (held_up.lead_ns / held_up.steps).groupby(held_up["rank"]).sum().max()
    count, total = held_up.collective.nunique(), (job.calls["rank"] == rank).sum()
    sentence = tr(
        "It arrives last at {count:,} of its {total:,} collectives, where others wait up to {time} "
        "per step for it."
    )
    return sentence.format(count=count, total=total, time=format_ns(waited))


def stage_imbalance(job: Job) -> Iterator[Finding]:
    ranks = job.ranks
    unplaced = ranks.index[ranks.stage == _UNKNOWN_STAGE].tolist()
    if unplaced and len(ranks) > 1:
        reason = tr(
            "The pipeline stage of {ranks} is unknown: copy each rank's whole capture folder."
        )
        raise job.unchecked(reason.format(ranks=rank_ranges(unplaced)))
    compute = job.typical(ranks.compute).groupby(ranks.stage).first()
    depth = job.data.parallel_sizes.get("pipeline", 1)
    if len(compute) < 2:
        if depth > 1:
            reason = tr(
                "Only one of {depth} pipeline stages has device data: record a rank of each stage."
            )
            raise job.unchecked(reason.format(depth=depth))
        return
    if job.data.stages_inferred or len(compute) < job.data.steps.stage.nunique():
        job.need_sound_times(tr("A whole stage may be unmeasured."))
    heavy, light = compute.idxmax(), compute.idxmin()
    if compute[heavy] - compute[light] <= _SPREAD * compute[heavy]:
        return
    heavy_ranks, light_ranks = (ranks.index[ranks.stage == at].tolist() for at in (heavy, light))
    kernels = job.costlier_kernels(heavy_ranks, light_ranks)
    title = tr("Pipeline stage {heavy} has more work than the others").format(heavy=heavy)
    split = tr(
        "Stage {heavy} ({heavy_ranks}) computes for {heavy_time} per step, and stage {light} "
        "({light_ranks}) for {light_time}; an even split is {mean}."
    ).format(
        heavy=heavy,
        heavy_ranks=rank_ranges(heavy_ranks),
        heavy_time=format_ns(compute[heavy]),
        light=light,
        light_ranks=rank_ranges(light_ranks),
        light_time=format_ns(compute[light]),
        mean=format_ns(compute.mean()),
    )
    evidence = prose(split, _kernels_text(kernels), job.caveat)
    move = tr("Move layers from stage {heavy} to stage {light}.")
    if job.data.backend == "npu":
        move = tr(
            "Move layers from stage {heavy} to stage {light} (--num-layer-list in MindSpeed)."
        )
    ends = tr(
        "The first stage also holds the embedding, and the last the output layer and the loss."
    )
    fix = prose(move.format(heavy=heavy, light=light), ends)
    saving_ns = compute[heavy] - compute.mean()
    yield Finding(title, saving_ns, evidence, fix, list(kernels.index), ranks=heavy_ranks)


def waiting_for_missing_ranks(job: Job) -> Iterator[Finding]:
    """If even the last loaded rank to arrive had to wait, a later one is not loaded."""
    calls = job.calls[~job.calls.complete & job.calls.waiting_ns.notna()]
    if not job.data.missing or calls.empty:
        return
    job.need_sound_times(tr("The late rank may be among them."))
    unexplained = calls.waiting_ns.groupby(calls.collective).transform("min") / calls.steps
    by_rank = unexplained.groupby(calls["rank"]).sum().reindex(job.ranks.index, fill_value=0)
    # Waiting that compute hides costs nothing.
    saving_ns = by_rank.astype("float64").clip(upper=job.ranks.exposed_communication).min()
    if not saving_ns > _SPREAD * job.step_ns:
        return
    worst = calls.loc[unexplained.idxmax()]
    title = tr("The loaded ranks all wait for one that is missing")
    evidence = tr(
        "Each waits for at least {share} of the step. In {name}, even the last of them to arrive "
        "waits for {time}, so the late rank is among {ranks}."
    ).format(
        share=format_share(saving_ns / job.step_ns),
        name=short(worst["name"]),
        time=format_ns(unexplained.max() * worst.steps),
        ranks=rank_ranges(job.data.missing),
    )
    fix = tr("Record those ranks too, and copy all captures into one folder.")
    yield Finding(title, saving_ns, evidence, fix, [worst["name"]], ranks=job.data.missing)


RULES: dict[str, Callable[[Job], Iterable[Finding]]] = {
    "slow-rank": slow_rank,
    "stage-imbalance": stage_imbalance,
    "exposed-communication": waiting_for_missing_ranks,
}


def advise_cluster(data: ClusterData) -> pd.DataFrame:
    job = Job(data)
    outcomes = {rule: outcome_of(check, job) for rule, check in RULES.items()}
    return ranked(CLUSTER_FINDINGS, outcomes, 1, job.step_ns)
