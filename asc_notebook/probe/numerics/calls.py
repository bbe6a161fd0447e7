"""One operator call: what it reads and writes, and whether it made a bad number."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

import torch

from asc_notebook.probe.numerics.lineage import BadSource, Cause, carries_masks, is_only_negative
from asc_notebook.probe.numerics.value_ranges import Extent
from asc_notebook.probe.storages import tensors_in
from asc_notebook.tables.numerics import INF, NAN

# These replace every value of their first argument.
_OVERWRITES = re.compile(
    r"aten::(_foreach_)?(copy|fill|zero|uniform|normal|random|bernoulli|exponential|geometric"
    r"|cauchy|log_normal)_"
)
# These take only the shape or the type of their first argument.
_IMITATES = re.compile(r"aten::(\w+_like|new_\w+)")
# Their further results are scratch space, with infinities and gaps of their own.
_HAS_SCRATCH = re.compile(r"(?!.*(backward|grad)).*(attention|ctc_loss|_rnn|lstm)")
_UNFILLED = re.compile(r"aten::(new_)?empty\w*|npu::empty_with\w+")
_MAKES_NO_VALUES = re.compile(
    r"aten::(resize_|resize_as_|set_|_unsafe_view|_local_scalar_dense|record_stream|unsafe_split"
    r"|(un)?squeeze_|t_|transpose_|as_strided_|detach_)|(c10d|_c10d_functional|profiler)::.*"
)


class Signature(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    written: frozenset[str]
    unread: frozenset[str]
    is_unfilled: bool
    makes_values: bool
    has_scratch: bool
    # Its result has a value for each of an input's, so garbage in is garbage out.
    is_elementwise: bool


@cache
def signature_of(operator: Any) -> Signature:
    schema = operator._schema
    name, arguments = schema.name, schema.arguments
    written = [a for a in arguments if a.alias_info and a.alias_info.is_write]
    unread = {argument.name for argument in written if argument.kwarg_only}
    if _OVERWRITES.fullmatch(name) or _IMITATES.fullmatch(name):
        unread.add("self")
    # Under `inference_mode`, `to` and its like arrive whole, and only may return a view.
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
    def __init__(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.signature = signature
        self._arguments = {**dict(zip(signature.arguments, args, strict=False)), **kwargs}
        self.written = tensors_in(self._arguments.get(name) for name in signature.written)
        self._unread = signature.unread
        # `addmm` and `baddbmm` then ignore their first argument, which is often `empty`.
        beta = self._arguments.get("beta")
        if isinstance(beta, int | float) and beta == 0 and re.search("mm|mv|addr", signature.name):
            self._unread = self._unread | {"self"}

    def inputs(self, output: Any = None, results: Any = None) -> list[tuple[str, Any]]:
        """The tensors and numbers read. Of a `_foreach` operator's, those that made `output`."""
        position = None
        if output is not None and self.signature.name.startswith(
            ("aten::_foreach", "aten::_fused")
        ):
            lists = [value for value in (results, *self._arguments.values()) if type(value) is list]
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

    def outputs(self, result: Any) -> list[Any]:
        returned = tensors_in([result])
        if self.signature.has_scratch:
            return returned[:1]
        return list({id(tensor): tensor for tensor in (*returned, *self.written)}.values())


# What masks are filled with in place of minus infinity, and meant to be as good as.
_MASK_VALUES = (
    *(torch.finfo(dtype).min for dtype in (torch.float16, torch.bfloat16, torch.float32)),
    *(torch.finfo(torch.float64).min, *(-(10.0**power) for power in range(9, 39))),
)
_MASKING = ("add", "copy", "::to", "cast", "fill", "where", "mul")
_KEEPS_SIGNS = re.compile(r"::(add_?|to|_to_copy|copy_|_?npu_dtype_cast)$")
_SCALES = re.compile(r"::(mul|div)_?$")
_MIXES = re.compile(r"::(addmm|b?mm|mv|linear|matmul|convolution)$|loss")
_EXTREMES = re.compile(r"::a?(min|max)")


def escapes(root: BadSource, call: Call, output: Any, made: Extent) -> bool:
    """Whether what the code wrote on purpose has spoilt a result: a sum, a product or a loss."""
    if root.cause not in (Cause.WRITTEN, Cause.MASK):
        return False
    tensors = tensors_in(value for _, value in call.inputs())
    is_reduced = output.numel() == 1 and any(tensor.numel() > 1 for tensor in tensors)
    # A running maximum rightly begins at minus infinity.
    is_reduced = is_reduced and not _EXTREMES.search(call.signature.name)
    is_computed = made.has_nan and not carries_masks(call.signature.name)
    return is_reduced or is_computed or bool(_MIXES.search(call.signature.name))


def kind_made(operator: str, made: Extent, read: list[Extent]) -> str | None:
    """NaN or Inf if the operator made it, and None if it only passed one on or wrote a mask."""
    if made.has_nan:
        return None if any(extent.has_nan for extent in read) else NAN
    if not all(extent.is_finite for extent in read):
        # A mask's minus infinity must not hide an overflow beside it.
        keeps_signs = _KEEPS_SIGNS.search(operator) or (
            _SCALES.search(operator) and all(extent.low > 0 for extent in read[1:])
        )
        is_new = made.high == math.inf and all(map(is_only_negative, read))
        return INF if is_new and keeps_signs else None
    is_mask = (
        made.high != math.inf
        and any(word in operator for word in _MASKING)
        and any(math.isclose(e.low, value, rel_tol=1e-6) for e in read for value in _MASK_VALUES)
    )
    return None if is_mask else INF
