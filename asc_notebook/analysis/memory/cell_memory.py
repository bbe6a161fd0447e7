"""The memory of a cell: its curve, peak, leaks and what it left behind."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.analysis.memory.holders import holders_table
from asc_notebook.analysis.memory.leak_fixes import DETACH, keeping_line, leaks_table
from asc_notebook.analysis.memory.leaks import Growth, find_growth, keeps_rising, unexplained_growth
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import counted, format_bytes
from asc_notebook.tables.memory.use import (
    BLOCKS,
    Block,
    MemoryRun,
    MemoryUse,
    place_text,
    shape_text,
)
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.schema import MEMORY
from asc_notebook.tables.source_text import report_outdated

_COMPONENTS = {"npu": "PTA", "cuda": "CUDA", "cpu": "CPU"}
_NOTABLE_BYTES = 2**20
# Groups of texts by the name of their file or cell, in the order in which they are searched.
Texts = list[Mapping[str, str]]


def cell_memory(
    run: MemoryRun, info: dict[str, Any], problems: Problems, cells: Texts, *, is_whole: bool
) -> MemoryUse:
    """Analyse what the probe saw.

    `cells` holds the text of this cell, and then those of the earlier ones. `is_whole` says that
    the code ran to its end; otherwise no leak is looked for.
    """
    older = sum(block.size_bytes for block in run.blocks if not block.made_in)
    changes = np.vstack([[0, 0], run.changes])
    times, tensors = changes[:, 0], older + changes[:, 1]
    curve = pd.DataFrame(run.samples, columns=["time_ns", "allocated_bytes", "reserved_bytes"])
    if curve.empty:
        # The CPU's allocator reports nothing, so the sum of the tensors stands in.
        levels = np.append(tensors, tensors[-1])
        curve = pd.DataFrame({"time_ns": np.append(times, run.end_ns), "allocated_bytes": levels})
    _note_limits(run, problems)
    repeats, texts = len(run.repeat_ends_ns), [*cells[:1], run.sources, *cells[1:]]
    growths, graphs = [], []
    if is_whole and repeats > 1:
        growths = _leaks(run, texts, problems)
        graphs = _growing_graphs(run, growths, texts, problems)
    leaks = leaks_table(growths, texts)
    return MemoryUse(
        info=info,
        blocks=_blocks_table(run.blocks),
        curve=MEMORY.conform(curve.assign(component=_COMPONENTS[info["backend"]])),
        baseline_bytes=int(curve.allocated_bytes.iloc[0]),
        peak_bytes=max(int(curve.allocated_bytes.max()), run.allocator_peak or 0),
        peak_ns=run.exhaustion.time_ns if run.exhaustion else int(times[tensors.argmax()]),
        problems=problems.table(),
        sources=_sources(run, leaks, texts),
        repeat_ends_ns=run.repeat_ends_ns if is_whole else (),
        leaks=leaks,
        growing_graphs=tuple(graphs),
        knows_holders=True,
        holders=holders_table(b for b in run.blocks if b.made_in and b.freed_in is None),
        exhaustion=run.exhaustion,
        unlisted_bytes=run.unlisted_bytes,
    )


def _sources(run: MemoryRun, leaks: pd.DataFrame, texts: Texts) -> dict[str, str]:
    """The texts of the lines that allocate, and of those that add to a leaking holder."""
    named = set(leaks.kept_file.dropna())
    keeping = {file: cells[file] for cells in reversed(texts) for file in named if file in cells}
    return {**keeping, **run.sources}


def _blocks_table(blocks: list[Block]) -> pd.DataFrame:
    names = ("size_bytes", "kind", "op", "dtype", "start_ns", "end_ns")
    columns = {name: [getattr(block, name) for block in blocks] for name in names}
    columns["shape"] = [shape_text(block.shape) for block in blocks]
    columns["holder"] = [block.holder and block.holder.name for block in blocks]
    sites = pd.DataFrame([block.site for block in blocks], dtype=object)
    return BLOCKS.conform(pd.DataFrame(columns, dtype=object).join(sites))


def _note_limits(run: MemoryRun, problems: Problems) -> None:
    """Say what the probe did not measure, or could not place."""
    here = sum(block.size_bytes for block in run.blocks if block.made_in)
    for device, size in run.elsewhere.items():
        if size > here or (device != "cpu" and size >= _NOTABLE_BYTES):
            message = tr(
                "The code allocated {size} on {device}, which was not measured. Choose it with "
                "--device {device}."
            )
            problems.warning(message.format(size=format_bytes(size), device=device))
    # Scalars are left out: autograd makes one without an operator for the 2 in `x * 2`.
    if unseen := sum(b.size_bytes for b in run.blocks if b.made_in and b.op is None and b.shape):
        message = tr(
            "{size} was allocated outside PyTorch's operators or in another thread. It was found "
            "only at the end, so its line and its time are unknown."
        )
        problems.warning(message.format(size=format_bytes(unseen)))
    report_outdated(run.outdated, problems)
    if count := run.unlisted_count:
        message = tr_count(
            "{count:,} short-lived block counts in the curve and the totals, but is not listed.",
            "{count:,} short-lived blocks count in the curve and the totals, but are not listed.",
            count,
        )
        problems.info(message.format(count=count))


def _leaks(run: MemoryRun, texts: Texts, problems: Problems) -> list[Growth]:
    """The growths that are leaks. Those that are not, such as a bounded cache's, get a notice."""
    repeats, leaks = len(run.repeat_ends_ns), []
    # Only the code that ran is searched, since an old cell may have used the same name.
    is_carried = cache(lambda holder: keeping_line(holder, texts[:2]).file is not None)
    for growth in find_growth(run.blocks, repeats, is_carried):
        if (holder := growth.holder) and holder.capacity is not None:
            message = tr(
                "{holder} is still filling, but stops at {capacity:,} entries, so it is no leak."
            )
            problems.info(message.format(holder=holder.name, capacity=holder.capacity))
        else:
            leaks.append(growth)
    leaks = leaks or unexplained_growth(run)
    if leaks and repeats == 2:
        message = tr("Two repeats cannot tell a leak from a slow start. Use --repeat 5 or more.")
        problems.info(message)
    garbage = sum(block.size_bytes for block in run.blocks if block.was_garbage and block.made_in)
    if garbage >= _NOTABLE_BYTES * repeats:
        message = tr(
            "{size} per repeat is caught in reference cycles. It is no leak, but it stays "
            "allocated until Python's garbage collector runs."
        )
        problems.warning(message.format(size=format_bytes(garbage / repeats)))
    return leaks


def _growing_graphs(
    run: MemoryRun, leaks: list[Growth], texts: Texts, problems: Problems
) -> list[str]:
    """Warn of each holder whose autograd graph grows without leaking tensors, and name them.

    This happens because `backward()` frees the tensors that a graph saved, but not its nodes.
    """
    names, leaking = [], {holder for leak in leaks for holder in (leak.holder, *leak.sharers)}
    for holder, nodes in run.graphs.items():
        is_known = holder.capacity is not None or holder in leaking
        if not is_known and keeps_rising(np.cumsum([0, *nodes])):
            names.append(holder.name)
            place = place_text(*keeping_line(holder, texts)[:2])
            name = f"{holder.name} ({place})" if place else holder.name
            message = tr(
                "{holder} keeps the autograd graph of every repeat, {nodes} each. They hold no "
                "growing tensor memory here, but they do take host memory."
            )
            message = message.format(holder=name, nodes=counted(nodes[-1], "node", "nodes"))
            problems.warning(prose(message, DETACH))
    return names
