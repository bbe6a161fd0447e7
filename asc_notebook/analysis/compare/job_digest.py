"""A job of many ranks, reduced to the figures that a later run is compared with.

The mean over ranks would hide one slow rank, and show its delay as the others' communication. So
the rankings are those of the rank that waits least, in each pipeline stage.
"""

from collections.abc import Iterator
from itertools import groupby

import pandas as pd
from msgspec.structs import replace

from asc_notebook.analysis.cluster import compared_steps, rank_means
from asc_notebook.analysis.cluster.communication import communication
from asc_notebook.analysis.compare.rank_digest import unpacked_digest
from asc_notebook.common.plain_values import with_none
from asc_notebook.common.units import listed
from asc_notebook.tables.cluster import STEPS, ClusterData
from asc_notebook.tables.digest import Doubt, Exchange, Origin, RankStep, Steps
from asc_notebook.tables.job_digest import JobDigest, JobSteps, Pacer, RankDigest, Rows
from asc_notebook.tables.structure import KINDS, UNKNOWN_KIND

# Saved digests are matched by this name of a row, so it is an id.
UNKNOWN_PARALLELISM = "(unknown parallelism)"
_TIMES = ["duration_ns", "device_span_ns", "compute_ns", "exposed_communication_ns", "idle_ns"]
# A rank without kernels gives way to a peer with them, if that waits at most this share more.
_ALIKE = 0.05


def job_digest(data: ClusterData, problems: list[Doubt], *, shows_code: bool = True) -> JobDigest:
    """`problems` are the cluster's, each with the ranks that it concerns in its message."""
    digests = {rank: unpacked_digest(packed) for rank, packed in data.digests.items()}
    steps = _all_steps(data, digests)
    kinds = sorted(steps.groupby("kind"), key=lambda kind: -kind[1].step.nunique())
    parts = {}
    for kind, rows in kinds:
        # The cluster's collectives are those of its own steps, which are of the main kind.
        has_calls = rows.is_main.all() and len(rows) == steps.is_main.sum()
        parts[kind] = _job_steps(rows, data, has_calls)
        found = {rank: _rows_of(digest, kind, len(kinds)) for rank, digest in digests.items()}
        for pacer in parts[kind].pacers:
            _fill(pacer, parts[kind].ranks, found, digests)
            for cost in pacer.rows.breakdown.line if pacer.rows and not shows_code else ():
                cost.code = None
    main = next(iter(parts), UNKNOWN_KIND)
    peaks = [digest.peak_allocated_bytes for digest in digests.values()]
    return JobDigest(
        info=_origin(data, list(digests.values())),
        problems=problems,
        size=len({*data.ranks, *data.missing}),
        layout=data.parallel_sizes,
        doubted=data.doubted,
        peak_allocated_bytes=max(filter(None, peaks), default=None),
        all_steps=parts[main] if len(parts) == 1 else _job_steps(steps, data, has_calls=False),
        kind=None if main == UNKNOWN_KIND else main,
        kinds=parts if len(parts) > 1 else {},
        whole=_whole(data, digests),
    )


def _origin(data: ClusterData, digests: list[RankDigest]) -> Origin:
    # A rank with only a step table knows less of how the job was recorded.
    infos = sorted((digest.info for digest in digests), key=lambda info: -len(info.options))
    first = infos[0] if infos else Origin(data.backend)  # type: ignore[arg-type]
    memory = next(filter(None, (info.doubts.get("memory") for info in infos)), None)
    chip = listed(sorted(data.chips)) if data.chips else None
    return replace(first, chip=chip, doubts={"memory": memory} if memory else {})


def _all_steps(data: ClusterData, digests: dict[int, RankDigest]) -> pd.DataFrame:
    """Every measured step of every rank, with its kind. `is_main` marks the cluster's own."""
    others = [row | {"rank": rank} for rank, one in digests.items() for row in one.other_steps]
    steps = _measured(STEPS.joined([data.steps, pd.DataFrame(others)]), data)
    steps = steps.assign(is_main=steps.index < len(data.steps))
    kind = steps.kind.where(steps.kind.isin(KINDS))
    # A rank that cannot tell any kind, for want of kernels, runs what the others run.
    is_blind = kind.groupby(steps["rank"]).transform("count") == 0
    kind = kind.mask(is_blind, kind.groupby(steps.step).transform("first"))
    return steps.assign(kind=kind.fillna(UNKNOWN_KIND)).sort_values(["rank", "step"])


def _whole(data: ClusterData, digests: dict[int, RankDigest]) -> JobSteps | None:
    if not (digests and all(digest.whole for digest in digests.values())):
        return None
    rows = [row | {"rank": rank} for rank, digest in digests.items() for row in digest.whole]
    return _job_steps(_measured(STEPS.conform(pd.DataFrame(rows)), data), data, has_calls=False)


def _measured(steps: pd.DataFrame, data: ClusterData) -> pd.DataFrame:
    """The steps whose times are known, each with the stage of its rank."""
    stages = steps["rank"].map(data.steps.groupby("rank").stage.first()).astype("Int64")
    return steps.assign(stage=stages).dropna(subset=["duration_ns", "device_span_ns", "compute_ns"])


