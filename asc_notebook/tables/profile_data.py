"""A Profile's content: what assembly makes and every analysis reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from asc_notebook.common.messages import tr, tr_in
from asc_notebook.tables import schema
from asc_notebook.tables.replay import DEPENDENCIES
from asc_notebook.tables.schema import (
    CODED,
    INTEGER,
    OPTIONAL,
    STEP_RANGE,
    TEXT,
    Category,
    Column,
    Table,
)

TYPE_TOTALS = Table(
    "type_totals",
    "all kernels of one type on one kind of core, without collectives",
    Column("name", TEXT, "Kernel type"),
    Column("core", TEXT, "Kind of core"),
    Column("count", INTEGER, "Calls"),
    Column("total_ns", OPTIONAL, "Their summed duration"),
    Column("min_ns", OPTIONAL, "The shortest"),
    Column("max_ns", OPTIONAL, "The longest"),
)


FORWARD_LINKS = Table(
    "forward_links",
    "an operator of the backward pass, by its row in `ops`",
    Column("forward", OPTIONAL, "Row in `ops` of the forward operator that it stems from"),
    Column("is_recomputed", "bool", "Whether it runs forward work again, for a checkpoint"),
)

LINKS = Table(
    "links",
    "two events that the capture joins by an id, such as a call and the task that it launched",
    Column("source", INTEGER, "Row in `events` of an enqueue, a launch or an event's record"),
    Column("target", INTEGER, "Row in `events` of its dequeue, its task or a wait for that event"),
    Column("stream", OPTIONAL, "The stream on which the event was recorded; NA for the others"),
)

PLACES = Table(
    "places",
    "a line or a module that ran in a live recording, once for each chain of its callers",
    Column("outer", OPTIONAL, "Row of the place that called it"),
    Column("file", TEXT, "File or cell of the line"),
    Column("line", OPTIONAL, "The line's number"),
    Column("module", TEXT, "The module's name"),
)

VISITS = Table(
    "visits",
    "a stay of a thread at one place",
    Column("thread", CODED, "Its lane in `events`"),
    Column("clock_start_ns", INTEGER, "Start on the profiler's clock, so with `origin_ns`"),
    Column("duration_ns", INTEGER, "Duration"),
    Column("place", INTEGER, "Row in `places`"),
)

DEVICE_NOUNS = {"npu": "NPU", "cuda": "GPU", "cpu": "CPU"}


@dataclass(frozen=True, eq=False)
class ProfileData:
    info: dict[str, Any]
    origin_ns: int = 0
    events: pd.DataFrame = field(default_factory=schema.EVENTS.empty)
    ops: pd.DataFrame = field(default_factory=schema.OPS.empty)
    kernels: pd.DataFrame = field(default_factory=schema.KERNELS.empty)
    collectives: pd.DataFrame = field(default_factory=schema.COLLECTIVES.empty)
    steps: pd.DataFrame = field(default_factory=schema.STEPS.empty)
    memory: pd.DataFrame = field(default_factory=schema.MEMORY.empty)
    allocations: pd.DataFrame = field(default_factory=schema.ALLOCATIONS.empty)
    counters: pd.DataFrame = field(default_factory=schema.COUNTERS.empty)
    problems: pd.DataFrame = field(default_factory=schema.PROBLEMS.empty)
    api_totals: pd.DataFrame = field(default_factory=schema.API_TOTALS.empty)
    # These totals stand in for `kernels` where a capture lists no single kernel.
    type_totals: pd.DataFrame = field(default_factory=TYPE_TOTALS.empty)
    dataflow: pd.DataFrame = field(default_factory=schema.DATAFLOW.empty)
    links: pd.DataFrame = field(default_factory=LINKS.empty)
    places: pd.DataFrame = field(default_factory=PLACES.empty)
    visits: pd.DataFrame = field(default_factory=VISITS.empty)
    # For each value of `ops.module`, the module that called it.
    module_parents: dict[str, str] = field(default_factory=dict)
    # The text of the cells and files that `ops.file` names.
    sources: dict[str, str] = field(default_factory=dict)
    # These serve to find layers and categories as a capture is loaded, and are not saved.
    forward_links: pd.DataFrame = field(default_factory=FORWARD_LINKS.empty)
    # The file or folder that `load` was given, which no export may replace. It is not saved.
    opened_from: Path | None = None
    # Loading hands this over, so that the table is made only for those who ask.
    find_dependencies: Callable[["ProfileData"], pd.DataFrame] | None = None

    @property
    def on_cpu(self) -> bool:
        return self.info["backend"] == "cpu"

    @cached_property
    def zero_ns(self) -> int:
        """The moment that every view counts from: the first start of a step or of any work.

        Runtime calls and samples begin with the profiler, so they count only if there is no work.
        """
        events, is_step = self.events, self.ops["name"].str.startswith(STEP_RANGE, na=False)
        work = [
            self.steps.start_ns,
            self.ops.start_ns[~is_step.to_numpy(bool)],
            self.kernels.start_ns,
            events.start_ns[events.category == Category.LINE],
        ]
        for columns in (work, [events.start_ns], [self.memory.time_ns]):
            if firsts := [int(column.min()) for column in columns if column.notna().any()]:
                return min(firsts)
        return 0

    @cached_property
    def dependencies(self) -> pd.DataFrame:
        """What waits for what, as DEPENDENCIES."""
        return self.find_dependencies(self) if self.find_dependencies else DEPENDENCIES.empty()

    def doubt(self, subject: Literal["time", "memory"]) -> str | None:
        """Why the figures on that subject cannot be trusted. No verdict is drawn from them."""
        reason: str | None = self.info.get("doubts", {}).get(subject)
        return reason


def new_info(backend: str, **known: Any) -> dict[str, Any]:
    """Return `Profile.info` with every key present."""
    return {
        "backend": backend,
        "device": None,
        "chip": None,
        "rank": None,
        "source": None,
        "live": False,
        "versions": {},
        "hardware": {},
        "options": {},
        "metadata": {},
        **known,
    }


def device_label(info: dict[str, Any]) -> str:
    """Say what was measured: `CPU`, or `NPU 0 (Ascend910B3)`."""
    label = info["backend"].upper()
    if info["device"] is not None:
        label += f" {info['device']}"
    return f"{label} ({info['chip']})" if info["chip"] else label


def memory_title(info: dict[str, Any]) -> str:
    """Chinese has one word for a device's memory, and another for the host's."""
    return tr("Memory") if info["backend"] == "cpu" else tr_in("device", "Memory")
