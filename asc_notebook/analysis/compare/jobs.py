"""Two jobs as the sides of a comparison: which ranks stand for them, and how the jobs differ."""

from statistics import fmean

from msgspec.structs import asdict

from asc_notebook.analysis.compare.pairing import is_whole
from asc_notebook.analysis.compare.same_work import Difference
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted
from asc_notebook.tables.cluster import rank_ranges
from asc_notebook.tables.digest import Breakdown, Digest, Ranks, RankStep, StepFigures
from asc_notebook.tables.job_digest import JobDigest, JobSteps, Pacer, Rows
from asc_notebook.tables.problems import Problems

# The subjects in which the work of two jobs may differ, besides those of two profiles.
RANK_COUNT, LAYOUT = "ranks", "layout"
_NO_ROWS = Rows(Breakdown([], [], [], [], []), {})


def as_sides(baseline: JobDigest, current: JobDigest) -> tuple[Digest, Digest]:
    """Each job with its own steps, and with the other figures of the rank that explains them."""
    return _as_side(baseline, current, is_baseline=True), _as_side(current, baseline, False)


def _as_side(job: JobDigest, other: JobDigest, is_baseline: bool) -> Digest:
    def pacer_of(steps: JobSteps, kind: str | None) -> Pacer | None:
        others = other.kinds.get(kind or "", other.all_steps)
        if other.whole and _is_whole(job):
            others = other.whole
        if not (steps.pacers and others.pacers) or _relaid(job, other):
            return _busiest(steps)
        return _deciding(steps, others)[0] if is_baseline else _deciding(others, steps)[1]

    kinds = {kind: (steps, pacer_of(steps, kind)) for kind, steps in job.kinds.items()}
    pacer = pacer_of(job.all_steps, None if job.kinds else job.kind)
    of_all = _figures(job, job.all_steps, pacer)
    main = next((main for _, main in kinds.values() if main), pacer)
    return Digest(
        **asdict(of_all),
        info=job.info,
        problems=job.problems,
        updates_weights=main.updates_weights if main else None,
        kind=job.kind,
        kinds={kind: _figures(job, *part) for kind, part in kinds.items()},
        summary_of_all=of_all.summary,
        whole=_figures(job, job.whole, pacer_of(job.whole, None)) if job.whole else None,
    )


def _is_whole(job: JobDigest) -> bool:
    figures = asdict(_figures(job, job.all_steps, None))
    return is_whole(Digest(**figures, info=job.info, problems=[]))


def _rank_of(pacer: Pacer, steps: JobSteps) -> RankStep:
    return next(rank for rank in steps.ranks if rank.rank == pacer.rank)


def _busiest(steps: JobSteps) -> Pacer | None:
    return max(steps.pacers, key=lambda pacer: _rank_of(pacer, steps).busy_us, default=None)


def _deciding(before: JobSteps, after: JobSteps) -> tuple[Pacer | None, Pacer | None]:
    """Both pacers of the stage that moved furthest in the direction of the job's step."""
    old, new = (
        {_rank_of(pacer, steps).stage: pacer for pacer in steps.pacers} for steps in (before, after)
    )
    old_ns, new_ns = (fmean(ns or 0 for ns in side.steps.duration_ns) for side in (before, after))

    def movement(stage: int | None) -> tuple[float, float]:
        old_us, new_us = _rank_of(old[stage], before).busy_us, _rank_of(new[stage], after).busy_us
        return round(new_us - old_us if new_ns >= old_ns else old_us - new_us, 3), new_us

    if not (common := [stage for stage in old if stage in new]):
        return _busiest(before), _busiest(after)
    stage = max(common, key=movement)
    return old[stage], new[stage]


def _figures(job: JobDigest, steps: JobSteps, pacer: Pacer | None) -> StepFigures:
    rows = (pacer and pacer.rows) or _NO_ROWS
    if pacer is None:
        return StepFigures({}, steps.steps, rows.breakdown, rows.counters)
    shown = _rank_of(pacer, steps)
    span_us = shown.compute_us + shown.exposed_us + (shown.idle_us or 0)
    has_utilization = job.info.backend != "cpu" and span_us and shown.idle_us is not None
    summary = {
        "steps": len(steps.steps.duration_ns),
        "step_us": None,
        "compute_us": shown.compute_us,
        "exposed_communication_us": shown.communication.exposed_us,
        "waiting_us": shown.communication.waiting_us,
        "transfer_us": shown.communication.transfer_us,
        "idle_us": shown.idle_us,
        "utilization": shown.compute_us / span_us if has_utilization else None,
        "peak_allocated_bytes": job.peak_allocated_bytes,
        "ranks": len(steps.ranks),
    }
    ranks = Ranks(steps.ranks, shown, job.size, job.layout, job.doubted)
    return StepFigures(summary, steps.steps, rows.breakdown, rows.counters, ranks)


