"""The names and colours of the memory curve's layers, and its marks."""

from collections.abc import Iterable
from typing import NamedTuple

from asc_notebook.analysis.memory.lifetimes import allocated_then
from asc_notebook.analysis.memory.row_names import OLDER
from asc_notebook.analysis.memory.stack import KINDS, Layers
from asc_notebook.common.messages import clipped_within, tr
from asc_notebook.common.units import format_bytes
from asc_notebook.tables.memory.use import MemoryUse
from asc_notebook.views.core import palette
from asc_notebook.views.core.row_words import memory_name, shown_name

LONGEST_NAME = 300
GROUPING_NAMES = {
    "kind": tr("Kind"),
    "line": tr("Line"),
    "module": tr("Module"),
    "op": tr("Operator"),
}
# They read on light and on dark paper, and none is the blue of the curve itself.
_COLORS = (
    *("#8d7fe0", "#4dbba0", "#f0a35e", "#8ec9f5", "#e58ab5"),
    *("#e3cb5c", "#8fc86f", "#e8796b", "#c9a0dc"),
)
_FOLDED, _OLDER, _UNEXPLAINED = "#c4b39c", "#9aa5b4", "#d3d7dd"


class Layer(NamedTuple):
    name: str
    color: str


class Mark(NamedTuple):
    time_ns: int
    size_bytes: int
    name: str
    color: str

    @property
    def text(self) -> str:
        return f"{self.name} · {format_bytes(self.size_bytes)}"


def block_layers(by: str, layers: Layers) -> list[Layer]:
    """A kind has the same colour in every curve."""
    places = (
        KINDS.index(name) if by == "kind" and name in KINDS else at
        for at, name in enumerate(layers.names)
    )
    colors = [_COLORS[place] for place in places]
    if layers.is_folded:
        colors[-1] = _FOLDED
    return [
        Layer(
            clipped_within(memory_name(by, name), LONGEST_NAME), _OLDER if name == OLDER else color
        )
        for name, color in zip(layers.names, colors, strict=True)
    ]


def rest_layers(names: Iterable[str]) -> list[Layer]:
    return [Layer(shown_name(name), _OLDER if name == OLDER else _UNEXPLAINED) for name in names]


def is_below(rest: Layer) -> bool:
    """What was there at the start lies under the blocks, and any other remainder on top."""
    return rest.name == shown_name(OLDER)


def measure_of(memory: MemoryUse) -> str:
    return memory.info.get("measure") or tr("Allocated")


def marks_of(memory: MemoryUse) -> list[Mark]:
    """The first mark is at the moment that `at_peak` describes."""
    peak = Mark(memory.peak_ns or 0, memory.peak_bytes or 0, tr("Peak"), palette.LATE)
    if memory.exhaustion is None:
        return [peak]
    failure = peak._replace(size_bytes=allocated_then(memory), name=tr("Out of memory"))
    highest = memory.curve.iloc[memory.curve.allocated_bytes.argmax()]
    if highest.allocated_bytes <= failure.size_bytes:
        return [failure]
    return [failure, peak._replace(time_ns=int(highest.time_ns), color=palette.COMMUNICATION)]
