"""What a rank's advice says of the other ranks: what its cluster found, or how to find that out."""

from collections.abc import Collection

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_ns
from asc_notebook.tables.cluster import rank_ranges
from asc_notebook.tables.knowledge import JobKnowledge, Wait

# Another rank is blamed only for this share of the waiting, or more.
_LEAST_EXPLAINED = 0.5


def compare_ranks(job: JobKnowledge | None) -> str:
    if job:
        return tr("The cluster's advice() compares the ranks.")
    return tr(
        "Record every rank, and compare them with an.load_cluster() or `asc-notebook cluster`."
    )


def how_to_split(job: JobKnowledge | None) -> str:
    """What it takes to tell waiting from transfer, in calls whose transit was not recorded."""
    if job is None:
        return tr("To tell waiting from transfer, open all ranks with an.load_cluster().")
    if job.unseen:
        sentence = tr("To tell waiting from transfer, the cluster needs {ranks} too.")
        return sentence.format(ranks=rank_ranges(job.unseen))
    return tr("Calls that could not be matched with another rank's are not split.")


def late_rank(job: JobKnowledge | None, ways: Collection[str | None], waiting_ns: float) -> str:
    """Say whom the collectives of these parallelisms wait for, given that time per step."""
    if job is None:
        return tr(
            "Record every rank and find the late one with an.load_cluster() or "
            "`asc-notebook cluster`."
        )
    waits = [wait for wait in job.waits if wait.parallelism in ways]
    if waits and sum(wait.step_ns for wait in waits) >= _LEAST_EXPLAINED * waiting_ns:
        return wait_words(job, waits[0])
    if job.unseen:
        sentence = tr(
            "No loaded rank explains the wait, so look at {ranks}, which the cluster lacks."
        )
        return sentence.format(ranks=rank_ranges(job.unseen))
    return tr("The cluster finds no single rank that comes late.")


def late_stage(job: JobKnowledge | None, way: str, waiting_ns: float) -> str:
    """Say which stage the collectives of this parallelism wait for, as far as its cluster knows."""
    if job is None:
        return tr("Compare the stages with an.load_cluster() or `asc-notebook cluster`.")
    waits = [wait for wait in job.waits if wait.parallelism == way]
    said = None
    if waits and waits[0].step_ns >= _LEAST_EXPLAINED * waiting_ns:
        said = wait_words(job, waits[0])
    if job.heaviest_stage is None:
        return said or tr("The cluster's pipeline() shows the stages side by side.")
    if job.heaviest_stage == job.stage:
        pace = tr("Yet its own stage, {stage}, computes longest, and so sets the job's pace.")
        return prose(said, pace.format(stage=job.stage), tr("Start with the cluster's advice()."))
    sentence = tr("Stage {stage} computes longest; see the cluster's advice().")
    return prose(said, sentence.format(stage=job.heaviest_stage))


def wait_words(job: JobKnowledge, wait: Wait) -> str:
    if wait.stage is None or wait.stage == job.stage:
        sentence = tr("It waits {time} per step for rank {rank}.")
    else:
        sentence = tr("It waits {time} per step for rank {rank}, of stage {stage}.")
    why = tr("That rank's delay comes from {activity}.").format(activity=wait.activity)
    said = sentence.format(time=format_ns(wait.step_ns), rank=wait.rank, stage=wait.stage)
    return prose(said, why if wait.activity else None)


def awaited_words(job: JobKnowledge | None) -> str | None:
    """Say so, if the others wait longer for this rank than it does for them."""
    if job is None or job.awaited_ns <= sum(wait.step_ns for wait in job.waits):
        return None
    sentence = tr("Other ranks wait for this one, up to {time} per step.")
    return sentence.format(time=format_ns(job.awaited_ns))
