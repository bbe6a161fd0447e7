"""One rank's profile, cut down to what the cluster's tables need."""

from dataclasses import replace

import pandas as pd

from asc_notebook.algorithms.intervals import bounds, split_device_time, timed
from asc_notebook.analysis.profile.kind_words import ADJECTIVES
from asc_notebook.analysis.profile.step_kinds import steps_by_kind
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.common.messages import tr
from asc_notebook.tables import schema
from asc_notebook.tables.cluster import RankData
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData

_KERNEL_TYPES = 50


def reduced(data: ProfileData, links: pd.DataFrame) -> RankData:
    work = Workload(data)
    totals = work.tasks.duration_ns.groupby(work.tasks.type).sum().nlargest(_KERNEL_TYPES)
    step_ns = totals.to_numpy() / max(len(work.steps), 1)
    problems, steps = Problems(), data.steps
    problems.extend_from(data.problems[data.problems.severity != "info"])
    if others := [rows for kind, rows in steps_by_kind(data).items() if kind != work.kind]:
        steps = steps.drop(pd.concat(others).index)
        message = tr("Its steps are of several kinds, and only its {kind} steps are compared.")
        problems.warning(message.format(kind=ADJECTIVES[work.kind]))
    rank = RankData(
        info=data.info,
        origin_ns=data.origin_ns,
        steps=_split_on_cpu(work) if data.on_cpu else steps,
        collectives=schema.COLLECTIVES.conform(work.collectives).drop(columns="kernel"),
        links=links,
        kernel_totals=pd.DataFrame({"name": totals.index, "step_ns": step_ns}),
        problems=problems.table(),
    )
    return _without_figures(rank) if data.doubt("time") else rank


def _without_figures(rank: RankData) -> RankData:
    """Drop a rank's doubtful times, which would shift the blame among the other ranks too."""
    return replace(
        rank,
        steps=schema.STEPS.conform(rank.steps[["step", "start_ns"]]),
        collectives=rank.collectives[:0],
        kernel_totals=rank.kernel_totals[:0],
        is_doubted=True,
    )


def _split_on_cpu(work: Workload) -> pd.DataFrame:
    """Split steps as on a device, with operators for kernels and Gloo's calls for collectives."""
    times = ["start_ns", "duration_ns"]
    parts = [work.tasks[times], work.collectives[times]]
    spans = pd.concat([part.astype("Int64") for part in parts], keys=[False, True])
    spans = spans.assign(is_communication=spans.index.get_level_values(0).astype(bool))
    steps = timed(work.steps)
    return schema.STEPS.conform(steps.assign(**split_device_time(spans, *bounds(steps))))
