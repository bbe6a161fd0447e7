"""Synthetic kernel tables of a pipeline, whose passes start as early as their order allows."""

import json
from concurrent.futures import ThreadPoolExecutor

import asc_notebook as an
from tests.support.captures import OUTPUT
from tests.support.synthetic.language_model import LanguageModel

PASS_US = {"F": 1000, "B": 2000}
# Each pass gives up this much of its time to the send or receive before it.
HANDOVER_US = 1
_TOKENS = 64


def _starts(orders):
    """When each pass starts. `F21` is micro-batch 2 going forward through the model's part 1."""
    last = max(int(name[2]) for order in orders for name in order)
    starts, left, free = {}, [list(order) for order in orders], [0] * len(orders)
    while any(left):
        for rank, order in enumerate(left):
            if not order:
                continue
            way, batch, part = order[0][0], order[0][1], int(order[0][2])
            needed = f"B{batch}{part + 1}" if part < last else f"F{batch}{part}"
            needed = needed if way == "B" else f"F{batch}{part - 1}" if part else None
            if needed is None or needed in starts:
                ready = starts[needed] + PASS_US[needed[0]] if needed else 0
                starts[order[0]] = max(ready, free[rank])
                free[rank] = starts[order.pop(0)] + PASS_US[way]
    return starts, last, max(free)


def _stage(order, starts, last, end, recomputes):
    model, free = LanguageModel(), 0
    for turn, name in enumerate(order):
        begin = starts[name] + HANDOVER_US
        if starts[name]:
            model.now = free
            model.kernel(
                f"hcom_batchSendRecv__1_{name[2]}{turn:02}_1", us=begin - free, core="HCCL"
            )
        first, ends = len(model.rows), (name[2] == "0", int(name[2]) == last)
        if name[0] == "F":
            model.forward(_TOKENS, *ends)
        else:
            model.backward(_TOKENS, *ends, recomputes)
        free = starts[name] + PASS_US[name[0]]
        each = (free - begin) / (len(model.rows) - first)
        for at, row in enumerate(model.rows[first:]):
            row["Start Time(us)"], row["Duration(us)"] = round(begin + at * each, 3), int(each)
    model.now = free
    model.kernel("hcom_allReduce__2_0_1", us=end + 100 - free, core="HCCL")
    model.update()
    return model


def pipeline_job(folder, *schedule, recomputes=False, recorded=True, ahead_us=(), without=()):
    """Load one step of a job with a rank for each line of the schedule, such as `F00 B00`."""
    orders = [line.split() for line in schedule]
    timing = _starts(orders)
    for rank, order in enumerate(orders):
        if rank in without:
            continue
        model, capture = _stage(order, *timing, recomputes), folder / f"rank{rank}_ascend_pt"
        for row in model.rows:
            row["Start Time(us)"] += 10**7 + (ahead_us[rank] if ahead_us else 0)
        model.write(capture / OUTPUT)
        (capture / f"profiler_info_{rank}.json").write_text(json.dumps({"rank_id": rank}))
        if recorded:
            group = {"group_name": "pp", "global_ranks": list(range(len(orders)))}
            metadata = {"parallel_group_info": {"group_name_7": group}}
            (capture / "profiler_metadata.json").write_text(json.dumps(metadata))
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(folder, executor)
