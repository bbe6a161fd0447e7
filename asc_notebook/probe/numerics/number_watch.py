"""Finds the first operator that makes a NaN or an infinity from inputs that have none."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from asc_notebook.probe.numerics.calls import Call, signature_of
from asc_notebook.probe.numerics.ranges import Extent, can_be_bad, described, extent_of
from asc_notebook.probe.numerics.unfilled import Unfilled
from asc_notebook.probe.sites import Locator, Spot
from asc_notebook.probe.storages import key_of, storages_of, tensors_in
from asc_notebook.probe.watching import backward_node
from asc_notebook.tables.bad_numbers import INF, NAN, BadNumber

# What masks are filled with in place of minus infinity, and meant to be as good as.
_MASK_VALUES = (
    *(torch.finfo(dtype).min for dtype in (torch.float16, torch.bfloat16, torch.float32)),
    *(torch.finfo(torch.float64).min, *(-(10.0**power) for power in range(9, 39))),
)
_MASKING = ("add", "copy", "::to", "cast", "fill", "where", "mul")
_MOST_FORWARD_SPOTS = 1_000_000
# A harmless Inf, such as the log(0) in T5's position buckets, must not hide a later overflow.
_MOST_INF_MAKERS = 3
Found = tuple[BadNumber, Spot]


@dataclass
class _Suspicion:
    """A gradient's formula may divide by zero and then mask the result, as that of `norm` does."""

    node: int
    found: list[Found] = field(default_factory=list)
    bad_storages: dict[int, Any] = field(default_factory=dict)
    ended_badly: bool = False

    @property
    def is_confirmed(self) -> bool:
        return self.ended_badly or not all(ref.expired() for ref in self.bad_storages.values())


