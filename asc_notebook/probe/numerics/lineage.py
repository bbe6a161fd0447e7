"""Follows each NaN and infinity back to where it entered the watched code."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch

from asc_notebook.probe.call_sites import Spot
from asc_notebook.probe.numerics.value_ranges import Extent
from asc_notebook.probe.storages import FreedStorages, key_of, storages_of
from asc_notebook.tables.numerics import BadNumber, Values

Found = tuple[BadNumber, Spot]
_MOST_ROOTS = 8
# These give a score of minus infinity the weight zero.
absorbs_masks = re.compile(r"softmax|attention|logsumexp|ctc_loss").search
# A mask is copied, scaled, and added to the scores or put in their place.
carries_masks = re.compile(
    r"::_?(add|mul|div|where|masked_fill|fill|baddbmm|clone|to|to_copy|copy|cat|stack|repeat"
    r"|index\w*|gather|tri[ul]|constant_pad_nd|minimum|npu_dtype_cast)_?$"
).search
_adds_masks = re.compile(r"::(add_?|baddbmm)$|attention").search


class Cause(IntEnum):
    """Where two meet in one tensor, the lower one is the more likely to matter."""

    MADE = 0
    CAME_IN = 1
    # It came in with minus infinity only, and may yet prove to be a mask.
    UNDECIDED = 2
    WRITTEN = 3
    MASK = 4
    GARBAGE = 5


@dataclass(eq=False)
class BadSource:
    cause: Cause
    # The operator that wrote it, or the first that read it. None if none is worth describing.
    first: Found | None = None
    # Of one that came in: the tensor, under the user's name for it if it has one.
    values: Values | None = None
    is_named: bool = False


class Lineage:
    def __init__(self) -> None:
        self._roots: dict[int, tuple[BadSource, ...]] = {}
        # By storage, the views of it that were looked at; None for one that the code made.
        self._views: dict[int, set[object] | None] = {}
        self._deaths = FreedStorages(self._forget)

    def is_new(self, tensor: Any) -> bool:
        """Whether it is from outside, and met for the first time."""
        self._deaths.poll()
        is_plain = not tensor.is_nested and tensor.layout == torch.strided
        view = (tensor.storage_offset(), tensor.numel()) if is_plain else None
        is_new = False
        for storage in storages_of(tensor):
            self._deaths.watch(storage)
            views = self._views.setdefault(key_of(storage), set())
            if views is not None and view not in views:
                views.add(view)
                is_new = True
        return is_new

    def note_made(self, tensor: Any) -> None:
        for storage in storages_of(tensor):
            self._deaths.watch(storage)
            self._views.setdefault(key_of(storage), None)

    def roots_of(self, tensor: Any) -> tuple[BadSource, ...]:
        return merged(self._roots.get(key_of(storage), ()) for storage in storages_of(tensor))

    def add_roots(self, tensor: Any, roots: tuple[BadSource, ...]) -> None:
        for storage in storages_of(tensor):
            self._deaths.watch(storage)
            key = key_of(storage)
            self._roots[key] = merged([self._roots.get(key, ()), roots])

    def close(self) -> None:
        self._deaths.close()

    def _forget(self, key: int) -> None:
        self._roots.pop(key, None)
        self._views.pop(key, None)


def merged(groups: Iterable[tuple[BadSource, ...]]) -> tuple[BadSource, ...]:
    roots = dict.fromkeys(root for group in groups for root in group)
    return tuple(sorted(roots, key=lambda root: root.cause)[:_MOST_ROOTS])


def is_only_negative(extent: Extent) -> bool:
    """Whether all that is not finite is minus infinity."""
    return not extent.has_nan and extent.high != math.inf


def cause_of_arrival(tensor: Any, extent: Extent, values: Values, operator: str) -> Cause:
    """What a tensor from outside is taken for, by its values and by its first reader."""
    whole = tensor if tensor._base is None else tensor._base
    is_parameter = isinstance(whole, torch.nn.Parameter)
    if not is_only_negative(extent) or (is_parameter and whole.requires_grad):
        return Cause.CAME_IN
    is_carried = carries_masks(operator) or absorbs_masks(operator)
    if values.min == values.max == 0 or (values.shape == () and is_carried):
        return Cause.MASK
    # Scores in float16 are as likely to have overflowed as to have been masked.
    may_be_mask = _adds_masks(operator) if values.dtype == "float16" else is_carried
    return Cause.UNDECIDED if may_be_mask and not is_parameter else Cause.CAME_IN
