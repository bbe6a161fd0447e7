"""Advice for a job: a slow rank, an overloaded stage, or a wait for a rank that is not here."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from asc_notebook.analysis.cluster import compared_steps, rank_means
from asc_notebook.analysis.rules.evidence import short
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.findings import CLUSTER_FINDINGS, Finding, UncheckedError, run_rules

# Ranks that do the same work differ by less than this.
_SPREAD = 0.05
_NAMED_KERNELS = 3
# Ranks of unknown stage are compared only with each other.
_UNKNOWN_STAGE = -1


class Job:
    """Times are nanoseconds per step."""

    def __init__(self, data: ClusterData) -> None:
        self.data = data
        means = rank_means(data).dropna(subset="compute_us")
        self.ranks = (means.filter(like="_us") * 1000).rename(columns=lambda name: name[:-3])
        self.ranks["stage"] = means.stage.fillna(_UNKNOWN_STAGE)
        self.step_ns = float(self.ranks[["step", "device_span"]].mean().max())
        steps = compared_steps(data.steps)
        calls = data.collectives[data.collectives.step.isin(steps.step)]
        self.calls = calls.assign(steps=calls["rank"].map(means.steps))

    @property
    def caveat(self) -> str:
        causes = {"Not loaded": self.data.missing, "In doubt": self.data.doubted}
        return "".join(
            tr(" {cause}, and so not compared: {rank_ranges}.").format(
                cause=cause, rank_ranges=rank_ranges(ranks)
            )
            for cause, ranks in causes.items()
            if ranks
        )

    def typical(self, values: pd.Series) -> pd.Series:
        """For each rank, its stage's lower median, which one slow rank of two does not move."""
        return values.groupby(self.ranks.stage).transform("quantile", 0.5, interpolation="lower")

    def costlier_kernels(self, ranks: Iterable[int], others: Iterable[int]) -> pd.Series:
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
    parts = [f"{short(name)} +{format_ns(time)}" for name, time in excess.items()]
    return tr(" Most of the difference: {parts}.").format(parts=", ".join(parts)) if parts else ""


def _require_all_sound(job: Job, consequence: str) -> None:
    if doubted := job.data.doubted:
        raise UncheckedError(
            tr(
                "The times of {rank_ranges} are in doubt, {consequence}. Copy or record those "
                "captures again."
            ).format(rank_ranges=rank_ranges(doubted), consequence=consequence)
        )


def slow_rank(job: Job) -> Iterator[Finding]:
    ranks = job.ranks
    if not ranks.stage.duplicated().any():
        raise UncheckedError(
            tr(
                "No two loaded ranks with device data do the same work: record every rank of a "
                "stage.{caveat}"
            ).format(caveat=job.caveat)
        )
    usual_compute = job.typical(ranks.compute)
    extra_compute = ranks.compute - usual_compute
    # Fast ranks spend the difference in collectives, so all steps are equally long.
    own = ranks[["step", "device_span"]].max(axis=1) - ranks.exposed_communication
    idle = own - ranks.compute
    extra_own = own - job.typical(own)
    computes_longer = extra_compute > _SPREAD * usual_compute
    is_slow = computes_longer | (extra_own > _SPREAD * job.step_ns)
    if not is_slow.any():
        _require_all_sound(job, tr("and a slow one may be among them"))
    for rank in ranks.index[is_slow]:
        peers = ranks.index[(ranks.stage == ranks.stage[rank]) & (ranks.index != rank)]
        kernels = pd.Series(dtype="float64")
        if computes_longer[rank] and 2 * extra_compute[rank] >= extra_own[rank]:
            kernels = job.costlier_kernels([rank], peers)
            title = tr("Rank {rank} computes for longer than {outdone}").format(
                rank=rank, outdone=_outdone(extra_compute, rank, peers)
            )
            times = ranks.compute[rank], usual_compute[rank]
            evidence = tr("computes for {} per step, against {}.")
            fix = tr(
                "See cluster[{rank}].advice(). If all kernels are slower, check the clock, "
                "temperature and other processes; if a few are, balance the data, such as sequence "
                "lengths or tokens per expert."
            ).format(rank=rank)
        else:
            others = _outdone(idle - job.typical(idle), rank, peers)
            title = tr("Rank {rank}'s host is slower than {others}").format(
                rank=rank, others=others
            )
            times = idle[rank], job.typical(idle)[rank]
            evidence = tr("leaves its device idle for {} per step, against {}.")
            fix = tr(
                "See cluster[{rank}].advice() for what its host does meanwhile. Look for logging "
                "or saving on that rank alone, a slow disk, and CPU cores shared with others."
            ).format(rank=rank)
        evidence = f"Rank {rank} {evidence.format(*map(format_ns, times))}"
        if ranks.stage[rank] == _UNKNOWN_STAGE:
            title += tr(", but may be another pipeline stage")
            evidence += tr(" The parallel layout is unknown, so its peers may do other work.")
            fix = tr(
                "First copy each rank's whole capture folder, which tells the stages apart. If "
                "these ranks are one stage: {fix}"
            ).format(fix=fix)
        yield Finding(
            title=title,
            saving_ns=max(extra_compute[rank], extra_own[rank]),
            evidence=evidence + _kernels_text(kernels) + _lateness(job, rank) + job.caveat,
            fix=fix,
            operators=list(kernels.index),
            ranks=[int(rank)],
        )


