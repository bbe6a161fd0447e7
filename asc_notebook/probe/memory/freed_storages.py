"""Tells when storages are freed, without keeping them alive."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from asc_notebook.common.interrupts import postponing
from asc_notebook.probe.storages import key_of


def _storages_keep_their_objects() -> bool:
    """In older torch, a storage's Python object dies long before the storage."""
    tensor = torch.empty(1, device="cpu")
    return weakref.ref(tensor.untyped_storage())() is not None


class Deaths:
    def __init__(self, on_death: Callable[[int], None]) -> None:
        self._on_death = on_death
        self._is_told = _storages_keep_their_objects()
        self._watched: dict[int, Any] = {}

    def watch(self, storage: Any) -> None:
        key = key_of(storage)
        if key in self._watched:
            return
        if self._is_told:
            self._watched[key] = weakref.ref(storage, partial(self._died, key))
        else:
            self._watched[key] = StorageWeakRef(storage)

    def poll(self) -> None:
        if not self._is_told:
            for key in [key for key, storage in self._watched.items() if storage.expired()]:
                self._died(key)

    def close(self) -> None:
        self._watched.clear()

    @postponing
    def _died(self, key: int, reference: object = None) -> None:
        self._watched.pop(key, None)
        self._on_death(key)