def _relaid(one: JobDigest, other: JobDigest) -> bool:
    """Whether the model is split in another way, so that stages of one number are not alike."""
    return bool(
        _layout_changes(one.layout, other.layout, one.all_steps.ranks, other.all_steps.ranks)
    )


def _layout_changes(
    before: dict[str, int], after: dict[str, int], old: list[RankStep], new: list[RankStep]
) -> list[str]:
    """Name the parallel dimensions that differ. That of data follows from the number of ranks."""
    if "pipeline" not in before.keys() & after.keys():
        stages = [{rank.stage for rank in ranks} for ranks in (old, new)]
        # Stages that are absent only because their ranks are must not count as another layout.
        is_alike = [rank.rank for rank in old] == [rank.rank for rank in new]
        if is_alike and None not in stages[0] | stages[1]:
            before = before | {"pipeline": len(stages[0])}
            after = after | {"pipeline": len(stages[1])}
    changed = [
        name for name in before if name != "data" and after.get(name, before[name]) != before[name]
    ]
    return [f"{name} {before[name]} → {after[name]}" for name in changed]


def job_differences(baseline: Digest, current: Digest, roles: tuple[str, str]) -> list[Difference]:
    """How two jobs differ in their number of ranks and their parallel layout."""
    before, after = baseline.ranks, current.ranks
    if not (before and after):
        return []
    found = []
    if before.size != after.size:
        message = tr(
            "The work differs in its ranks: {first} has {old}, and {second} has {new}. If the "
            "job's batch changed in proportion, its throughput changed by {change:+.1%}; if the "
            "batch is the same, the step's change is what counts."
        )
        speed = fmean(baseline.step_us) / fmean(current.step_us) * after.size / before.size
        sizes = {"old": job_size(before), "new": job_size(after), "change": speed - 1}
        evidence = message.format(first=roles[0], second=roles[1], **sizes)
        if not (before.layout and after.layout):
            doubt = tr(
                "A job that does not record its size may have had more ranks than are found."
            )
            evidence = prose(evidence, doubt)
        found.append(Difference(RANK_COUNT, evidence))
    if changes := _layout_changes(before.layout, after.layout, before.measured, after.measured):
        message = tr(
            "The work differs in its parallel layout: {changes}. A rank holds another part of the "
            "model, so compare the steps only if the job's batch is the same."
        )
        found.append(Difference(LAYOUT, message.format(changes=", ".join(changes))))
    return found


def job_size(ranks: Ranks) -> str:
    """Say how many ranks a job had. Where some are absent, there may have been yet more."""
    count = counted(ranks.size, "rank", "ranks")
    return count if ranks.is_whole else tr("at least {ranks}").format(ranks=count)


def check_ranks(
    baseline: Digest, current: Digest, sides: tuple[str, str], problems: Problems
) -> None:
    """Report ranks whose absence could hide a change. `sides` name both, to begin a sentence."""
    if not (baseline.ranks and current.ranks):
        return
    pairs = (baseline.ranks, current.ranks), (current.ranks, baseline.ranks)
    for name, (own, other) in zip(sides, pairs, strict=True):
        lacking = {rank.rank for rank in other.measured} - {rank.rank for rank in own.measured}
        lacking = {rank for rank in lacking if rank < own.size} - {*own.doubted}
        for ranks, message in (
            (own.doubted, tr("{side} has times in doubt for {ranks}.")),
            (sorted(lacking), tr("{side} has no steps of {ranks}, while the other side has.")),
        ):
            if ranks:
                advice = tr(
                    "A change there would go unseen. Give both sides the same ranks, or compare "
                    "one rank of each."
                )
                problems.error(prose(message.format(side=name, ranks=rank_ranges(ranks)), advice))
