"""What the user calls a tensor."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from types import ModuleType
from typing import Any

import torch

from asc_notebook.probe.storages import keys_of

_DEEPEST, _MOST_ITEMS, _MOST_VALUES = 4, 1000, 100_000


def name_of(tensor: Any, namespaces: Iterable[Mapping[str, Any]]) -> str | None:
    """An expression for the tensor or for one that it is a view of, by preference a parameter."""
    keys = set(keys_of(tensor))
    if not keys:
        return None
    sharing = [
        (not _overlaps(other, tensor), not isinstance(other, torch.nn.Parameter), at, name)
        for at, (name, other) in enumerate(_tensors(namespaces))
        if keys.intersection(keys_of(other))
    ]
    return min(sharing)[-1] if sharing else None


def _overlaps(whole: Any, part: Any) -> bool:
    """Whether `part` starts inside `whole`. Many parameters may share one flat storage."""
    if any(tensor.is_nested or tensor.layout != torch.strided for tensor in (whole, part)):
        return True
    return bool(0 <= part.storage_offset() - whole.storage_offset() < whole.numel())


def _tensors(namespaces: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each tensor below the variables with an expression for it, the nearest first.

    IPython's own variables, such as `_` and `Out`, are left out, since they soon change.
    """
    pending = deque(
        (name, value, 0)
        for namespace in namespaces
        for name, value in list(namespace.items())
        if isinstance(name, str) and not name.startswith("_") and name not in ("In", "Out")
    )
    seen: set[int] = set()
    while pending and len(seen) < _MOST_VALUES:
        name, value, depth = pending.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        # `isinstance` would wake a lazy object, which `type` does not.
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            yield name, value
            if value.is_leaf and value.grad is not None:
                yield f"{name}.grad", value.grad
        elif depth < _DEEPEST:
            # However deep a model is, all of its parts are searched.
            is_module = issubclass(kind, torch.nn.Module)
            pending += [(name + way, part, depth + (not is_module)) for way, part in _parts(value)]


def _parts(value: Any) -> list[tuple[str, Any]]:
    """The items or attributes of a value, each with its suffix, such as `[0]` or `.weight`."""
    kind = type(value)
    if issubclass(kind, dict):
        items = list(islice(dict.items(value), _MOST_ITEMS))
        return [(f"[{key!r}]" if type(key) in (str, int) else "[…]", item) for key, item in items]
    if issubclass(kind, list | tuple):
        # A subclass's own methods are the user's code, and may fail or load data.
        parts = list.__iter__(value) if issubclass(kind, list) else tuple.__iter__(value)
        return [(f"[{at}]", item) for at, item in enumerate(islice(parts, _MOST_ITEMS))]
    if issubclass(kind, type | ModuleType):
        return []
    try:
        attributes = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return []
    if issubclass(kind, torch.nn.Module):
        for held in ("_parameters", "_buffers", "_modules"):
            attributes.update(attributes.pop(held, {}))
    return [
        (f"[{key}]" if key.isdecimal() else f".{key}", part)
        for key, part in attributes.items()
        if isinstance(key, str) and not key.startswith("__")
    ]
