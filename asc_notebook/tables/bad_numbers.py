"""Where a NaN or an infinity first arose."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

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


class CheckedNumbers(NamedTuple):
    # The first of each kind, in order. Nothing is checked after the first NaN.
    found: list[BadNumber]
    # The first operator to pass on a NaN that no checked operator made.
    inherited: BadNumber | None
    operator_count: int
    devices: list[str]
    sources: dict[str, str]
    problems: pd.DataFrame
