"""Runs two models on the same inputs, and measures how far each module's outputs differ."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_map

from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import tr
from asc_notebook.probe.operator_hooks import eagerly
from asc_notebook.probe.storages import type_name
from asc_notebook.tables.memory.use import shape_text

_WRAPPERS = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
# Outputs are compared this many values at a time, since that takes several copies in float64.
_CHUNK = 2**22
Row = dict[str, Any]
# It takes a module's name, the number of its call, the module, and its outputs by their place.
_OnOutput = Callable[[str, int, Any, dict[str, Any]], None]


def checked(model: Any, role: str) -> Any:
    """The model inside any wrapper for compiling or for data parallelism.

    Raises if its layers cannot be compared. `role` is the argument's name: `model` or `reference`.
    """
    if not isinstance(model, torch.nn.Module):
        message = tr("The {role} must be a torch.nn.Module, not {type}.")
        raise refusal(TypeError(message.format(role=role, type=type(model).__name__)))
    if isinstance(model, torch.jit.ScriptModule):
        message = tr("The {role} is TorchScript, whose layers cannot be observed.")
        raise refusal(TypeError(message.format(role=role)))
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        message = tr("The {role} has lazy modules, which a run would change. Run it once first.")
        raise refusal(ValueError(message.format(role=role)))
    if any(parameter.is_meta for parameter in model.parameters()):
        message = tr("The {role} is on the meta device, so it has no values to compare.")
        raise refusal(ValueError(message.format(role=role)))
    inner = model.module if isinstance(model, _WRAPPERS) else model._modules.get("_orig_mod")
    return model if inner is None else checked(inner, role)


def describe(model: Any) -> str:
    """A model's device and floating-point type, such as `cpu float16`."""
    device, dtype = _device_and_dtype(model)
    words = [str(part).removeprefix("torch.") for part in (device, dtype) if part is not None]
    return " ".join(words) or tr("no parameters")


def compare(
    model: Any, reference: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[Row], list[str], list[str]]:
    """Run both models, and compare the outputs of the modules that have one name.

    Returns a row for each call, in the order in which the model's modules finish; the names of the
    modules that ran only in the model; and the names of those that ran only in the reference.
    """
    expected: dict[tuple[str, int], dict[str, Any]] = {}
    rows: list[Row] = []
    unmatched: list[str] = []

    def keep(name: str, call: int, module: Any, outputs: dict[str, Any]) -> None:
        # Each output is copied, since a later in-place operator may change it.
        expected[name, call] = {key: out.to("cpu", copy=True) for key, out in outputs.items()}

    def measure(name: str, call: int, module: Any, outputs: dict[str, Any]) -> None:
        if (theirs := expected.pop((name, call), None)) is None:
            unmatched.append(name or type(module).__name__)
        elif shared := [key for key in outputs if key in theirs]:
            errors = [_difference(outputs[key], theirs[key]) for key in shared]
            worst = max(errors, key=lambda row: row["relative_error"])
            kind = type(module).__name__
            rows.append({"module": name or kind, "type": kind, "call": call, **worst})

    _run(reference, "reference", args, kwargs, keep)
    _run(model, "model", args, kwargs, measure)
    return rows, list(dict.fromkeys(unmatched)), list(dict.fromkeys(name for name, _ in expected))


