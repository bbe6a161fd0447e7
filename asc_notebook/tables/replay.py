"""What waits for what in a step, the chain that sets its length, and changes to replay it with."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.tables.schema import CODED, INTEGER, OPTIONAL, REAL, TEXT, Column, Table


class Link(Enum):
    """Values of `dependencies.kind`. Each comment names the moments of source and target."""

    # A start or end of a host call that has other links, to the next such moment on its thread.
    THREAD = "thread"
    # The end of a device task, to the start of the next on its stream.
    STREAM = "stream"
    # The start of an enqueue, to the start of its dequeue on the task queue's thread.
    # Also a thread's last moment before it handed work to another, to the start of that work.
    QUEUE = "queue"
    # The start of a host call, to the start of the device task that it launched.
    LAUNCH = "launch"
    # The end of a task, to the start of a task on another stream that waited for it.
    EVENT = "event"
    # The end of a task, or of work on another thread, to the end of the host call that waited.
    # Where the wait has no span, it is to the thread's next moment, which may be a start.
    SYNCHRONIZATION = "synchronization"
    # A thread's last work before a backward pass, to the start of that pass on autograd's thread,
    # and the end of the pass to the thread's next work. The waiting thread does nothing between.
    BACKWARD = "backward"
    # The start of the call that asked for a collective, to its start on a thread of Gloo's.
    COLLECTIVE = "collective"


DEPENDENCIES = Table(
    "dependencies",
    "a moment of one event that cannot come before a moment of another",
    Column("source", INTEGER, "Row in `events` of what is waited for"),
    Column("target", INTEGER, "Row in `events` of what waits"),
    Column("kind", CODED, "A value of `Link`"),
    Column("from_end", "bool", "Whether the source's end is waited for, and not its start"),
    Column("to_end", "bool", "Whether the target's end waits, and not its start"),
    Column("inferred", "bool", "Whether it was inferred from times, and not recorded"),
)

CRITICAL_PATH = Table(
    "critical_path",
    "a piece of the chain that sets the step's length",
    Column("name", TEXT, "The kernel, or the innermost operator or call that the host ran"),
    Column("kind", TEXT, "`host`, `launch`, `kernel` or `communication`"),
    Column("start_ns", INTEGER, "Start, since `origin_ns`"),
    Column("duration_ns", INTEGER, "Duration"),
    Column("file", TEXT, "File or cell of the innermost line of your own code"),
    Column("line", OPTIONAL, "That line's number"),
    Column("op", OPTIONAL, "Row in `ops` of the operator that ran or launched it"),
    Column("event", OPTIONAL, "Its row in `events`"),
    Column("inferred", "bool", "Whether the path leaves it by a dependency that was inferred"),
)

HOST_STRETCHES = Table(
    "host_stretches",
    "a stretch of a host thread's work. Where rows of one Edit overlap, the least `left` counts",
    Column("thread", INTEGER, "Code of its lane in `events.thread`; -1 for every thread"),
    Column("start_ns", INTEGER, "Start, since `origin_ns`"),
    Column("duration_ns", INTEGER, "Duration"),
    Column("left", REAL, "The share of its time that stays"),
)


def _no_shares() -> pd.Series:
    return pd.Series(dtype=REAL)


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to a step. Where several edits name the same work, their shares multiply."""

    # The share of each kernel's or collective's time that stays, by its row in `kernels`.
    kernels: pd.Series = field(default_factory=_no_shares)
    # The same for other work, such as a copy or one of Gloo's collectives, by its row in `events`.
    events: pd.Series = field(default_factory=_no_shares)
    # Time that a thread spends waiting within these stretches is no work, and does not shrink.
    host: pd.DataFrame = field(default_factory=HOST_STRETCHES.empty)
    # Rows in `events` of the host calls that no longer wait for the device.
    unblocked: Integers = field(default_factory=lambda: np.zeros(0, "int64"))


class Replayed(NamedTuple):
    """The mean step of one replay."""

    step_ns: float
    # The time of each kind of piece on its critical path. They add up to the step.
    kinds_ns: dict[str, float]
    # The kind, name and time of what has the most time on that path.
    largest: tuple[str, str, float]
    # The part of its communication in which a job's path runs through ranks that are not replayed.
    held_ns: float = 0.0
