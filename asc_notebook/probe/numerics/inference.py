"""Runs a model for inference, and leaves no trace on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Restores modes, attributes, hooks, buffers and the state of random numbers."""
    modules = list(model.modules())
    attributes = [vars(module) for module in modules]
    containers = [
        value for names in attributes for value in names.values() if isinstance(value, dict | list)
    ]
    contents = [
        (container, list(container.items() if isinstance(container, dict) else container))
        for container in (*attributes, *containers)
    ]
    # An embedding with `max_norm` rescales its weight as it runs.
    renormed = [m.weight for m in modules if getattr(m, "max_norm", None) and hasattr(m, "weight")]
    tensors = [(tensor, tensor.detach().clone()) for tensor in (*model.buffers(), *renormed)]
    device = home_of(model)[0]
    others = [] if device is None or device.type == "cpu" else [device]
    kind = {"device_type": others[0].type} if others else {}
    try:
        with torch.random.fork_rng(others, **kind), torch.no_grad():
            # Not `eval()`, which some modules override to merge weights.
            for module in modules:
                module.training = False
            yield
    finally:
        for tensor, saved in tensors:
            # Through `data`, so that a graph which saved the tensor stays valid.
            if tensor.shape != saved.shape:
                tensor.data = saved
            elif not torch.equal(tensor, saved):
                tensor.data.copy_(saved)
        for container, content in contents:
            _restore(container, content)


def _restore(container: Any, content: list[Any]) -> None:
    if isinstance(container, list):
        container[:] = content
    elif [(k, id(v)) for k, v in container.items()] != [(k, id(v)) for k, v in content]:
        container.clear()
        container.update(content)


def home_of(model: Any) -> tuple[Any, Any]:
    """The device and the floating-point type that a model's inputs should have, where it says."""
    tensors = [*model.parameters(), *model.buffers()]
    floats = (tensor.dtype for tensor in tensors if tensor.is_floating_point())
    return tensors[0].device if tensors else None, next(floats, None)
