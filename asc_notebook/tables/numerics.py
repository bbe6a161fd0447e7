"""Where a NaN or an infinity first arose, and how far two models differ by module."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from asc_notebook.tables.schema import INTEGER, REAL, TEXT, Column, Table

NAN, INF = "NaN", "Inf"


class Values(NamedTuple):
    """One tensor or number that an operator read or made."""

    name: str
    # None for a plain number.
    shape: tuple[int, ...] | None
    dtype: str
    # Of the finite values; None if there is none, or if the operator overwrote a mix of both.
    min: float | None
    max: float | None
    # None where there were some, and the operator overwrote them before they were counted.
    nans: int | None = 0
    infs: int | None = 0


@dataclass(frozen=True)
class BadNumber:
    """In the backward pass, `module`, `file` and `line` are those of the forward operator."""

    kind: str
    op: str
    phase: str
    # The autograd node that ran the operator, such as `SqrtBackward0`.
    node: str | None
    module: str | None
    file: str | None
    line: int | None
    device: str
    inputs: tuple[Values, ...]
    output: Values


class Arrival(NamedTuple):
    """A tensor that held a NaN or an infinity before any checked operator touched it."""

    values: Values
    # Whether `values.name` is the user's name for it, and not that of an operator's argument.
    is_named: bool
    # The first operator to read it; None if it is the code's value itself.
    reader: BadNumber | None

    @property
    def kind(self) -> str:
        return NAN if self.values.nans else INF


class Written(NamedTuple):
    """A NaN or an infinity that is there on purpose, such as a mask."""

    # The operator that wrote it, or the first to read it if it is from outside.
    first: BadNumber
    name: str | None
    is_mask: bool
    # The first operator whose result it spoilt, such as a loss.
    spoilt: BadNumber | None


class Findings(NamedTuple):
    # The first of each kind that operators made, in order. Nothing is checked after the first NaN.
    found: list[BadNumber]
    arrivals: list[Arrival]
    more_arrivals: int
    written: Written | None
    # The code's value if it is not finite, and whether that is a mask's doing alone.
    outcome: Values | None
    is_outcome_masked: bool
    # Whether the first NaN is the softmax of a row that a mask covers throughout.
    is_nan_masked: bool


class CheckedNumbers(NamedTuple):
    findings: Findings
    operator_count: int
    devices: list[str]
    sources: dict[str, str]
    problems: pd.DataFrame


LAYERS = Table(
    "layers",
    "a call of a module, by its output that differs most",
    (
        Column("module", TEXT, "Its path in the model"),
        Column("type", TEXT, "Its class"),
        Column("call", INTEGER, "Which call of that module, counted from 1"),
        Column("shape", TEXT, "Shape of the output"),
        Column("dtype", TEXT, "Its element type in the model"),
        Column("cosine", REAL, "Cosine similarity with the reference"),
        Column("max_abs_error", REAL, "Largest absolute difference"),
        Column("mean_abs_error", REAL, "Mean absolute difference"),
        Column("relative_error", REAL, "Norm of the difference over the norm of the reference"),
        Column("within_tolerance", "bool", "Whether the relative error is at most the tolerance"),
        Column("note", TEXT, "Why the outputs cannot be compared"),
    ),
)
