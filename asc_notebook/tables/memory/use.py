"""What is known about memory: who holds each tensor, and the life of each block."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.tables.memory.failure import Failure
from asc_notebook.tables.memory.usage import CellUsage, Usage
from asc_notebook.tables.schema import INTEGER, OPTIONAL, TEXT, Column, Table

# The values of `Block.kind`.
PARAMETERS, GRADIENTS, OPTIMIZER_STATE = "parameters", "gradients", "optimizer state"
ACTIVATIONS, OTHER = "activations", "other"
# The values of `Hold.through`: what hides between a holder and the tensor that it keeps alive.
GRAPH, TRACEBACK = "autograd graph", "traceback"
# What a table calls the holder of a block that Python does not know of.
CPP_CODE = "C++ code"


class Form:
    """The values of `Holder.form`, which say what sort of thing holds a tensor."""

    MODEL, VARIABLE, CONTAINER, HOOK = "model", "variable", "container", "hook"
    OPTIMIZER, GRADIENTS, OUTPUT, ERROR = "optimizer", "gradients", "output", "error"
    LIBRARY, NOBODY = "library", "nobody"
    # A tensor with several holders is counted for the one whose form comes first here.
    PRECEDENCE = (MODEL, GRADIENTS, CONTAINER, HOOK, VARIABLE, OPTIMIZER, OUTPUT, ERROR, LIBRARY)


class Holder(NamedTuple):
    """Something that keeps tensors alive, under the name by which the user knows it."""

    name: str
    form: str
    # The statement that makes it let go of its tensors. Empty if none is safe.
    release: str
    # The most entries that it takes, if it is a bounded deque or cache.
    capacity: int | None = None
    # The container that it is an entry of.
    outer: "Holder | None" = None
    # Whether the name is words for people, and not Python that the user's code may contain.
    is_label: bool = False


class Hold(NamedTuple):
    """One holder of a block. `through` is None if it refers to the tensor directly."""

    holder: Holder
    through: str | None = None


class AllocationSite(NamedTuple):
    """A line of the user's code, and the `nn.Module` that was running."""

    file: str | None = None
    line: int | None = None
    module: str | None = None


class Exhaustion(NamedTuple):
    """The moment at which memory ran out."""

    time_ns: int
    # The operator that failed, and where it was called. Unknown if the error came from elsewhere.
    op: str | None
    site: AllocationSite
    # The size that was asked for, such as `2.00 GiB`, if the error says.
    request: str | None


@dataclass(slots=True)
class Block:
    """The life of one storage. It has no reference to the storage, so it keeps nothing alive."""

    size_bytes: int
    shape: tuple[int, ...]
    dtype: str
    device: str
    kind: str = OTHER
    op: str | None = None
    site: AllocationSite = field(default_factory=AllocationSite)
    # The block is counted for the first of these.
    holds: tuple[Hold, ...] = ()
    start_ns: int | None = None
    end_ns: int | None = None
    # The repeats, counted from 1, that made and freed the block. 0 means before the code ran.
    made_in: int = 0
    freed_in: int | None = None
    # Whether the garbage collector freed it, which happens some time after its last use.
    was_garbage: bool = False
    usage: Usage | None = None

    @property
    def holder(self) -> Holder | None:
        return self.holds[0].holder if self.holds else None


class AllocatorState(NamedTuple):
    """An allocator's figures in bytes. Each is None if the allocator does not report it."""

    allocated: int | None = None
    reserved: int | None = None
    peak: int | None = None
    # The free bytes inside segments that are partly in use.
    stranded: int | None = None

    @property
    def fragmentation(self) -> float | None:
        return (
            self.stranded / self.reserved if self.reserved and self.stranded is not None else None
        )


