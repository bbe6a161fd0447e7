"""The storages behind tensors."""

from collections.abc import Iterable
from typing import Any

import torch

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
