"""Ready-made workloads: well-known architectures with random weights, or the user's factory."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from asc_notebook.common.errors import OptionError, RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.record.target import Target
from asc_notebook.record.torch_import import import_torch, is_installed, root_cause

DTYPES = ("float32", "float16", "bfloat16")
_IMAGE_SHAPE, _IMAGE_CLASSES = (3, 224, 224), 1000


class _Architecture(NamedTuple):
    model_class: str
    # The settings that differ from the defaults of transformers' configuration class.
    config: dict[str, Any]
    # The most tokens that a language model takes. None for a model of images.
    longest_sequence: int | None = None


_CLASSIFIER = {"num_labels": _IMAGE_CLASSES}
_RESNET18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
ARCHITECTURES = {
    "resnet18": _Architecture("ResNetForImageClassification", _CLASSIFIER | _RESNET18),
    "resnet50": _Architecture("ResNetForImageClassification", _CLASSIFIER),
    "vit": _Architecture("ViTForImageClassification", _CLASSIFIER),
    "bert": _Architecture("BertForSequenceClassification", {}, 512),
    "gpt": _Architecture("GPT2LMHeadModel", {"use_cache": False}, 1024),
}


@dataclass(frozen=True)
class ModelWorkload:
    """`model` is a name from ARCHITECTURES or `module:factory`. Creating one checks it."""

    model: str
    train: bool = False
    sequence_length: int = 128
    dtype: str | None = None

    def __post_init__(self) -> None:
        if self.model not in ARCHITECTURES:
            _find_factory(self.model)
            return
        longest = ARCHITECTURES[self.model].longest_sequence
        if longest and self.sequence_length > longest:
            message = tr("{model} takes sequences of at most {count} tokens")
            raise OptionError(message.format(model=self.model, count=longest))
        if not is_installed("transformers"):
            message = tr("{model} needs transformers: pip install transformers")
            raise RecordingError(message.format(model=self.model))

    def described(self) -> dict[str, Any]:
        """The entries that this workload adds to a result's `info["options"]`."""
        dtype = self.dtype or "as built"
        return {"train": self.train, "seq_len": self.sequence_length, "dtype": dtype}

    def build(self, batch_size: int, target: Target) -> Callable[[], object]:
        """Return one step: a forward pass, or with `train` also backward and the optimizer."""
        torch = import_torch()
        made: Any
        if self.model in ARCHITECTURES:
            made = self._built_in(batch_size)
        else:
            factory = _find_factory(self.model)
            offered = {"batch_size": batch_size, "device": str(target)}
            wanted = inspect.signature(factory).parameters
            rest = {name: value for name, value in offered.items() if name in wanted}
            made = factory(**rest) if "batch_size" in rest else factory(batch_size, **rest)
        if isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], torch.nn.Module):
            return self._step(*self._placed(made, target))
        if not callable(made) or isinstance(made, torch.nn.Module):
            message = tr(
                "{model} must return (model, inputs) or a function that runs one step, not a {type}"
            )
            raise OptionError(message.format(model=self.model, type=type(made).__name__))
        if self.train or self.dtype:
            message = tr("{model} returns its own step, which --train and --dtype cannot change")
            raise OptionError(message.format(model=self.model))
        return made

    def _built_in(self, batch_size: int) -> tuple[Any, Any]:
        torch, architecture = import_torch(), ARCHITECTURES[self.model]
        try:
            model_class = getattr(importlib.import_module("transformers"), architecture.model_class)
        except Exception as error:
            message = tr(
                "transformers cannot be used ({error}). Install a release that suits your torch."
            )
            raise RecordingError(message.format(error=root_cause(error))) from None
        torch.manual_seed(0)
        config = model_class.config_class(**architecture.config)
        if architecture.longest_sequence:
            shape = (batch_size, self.sequence_length)
            inputs = {"input_ids": torch.randint(1, config.vocab_size, shape)}
        else:
            inputs = {"pixel_values": torch.randn(batch_size, *_IMAGE_SHAPE)}
        if self.train:
            predicts_tokens = "LMHead" in architecture.model_class
            classes = torch.randint(config.num_labels, (batch_size,))
            inputs["labels"] = inputs["input_ids"] if predicts_tokens else classes
        return model_class(config), inputs

    def _placed(self, value: Any, target: Target) -> Any:
        """Move the modules and tensors inside the value to the target, in the wanted dtype."""
        torch = import_torch()
        if isinstance(value, torch.nn.Module | torch.Tensor):
            converts = isinstance(value, torch.nn.Module) or value.is_floating_point()
            dtype = getattr(torch, self.dtype) if self.dtype and converts else None
            return value.to(device=str(target), dtype=dtype)
        if isinstance(value, Mapping):
            return {key: self._placed(item, target) for key, item in value.items()}
        if type(value) in (tuple, list):
            return type(value)(self._placed(item, target) for item in value)
        return value

    def _step(self, model: Any, inputs: Any) -> Callable[[], object]:
        torch = import_torch()
        keywords = inputs if isinstance(inputs, dict) else {}
        arguments = () if keywords else inputs if isinstance(inputs, tuple | list) else (inputs,)
        model.train(self.train)
        # Random data must not drive the weights to infinity, which changes the timing.
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-6) if self.train else None

        def step() -> None:
            with torch.set_grad_enabled(self.train):
                output = model(*arguments, **keywords)
                if optimizer:
                    optimizer.zero_grad()
                    self._loss(output).backward()
                    optimizer.step()

        return step

    def _loss(self, output: Any) -> Any:
        """Hugging Face models return their loss first. For others, any scalar will do."""
        for tensor in _tensors(output):
            if tensor.requires_grad:
                return tensor.float().mean()
        message = tr("{model} returns no tensor with a gradient, so it cannot be trained")
        raise OptionError(message.format(model=self.model))


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, import_torch().Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def _find_factory(name: str) -> Callable[..., Any]:
    """Import `module:factory`, looking in the current folder too."""
    module, _, function = name.partition(":")
    if not function.isidentifier() or not all(map(str.isidentifier, module.split("."))):
        message = tr(
            "There is no model {name!r}. Choose from {models}, or name a function of yours as "
            "module:factory"
        )
        raise OptionError(message.format(name=name, models=", ".join(ARCHITECTURES)))
    module = module.removesuffix(".py")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        factory = getattr(importlib.import_module(module), function, None)
    except (ImportError, SyntaxError) as error:
        message = tr("{module} cannot be imported from {folder}: {error}")
        raise OptionError(message.format(module=module, folder=Path.cwd(), error=error)) from None
    if not callable(factory):
        message = tr("{module} has no function {function}")
        raise OptionError(message.format(module=module, function=function))
    if not set(inspect.signature(factory).parameters) - {"device"}:
        message = tr("{name} must take the batch size, as in `def {function}(batch_size)`")
        raise OptionError(message.format(name=name, function=function))
    return factory