def _outdone(excess: pd.Series, rank: int, peers: pd.Index) -> str:
    """Leaves out the peers that are nearer to this rank than to the typical one."""
    count = int((2 * excess[peers] < excess[rank]).sum())
    whole = "its peer" if len(peers) == 1 else tr("its {count:,} peers").format(count=len(peers))
    return f"{count:,} of {whole}" if 0 < count < len(peers) else whole


def _lateness(job: Job, rank: int) -> str:
    held_up = job.calls[job.calls.last_rank.isin([rank]) & (job.calls.lead_ns > 0).fillna(False)]
    if held_up.empty:
        return ""
    waited = (held_up.lead_ns / held_up.steps).groupby(held_up["rank"]).sum().max()
    count = held_up.collective.nunique()
    return tr(
        " It arrives last at {count:,} of its {value:,} collectives, where others wait up to "
        "{time} per step for it."
    ).format(count=count, value=(job.calls["rank"] == rank).sum(), time=format_ns(waited))


def stage_imbalance(job: Job) -> Iterator[Finding]:
    ranks = job.ranks
    unplaced = ranks.index[ranks.stage == _UNKNOWN_STAGE].tolist()
    if unplaced and len(ranks) > 1:
        raise UncheckedError(
            tr(
                "The pipeline stage of {rank_ranges} is unknown: copy each rank's whole capture "
                "folder.{caveat}"
            ).format(rank_ranges=rank_ranges(unplaced), caveat=job.caveat)
        )
    compute = job.typical(ranks.compute).groupby(ranks.stage).first()
    depth = job.data.parallel_sizes.get("pipeline", 1)
    if len(compute) < 2:
        if depth > 1:
            raise UncheckedError(
                tr(
                    "Only one of {depth} pipeline stages has device data: record a rank of each "
                    "stage.{caveat}"
                ).format(depth=depth, caveat=job.caveat)
            )
        return
    if job.data.stages_inferred or len(compute) < job.data.steps.stage.nunique():
        _require_all_sound(job, tr("so a whole stage may be unmeasured"))
    heavy, light = compute.idxmax(), compute.idxmin()
    if compute[heavy] - compute[light] <= _SPREAD * compute[heavy]:
        return
    heavy_ranks, light_ranks = (ranks.index[ranks.stage == at].tolist() for at in (heavy, light))
    kernels = job.costlier_kernels(heavy_ranks, light_ranks)
    option = " (--num-layer-list in MindSpeed)" if job.data.backend == "npu" else ""
    yield Finding(
        title=tr("Pipeline stage {heavy} has more work than the others").format(heavy=heavy),
        saving_ns=compute[heavy] - compute.mean(),
        evidence=tr(
            "Stage {heavy} ({rank_ranges}) computes for {time} per step, and stage {light} "
            "({rank_ranges2}) for {time2}; an even split is {time3}."
        ).format(
            heavy=heavy,
            rank_ranges=rank_ranges(heavy_ranks),
            time=format_ns(compute[heavy]),
            light=light,
            rank_ranges2=rank_ranges(light_ranks),
            time2=format_ns(compute[light]),
            time3=format_ns(compute.mean()),
        )
        + _kernels_text(kernels)
        + job.caveat,
        fix=tr(
            "Move layers from stage {heavy} to stage {light}{option}. The first stage also holds "
            "the embedding, and the last the output layer and the loss."
        ).format(heavy=heavy, light=light, option=option),
        operators=list(kernels.index),
        ranks=heavy_ranks,
    )


def waiting_for_missing_ranks(job: Job) -> Iterator[Finding]:
    """If even the last loaded rank to arrive had to wait, a later one is not loaded."""
    calls = job.calls[~job.calls.complete & job.calls.waiting_ns.notna()]
    if not job.data.missing or calls.empty:
        return
    _require_all_sound(job, tr("and the late one may be among them"))
    unexplained = calls.waiting_ns.groupby(calls.collective).transform("min") / calls.steps
    by_rank = unexplained.groupby(calls["rank"]).sum().reindex(job.ranks.index, fill_value=0)
    # Waiting that compute hides costs nothing.
    saving_ns = by_rank.astype("float64").clip(upper=job.ranks.exposed_communication).min()
    if not saving_ns > _SPREAD * job.step_ns:
        return
    worst = calls.loc[unexplained.idxmax()]
    yield Finding(
        title=tr("The loaded ranks all wait for one that is missing"),
        saving_ns=saving_ns,
        evidence=tr(
            "Each waits for at least {share} of the step. In {name}, even the last of them to "
            "arrive waits for {time}, so the late rank is among {rank_ranges}."
        ).format(
            share=format_share(saving_ns / job.step_ns),
            name=short(worst["name"]),
            time=format_ns(unexplained.max() * worst.steps),
            rank_ranges=rank_ranges(job.data.missing),
        ),
        fix=tr("Record those ranks too, and copy all captures into one folder."),
        operators=[worst["name"]],
        ranks=job.data.missing,
    )


RULES: dict[str, Callable[[Job], Iterable[Finding]]] = {
    "slow-rank": slow_rank,
    "stage-imbalance": stage_imbalance,
    "exposed-communication": waiting_for_missing_ranks,
}


def advise_cluster(data: ClusterData) -> pd.DataFrame:
    job = Job(data)
    return run_rules(CLUSTER_FINDINGS, RULES, job, 1, job.step_ns)
