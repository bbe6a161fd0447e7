"""What was alive at the peak, what was left at the end, and how long blocks lived."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.memory.row_names import (
    BEYOND_TENSORS,
    ITS_OLDER,
    OLDER,
    OUTSIDE,
    UNKNOWN,
    UNLISTED,
)
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import tr
from asc_notebook.tables.memory.use import MemoryUse
from asc_notebook.tables.schema import TEXT

GROUPINGS = ("line", "kind", "module", "op")


def at_peak(memory: MemoryUse, by: str) -> pd.DataFrame:
    """The blocks alive at the peak, or when memory ran out, in groups and largest first.

    The rows add up to the allocator's figure, so extra rows stand for what no block explains.
    """
    if by not in GROUPINGS:
        message = tr("by must be one of {groupings}, not {by!r}.")
        raise refusal(ValueError(message.format(groupings=", ".join(GROUPINGS), by=by)))
    blocks, moment = counted_blocks(memory), memory.peak_ns
    if moment is None:
        return _shares(_grouped(memory, blocks[:0], by))
    has_begun, has_ended = blocks.start_ns <= moment, blocks.end_ns <= moment
    table = _grouped(memory, blocks[has_begun.fillna(True) & ~has_ended.fillna(False)], by)
    sizes = unexplained(memory, np.array([allocated_then(memory) - table.size_bytes.sum()]))
    if rest := [(name, size) for name, (size,) in sizes.items() if size]:
        rows = pd.DataFrame(rest, columns=["name", "size_bytes"]).astype({"name": TEXT})
        table = pd.concat([table, rows]) if len(table) else rows.reindex(columns=table.columns)
    return _shares(table)


def counted_blocks(memory: MemoryUse) -> pd.DataFrame:
    """A capture lists an older block only if it is freed, so the remainder stands for them all."""
    blocks = memory.blocks
    return blocks if _lists_older_blocks(memory) else blocks[blocks.start_ns.notna()]


def _lists_older_blocks(memory: MemoryUse) -> bool:
    return memory.knows_holders or bool(memory.info.get("lists_older_blocks"))


def unexplained(memory: MemoryUse, rest: Integers) -> dict[str, Integers]:
    """Name the parts of `rest`, which is what the allocator holds beyond the counted blocks."""
    rest = rest.clip(min=0).astype("int64")
    if _lists_older_blocks(memory):
        return {BEYOND_TENSORS if memory.knows_holders else UNLISTED: rest}
    older = rest.clip(max=memory.baseline_bytes or 0)
    return {OLDER: older, UNLISTED: rest - older}


def allocated_then(memory: MemoryUse) -> int:
    """The bytes allocated at the moment that `at_peak` describes."""
    if memory.exhaustion is None:
        return memory.peak_bytes or 0
    earlier = memory.curve.allocated_bytes[memory.curve.time_ns <= memory.peak_ns]
    return int(earlier.iloc[-1])


def lifetimes(memory: MemoryUse) -> pd.DataFrame:
    """For each line: how much it allocated, how long that lived, and how much of it is left."""
    made = memory.blocks[memory.blocks.start_ns.notna()]
    life_us = (made.end_ns - made.start_ns).astype("float64") / 1000
    left = made.size_bytes.where(made.end_ns.isna(), 0)
    names = group_names(memory, made, "line")
    groups = made.assign(name=names, life_us=life_us, left=left).groupby("name")
    table = groups.agg(
        blocks=("size_bytes", "size"),
        size_bytes=("size_bytes", "sum"),
        left_bytes=("left", "sum"),
        median_life_us=("life_us", "median"),
        longest_life_us=("life_us", "max"),
    )
    return table.sort_values("size_bytes", ascending=False, kind="stable").reset_index()


def totals(memory: MemoryUse) -> dict[str, int]:
    """The bytes `allocated`, the part of them that is `left`, and the older bytes `freed`.

    The older ones stand apart, so that no figure is negative. Empty if no blocks were recorded.
    """
    if memory.blocks.empty and not memory.knows_holders:
        return {}
    size = memory.blocks.size_bytes
    is_new, is_freed = memory.blocks.start_ns.notna(), memory.blocks.end_ns.notna()
    left, freed = int(size[is_new & ~is_freed].sum()), int(size[~is_new & is_freed].sum())
    if not memory.knows_holders and memory.baseline_bytes is not None:
        # torch_npu's table omits most older blocks, but their release shows in the curve.
        unexplained = memory.baseline_bytes + left - int(memory.curve.allocated_bytes.iloc[-1])
        freed = min(max(freed, unexplained), memory.baseline_bytes)
    allocated = int(size[is_new].sum()) + memory.unlisted_bytes
    return {"allocated": allocated, "left": left, "freed": freed}


def group_names(memory: MemoryUse, blocks: pd.DataFrame, by: str) -> pd.Series:
    """The name of each block's group. A block without a line goes by its operator."""
    if by == "kind":
        return blocks.kind
    is_older = blocks.start_ns.isna()
    if by != "line":
        unknown = UNKNOWN
        if by == "module" and memory.knows_holders:
            # The probe sees every module, so an operator that has none ran outside them all.
            outside = {kind: OUTSIDE.format(kind=kind) for kind in blocks.kind.dropna().unique()}
            unknown = blocks.kind.map(outside).astype(TEXT).where(blocks.op.notna(), UNKNOWN)
        return blocks[by].fillna(unknown).mask(is_older & blocks[by].isna(), OLDER)
    lines = blocks.file + ":" + blocks.line.astype("string").astype(TEXT)
    older = (blocks.holder + ITS_OLDER).fillna(OLDER)
    return lines.fillna(blocks.op).fillna(UNKNOWN).mask(is_older & lines.isna(), older)


def _grouped(memory: MemoryUse, blocks: pd.DataFrame, by: str) -> pd.DataFrame:
    """The size and count of each group. A row for a line also describes its largest block."""
    blocks = blocks.assign(name=group_names(memory, blocks, by))
    sums = blocks.groupby("name").size_bytes.agg(size_bytes="sum", blocks="size")
    largest = blocks.sort_values("size_bytes", ascending=False, kind="stable")
    details = ["file", "line", "kind", "op", "shape", "dtype"] if by == "line" else []
    return sums.join(largest.drop_duplicates("name").set_index("name")[details]).reset_index()


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values("size_bytes", ascending=False, kind="stable", ignore_index=True)
    table = table.astype({"size_bytes": "int64", "blocks": "Int64"})
    table.insert(2, "share", table.size_bytes / max(1, table.size_bytes.sum()))
    return table
