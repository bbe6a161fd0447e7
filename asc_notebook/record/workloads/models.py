"""Ready-made workloads: well-known architectures with random weights, or the user's factory."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.record.options import OptionError
from asc_notebook.record.target import Target
from asc_notebook.record.torch_import import import_torch, is_installed, root_cause

DTYPES = ("float32", "float16", "bfloat16")
_IMAGE_SHAPE, _IMAGE_CLASSES = (3, 224, 224), 1000


class _Architecture(NamedTuple):
    model_class: str
    # Where it differs from the defaults of transformers' configuration.
    config: dict[str, Any]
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
    """Creating one checks that the model can be found."""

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
            raise OptionError(
                tr("{model} takes sequences of at most {longest} tokens").format(
                    model=self.model, longest=longest
                )
            )
        if not is_installed("transformers"):
            raise RecordingError(
                tr("{model} needs transformers: pip install transformers").format(model=self.model)
            )

    def described(self) -> dict[str, Any]:
        """Options for a result's `info`."""
        return {
            "train": self.train,
            "seq_len": self.sequence_length,
            "dtype": self.dtype or "as built",
        }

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
        if callable(made) and not isinstance(made, torch.nn.Module):
            if self.train or self.dtype:
                raise OptionError(
                    tr(
                        "{model} returns its own step, which --train and --dtype cannot change"
                    ).format(model=self.model)
                )
            return made
        if not (
            isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], torch.nn.Module)
        ):
            raise OptionError(
                tr(
                    "{model} must return (model, inputs) or a function that runs one step, not a "
                    "{type}"
                ).format(model=self.model, type=type(made).__name__)
            )
        return self._step(*self._placed(made, target))

    def _built_in(self, batch_size: int) -> tuple[Any, Any]:
        torch, architecture = import_torch(), ARCHITECTURES[self.model]
        try:
            model_class = getattr(importlib.import_module("transformers"), architecture.model_class)
        except Exception as error:
            raise RecordingError(
                tr(
                    "transformers cannot be used ({root_cause}). Install a release that suits your "
                    "torch."
                ).format(root_cause=root_cause(error))
            ) from None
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
        """Hugging Face models put the loss first. For others, any scalar serves for timing."""
        for tensor in _tensors(output):
            if tensor.requires_grad:
                return tensor.float().mean()
        raise OptionError(
            tr("{model} returns no tensor with a gradient, so it cannot be trained").format(
                model=self.model
            )
        )


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, import_torch().Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def _find_factory(name: str) -> Callable[..., Any]:
    module_name, _, attribute = name.partition(":")
    if not attribute.isidentifier() or not all(map(str.isidentifier, module_name.split("."))):
        raise OptionError(
            tr(
                "There is no model {name!r}. Choose from {architectures}, or name a function of "
                "yours as module:factory"
            ).format(name=name, architectures=", ".join(ARCHITECTURES))
        )
    module_name = module_name.removesuffix(".py")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        factory = getattr(importlib.import_module(module_name), attribute, None)
    except (ImportError, SyntaxError) as error:
        raise OptionError(
            tr("{module_name} cannot be imported from {cwd}: {error}").format(
                module_name=module_name, cwd=Path.cwd(), error=error
            )
        ) from None
    if not callable(factory):
        raise OptionError(
            tr("{module_name} has no function {attribute}").format(
                module_name=module_name, attribute=attribute
            )
        )
    if not set(inspect.signature(factory).parameters) - {"device"}:
        raise OptionError(
            tr("{name} must take the batch size, as in `def {attribute}(batch_size)`").format(
                name=name, attribute=attribute
            )
        )
    return factory
