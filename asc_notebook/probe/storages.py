"""The storages behind tensors, and when they are freed."""

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from asc_notebook.common.interrupts import postponing
from asc_notebook.tables.memory.use import Block

_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    **dict.fromkeys(
        (torch.sparse_csr, torch.sparse_bsr), ("crow_indices", "col_indices", "values")
    ),
    **dict.fromkeys(
        (torch.sparse_csc, torch.sparse_bsc), ("ccol_indices", "row_indices", "values")
    ),
}


def tensors_in(values: Iterable[Any]) -> list[Any]:
    """Among an operator's arguments or results, which nest in lists only."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found


def storages_of(tensor: Any) -> list[Any]:
    """Those that take memory. A wrapper such as DTensor has none; the tensors in it do."""
    try:
        if tensor.layout in _SPARSE_PARTS:
            parts = [getattr(tensor.detach(), part)() for part in _SPARSE_PARTS[tensor.layout]]
            return [storage for part in parts for storage in storages_of(part)]
        if tensor.is_meta or type(tensor).__name__ == "FakeTensor":
            return []
        storage = tensor.untyped_storage()
        return [storage] if storage.nbytes() and storage.data_ptr() else []
    except (RuntimeError, ValueError):
        return []


def key_of(storage: Any) -> int:
    """The same for all views of one storage, for as long as it lives."""
    return storage._cdata


def lenders(storages: dict[int, Any]) -> dict[int, int]:
    """By key: for each storage whose memory lies inside another's, that other one.

    torch_npu's fused optimizers point parameters into one buffer this way, and so does `from_numpy`
    with parts of one array.
    """
    spans = [(s.data_ptr(), -s.nbytes(), key, s.device) for key, s in storages.items()]
    found: dict[int, int] = {}
    outermost: dict[Any, tuple[int, int]] = {}
    for start, negative_size, key, device in sorted(spans):
        end, lender = outermost.get(device, (0, 0))
        if start - negative_size <= end:
            found[key] = lender
        else:
            outermost[device] = start - negative_size, key
    return found


def type_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def block_of(storage: Any, tensor: Any) -> Block:
    shape = () if tensor.is_nested else tuple(tensor.shape)
    return Block(storage.nbytes(), shape, type_name(tensor), str(storage.device))


def _storages_keep_their_objects() -> bool:
    """In older torch, a storage's Python object dies long before the storage."""
    tensor = torch.empty(1, device="cpu")
    return weakref.ref(tensor.untyped_storage())() is not None


class FreedStorages:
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