def _job_steps(steps: pd.DataFrame, data: ClusterData, has_calls: bool) -> JobSteps:
    if steps.empty:
        return JobSteps(Steps([], []), [], [])
    steps = compared_steps(steps)
    # Ranks without a step in common are matched by the order of their steps.
    steps = steps.assign(turn=steps.groupby("rank").cumcount())
    steps = steps[steps.turn < steps.groupby("rank").size().min()]
    steps = steps.astype(dict.fromkeys([*_TIMES, "tokens"], "float64"))
    by_turn = steps.groupby("turn")
    spans = _until_the_last_rank(steps, "device_span_ns")
    times = Steps(
        duration_ns=_until_the_last_rank(steps, "duration_ns"),
        device_span_ns=[None] * len(spans) if data.backend == "cpu" else spans,
        tokens=with_none(by_turn.tokens.mean()).tolist(),
        step=by_turn.step.first().tolist(),
    )
    ranks = list(_rank_steps(steps, data if has_calls else None))
    stages = groupby(sorted(ranks, key=lambda rank: (rank.stage is None, rank.stage)), _stage)
    pacers = [Pacer(max(peers, key=lambda rank: rank.busy_us).rank) for _, peers in stages]
    return JobSteps(times, ranks, pacers)


def _stage(rank: RankStep) -> int | None:
    return rank.stage


def _until_the_last_rank(steps: pd.DataFrame, column: str) -> list[float | None]:
    """Each step's time, from when the last rank had done the one before to when it has done this.

    The longest step of any rank would count a delay twice: once on the late rank, and once more in
    the next step of those that wait for it.
    """
    done = steps[column].groupby(steps["rank"]).cumsum().groupby(steps.turn).max()
    return done.diff().fillna(done).tolist()


def _rank_steps(steps: pd.DataFrame, calls: ClusterData | None) -> Iterator[RankStep]:
    times = steps[_TIMES].rename(columns=lambda name: name.removesuffix("_ns")) / 1000
    own = times[["duration", "device_span"]].max(axis=1) - times.exposed_communication.fillna(0)
    means = times.groupby(steps["rank"]).mean()
    means = means.assign(
        stage=steps.groupby("rank").stage.first(),
        lag=_lag(own, steps),
        compute_lag=_lag(times.compute, steps),
    )
    split = ["waiting_us", "transfer_us"]
    means = means.join(
        rank_means(calls)[split] if calls else pd.DataFrame(columns=split, dtype="float64")
    )
    step_us = means[["duration", "device_span"]].max(axis=1)
    waiting_share = (means.waiting_us / (means.waiting_us + means.transfer_us)).astype("float64")
    # Unless every rank's transfer is known, those whose is would pass for the busiest.
    if means[split].isna().any(axis=None):
        waiting_share[:] = 1
    busy_us = step_us - means.exposed_communication.fillna(0) * waiting_share.fillna(1)
    means = means.assign(step_us=step_us, busy_us=busy_us)
    groups: dict[int, dict[str, Exchange]] = {}
    for row in with_none(communication(calls)).itertuples() if calls else ():
        exchange = Exchange(row.exposed_us, row.waiting_us, row.transfer_us)
        groups.setdefault(row.rank, {})[row.parallelism or UNKNOWN_PARALLELISM] = exchange
    for row in with_none(means).itertuples():
        yield RankStep(
            rank=int(row.Index),
            stage=row.stage,
            step_us=row.step_us,
            busy_us=row.busy_us,
            compute_us=row.compute,
            idle_us=row.idle,
            communication=Exchange(row.exposed_communication, row.waiting_us, row.transfer_us),
            by_parallelism=groups.get(row.Index, {}),
            lag_us=row.lag,
            compute_lag_us=row.compute_lag,
        )


def _lag(times: pd.Series, steps: pd.DataFrame) -> pd.Series:
    """For each rank, the time by which it exceeds its stage's typical rank in most of its steps."""
    peers = times.groupby([steps.turn, steps.stage.fillna(-1)])
    excess = times - peers.transform("quantile", 0.5, interpolation="lower")
    return excess.groupby(steps["rank"]).quantile(0.25, interpolation="lower")


def _rows_of(digest: RankDigest, kind: str, kind_count: int) -> Rows | None:
    rows = digest.kinds.get(kind) or (digest.kinds.get(UNKNOWN_KIND) if kind_count == 1 else None)
    return rows if rows and rows.breakdown.has_rows else None


def _fill(
    pacer: Pacer,
    ranks: list[RankStep],
    rows: dict[int, Rows | None],
    digests: dict[int, RankDigest],
) -> None:
    """Give a pacer its rankings. Without any, a peer that is as busy and has some stands in."""
    busiest = next(rank for rank in ranks if rank.rank == pacer.rank)
    least_us = busiest.busy_us - _ALIKE * busiest.step_us
    peers = [rank for rank in ranks if rank.stage == busiest.stage and rows.get(rank.rank)]
    chosen = max(peers, key=lambda rank: rank.busy_us, default=None)
    if chosen and chosen.busy_us >= least_us:
        pacer.rank, pacer.rows = chosen.rank, rows[chosen.rank]
        pacer.updates_weights = digests[chosen.rank].updates_weights
