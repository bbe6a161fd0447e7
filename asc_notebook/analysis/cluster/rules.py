"""Advice for a job: a slow rank, an overloaded stage, or a wait for a rank that is not here."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from asc_notebook.analysis.cluster import compared_steps, rank_means
from asc_notebook.analysis.rules.evidence import short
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
            f" {cause}, and so not compared: {rank_ranges(ranks)}."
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
    return f" Most of the difference: {', '.join(parts)}." if parts else ""


def _require_all_sound(job: Job, consequence: str) -> None:
    if doubted := job.data.doubted:
        raise UncheckedError(
            f"The times of {rank_ranges(doubted)} are in doubt, {consequence}. Copy or record "
            "those captures again."
        )


def slow_rank(job: Job) -> Iterator[Finding]:
    ranks = job.ranks
    if not ranks.stage.duplicated().any():
        raise UncheckedError(
            "No two loaded ranks with device data do the same work: record every rank of a "
            f"stage.{job.caveat}"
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
        _require_all_sound(job, "and a slow one may be among them")
    for rank in ranks.index[is_slow]:
        peers = ranks.index[(ranks.stage == ranks.stage[rank]) & (ranks.index != rank)]
        kernels = pd.Series(dtype="float64")
        if computes_longer[rank] and 2 * extra_compute[rank] >= extra_own[rank]:
            kernels = job.costlier_kernels([rank], peers)
            title = f"Rank {rank} computes for longer than {_outdone(extra_compute, rank, peers)}"
            times = ranks.compute[rank], usual_compute[rank]
            evidence = "computes for {} per step, against {}."
            fix = (
                f"See cluster[{rank}].advice(). If all kernels are slower, check the clock, "
                "temperature and other processes; if a few are, balance the data, such as sequence "
                "lengths or tokens per expert."
            )
        else:
            others = _outdone(idle - job.typical(idle), rank, peers)
            title = f"Rank {rank}'s host is slower than {others}"
            times = idle[rank], job.typical(idle)[rank]
            evidence = "leaves its device idle for {} per step, against {}."
            fix = (
                f"See cluster[{rank}].advice() for what its host does meanwhile. Look for logging "
                "or saving on that rank alone, a slow disk, and CPU cores shared with others."
            )
        evidence = f"Rank {rank} {evidence.format(*map(format_ns, times))}"
        if ranks.stage[rank] == _UNKNOWN_STAGE:
            title += ", but may be another pipeline stage"
            evidence += " The parallel layout is unknown, so its peers may do other work."
            fix = (
                "First copy each rank's whole capture folder, which tells the stages apart. If "
                f"these ranks are one stage: {fix}"
            )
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
    whole = "its peer" if len(peers) == 1 else f"its {len(peers):,} peers"
    return f"{count:,} of {whole}" if 0 < count < len(peers) else whole


def _lateness(job: Job, rank: int) -> str:
    held_up = job.calls[job.calls.last_rank.isin([rank]) & (job.calls.lead_ns > 0).fillna(False)]
    if held_up.empty:
        return ""
    waited = (held_up.lead_ns / held_up.steps).groupby(held_up["rank"]).sum().max()
    count = held_up.collective.nunique()
    return (
        f" It arrives last at {count:,} of its {(job.calls['rank'] == rank).sum():,} collectives, "
        f"where others wait up to {format_ns(waited)} per step for it."
    )


def stage_imbalance(job: Job) -> Iterator[Finding]:
    ranks = job.ranks
    unplaced = ranks.index[ranks.stage == _UNKNOWN_STAGE].tolist()
    if unplaced and len(ranks) > 1:
        raise UncheckedError(
            f"The pipeline stage of {rank_ranges(unplaced)} is unknown: copy each rank's whole "
            f"capture folder.{job.caveat}"
        )
    compute = job.typical(ranks.compute).groupby(ranks.stage).first()
    depth = job.data.parallel_sizes.get("pipeline", 1)
    if len(compute) < 2:
        if depth > 1:
            raise UncheckedError(
                f"Only one of {depth} pipeline stages has device data: record a rank of each "
                f"stage.{job.caveat}"
            )
        return
    if job.data.stages_inferred or len(compute) < job.data.steps.stage.nunique():
        _require_all_sound(job, "so a whole stage may be unmeasured")
    heavy, light = compute.idxmax(), compute.idxmin()
    if compute[heavy] - compute[light] <= _SPREAD * compute[heavy]:
        return
    heavy_ranks, light_ranks = (ranks.index[ranks.stage == at].tolist() for at in (heavy, light))
    kernels = job.costlier_kernels(heavy_ranks, light_ranks)
    option = " (--num-layer-list in MindSpeed)" if job.data.backend == "npu" else ""
    yield Finding(
        title=f"Pipeline stage {heavy} has more work than the others",
        saving_ns=compute[heavy] - compute.mean(),
        evidence=f"Stage {heavy} ({rank_ranges(heavy_ranks)}) computes for "
        f"{format_ns(compute[heavy])} per step, and stage {light} ({rank_ranges(light_ranks)}) for "
        f"{format_ns(compute[light])}; an even split is {format_ns(compute.mean())}."
        + _kernels_text(kernels)
        + job.caveat,
        fix=f"Move layers from stage {heavy} to stage {light}{option}. The first stage also holds "
        "the embedding, and the last the output layer and the loss.",
        operators=list(kernels.index),
        ranks=heavy_ranks,
    )


def waiting_for_missing_ranks(job: Job) -> Iterator[Finding]:
    """If even the last loaded rank to arrive had to wait, a later one is not loaded."""
    calls = job.calls[~job.calls.complete & job.calls.waiting_ns.notna()]
    if not job.data.missing or calls.empty:
        return
    _require_all_sound(job, "and the late one may be among them")
    unexplained = calls.waiting_ns.groupby(calls.collective).transform("min") / calls.steps
    by_rank = unexplained.groupby(calls["rank"]).sum().reindex(job.ranks.index, fill_value=0)
    # Waiting that compute hides costs nothing.
    saving_ns = by_rank.astype("float64").clip(upper=job.ranks.exposed_communication).min()
    if not saving_ns > _SPREAD * job.step_ns:
        return
    worst = calls.loc[unexplained.idxmax()]
    yield Finding(
        title="The loaded ranks all wait for one that is missing",
        saving_ns=saving_ns,
        evidence=f"Each waits for at least {format_share(saving_ns / job.step_ns)} of the step. In "
        f"{short(worst['name'])}, even the last of them to arrive waits for "
        f"{format_ns(unexplained.max() * worst.steps)}, so the late rank is among "
        f"{rank_ranges(job.data.missing)}.",
        fix="Record those ranks too, and copy all captures into one folder.",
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
