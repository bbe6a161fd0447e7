"""What a rank that was opened from a cluster knows of its job. It is kept in `info["cluster"]`."""

from typing import Any

import msgspec
import pandas as pd

# These columns of `collectives` may be known only once the ranks' calls have been matched.
MATCHED_COLUMNS = ("group", "parallelism", "transfer_ns", "waiting_ns")


class Wait(msgspec.Struct, frozen=True):
    """The time per step between this rank's arrival and another's, in one parallelism."""

    parallelism: str | None
    # The rank that came last, and its pipeline stage.
    rank: int
    stage: int | None
    step_ns: int
    # What it mostly did in that time, in words.
    activity: str | None = None


class JobKnowledge(msgspec.Struct, frozen=True):
    rank: int
    # Its pipeline stage, and the one that computes longest. None stands for unknown or none.
    stage: int | None
    heaviest_stage: int | None = None
    stages_inferred: bool = False
    # The size of each parallel dimension that is known, such as `pipeline`.
    sizes: dict[str, int] = {}
    # The ranks that were not loaded, or whose times are in doubt.
    unseen: list[int] = []
    # This rank's waits for loaded ranks, the longest first.
    waits: list[Wait] = []
    # How long per step the others wait for this rank.
    awaited_ns: int = 0
    # The framework that other ranks' captures show, and whether they train.
    trainer: str | None = None
    trains: bool | None = None


def knowledge_in(info: dict[str, Any]) -> JobKnowledge | None:
    return msgspec.convert(info.get("cluster"), JobKnowledge | None)


def with_matched(calls: pd.DataFrame, matched: pd.DataFrame) -> pd.DataFrame:
    """Give the calls what is known of those in `matched` that have the same name and start."""

    def keys(table: pd.DataFrame) -> pd.DataFrame:
        own = table[["name", "start_ns"]].astype({"name": object, "start_ns": "Int64"})
        return own.assign(turn=own.groupby(list(own), dropna=False).cumcount())

    if calls.empty or matched.empty:
        return calls
    found = keys(matched).join(matched[list(MATCHED_COLUMNS)])
    found = keys(calls).merge(found, how="left").set_axis(calls.index)
    return calls.assign(**{name: found[name].fillna(calls[name]) for name in MATCHED_COLUMNS})