def _run(
    model: Any, role: str, args: tuple[Any, ...], kwargs: dict[str, Any], on_output: _OnOutput
) -> None:
    """Run a model on its own copy of the inputs, and call `on_output` after each module."""
    device, dtype = _device_and_dtype(model)
    names = {
        id(module): ".".join(part for part in name.split(".") if part != "_orig_mod")
        for name, module in model.named_modules()
        if "_orig_mod" not in module._modules and not isinstance(module, torch.jit.ScriptModule)
    }
    calls: Counter[str] = Counter()

    def moved(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        wanted = dtype if value.is_floating_point() else None
        return value.detach().to(device=device, dtype=wanted, copy=True)

    def hook(module: Any, inputs: Any, output: Any) -> None:
        name = names[id(module)]
        calls[name] += 1
        if outputs := _tensors(output, ""):
            on_output(name, calls[name], module, outputs)

    with _evaluating(model), eagerly():
        for module in model.modules():
            if id(module) in names:
                module.register_forward_hook(hook)
        try:
            model(*tree_map(moved, args), **tree_map(moved, kwargs))
        except Exception as error:
            if hasattr(error, "add_note"):
                note = tr("This came from the {role} ({device_and_type}).")
                error.add_note(note.format(role=role, device_and_type=describe(model)))
            raise


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Set a model up for inference, then restore its attributes, hooks, buffers and randomness."""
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
    device = _device_and_dtype(model)[0]
    others = [] if device is None or device.type == "cpu" else [device]
    kind = {"device_type": others[0].type} if others else {}
    try:
        with torch.random.fork_rng(others, **kind), torch.no_grad():
            # `eval()` is avoided, since some modules override it to merge weights.
            for module in modules:
                module.training = False
            yield
    finally:
        for tensor, saved in tensors:
            # Writing through `data` keeps valid any graph that saved the tensor.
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


def _device_and_dtype(model: Any) -> tuple[Any, Any]:
    """The device and the floating-point type of a model's tensors. Each is None if it has none."""
    tensors = [*model.parameters(), *model.buffers()]
    floats = (tensor.dtype for tensor in tensors if tensor.is_floating_point())
    return tensors[0].device if tensors else None, next(floats, None)


def _tensors(output: Any, key: str) -> dict[str, Any]:
    """The tensors in a module's output, by their place in it, such as `.logits` or `[1]`.

    The first of a tuple has the same key as a lone tensor, so that the two can be compared.
    """
    if isinstance(output, torch.Tensor):
        if output.is_nested:
            output = torch.nested.to_padded_tensor(output, 0)
        return {key: output.dequantize() if output.is_quantized else output.to_dense()}
    if hasattr(output, "__dataclass_fields__") and not isinstance(output, Mapping):
        output = {name: getattr(output, name) for name in output.__dataclass_fields__}
    parts: list[tuple[str, Any]] = []
    if isinstance(output, Mapping):
        parts = [(f"{key}.{name}", part) for name, part in output.items()]
    elif isinstance(output, list | tuple):
        parts = [(f"{key}[{at}]" if at else key, part) for at, part in enumerate(output)]
    return {place: out for inner, part in parts for place, out in _tensors(part, inner).items()}


def _difference(ours: Any, theirs: Any) -> Row:
    """The measures of how far a tensor is from the reference's, or a note on why none apply."""
    row: Row = {"shape": shape_text(ours.shape), "dtype": type_name(ours)}
    if ours.shape != theirs.shape:
        note = tr("the reference has shape {shape}").format(shape=shape_text(theirs.shape))
        return {**row, "relative_error": math.inf, "note": note}
    sums, largest, broken = torch.zeros(5, dtype=torch.float64, device="cpu"), 0.0, 0
    for a, b in zip(_chunks(ours), _chunks(theirs), strict=False):
        # The same infinity in both, as in a mask, is no error.
        finite = a.isfinite() & b.isfinite()
        broken += int((~finite & (a != b)).sum())
        a, b = a.where(finite, 0), b.where(finite, 0)
        error = (a - b).abs()
        sums += torch.stack([a @ b, a @ a, b @ b, error @ error, error.sum()])
        largest = max(largest, float(error.max()) if error.numel() else 0)
    if broken:
        errors = dict.fromkeys(("max_abs_error", "mean_abs_error", "relative_error"), math.inf)
        note = tr("NaN or Inf in {count:,} of {total:,} values")
        return {**row, **errors, "note": note.format(count=broken, total=ours.numel())}
    both, own, reference, squared, absolute = sums.tolist()
    scale = math.sqrt(own) * math.sqrt(reference)
    relative = math.sqrt(squared / reference) if reference else math.inf if squared else 0.0
    return {
        **row,
        "cosine": max(-1.0, min(1.0, both / scale)) if scale else float(not squared),
        "max_abs_error": largest,
        "mean_abs_error": absolute / max(1, ours.numel()),
        "relative_error": relative,
    }


def _chunks(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    return (part.double() for part in tensor.reshape(-1).split(_CHUNK))
