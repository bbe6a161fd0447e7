"""Reads a cluster's exported `.json` file, as a side of a comparison."""

from typing import Annotated, Any, Literal

import msgspec
import pandas as pd

from asc_notebook.tables.cluster import COLLECTIVES, PROBLEMS, STEPS, ClusterData
from asc_notebook.tables.digest import Doubt
from asc_notebook.tables.job_digest import JobDigest

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class _JobInfo(msgspec.Struct):
    backend: Literal["npu", "cuda", "cpu"]
    chips: list[str]


class _Step(msgspec.Struct):
    rank: _Count
    step: _Count
    stage: _Count | None
    duration_ns: _Count | None
    device_span_ns: _Count | None
    compute_ns: _Count | None
    exposed_communication_ns: _Count | None
    idle_ns: _Count | None
    kind: str | None = None
    tokens: _Count | None = None


class _Call(msgspec.Struct):
    collective: _Count
    rank: _Count
    step: _Count | None
    duration_ns: _Count | None
    waiting_ns: _Count | None
    transfer_ns: _Count | None
    ranks_seen: _Count
    complete: bool


class _Problem(Doubt):
    file: str | None
    rank: _Count | None


class _Tables(msgspec.Struct):
    """What a file without a `digest` holds, as one written by release 0.1.0."""

    info: _JobInfo
    ranks: Annotated[list[_Count], msgspec.Meta(min_length=1)]
    missing: list[_Count]
    steps: list[_Step]
    collectives: list[_Call]
    problems: list[_Problem]


def cluster_side(document: dict[str, Any]) -> JobDigest | ClusterData:
    """Return the digest, or else the tables that one can be made of. Raises a ValidationError."""
    if "digest" in document:
        return msgspec.convert(document["digest"], JobDigest, strict=False)
    tables = msgspec.convert(document, _Tables, strict=False)
    steps, collectives, problems = (
        table.conform(pd.DataFrame(msgspec.to_builtins(rows), dtype=object))
        if rows
        else table.empty()
        for table, rows in (
            (STEPS, tables.steps),
            (COLLECTIVES, tables.collectives),
            (PROBLEMS, tables.problems),
        )
    )
    timed = steps.groupby("rank").duration_ns.count()
    return ClusterData(
        backend=tables.info.backend,
        chips=tables.info.chips,
        ranks=tables.ranks,
        missing=tables.missing,
        stages_inferred=False,
        parallel_sizes={},
        # A rank in doubt keeps its steps, without their times.
        doubted=timed.index[timed == 0].tolist(),
        steps=steps,
        collectives=collectives,
        problems=problems,
    )