BLOCKS = Table(
    "blocks",
    "a block's life",
    Column("size_bytes", INTEGER, "Size, never negative"),
    Column("kind", TEXT, "`parameters`, `gradients`, `optimizer state`, `activations`, `other`"),
    Column("op", TEXT, "Operator that allocated it"),
    Column("module", TEXT, "The `nn.Module` that this ran in"),
    Column("file", TEXT, "File or cell of the innermost line of your own code"),
    Column("line", OPTIONAL, "That line's number"),
    Column("shape", TEXT, "Shape of the tensor"),
    Column("dtype", TEXT, "Element type"),
    Column("holder", TEXT, "Who held it last, if it was there at the start or the end"),
    Column("start_ns", OPTIONAL, "Allocation; NA if it was there at the start"),
    Column("end_ns", OPTIONAL, "Release; NA if it was there at the end"),
)

LEAKS = Table(
    "leaks",
    "a line whose tensors pile up in one holder",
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
)

HOLDERS = Table(
    "holders",
    "a holder of live tensors",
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
)


@dataclass(frozen=True, eq=False)
class MemoryUse:
    """Memory over a stretch of code, from a cell or from a capture."""

    info: dict[str, Any]
    blocks: pd.DataFrame
    # The samples of one allocator, with the columns of `Profile.memory`.
    curve: pd.DataFrame
    baseline_bytes: int | None
    peak_bytes: int | None
    # The moment whose live blocks are listed: that of the peak, or that when memory ran out.
    peak_ns: int | None
    problems: pd.DataFrame
    sources: dict[str, str] = field(default_factory=dict)
    repeat_ends_ns: tuple[int, ...] = ()
    leaks: pd.DataFrame = field(default_factory=LEAKS.empty)
    # The holders of autograd graphs that grow with every repeat, though no tensor memory does.
    growing_graphs: tuple[str, ...] = ()
    # True for a cell, whose live tensors were inspected, and False for a capture.
    knows_holders: bool = False
    # The holders of the blocks that the code left behind.
    holders: pd.DataFrame = field(default_factory=HOLDERS.empty)
    exhaustion: Exhaustion | None = None
    # The size of the short-lived blocks that `blocks` leaves out.
    unlisted_bytes: int = 0
    # Why the peak cannot be trusted.
    doubt: str | None = None
    # The moment that the shown curve counts from, as the timeline does.
    zero_ns: int = 0
    # The allocator's side of `exhaustion`, for a cell.
    failure: Failure | None = None
    # Why there is no curve.
    absence: str = ""
    # What the probe saw of a cell, for advice.
    usage: CellUsage | None = None


def shape_text(shape: tuple[int, ...]) -> str:
    return ",".join(map(str, shape))


def place_text(file: Any, line: Any) -> str:
    if pd.isna(file):
        return ""
    return file if pd.isna(line) else f"{file}:{line}"


@dataclass
class MemoryRun:
    """What the memory probe saw while a cell ran, before any analysis."""

    blocks: list[Block]
    # A row for each change: its time, and the bytes in tensors less those at the start.
    changes: Integers
    # A row for each sample of a device's allocator: its time, allocated bytes and reserved bytes.
    samples: Integers
    allocator_peak: int | None
    end_ns: int
    # When each repeat ended. One that raised an error is left out.
    repeat_ends_ns: tuple[int, ...]
    # For each holder of an autograd graph, how many of its nodes each repeat made.
    graphs: dict[Holder, list[int]]
    # For each device that was not measured, the bytes allocated on it.
    elsewhere: dict[str, int]
    # The number and size of the short-lived blocks that `blocks` leaves out.
    unlisted_count: int
    unlisted_bytes: int
    # The text of each file or cell that allocated.
    sources: dict[str, str]
    # The files whose text is no longer that of the code that ran.
    outdated: list[str]
    # By `fake` and `meta`, how many such tensors operators made. They have no memory.
    hollow: dict[str, int]
    # Whether torch can tell that nothing but a variable holds a storage.
    knows_sharing: bool
    exhaustion: Exhaustion | None
