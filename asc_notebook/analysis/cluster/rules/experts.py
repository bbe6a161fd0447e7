"""A mixture of experts in which some ranks get more tokens than others."""

from collections.abc import Iterator

import pandas as pd

from asc_notebook.analysis.cluster import compared_steps
from asc_notebook.analysis.cluster.rules.job import SPREAD, Job
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.cluster import LateCause, rank_ranges
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.structure import SERVING

# Even a fair router gives the busiest rank some more than the mean.
_UNEVEN_FACTOR = 1.2
# A rank is named if it has this share of the worst one's surplus.
_NAMED_SHARE = 0.25
_ALL_TO_ALL = r"(?i)all[_-]?to[_-]?all"
_EXCHANGING_KERNEL = r"(?i)dispatch|combine"


def expert_imbalance(job: Job) -> Iterator[Finding]:
    """Each layer waits for its busiest rank, which may be another one in every layer."""
    times, steps = job.data.expert_times, compared_steps(job.data.steps)
    times = times[times["rank"].isin(job.ranks.index) & times.step.isin(steps.step)]
    if times.empty or not _splits_experts(job):
        return
    times = times.assign(group=times["rank"].map(_groups(job)), layer=times.layer.fillna(-1))
    times = times[times.groupby("group")["rank"].transform("nunique") > 1]
    if times.empty:
        reason = tr("No two loaded ranks with kernels share their experts: record every rank.")
        raise job.unchecked(reason)
    times = times.assign(ns=times.duration_ns / times["rank"].map(_slowness(job)).fillna(1))
    by_layer = times.groupby(["group", "step", "layer"]).ns
    layers = by_layer.agg(["max", "mean"]).assign(rank=times["rank"][by_layer.idxmax()].to_numpy())
    layers = layers.assign(surplus=layers["max"] - layers["mean"])
    layers = layers.loc[layers.surplus.groupby("group").sum().idxmax()]
    step_count = layers.index.get_level_values("step").nunique()
    busiest_ns, mean_ns = layers["max"].sum() / step_count, layers["mean"].sum() / step_count
    saving_ns = busiest_ns - mean_ns
    if busiest_ns < _UNEVEN_FACTOR * mean_ns or saving_ns <= SPREAD / 2 * job.step_ns:
        return
    job.experts_are_uneven = True
    by_rank = layers.surplus.groupby(layers["rank"]).sum().sort_values(ascending=False)
    ranks = [int(rank) for rank in by_rank.index[by_rank >= _NAMED_SHARE * by_rank.iloc[0]]]
    evidence = tr(
        "Layer by layer, the busiest rank's experts take {busiest} per step, against a mean of "
        "{mean}. {share} of that surplus is on {ranks}."
    ).format(
        busiest=format_ns(busiest_ns),
        mean=format_ns(mean_ns),
        share=format_share(by_rank[ranks].sum() / by_rank.sum()),
        ranks=rank_ranges(ranks),
    )
    inferred = tr("The load is inferred from the kernels' times; token counts are not recorded.")
    evidence = prose(evidence, _worst_layer(layers), inferred, job.caveat)
    title = tr("The experts of some ranks have more work than the others")
    yield Finding(title, saving_ns, evidence, _fix(job), ranks=ranks)


def _splits_experts(job: Job) -> bool:
    """Ranks that each hold every expert do not wait for each other's."""
    calls, kernels = job.calls, job.data.kernel_totals
    return bool(
        job.data.parallel_sizes.get("expert", 1) > 1
        or (calls.parallelism == "ep").any()
        or calls["name"].str.contains(_ALL_TO_ALL, na=False).any()
        or kernels["name"].str.contains(_EXCHANGING_KERNEL, na=False).any()
        # Serving engines may gather all tokens on every rank instead of exchanging them.
        or job.setup.kind in SERVING
    )


def _groups(job: Job) -> pd.Series:
    """Each rank's group of experts where that is recorded, and else its stage."""
    calls = job.calls[job.calls.parallelism == "ep"]
    recorded = calls.groupby("rank").group.first().reindex(job.ranks.index).astype(object)
    return recorded.fillna(job.ranks.stage.astype(str))


def _slowness(job: Job) -> pd.Series:
    """A card that is slow in all its other kernels too has no more tokens than its peers."""
    rows = job.data.activities
    others = rows.step_ns[rows.cause == LateCause.KERNELS].groupby(rows["rank"]).sum()
    others = others[others > 0].reindex(job.ranks.index)
    return (others / job.typical(others)).clip(lower=1)


def _worst_layer(layers: pd.DataFrame) -> str:
    sums = layers[["surplus", "max", "mean"]].groupby("layer").sum().drop(-1, errors="ignore")
    if len(sums) < 2:
        return ""
    layer = sums.surplus.idxmax()
    sentence = tr("Layer {layer} is the worst, at {factor:.1f} times the mean.")
    return sentence.format(layer=layer, factor=sums["max"][layer] / sums["mean"][layer])


def _fix(job: Job) -> str:
    serving = tr(
        "Put the busiest experts on different ranks, or give them copies, as a serving engine's "
        "expert load balancer (EPLB) does."
    )
    training = tr(
        "Balance the router, with an auxiliary loss or a bias for each expert, or limit each "
        "expert's tokens with a capacity factor. Both change what the model learns."
    )
    return training if job.setup.trains else serving
