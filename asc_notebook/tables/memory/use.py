"""What is known about memory: who holds each tensor, and the life of each block."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.tables.schema import INTEGER, OPTIONAL, TEXT, Column, Table

PARAMETERS, GRADIENTS, OPTIMIZER_STATE = "parameters", "gradients", "optimizer state"
ACTIVATIONS, OTHER = "activations", "other"
# What lies between a holder and the tensor, where that is not plain to see.
GRAPH, TRACEBACK = "autograd graph", "traceback"


class Form:
    """Values of `Holder.form`."""

    MODEL, VARIABLE, CONTAINER, HOOK = "model", "variable", "container", "hook"
    OPTIMIZER, GRADIENTS, OUTPUT, ERROR = "optimizer", "gradients", "output", "error"
    LIBRARY, NOBODY = "library", "nobody"
    # Where several hold one tensor, it is counted for the earliest of these.
    PRECEDENCE = (MODEL, GRADIENTS, CONTAINER, HOOK, VARIABLE, OPTIMIZER, OUTPUT, ERROR, LIBRARY)


class Holder(NamedTuple):
    name: str
    form: str
    # What to type to make it let go.
    release: str
    # The most entries that it takes, for a cache that says so.
    capacity: int | None = None
    # For one entry of a container, the container.
    outer: "Holder | None" = None


class Hold(NamedTuple):
    holder: Holder
    through: str | None = None


class AllocationSite(NamedTuple):
    file: str | None = None
    line: int | None = None
    module: str | None = None


@dataclass(slots=True)
class Block:
    """One storage. It never refers to the storage itself."""

    size_bytes: int
    shape: tuple[int, ...]
    dtype: str
    device: str
    kind: str = OTHER
    op: str | None = None
    site: AllocationSite = field(default_factory=AllocationSite)
    # The holder that it is counted for comes first.
    holds: tuple[Hold, ...] = ()
    start_ns: int | None = None
    end_ns: int | None = None
    # Counted from 1; a block from before the code has repeat 0.
    made_in: int = 0
    freed_in: int | None = None
    # Freed by the garbage collector, so some time after its last use.
    was_garbage: bool = False


class AllocatorState(NamedTuple):
    """None where the allocator does not say."""

    allocated: int | None = None
    reserved: int | None = None
    peak: int | None = None
    # Free, but inside segments that are partly in use.
    stranded: int | None = None

    @property
    def fragmentation(self) -> float | None:
        return (
            self.stranded / self.reserved if self.reserved and self.stranded is not None else None
        )


BLOCKS = Table(
    "blocks",
    "a block's life",
    (
        Column("size_bytes", INTEGER, "Size, never negative"),
        Column(
            "kind", TEXT, "`parameters`, `gradients`, `optimizer state`, `activations`, `other`"
        ),
        Column("op", TEXT, "Operator that allocated it"),
        Column("module", TEXT, "The `nn.Module` that this ran in"),
        Column("file", TEXT, "File or cell of the innermost line of your own code"),
        Column("line", OPTIONAL, "That line's number"),
        Column("shape", TEXT, "Shape of the tensor"),
        Column("dtype", TEXT, "Element type"),
        Column("holder", TEXT, "Who held it last, if it was there at the start or the end"),
        Column("start_ns", OPTIONAL, "Allocation; NA if it was there at the start"),
        Column("end_ns", OPTIONAL, "Release; NA if it was there at the end"),
    ),
)

LEAKS = Table(
    "leaks",
    "a line whose tensors pile up in one holder",
    (
        Column("file", TEXT, "File or cell of the line that allocates"),
        Column("line", OPTIONAL, "That line's number"),
        Column("bytes_per_repeat", INTEGER, "Growth"),
        Column("holder", TEXT, "Who keeps them"),
        Column("through", TEXT, "`autograd graph` or `traceback`, if either keeps some of them"),
        Column("shape", TEXT, "Shape of the largest"),
        Column("dtype", TEXT, "Its element type"),
        Column("kept_file", TEXT, "File or cell of the line that adds to the holder, if just one"),
        Column("kept_line", OPTIONAL, "That line's number"),
        Column("fix", TEXT, "What to change"),
    ),
)

HOLDERS = Table(
    "holders",
    "a holder of live tensors",
    (
        Column("holder", TEXT, "Its name"),
        Column("size_bytes", INTEGER, "Storages that are counted for it"),
        Column("storages", INTEGER, "How many they are"),
        Column("graph_bytes", INTEGER, "The part that it holds only through an autograd graph"),
        Column("shape", TEXT, "Shape of the largest"),
        Column("dtype", TEXT, "Its element type"),
        Column("file", TEXT, "File or cell that the largest came from, where known"),
        Column("line", OPTIONAL, "That line's number"),
        Column("also_held_by", TEXT, "Others that must let go too"),
        Column("free", TEXT, "What to type to free it"),
    ),
)


@dataclass(frozen=True, eq=False)
class MemoryUse:
    """Memory over a stretch of code, from a cell or from a capture."""

    info: dict[str, Any]
    blocks: pd.DataFrame
    # Of one component, with the columns of `Profile.memory`.
    curve: pd.DataFrame
    baseline_bytes: int | None
    peak_bytes: int | None
    # When the blocks alive are listed: the peak, or the moment at which memory ran out.
    peak_ns: int | None
    problems: pd.DataFrame
    sources: dict[str, str] = field(default_factory=dict)
    repeat_ends_ns: tuple[int, ...] = ()
    leaks: pd.DataFrame = field(default_factory=LEAKS.empty)
    # Holders of graphs that grow with every repeat, though no tensor memory does.
    growing_graphs: tuple[str, ...] = ()
    knows_holders: bool = False
    # Of what the code left behind.
    holders: pd.DataFrame = field(default_factory=HOLDERS.empty)
    # Where and how memory ran out, if it did.
    exhaustion: str | None = None
    # Allocated and freed again in blocks that `blocks` leaves out.
    unlisted_bytes: int = 0
    # Why the peak cannot be trusted.
    doubt: str | None = None


def shape_text(shape: tuple[int, ...]) -> str:
    return ",".join(map(str, shape))


def place_text(file: Any, line: Any) -> str:
    if pd.isna(file):
        return ""
    return file if pd.isna(line) else f"{file}:{line}"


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
    failure: tuple[int, str, AllocationSite] | None = None
