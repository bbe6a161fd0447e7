"""A pipeline's micro-batches, and the time that each of its stages waits for the others."""

from itertools import groupby

import numpy as np
import pandas as pd

from asc_notebook.algorithms.intervals import TimeSet
from asc_notebook.analysis.cluster import compared_calls, compared_steps
from asc_notebook.tables.cluster import ClusterData

# Megatron's groups that have ranks of several stages, besides the pipeline's own.
ACROSS_STAGES = ("embd", "pos_embd", "mp")


def stages_of(data: ClusterData) -> pd.Series:
    """The stage of each rank that has one."""
    return data.steps.groupby("rank").stage.first().dropna().astype("int64")


def pipeline_depth(data: ClusterData) -> int:
    """The number of stages, loaded or not."""
    return int(max([data.parallel_sizes.get("pipeline", 1), *(stages_of(data) + 1)]))


def pipeline_figures(data: ClusterData) -> pd.DataFrame:
    """Each rank's `micro_batches` and `bubble_ns` per step. It is empty without a pipeline.

    The bubble is the time in which a rank computes nothing and waits for another stage: in sends
    and receives, and in any other collective that a rank of another stage is the last to reach.
    """
    ranks = pd.Index(data.ranks if pipeline_depth(data) > 1 else [], dtype="int64", name="rank")
    table = pd.DataFrame({"micro_batches": np.nan, "bubble_ns": np.nan}, index=ranks)
    if len(ranks):
        # Every stage runs the same micro-batches, so those that were counted speak for all.
        per_step = numbered_passes(data).groupby(["rank", "step"]).micro_batch.max().dropna() + 1
        table["micro_batches"] = per_step.mode().max() if len(per_step) else np.nan
        table["bubble_ns"] = _bubbles(data)
    return table.astype({"micro_batches": "Int64", "bubble_ns": "float64"})


def numbered_passes(data: ClusterData) -> pd.DataFrame:
    """The passes of the compared steps, with their `stage` and, where it is known, micro-batch."""
    table = data.passes[data.passes.step.isin(compared_steps(data.steps).step)]
    table = table.assign(stage=table["rank"].map(stages_of(data)).astype("Int64"))
    runs = table.groupby(["rank", "step", "phase"])
    turn, count = runs.cumcount(), runs.start_ns.transform("size")
    last_stage = pipeline_depth(data) - 1
    for _, rows in table[table.micro_batch.isna()].groupby("step"):
        if order := _order_of_micro_batches(rows, last_stage):
            fitting = rows.index[count[rows.index] == len(order)]
            table.loc[fitting, "micro_batch"] = np.array(order)[turn[fitting]]
    return table


def _order_of_micro_batches(rows: pd.DataFrame, last_stage: int) -> list[int]:
    """The micro-batch of each pass in one direction, given all ranks' passes of a step.

    With an interleaved schedule, a rank holds several parts of the model and runs a few
    micro-batches through each in turn. Only one part has the loss, and one the embedding.
    """
    orders = []
    for stage, mark in ((last_stage, "has_loss"), (0, "has_embedding")):
        own = rows[rows.stage.isin([stage])]
        own = own[own["rank"] == own["rank"].min()]
        is_forward = (own.phase == "forward").to_numpy(bool)
        # Passes that do not pair up were cut wrongly, or are only a part of their step.
        if 2 * is_forward.sum() != len(own) and not is_forward.all():
            continue
        marks = own[mark][is_forward].tolist()
        # A last stage that runs each backward pass straight after its forward one holds one part.
        if stage == last_stage and (is_forward[1:] != is_forward[:-1]).all() and len(own) > 1:
            marks = [True] * len(marks)
        rounds = [len(list(run)) for is_marked, run in groupby(marks) if is_marked]
        if rounds and len(marks) % sum(rounds) == 0:
            parts, firsts = len(marks) // sum(rounds), np.cumsum([0, *rounds]).tolist()
            each = (list(range(first, first + n)) for first, n in zip(firsts, rounds, strict=False))
            orders.append([number for numbers in each for number in numbers * parts])
    return min(orders, key=max, default=[])


def _bubbles(data: ClusterData) -> pd.Series:
    calls, stages = compared_calls(data), stages_of(data)
    is_own = calls.parallelism.isin(["pp"]).to_numpy(bool)
    times = calls[["duration_ns", "waiting_ns", "exposed_ns", "lead_ns"]].astype("float64")
    late_stage, own_stage = (
        calls[who].map(stages).astype("float64") for who in ("last_rank", "rank")
    )
    is_for_stage = (late_stage - own_stage).abs() > 0
    is_alone = calls.parallelism.isin(ACROSS_STAGES) & (calls.ranks_seen == 1)
    waits = times.lead_ns.where(is_for_stage, times.waiting_ns.where(is_alone)).mask(is_own)
    elsewhere = waits.clip(upper=times.exposed_ns).groupby(calls["rank"]).sum()
    # Gloo's sends end when they are waited for, so no transfer can be told from them.
    waiting_ns = times.duration_ns if data.backend == "cpu" else times.waiting_ns
    waiting_ns = waiting_ns.fillna(times.duration_ns)
    exposed = waiting_ns.clip(upper=times.exposed_ns).where(times.exposed_ns.notna())[is_own]
    by_rank = exposed.groupby(calls["rank"][is_own])
    own = by_rank.sum().where(by_rank.count() == by_rank.size())
    # An early receive stays open during passes, whose own pauses are no part of the bubble.
    passes = dict(iter(data.passes.groupby("rank")))
    spans = calls[["start_ns"]].assign(duration_ns=waiting_ns.astype("Int64"), is_own=is_own)
    for rank, rows in spans.groupby(calls["rank"]):
        if rank in passes and rows.is_own.any() and rows.start_ns.notna().all():
            open_ = TimeSet.of(rows[rows.is_own]) - TimeSet.of(passes[rank])
            if data.backend == "cpu":
                open_ -= TimeSet.of(rows[~rows.is_own])
            own[rank] = np.fmin(open_.total_ns, own[rank] if data.backend != "cpu" else np.nan)
    return (own + elsewhere) / calls.steps.groupby(calls["rank"]).first()
