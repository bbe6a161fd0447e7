"""A window of the stacked memory curve, as the extension's timeline/memory folder reads it.

A layer is the blocks that are listed plus a sum of those that are not. So the browser's list of
any moment adds up, however few blocks there was room for.
"""

from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.memory.stack import MemoryStack
from asc_notebook.common.messages import clipped, clipped_within
from asc_notebook.tables.memory.use import place_text
from asc_notebook.tables.source_text import code_at
from asc_notebook.views.core.row_words import memory_name, shown_name
from asc_notebook.views.core.wording import tensor_text
from asc_notebook.views.memory.layers import LONGEST_NAME

ALLOCATED, RESERVED = 0, 1
_LONGEST_CODE = 120
Tables = dict[str, dict[str, Any]]


def window_tables(
    stack: MemoryStack, zero_ns: int, window: tuple[int, int], bins: int, most_blocks: int
) -> Tables:
    """`levels` has a row for each point of the allocated curve."""
    time, allocated = stack.moments(*window, bins)
    curves = [(time, allocated), reserved_points(stack, *window, bins)]
    table = {
        "curve": np.repeat([ALLOCATED, RESERVED], [len(x) for x, _ in curves]),
        "x": np.concatenate([x - zero_ns for x, _ in curves]),
        "y": np.concatenate([y for _, y in curves]),
    }
    return {"curves": table, **_contents(stack, zero_ns, time, allocated, most_blocks)}


def moment_tables(stack: MemoryStack, zero_ns: int, time_ns: int, most_blocks: int) -> Tables:
    """The same for the last sample up to a time."""
    samples = stack.allocated
    at = [max(0, int(samples.time.searchsorted(time_ns, "right")) - 1)]
    time, allocated = samples.time[at], samples.value[at].astype("int64")
    table = {"curve": [ALLOCATED], "x": time - zero_ns, "y": allocated}
    return {"curves": table, **_contents(stack, zero_ns, time, allocated, most_blocks)}


def reserved_points(stack: MemoryStack, start: int, end: int, bins: int) -> tuple[Any, Any]:
    time, value = stack.reserved.points(start, end, bins)
    if len(time) and time[-1] < end:
        return np.append(time, end), np.append(value, value[-1])
    return time, value


def _contents(
    stack: MemoryStack, zero_ns: int, time: Integers, allocated: Integers, most_blocks: int
) -> Tables:
    lives = stack.lives(time)
    is_listed = lives.weightiest(most_blocks)
    rows = lives.rows[is_listed]
    blocks = _block_table(stack, rows, zero_ns)
    levels = {"unlisted": lives.counts(~is_listed)}
    levels |= {f"rest {at}": size for at, size in enumerate(lives.unexplained(allocated).values())}
    for number, layers in enumerate(stack.groupings.values()):
        blocks[f"layer {number}"] = layers.of_block[rows]
        sums = enumerate(lives.sums(layers, ~is_listed))
        levels |= {f"layer {number} {at}": size for at, size in sums if size.any()}
    return {"levels": levels, "blocks": blocks}


def _block_table(stack: MemoryStack, rows: Integers, zero_ns: int) -> dict[str, Any]:
    """A block that is older than the curve has no `start`, and one that outlives it no `end`."""
    blocks, sources = stack.blocks.iloc[rows], stack.memory.sources
    sites = list(zip(blocks.file, blocks.line, strict=True))
    code = {
        (file, line): clipped(code_at(sources, file, line), _LONGEST_CODE)
        for file, line in set(sites)
        if pd.notna(file) and pd.notna(line)
    }
    texts = {
        "place": [place_text(*site) for site in sites],
        "code": [code.get(site, "") for site in sites],
        "tensor": list(map(tensor_text, blocks["shape"], blocks["dtype"].fillna(""))),
        "kind": [memory_name("kind", kind) for kind in blocks.kind.fillna("")],
        **{name: blocks[name].fillna("").tolist() for name in ("module", "op")},
        "holder": list(map(shown_name, blocks.holder.fillna(""))),
    }
    return {
        "size": blocks.size_bytes,
        "start": blocks.start_ns - zero_ns,
        "end": blocks.end_ns.mask(blocks.end_ns.notna(), stack.end[rows]) - zero_ns,
        **{
            name: [clipped_within(text, LONGEST_NAME) for text in column]
            for name, column in texts.items()
            if any(column)
        },
    }
