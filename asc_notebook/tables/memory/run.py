"""What was seen of memory while some code ran, before any analysis."""

from dataclasses import dataclass

from asc_notebook.algorithms.forest import Integers
from asc_notebook.tables.memory.use import Block, Holder, Site


@dataclass
class MemoryRun:
    blocks: list[Block]
    # Rows of a time, and the bytes in tensors then less those at the start.
    changes: Integers
    # Rows of a time, allocated and reserved, from an allocator that reports them.
    samples: Integers
    allocator_peak: int | None
    end_ns: int
    # Of the repeats that ran to their end.
    repeat_ends_ns: tuple[int, ...]
    # For each holder of an autograd graph, how many of its nodes each repeat made.
    graphs: dict[Holder, list[int]]
    # Bytes allocated on devices that were not measured.
    elsewhere: dict[str, int]
    # The number and size of short-lived blocks that are left out of `blocks`.
    unlisted: tuple[int, int]
    sources: dict[str, str]
    # The files whose text is no longer that of the code that ran.
    outdated: list[str]
    # If memory ran out: the size asked for, in the error's words.
    request: str | None = None
    # And if that was in an operator: when, in which, and where.
    failure: tuple[int, str, Site] | None = None
