"""The ranks of one job, side by side."""

from collections.abc import Iterable

import pandas as pd

from asc_notebook.analysis.cluster.layout import RankLayout
from asc_notebook.analysis.cluster.matching import matched
from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.tables import cluster, schema
from asc_notebook.tables.cluster import ClusterData, RankData, rank_ranges

# Severity, file, message and rank.
Doubt = tuple[str, str | None, str, int | None]


def combine(ranks: dict[int, RankData], doubts: Iterable[Doubt]) -> ClusterData:
    """`doubts` are those from finding and reading the ranks, such as a rank that was unusable."""
    ranks, doubts = dict(sorted(ranks.items())), list(doubts)
    layout = RankLayout(ranks)
    broken = {rank for *_, rank in doubts if rank is not None} - ranks.keys()
    absent = sorted(set(range(layout.world_size)) - ranks.keys() - broken)
    missing = sorted({*absent, *broken})
    doubted = [number for number, rank in ranks.items() if rank.is_doubted]
    if doubted:
        message = tr(
            "The times of {rank_ranges} are in doubt, and are left out of every figure and "
            "finding. A slow rank may be among them."
        ).format(rank_ranges=rank_ranges(doubted))
        doubts.append(("warning", None, message, None))
    if absent:
        doubts.append(
            (
                "warning",
                None,
                tr(
                    "Missing: {rank_ranges} of at least {world_size}. A slow rank may be among "
                    "them; copy every rank's capture into one folder."
                ).format(rank_ranges=rank_ranges(absent), world_size=layout.world_size),
                absent[0] if len(absent) == 1 else None,
            )
        )
    origin_ns = min((rank.origin_ns for rank in ranks.values() if rank.origin_ns), default=0)

    def stacked(name: str) -> pd.DataFrame:
        parts = {number: getattr(rank, name) for number, rank in ranks.items()}
        parts = {number: part for number, part in parts.items() if len(part)} or parts
        table = pd.concat(parts, names=["rank", None]).reset_index("rank").reset_index(drop=True)
        shift = table["rank"].map(
            {n: max(rank.origin_ns - origin_ns, 0) for n, rank in ranks.items()}
        )
        starts = [column for column in table if column.endswith("start_ns")]
        return table.assign(**{column: table[column] + shift for column in starts})

    steps = stacked("steps")
    steps = cluster.STEPS.conform(steps.assign(stage=steps["rank"].map(layout.stages)))
    doubts += _step_doubts(steps, sorted(ranks.keys() - doubted), layout)
    own = stacked("problems")[[*schema.PROBLEMS.column_names, "rank"]]
    problems = pd.DataFrame(
        [*doubts, *own.itertuples(index=False)], columns=list(own), dtype=object
    )
    gravity = problems.severity.map({"error": 0, "warning": 1, "info": 2})
    problems = problems.iloc[gravity.argsort(kind="stable")].reset_index(drop=True)
    return ClusterData(
        backend=next(iter(ranks.values())).info["backend"],
        chips=list(dict.fromkeys(filter(None, (rank.info["chip"] for rank in ranks.values())))),
        ranks=list(ranks),
        missing=missing,
        doubted=doubted,
        stages_inferred=layout.stages_inferred,
        parallel_sizes=layout.sizes,
        origin_ns=origin_ns,
        steps=steps,
        collectives=matched(stacked("collectives"), layout, all_loaded=not (missing or doubted)),
        links=layout.links,
        kernel_totals=cluster.KERNEL_TOTALS.conform(stacked("kernel_totals")),
        problems=cluster.PROBLEMS.conform(problems),
    )


def compared_steps(steps: pd.DataFrame) -> pd.DataFrame:
    """The steps that every rank has measured, or if there are none, whatever each one has."""
    steps = steps[steps.device_span_ns.notna()]
    shared = steps.groupby("step")["rank"].transform("size") == steps["rank"].nunique()
    return steps[shared] if shared.any() else steps


def _step_doubts(steps: pd.DataFrame, ranks: list[int], layout: RankLayout) -> list[Doubt]:
    measured, compared = steps[steps.device_span_ns.notna()], compared_steps(steps)
    messages = []
    if unmeasured := sorted(set(ranks) - set(measured["rank"])):
        messages.append(
            tr("No device data for {rank_ranges}, which count as neither idle nor fast.").format(
                rank_ranges=rank_ranges(unmeasured)
            )
        )
    if left_out := sorted(set(measured.step) - set(compared.step)):
        messages.append(
            tr("Not every rank has step {left_out}; only shared steps are compared.").format(
                left_out=listed(left_out)
            )
        )
    elif (compared.groupby("step").size() < compared["rank"].nunique()).any():
        messages.append(
            tr("The ranks have no step in common, so each one's own steps are compared.")
        )
    if layout.unplaced and len(ranks) > 1:
        messages.append(
            tr(
                "The parallel layout is unknown for {rank_ranges}: it was not recorded, and there "
                "are no collective calls to infer it from. The ranks may be different pipeline "
                "stages. Copy each rank's whole capture folder."
            ).format(rank_ranges=rank_ranges(layout.unplaced))
        )
    doubts: list[Doubt] = [("warning", None, message, None) for message in messages]
    if layout.stages_inferred:
        message = tr(
            "The parallel layout was not recorded, so ranks that make the same collective calls "
            "count as one pipeline stage. To record it, keep profiler_metadata.json and call "
            'prof.add_metadata_json("distributed_args", ...).'
        )
        doubts.append(("info", None, message, None))
    return doubts


def rank_means(data: ClusterData) -> pd.DataFrame:
    """A row per rank, in microseconds per step; NA for a rank without device data."""
    steps = compared_steps(data.steps)
    columns = {
        "duration_ns": "step_us",
        "device_span_ns": "device_span_us",
        "compute_ns": "compute_us",
        "exposed_communication_ns": "exposed_communication_us",
        "idle_ns": "idle_us",
    }
    means = steps[list(columns)].astype("float64").groupby(steps["rank"]).mean() / 1000
    counts = steps.groupby("rank").size()
    calls = data.collectives[data.collectives.step.isin(steps.step) | data.collectives.step.isna()]
    sums = calls[["waiting_ns", "transfer_ns"]].astype("float64").groupby(calls["rank"])
    sums = sums.sum(min_count=1).div(counts, axis=0) / 1000
    table = pd.DataFrame({"stage": data.steps.groupby("rank").stage.first(), "steps": counts})
    table = table.join(means.rename(columns=columns)).join(
        sums.rename(columns=lambda n: f"{n[:-2]}us")
    )
    table = table.reindex(pd.Index(data.ranks, name="rank"))
    return table.assign(steps=table.steps.fillna(0).astype("int64"))
