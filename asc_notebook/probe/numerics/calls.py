"""One operator call: what it reads and writes, and whether it made a bad number."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

import torch

from asc_notebook.probe.numerics.lineage import ON_PURPOSE, BadSource, carries_masks
from asc_notebook.probe.numerics.value_ranges import Extent
from asc_notebook.probe.storages import tensors_in

# These operators replace every value of their first argument.
_OVERWRITES = re.compile(
    r"aten::(_foreach_)?(copy|fill|zero|uniform|normal|random|bernoulli|exponential|geometric"
    r"|cauchy|log_normal)_"
)
# These operators take only the shape or the type of their first argument.
_IMITATES = re.compile(r"aten::(\w+_like|new_\w+)")
# After their first result, these operators return scratch space, which may hold infinities.
_HAS_SCRATCH = re.compile(r"(?!.*(backward|grad)).*(attention|ctc_loss|_rnn|lstm)")
# These operators return memory that nothing has written.
_UNFILLED = re.compile(r"aten::(new_)?empty\w*|npu::empty_with\w+")
# These operators compute nothing, though their schemas do not mark them as views.
_MAKES_NO_VALUES = re.compile(
    r"aten::(resize_|resize_as_|set_|_unsafe_view|_local_scalar_dense|record_stream|unsafe_split"
    r"|(un)?squeeze_|t_|transpose_|as_strided_|detach_)|(c10d|_c10d_functional|profiler)::.*"
)


class Signature(NamedTuple):
    """What an operator's schema and name say about all its calls."""

    name: str
    # The names of its arguments, of those that it writes, and of those whose values it ignores.
    arguments: tuple[str, ...]
    written: frozenset[str]
    unread: frozenset[str]
    is_unfilled: bool
    makes_values: bool
    has_scratch: bool
    # Whether each value of an input gives one of the result, so that garbage is passed on.
    is_elementwise: bool


@cache
def signature_of(operator: Any) -> Signature:
    schema = operator._schema
    name, arguments = schema.name, schema.arguments
    written = [a for a in arguments if a.alias_info and a.alias_info.is_write]
    unread = {argument.name for argument in written if argument.kwarg_only}
    if _OVERWRITES.fullmatch(name) or _IMITATES.fullmatch(name):
        unread.add("self")
    # Under `inference_mode`, `to` is not split into other operators. Its schema calls its result a
    # view, though a conversion makes new values.
    is_view = not written and any(result.alias_info for result in schema.returns)
    is_view = is_view and name != "aten::to"
    return Signature(
        name,
        tuple(argument.name for argument in arguments),
        frozenset(argument.name for argument in written),
        frozenset(unread),
        is_unfilled=bool(_UNFILLED.fullmatch(name)),
        makes_values=not is_view and not _MAKES_NO_VALUES.fullmatch(name),
        has_scratch=bool(_HAS_SCRATCH.match(name)),
        is_elementwise=torch.Tag.pointwise in operator.tags
        or name.endswith(("copy", "copy_", "::to", "clone", "dtype_cast", "::cat")),
    )


class Call:
    """One call of an operator. The watch fills in `before` and `result` as the call goes on."""

    def __init__(
        self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any], node: Any
    ) -> None:
        """`node` is the autograd node that makes the call, or None in the forward pass."""
        self.signature, self.name, self.node = signature, signature.name, node
        # The extent of each input that the call overwrites, by the input's id.
        self.before: dict[int, Extent] = {}
        self.result: Any = None
        self._arguments = {**dict(zip(signature.arguments, args, strict=False)), **kwargs}
        self.written = tensors_in(self._arguments.get(name) for name in signature.written)
        self._unread = signature.unread
        # With `beta=0`, `addmm` and `baddbmm` ignore their first argument, which is often `empty`.
        beta = self._arguments.get("beta")
        if isinstance(beta, int | float) and beta == 0 and re.search("mm|mv|addr", signature.name):
            self._unread = self._unread | {"self"}

    def inputs(self, output: Any = None) -> list[tuple[str, Any]]:
        """The name and value of each tensor and float that the call reads.

        A `_foreach` operator works on lists. Of those, only the entries that made `output` count.
        """
        position = None
        if output is not None and self.name.startswith(("aten::_foreach", "aten::_fused")):
            values = (self.result, *self._arguments.values())
            lists = [value for value in values if type(value) is list]
            places = (at for items in lists for at, item in enumerate(items) if item is output)
            position = next(places, None)
        found = []
        for name, value in self._arguments.items():
            if name in self._unread:
                continue
            if isinstance(value, list | tuple):
                items = [(f"{name}[{at}]", item) for at, item in enumerate(value)]
                found += items if position is None else items[position : position + 1]
            else:
                found.append((name, value))
        return [pair for pair in found if isinstance(pair[1], torch.Tensor | float)]

    def input_tensors(self) -> list[Any]:
        return tensors_in(value for _, value in self.inputs())

    def outputs(self) -> list[Any]:
        """The tensors that the call returned or wrote, without any scratch space."""
        returned = tensors_in([self.result])
        if self.signature.has_scratch:
            return returned[:1]
        return list({id(tensor): tensor for tensor in (*returned, *self.written)}.values())


# Masks often hold one of these in place of minus infinity, so their overflow does no harm.
_MASK_VALUES = (
    *(torch.finfo(dtype).min for dtype in (torch.float16, torch.bfloat16, torch.float32)),
    *(torch.finfo(torch.float64).min, *(-(10.0**power) for power in range(9, 39))),
)
# Parts of the names of the operators that build or apply a mask.
_MASKING = ("add", "copy", "::to", "cast", "fill", "where", "mul")
_KEEPS_SIGNS = re.compile(r"::(add_?|to|_to_copy|copy_|_?npu_dtype_cast)$")
_SCALES = re.compile(r"::(mul|div)_?$")
# These operators spread one bad value over many results.
_MIXES = re.compile(r"::(addmm|b?mm|mv|linear|matmul|convolution)$|loss")
_EXTREMES = re.compile(r"::a?(min|max)")


def spoils_result(source: BadSource, call: Call, output: Any, made: Extent) -> bool:
    """Whether a value that is there on purpose has got into a sum, a product or a loss."""
    if source.cause not in ON_PURPOSE:
        return False
    is_reduced = output.numel() == 1 and any(tensor.numel() > 1 for tensor in call.input_tensors())
    # A running maximum rightly begins at minus infinity.
    is_reduced = is_reduced and not _EXTREMES.search(call.name)
    is_computed = made.has_nan and not carries_masks(call.name)
    return is_reduced or is_computed or bool(_MIXES.search(call.name))


def is_maker(operator: str, made: Extent, read: list[Extent]) -> bool:
    """Whether the operator made its result bad, and did not pass a bad value on or write a mask."""
    if made.has_nan:
        return not any(extent.has_nan for extent in read)
    if not all(extent.is_finite for extent in read):
        # A mask's minus infinity must not hide an overflow beside it.
        keeps_signs = _KEEPS_SIGNS.search(operator) or (
            _SCALES.search(operator) and all(extent.low > 0 for extent in read[1:])
        )
        is_new = made.high == math.inf and all(extent.is_only_negative for extent in read)
        return is_new and bool(keeps_signs)
    is_mask = (
        made.high != math.inf
        and any(word in operator for word in _MASKING)
        and any(math.isclose(e.low, value, rel_tol=1e-6) for e in read for value in _MASK_VALUES)
    )
    return not is_mask
