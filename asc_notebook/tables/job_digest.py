"""What a comparison needs of a job of many ranks. A cluster's `.json` file holds it as `digest`."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from asc_notebook.common.messages import tr
from asc_notebook.tables.digest import Amount, Breakdown, Doubt, Finite, Origin, RankStep, Steps


class Rows(Struct):
    """What one rank ran in its mean step of one kind."""

    breakdown: Breakdown
    counters: dict[str, Finite]


class RankDigest(Struct):
    """What a worker keeps of one rank for a later comparison."""

    info: Origin
    peak_allocated_bytes: Amount | None
    updates_weights: bool | None
    kinds: dict[str, Rows]
    # The steps of the kinds that a cluster's own tables leave out, as records.
    other_steps: list[dict[str, Any]]
    # Where the steps were inferred: the record of the whole run as one step.
    whole: list[dict[str, Any]]


class Pacer(Struct):
    """The rank of a pipeline stage that waits least, and so sets that stage's pace."""

    rank: int
    # None where the capture or the exported file has no kernels or operators.
    rows: Rows | None = None
    updates_weights: bool | None = None


class JobSteps(Struct):
    """A job's steps of one kind."""

    # One time per step, for the whole job.
    steps: Steps
    ranks: list[RankStep]
    pacers: list[Pacer]

    def __post_init__(self) -> None:
        if not {pacer.rank for pacer in self.pacers} <= {rank.rank for rank in self.ranks}:
            raise ValueError(tr("It names a rank that it has no figures for"))


class JobDigest(Struct):
    info: Origin
    problems: list[Doubt]
    # The ranks that the job is known to have had, with those that were not loaded.
    size: Annotated[int, Meta(ge=1)]
    # The size of each recorded parallel dimension.
    layout: dict[str, int]
    # The ranks whose times are in doubt.
    doubted: list[int]
    # The highest peak of any rank.
    peak_allocated_bytes: Amount | None
    all_steps: JobSteps
    # The main kind of step, if it is known, and where there are several, each by itself.
    kind: str | None = None
    kinds: dict[str, JobSteps] = {}
    # Where the steps were inferred: the run as the one step that 0.1.0 made of it.
    whole: JobSteps | None = None
