"""Gives a rank that is opened from a cluster what only the cluster knows."""

from dataclasses import replace

import msgspec
import pandas as pd

from asc_notebook.analysis.cluster import compared_calls, rank_means
from asc_notebook.analysis.cluster.pipeline import pipeline_depth, stages_of
from asc_notebook.analysis.cluster.waits import activity_words
from asc_notebook.analysis.profile.gloo import gloo_calls
from asc_notebook.analysis.rules.device.other_ranks import awaited_words, wait_words
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables import schema
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.knowledge import MATCHED_COLUMNS, JobKnowledge, Wait, with_matched
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData

_MOST_WAITS = 16
# A stage is named as the heaviest only if it computes this many times as long as the lightest.
_HEAVIER = 1.05
# Waits below this share of a step are the ranks' ordinary jitter.
_LEAST_SHARE = 0.01


def informed(profile: ProfileData, job: ClusterData, rank: int) -> ProfileData:
    """The rank's profile, with the job's layout, its matched collectives and whom it waits for."""
    known = _knowledge(job, rank)
    calls = job.collectives[job.collectives["rank"] == rank]
    # The job counts its times from the earliest rank's origin.
    calls = calls.assign(start_ns=calls.start_ns - max(profile.origin_ns - job.origin_ns, 0))
    own = gloo_calls(profile) if profile.on_cpu else profile.collectives
    own = schema.COLLECTIVES.conform(
        with_matched(own, calls[["name", "start_ns", *MATCHED_COLUMNS]])
    )
    problems = Problems()
    problems.extend_from(profile.problems)
    problems.info(_place_in_job(known))
    info = profile.info | {"rank": rank, "cluster": msgspec.to_builtins(known)}
    return replace(profile, info=info, collectives=own, problems=problems.table())


def _knowledge(job: ClusterData, rank: int) -> JobKnowledge:
    stages, depth, means = stages_of(job), pipeline_depth(job), rank_means(job)
    least_ns = 1000 * _LEAST_SHARE * means.step_us.mean()
    calls = compared_calls(job)
    calls = calls[(calls.lead_ns > 0).fillna(False).to_numpy(bool)]
    calls = calls.assign(step_ns=calls.lead_ns.astype("float64") / calls.steps)
    awaited_ns = calls.step_ns[calls.last_rank.isin([rank])].groupby(calls["rank"]).sum().max()
    waits = _waits(calls[calls["rank"] == rank], stages.to_dict() if depth > 1 else {})
    compute = means.compute_us.groupby(stages).mean().dropna()
    is_uneven = len(compute) == depth and compute.max() > _HEAVIER * compute.min()
    return JobKnowledge(
        rank=rank,
        stage=int(stages[rank]) if depth > 1 and rank in stages else None,
        stages_inferred=job.stages_inferred,
        heaviest_stage=int(compute.idxmax()) if is_uneven else None,
        sizes=job.parallel_sizes | ({"pipeline": depth} if depth > 1 else {}),
        unseen=sorted({*job.missing, *job.doubted} - {rank}),
        waits=waits if sum(wait.step_ns for wait in waits) >= least_ns else [],
        awaited_ns=round(awaited_ns) if awaited_ns >= least_ns else 0,
        trainer=job.setup.get("trainer"),
        trains=job.setup.get("trains"),
    )


def _waits(calls: pd.DataFrame, stages: dict[int, int]) -> list[Wait]:
    waits = []
    for (way, late), rows in calls.groupby(["parallelism", "last_rank"], dropna=False):
        total_ns = rows.step_ns.sum()
        causes = rows.groupby(["late_cause", "late_line"], dropna=False).step_ns.sum()
        cause, line = causes.idxmax()
        is_explained = isinstance(cause, str) and 2 * causes.max() >= total_ns
        activity = activity_words(cause, line) if is_explained else None
        way = way if isinstance(way, str) else None
        waits.append(Wait(way, int(late), stages.get(late), round(total_ns), activity))
    return sorted(waits, key=lambda wait: -wait.step_ns)[:_MOST_WAITS]


def _place_in_job(job: JobKnowledge) -> str:
    if job.stage is None:
        place = tr("This is rank {rank} of a job.")
    elif job.stages_inferred:
        place = tr("This is rank {rank} of a job, and seems to be in pipeline stage {stage}.")
    else:
        place = tr("This is rank {rank} of a job, in pipeline stage {stage}.")
    unseen = tr("It could not be compared with {ranks}.")
    return prose(
        place.format(rank=job.rank, stage=job.stage),
        awaited_words(job) or (wait_words(job, job.waits[0]) if job.waits else None),
        unseen.format(ranks=rank_ranges(job.unseen)) if job.unseen else None,
    )
