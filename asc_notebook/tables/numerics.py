"""Where a NaN or an infinity first arose, and how far two models differ by module."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from asc_notebook.tables.schema import INTEGER, REAL, TEXT, Column, Table

NAN, INF = "NaN", "Inf"


class Values(NamedTuple):
    """One tensor or number that an operator read or made.

    Attributes:
        name: The name of the operator's argument, or `result`.
        shape: The tensor's shape, or None for a plain number.
        dtype: The type of its elements, such as `float16`.
        min: The lowest finite value. None if no value is finite, or if the operator overwrote a
            mix of finite values and others.
        max: The highest finite value, or None like `min`.
        nans: How many values are NaN. None if the operator overwrote them before the count.
        infs: How many values are infinite, or None like `nans`.

    Example:
        >>> %%npucheck check -q
        ... y = torch.zeros(4).log()
        >>> check.first.output.infs
        4
    """

    name: str
    shape: tuple[int, ...] | None
    dtype: str
    min: float | None
    max: float | None
    nans: int | None = 0
    infs: int | None = 0


@dataclass(frozen=True)
class BadNumber:
    """An operator call that made a NaN or an infinity.

    In the backward pass, `module`, `file` and `line` are those of the forward operator.

    Attributes:
        kind: `NaN` or `Inf`.
        op: The operator, such as `aten::log`.
        phase: `forward` or `backward`.
        node: The autograd node that ran the operator, such as `SqrtBackward0`, or None.
        module: The path of the `nn.Module` that was running, or None.
        file: The file or cell of the innermost line of your own code, or None.
        line: The number of that line.
        device: The device of the result.
        inputs: The `Values` of each tensor and number that the operator read.
        output: The `Values` of its result.

    Example:
        >>> %%npucheck check -q
        ... y = torch.zeros(4).log()
        >>> check.first.kind, check.first.op
        ('Inf', 'aten::log')
    """

    kind: str
    op: str
    phase: str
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
    # The first operator that read the tensor. None if the code only returned it.
    reader: BadNumber | None

    @property
    def kind(self) -> str:
        return NAN if self.values.nans else INF


class Written(NamedTuple):
    """A NaN or an infinity that is there on purpose, such as a mask."""

    # The operator that wrote it, or the first to read it if it is from outside.
    first: BadNumber
    # The user's name for the tensor, if it is from outside and has one.
    name: str | None
    # Whether minus infinity is the only value in it that is not finite.
    is_mask: bool
    # The first operator whose result it spoilt, such as a loss.
    spoilt: BadNumber | None


class Findings(NamedTuple):
    """All that a check found out about NaN and Inf."""

    # The first few operators that made an Inf and the first that made a NaN, in order of time.
    # Nothing is checked after that NaN.
    found: list[BadNumber]
    arrivals: list[Arrival]
    # How many more tensors came in bad than `arrivals` describes.
    more_arrivals: int
    written: Written | None
    # The value that the code returned, if it is not finite.
    outcome: Values | None
    # Whether a mask is the only reason that `outcome` is not finite.
    is_outcome_masked: bool
    # Whether the first NaN is the softmax of a row that a mask covers throughout.
    is_nan_masked: bool


class CheckedNumbers(NamedTuple):
    """The findings of a check, with what it covered and the text of the code that they name."""

    findings: Findings
    operator_count: int
    devices: list[str]
    sources: dict[str, str]
    problems: pd.DataFrame


LAYERS = Table(
    "layers",
    "a call of a module, by its output that differs most",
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
)
