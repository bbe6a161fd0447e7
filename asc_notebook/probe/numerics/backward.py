"""What the check of a backward pass needs: each node's forward line, and its outcome."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from asc_notebook.probe.call_sites import Locator, Spot
from asc_notebook.probe.numerics.lineage import Found
from asc_notebook.probe.numerics.value_ranges import Extent
from asc_notebook.probe.storages import key_of, storages_of

_MOST_SPOTS = 1_000_000


class ForwardSpots:
    """Where in the forward pass each autograd node was made."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        # The nodes from each of these sequence numbers up to the next were made at one spot.
        self._numbers: list[int] = []
        self._spots: list[Spot] = []
        self._next_number = torch.autograd._get_sequence_nr()

    def note(self) -> None:
        """Note the spot of the running operator. Autograd has already made its node, if any."""
        number = torch.autograd._get_sequence_nr()
        if number > self._next_number:
            self._next_number = number
            if len(self._numbers) > _MOST_SPOTS:
                del self._numbers[: _MOST_SPOTS // 2], self._spots[: _MOST_SPOTS // 2]
            self._numbers.append(number - 1)
            self._spots.append(self._locator.here())

    def of(self, node: Any) -> Spot | None:
        number = node._sequence_nr()
        at = bisect_right(self._numbers, number) - 1
        return self._spots[at] if at >= 0 and number <= self._next_number else None


@dataclass
class Suspicion:
    """The bad numbers that one autograd node has made so far.

    They count only if one gets out of the node, since a gradient's formula may divide by zero and
    then mask the result, as that of `norm` does.
    """

    # The node's sequence number.
    node: int
    found: list[Found] = field(default_factory=list)
    # Weak references to the storages that hold a bad number, by their keys.
    bad_storages: dict[int, Any] = field(default_factory=dict)
    # Whether the result of the node's latest operator is not finite.
    ended_badly: bool = False

    @property
    def is_confirmed(self) -> bool:
        return self.ended_badly or not all(ref.expired() for ref in self.bad_storages.values())

    def follow(self, outputs: list[Any], extents: list[Extent]) -> None:
        self.ended_badly = not all(extent.is_finite for extent in extents)
        for tensor, extent in zip(outputs, extents, strict=True):
            for storage in storages_of(tensor):
                if extent.is_finite:
                    self.bad_storages.pop(key_of(storage), None)
                else:
                    self.bad_storages[key_of(storage)] = StorageWeakRef(storage)
