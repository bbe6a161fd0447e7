"""Follows each NaN and infinity back to where it entered the watched code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch

from asc_notebook.probe.call_sites import Spot
from asc_notebook.probe.numerics.value_ranges import Extent
from asc_notebook.probe.storages import FreedStorages, keys_of, storages_of
from asc_notebook.tables.numerics import BadNumber, Values

# A finding whose file, line and module are still to be named from its spot.
Found = tuple[BadNumber, Spot]
_MOST_SOURCES = 8
# These operators give a score of minus infinity the weight zero.
absorbs_masks = re.compile(r"softmax|attention|logsumexp|ctc_loss").search
# These operators copy a mask, scale it, add it to the scores or put it in their place.
carries_masks = re.compile(
    r"::_?(add|mul|div|where|masked_fill|fill|baddbmm|clone|to|to_copy|copy|cat|stack|repeat"
    r"|index\w*|gather|tri[ul]|constant_pad_nd|minimum|npu_dtype_cast)_?$"
).search
_adds_masks = re.compile(r"::(add_?|baddbmm)$|attention").search


class Cause(IntEnum):
    """Why a value is not finite. Where two meet in one tensor, the lower is likelier to matter."""

    # An operator made it from finite inputs.
    MADE = 0
    # A tensor from outside the watched code held it.
    CAME_IN = 1
    # A tensor from outside held minus infinity only, and may yet prove to be a mask.
    UNDECIDED = 2
    # The code wrote a NaN or plus infinity on purpose.
    WRITTEN = 3
    # It is a minus infinity that is there on purpose.
    MASK = 4
    # It was read from memory that `empty` handed out.
    GARBAGE = 5


ON_PURPOSE = (Cause.WRITTEN, Cause.MASK)


@dataclass(eq=False)
class BadSource:
    """The point at which a NaN or an infinity entered the watched code."""

    cause: Cause
    # The operator that wrote the value, or the first that read it. None if neither is described.
    first: Found | None = None
    # The tensor that the value came in with, if it is from outside.
    values: Values | None = None
    # Whether `values.name` is the user's name for that tensor.
    is_named: bool = False


class Lineage:
    """For each live storage, whether the code made it and where its bad values come from."""

    def __init__(self) -> None:
        self._sources: dict[int, tuple[BadSource, ...]] = {}
        # For each storage's key, the views that were already looked at. None if the code made it.
        self._views: dict[int, set[object] | None] = {}
        self._storages = FreedStorages(self._forget)

    def is_new(self, tensor: Any) -> bool:
        """Whether the tensor is from outside the watched code, and is met for the first time."""
        self._storages.poll()
        is_plain = not tensor.is_nested and tensor.layout == torch.strided
        view = (tensor.storage_offset(), tensor.numel()) if is_plain else None
        is_new = False
        for storage in storages_of(tensor):
            views = self._views.setdefault(self._storages.watch(storage), set())
            if views is not None and view not in views:
                views.add(view)
                is_new = True
        return is_new

    def note_made(self, tensor: Any) -> None:
        for storage in storages_of(tensor):
            self._views.setdefault(self._storages.watch(storage), None)

    def sources_of(self, tensor: Any) -> tuple[BadSource, ...]:
        return merged(self._sources.get(key, ()) for key in keys_of(tensor))

    def add_sources(self, tensor: Any, sources: tuple[BadSource, ...]) -> None:
        for storage in storages_of(tensor):
            key = self._storages.watch(storage)
            self._sources[key] = merged([self._sources.get(key, ()), sources])

    def close(self) -> None:
        self._storages.close()

    def _forget(self, key: int) -> None:
        self._sources.pop(key, None)
        self._views.pop(key, None)


def merged(groups: Iterable[tuple[BadSource, ...]]) -> tuple[BadSource, ...]:
    """The sources of all groups, each once, with those that are likeliest to matter first."""
    sources = dict.fromkeys(source for group in groups for source in group)
    return tuple(sorted(sources, key=lambda source: source.cause)[:_MOST_SOURCES])


def cause_of_arrival(tensor: Any, extent: Extent, values: Values, operator: str) -> Cause:
    """Judge a bad tensor from outside by its values, and by the first operator that reads it."""
    whole = tensor if tensor._base is None else tensor._base
    is_parameter = isinstance(whole, torch.nn.Parameter)
    if not extent.is_only_negative or (is_parameter and whole.requires_grad):
        return Cause.CAME_IN
    is_carried = carries_masks(operator) or absorbs_masks(operator)
    if values.min == values.max == 0 or (values.shape == () and is_carried):
        return Cause.MASK
    # Scores in float16 are as likely to have overflowed as to have been masked.
    may_be_mask = _adds_masks(operator) if values.dtype == "float16" else is_carried
    return Cause.UNDECIDED if may_be_mask and not is_parameter else Cause.CAME_IN
