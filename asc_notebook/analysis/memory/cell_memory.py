"""The memory of a cell: its curve, peak, leaks and what it left behind."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.analysis.memory.holders import holders_table
from asc_notebook.analysis.memory.leak_fixes import DETACH, keeping_line, leaks_table
from asc_notebook.analysis.memory.leaks import Growth, find_growth, keeps_rising, unexplained_growth
from asc_notebook.common.messages import tr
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
Texts = list[Mapping[str, str]]


def cell_memory(
    run: MemoryRun, info: dict[str, Any], problems: Problems, cells: Texts, *, is_whole: bool
) -> MemoryUse:
    """`cells` holds the text of this cell, and then that of the earlier ones."""
    older = sum(block.size_bytes for block in run.blocks if not block.made_in)
    changes = np.vstack([[0, 0], run.changes])
    times, tensors = changes[:, 0], older + changes[:, 1]
    curve: dict[str, Any] = {
        "time_ns": np.append(times, run.end_ns),
        "allocated_bytes": np.append(tensors, tensors[-1]),
    }
    if len(run.samples):
        curve = dict(
            zip(("time_ns", "allocated_bytes", "reserved_bytes"), run.samples.T, strict=True)
        )
    allocated = curve["allocated_bytes"]
    peak_ns = int(times[tensors.argmax()])
    if run.request is not None:
        peak_ns = run.failure[0] if run.failure else run.end_ns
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
        curve=MEMORY.conform(pd.DataFrame(curve).assign(component=_COMPONENTS[info["backend"]])),
        baseline_bytes=int(allocated[0]),
        peak_bytes=max(int(allocated.max()), run.allocator_peak or 0),
        peak_ns=peak_ns,
        problems=problems.table(),
        sources=_sources(run, leaks, texts),
        repeat_ends_ns=run.repeat_ends_ns if is_whole else (),
        leaks=leaks,
        growing_graphs=tuple(graphs),
        knows_holders=True,
        holders=holders_table(b for b in run.blocks if b.made_in and b.freed_in is None),
        exhaustion=None if run.request is None else _exhaustion(run),
        unlisted_bytes=run.unlisted[1],
    )


def _sources(run: MemoryRun, leaks: pd.DataFrame, texts: Texts) -> dict[str, str]:
    named = set(leaks.kept_file.dropna())
    keeping = {file: cells[file] for cells in reversed(texts) for file in named if file in cells}
    return {**keeping, **run.sources}


def _blocks_table(blocks: list[Block]) -> pd.DataFrame:
    rows = [
        (
            *(block.size_bytes, block.kind, block.op, block.site.module, *block.site[:2]),
            *(shape_text(block.shape), block.dtype),
            *(block.holds[0].holder.name if block.holds else None, block.start_ns, block.end_ns),
        )
        for block in blocks
    ]
    return BLOCKS.conform(pd.DataFrame(rows, columns=BLOCKS.column_names, dtype=object))


def _exhaustion(run: MemoryRun) -> str:
    text = tr("Out of memory")
    if run.failure:
        _, op, site = run.failure
        text += f" in {op}" + (f" at {place_text(site.file, site.line)}" if site.file else "")
    if run.request:
        size, unit = run.request.split()
        text += tr(", asking for {value}").format(
            value=format_bytes(float(size)) if unit == "bytes" else run.request
        )
    return text


def _note_limits(run: MemoryRun, problems: Problems) -> None:
    here = sum(block.size_bytes for block in run.blocks if block.made_in)
    for device, size in run.elsewhere.items():
        if size > here or (device != "cpu" and size >= _NOTABLE_BYTES):
            problems.warning(
                tr(
                    "The code allocated {size} on {device}, which was not measured. Choose it with "
                    "--device {device}."
                ).format(size=format_bytes(size), device=device)
            )
    # Autograd wraps the plain numbers that it saves, as in `x * 2`, without an operator.
    if unseen := sum(b.size_bytes for b in run.blocks if b.made_in and b.op is None and b.shape):
        problems.warning(
            tr(
                "{size} was allocated outside PyTorch's operators or in another thread. It was "
                "found only at the end, so its line and its time are unknown."
            ).format(size=format_bytes(unseen))
        )
    report_outdated(run.outdated, problems)
    if run.unlisted[0]:
        problems.info(
            tr("{blocks} count in the curve and the totals, but are not listed.").format(
                blocks=counted(run.unlisted[0], "short-lived block", "short-lived blocks")
            )
        )


def _leaks(run: MemoryRun, texts: Texts, problems: Problems) -> list[Growth]:
    repeats, leaks = len(run.repeat_ends_ns), []
    # Only by the code that ran: an old cell may have used the same name.
    is_carried = cache(lambda holder: keeping_line(holder, texts[:2]).file is not None)
    for growth in find_growth(run.blocks, repeats, is_carried):
        if growth.holder and growth.holder.capacity is not None:
            problems.info(
                tr(
                    "{name} is still filling, but stops at {capacity:,} entries, so it is no leak."
                ).format(name=growth.holder.name, capacity=growth.holder.capacity)
            )
        else:
            leaks.append(growth)
    leaks = leaks or unexplained_growth(run)
    if leaks and repeats == 2:
        problems.info(
            tr("Two repeats cannot tell a leak from a slow start. Use --repeat 5 or more.")
        )
    garbage = sum(block.size_bytes for block in run.blocks if block.was_garbage and block.made_in)
    if garbage >= _NOTABLE_BYTES * repeats:
        problems.warning(
            tr(
                "{size} per repeat is caught in reference cycles. It is no leak, but it stays "
                "allocated until Python's garbage collector runs."
            ).format(size=format_bytes(garbage / repeats))
        )
    return leaks


def _growing_graphs(
    run: MemoryRun, leaks: list[Growth], texts: Texts, problems: Problems
) -> list[str]:
    """`backward()` frees what a graph saved, but not its nodes."""
    names, leaking = [], {holder for leak in leaks for holder in (leak.holder, *leak.sharers)}
    for holder, nodes in run.graphs.items():
        is_known = holder.capacity is not None or holder in leaking
        if not is_known and keeps_rising(np.cumsum([0, *nodes])):
            names.append(holder.name)
            place = place_text(*keeping_line(holder, texts)[:2])
            problems.warning(
                tr(
                    "{name}{value} keeps the autograd graph of every repeat, {nodes} each. They "
                    "hold no growing tensor memory here, but they do take host memory. {detach}"
                ).format(
                    name=holder.name,
                    value=f" ({place})" if place else "",
                    nodes=counted(nodes[-1], "node", "nodes"),
                    detach=DETACH,
                )
            )
    return names