class NumberWatch:
    def __init__(self, device: str | None, namespaces: Iterable[Mapping[str, Any]]) -> None:
        """`device` limits the check to one device."""
        self._device, self._locator, self._unfilled = device, Locator(namespaces), Unfilled()
        # The first NaN, and the first Inf of each operator.
        self._found: dict[str, Found] = {}
        self._suspicion: _Suspicion | None = None
        self._inherited: Found | None = None
        # From each of these autograd sequence numbers on, the nodes were made at that spot.
        self._numbers: list[int] = []
        self._spots: list[Spot] = []
        self._next_number = torch.autograd._get_sequence_nr()
        self.checked = self.from_garbage = 0
        self.devices: set[str] = set()
        self.unchecked: set[str] = set()
        self.scales_gradients = False

    def around(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        signature, node = signature_of(operator), backward_node()
        self.scales_gradients |= "non_finite_check" in signature.name
        self._settle(node)
        if NAN in self._found:
            return operator(*args, **kwargs)
        if node is None:
            self._note_forward_spot()
        if signature.is_unfilled:
            result = operator(*args, **kwargs)
            self._unfilled.add(result)
            return result
        if not signature.makes_values:
            return operator(*args, **kwargs)
        call = Call(signature, args, kwargs)
        reads_garbage = self._unfilled.is_read_by(call)
        written = set(map(id, call.written))
        overwritten = (
            [value for _, value in call.inputs() if id(value) in written] if written else []
        )
        before = {id(tensor): self._extent(tensor, call) for tensor in overwritten}
        result = operator(*args, **kwargs)
        outputs = call.outputs(result)
        self._unfilled.note(call, outputs, reads_garbage)
        self._check(call, outputs, result, before, node, reads_garbage)
        return result

    def finish(self) -> tuple[list[BadNumber], BadNumber | None, dict[str, str]]:
        """What was found, the first operator to pass on a NaN from outside, and sources."""
        self._settle(None)
        self._unfilled.close()
        found = [*self._found.values(), *filter(None, [self._inherited])]
        sites = self._locator.named(spot for _, spot in found)
        named = [replace(number, **sites[spot]._asdict()) for number, spot in found]
        inherited = named.pop() if self._inherited else None
        return named, inherited, self._locator.sources.texts()

    def _extent(self, value: Any, call: Call) -> Extent:
        try:
            with torch._C.DisableTorchFunction():
                return extent_of(value)
        except (RuntimeError, TypeError):
            # An unusual tensor must not fail the user's code on our account.
            self.unchecked.add(call.signature.name)
            return Extent()

    def _check(
        self,
        call: Call,
        outputs: list[Any],
        result: Any,
        before: dict[int, Extent],
        node: Any,
        reads_garbage: bool,
    ) -> None:
        outputs = [t for t in outputs if can_be_bad(t) and self._device in (None, str(t.device))]
        self.checked += bool(outputs)
        self.devices.update(str(tensor.device) for tensor in outputs)
        extents = [self._extent(tensor, call) for tensor in outputs]
        for output, made in zip(outputs, extents, strict=True):
            if made.is_finite:
                continue
            inputs = call.inputs(output, result)
            read = [before.get(id(value)) or self._extent(value, call) for _, value in inputs]
            kind = _origin(call.signature.name, made, read)
            is_inherited = not kind and made.has_nan and self._is_first_nan(inputs, read)
            if reads_garbage:
                self.from_garbage += bool(kind or made.has_nan)
            elif is_inherited:
                self._inherited = self._describe(NAN, call, inputs, before, output, node)
            elif kind and self._is_news(kind, call.signature.name):
                self._report(self._describe(kind, call, inputs, before, output, node), node)
        if self._suspicion and outputs:
            self._follow(self._suspicion, outputs, extents)

    def _is_news(self, kind: str, operator: str) -> bool:
        if kind == NAN:
            return NAN not in self._found
        return operator not in self._found and len(self._found) < _MOST_INF_MAKERS

    def _keep(self, found: Found) -> None:
        number = found[0]
        if self._is_news(number.kind, number.op):
            self._found[NAN if number.kind == NAN else number.op] = found

    def _is_first_nan(self, inputs: list[tuple[str, Any]], read: list[Extent]) -> bool:
        in_tensor = (e.has_nan for (_, v), e in zip(inputs, read, strict=True) if tensors_in([v]))
        return not (self._inherited or self._suspicion or self.from_garbage) and any(in_tensor)

    def _describe(
        self,
        kind: str,
        call: Call,
        inputs: list[tuple[str, Any]],
        before: dict[int, Extent],
        output: Any,
        node: Any,
    ) -> Found:
        with torch._C.DisableTorchFunction():
            read = tuple(described(name, value, before.get(id(value))) for name, value in inputs)
            made = described("result", output)
        spot = self._locator.here()
        if node is not None:
            cause, own = self._forward_spot(node) or spot, self._locator.within_backward()
            spot = (own if own.file else cause)._replace(module=own.module or cause.module)
        phase, node_name = ("forward", None) if node is None else ("backward", node.name())
        name, device = call.signature.name, str(output.device)
        return BadNumber(kind, name, phase, node_name, None, None, None, device, read, made), spot

    def _report(self, found: Found, node: Any) -> None:
        if node is None:
            self._keep(found)
        else:
            self._suspicion = self._suspicion or _Suspicion(node._sequence_nr())
            self._suspicion.found.append(found)

    def _follow(self, suspicion: _Suspicion, outputs: list[Any], extents: list[Extent]) -> None:
        suspicion.ended_badly = not all(extent.is_finite for extent in extents)
        for tensor, extent in zip(outputs, extents, strict=True):
            for storage in storages_of(tensor):
                if extent.is_finite:
                    suspicion.bad_storages.pop(key_of(storage), None)
                else:
                    suspicion.bad_storages[key_of(storage)] = StorageWeakRef(storage)

    def _settle(self, node: Any) -> None:
        """Once the node is over, its findings count if a bad value got out of it."""
        suspicion = self._suspicion
        if suspicion and (node is None or node._sequence_nr() != suspicion.node):
            self._suspicion = None
            for found in suspicion.found if suspicion.is_confirmed else ():
                self._keep(found)

    def _note_forward_spot(self) -> None:
        # Autograd has already made this operator's node, if it gets one.
        number = torch.autograd._get_sequence_nr()
        if number > self._next_number:
            self._next_number = number
            if len(self._numbers) > _MOST_FORWARD_SPOTS:
                del (
                    self._numbers[: _MOST_FORWARD_SPOTS // 2],
                    self._spots[: _MOST_FORWARD_SPOTS // 2],
                )
            self._numbers.append(number - 1)
            self._spots.append(self._locator.here())

    def _forward_spot(self, node: Any) -> Spot | None:
        number = node._sequence_nr()
        at = bisect_right(self._numbers, number) - 1
        return self._spots[at] if at >= 0 and number <= self._next_number else None


def _origin(operator: str, made: Extent, read: list[Extent]) -> str | None:
    if made.has_nan:
        return None if any(extent.has_nan for extent in read) else NAN
    if not all(extent.is_finite for extent in read):
        return None
    is_mask = (
        made.high != math.inf
        and any(word in operator for word in _MASKING)
        and any(math.isclose(e.low, value, rel_tol=1e-6) for e in read for value in _MASK_VALUES)
    )
    return None if is_mask else INF
