"""Operator calls with the tensors that they touched: the raw form of a dataflow graph."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Tensor(NamedTuple):
    # From the object's address, so a later tensor can have the same one.
    identity: int
    storage: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    item_bytes: int
    dtype: str

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.item_bytes


@dataclass
class TensorCall:
    name: str
    read: list[Tensor] = field(default_factory=list)
    changed: list[Tensor] = field(default_factory=list)
    returned: list[Tensor] = field(default_factory=list)
