"""Finds the first operator that makes a NaN or an infinity from inputs that have none."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch

from asc_notebook.common.messages import tr
from asc_notebook.probe.call_sites import Locator
from asc_notebook.probe.numerics.backward import ForwardSpots, Suspicion
from asc_notebook.probe.numerics.calls import Call, escapes, kind_made, signature_of
from asc_notebook.probe.numerics.lineage import (
    BadSource,
    Cause,
    Found,
    Lineage,
    absorbs_masks,
    carries_masks,
    cause_of_arrival,
    is_only_negative,
    merged,
)
from asc_notebook.probe.numerics.naming import name_of
from asc_notebook.probe.numerics.uninitialized import Unfilled
from asc_notebook.probe.numerics.value_ranges import Extent, can_be_bad, described, extent_of
from asc_notebook.probe.operator_hooks import backward_node
from asc_notebook.probe.storages import tensors_in
from asc_notebook.record.lines.sources import Sources
from asc_notebook.tables.numerics import INF, NAN, Arrival, BadNumber, Findings, Values, Written

# A harmless Inf, such as the log(0) in T5's position buckets, must not hide a later overflow.
_MOST_INF_MAKERS = 3
# Describing a tensor and finding its name are slow, and a whole model may have gone bad.
_MOST_ARRIVALS = 8


class NumberWatch:
    def __init__(self, device: str | None, namespaces: Iterable[Mapping[str, Any]]) -> None:
        """`device` limits the check to one device."""
        self._device, self._namespaces = device, list(namespaces)
        self._locator, self._unfilled = Locator(self._namespaces), Unfilled()
        self._lineage = Lineage()
        # The first NaN, and the first Inf of each operator.
        self._found: dict[str, Found] = {}
        self._suspicion: Suspicion | None = None
        self._arrivals: list[BadSource] = []
        self._more_arrivals = 0
        # The first NaN or infinity that the code wrote itself, and the first to spoil a result.
        self._written: dict[Cause, BadSource] = {}
        self._escape: tuple[BadSource, Found] | None = None
        self._is_nan_masked = False
        self._forward_spots = ForwardSpots(self._locator)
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
            self._forward_spots.note()
        if signature.is_unfilled:
            result = operator(*args, **kwargs)
            self._unfilled.add(result)
            self._lineage.note_made(result)
            return result
        if not signature.makes_values:
            if signature.name == "aten::lift_fresh":
                self._note_literal(Call(signature, args, kwargs), args[0])
            return operator(*args, **kwargs)
        call = Call(signature, args, kwargs)
        reads_garbage = self._unfilled.is_read_by(call)
        if not reads_garbage:
            self._look_at_inputs(call, node)
        written = set(map(id, call.written))
        overwritten = (
            [value for _, value in call.inputs() if id(value) in written] if written else []
        )
        before = {id(tensor): self._extent(tensor, signature.name) for tensor in overwritten}
        result = operator(*args, **kwargs)
        outputs = call.outputs(result)
        self._unfilled.note(call, outputs, reads_garbage)
        for tensor in tensors_in([result]):
            if id(tensor) not in written and can_be_bad(tensor):
                self._lineage.note_made(tensor)
        self._check(call, outputs, result, before, node, reads_garbage)
        return result

    def finish(self, value: Any) -> tuple[Findings, Sources]:
        """`value` is what the code returned."""
        self._settle(None)
        outcome, roots, is_masked = self._look_at_value(value)
        self._unfilled.close()
        self._lineage.close()
        escape = self._escape
        written = escape[0] if escape else next(iter([*roots, *self._written.values()]), None)
        if written and written.cause not in (Cause.WRITTEN, Cause.MASK):
            written = next(iter(self._written.values()), None)
        arrivals = [root for root in self._arrivals if root.cause != Cause.MASK]
        firsts = [root.first for root in (*arrivals, written) if root]
        found = [*self._found.values(), *firsts, escape and escape[1]]
        sites = self._locator.named(one[1] for one in found if one)

        def placed(one: Found) -> BadNumber:
            return replace(one[0], **sites[one[1]]._asdict())

        findings = Findings(
            found=[*map(placed, self._found.values())],
            arrivals=[
                Arrival(root.values, root.is_named, placed(root.first) if root.first else None)
                for root in arrivals
                if root.values
            ],
            more_arrivals=self._more_arrivals,
            written=Written(
                placed(written.first),
                written.values.name if written.values and written.is_named else None,
                written.cause == Cause.MASK,
                placed(escape[1]) if escape else None,
            )
            if written and written.first
            else None,
            outcome=outcome,
            is_outcome_masked=is_masked,
            is_nan_masked=self._is_nan_masked,
        )
        return findings, self._locator.sources

    def _is_checked(self, value: Any) -> bool:
        is_real = isinstance(value, torch.Tensor) and can_be_bad(value)
        return is_real and self._device in (None, str(value.device))

    def _look_at_inputs(self, call: Call, node: Any) -> None:
        """An operator such as `relu` or `sigmoid` would hide that they were not finite."""
        for name, value in call.inputs():
            if self._is_checked(value) and self._lineage.is_new(value):
                extent = self._extent(value, call.signature.name)
                # What an earlier forward pass saved holds its masks, and scratch space.
                if not extent.is_finite and not (node and is_only_negative(extent)):
                    self._roots_of(name, value, extent, call, node)

    def _look_at_value(self, value: Any) -> tuple[Values | None, tuple[BadSource, ...], bool]:
        """The value's worst tensor that is not finite, its roots, and whether it is only masked."""
        parts = list(value.values()) if isinstance(value, dict) else [value]
        bad = []
        for tensor in filter(self._is_checked, tensors_in(parts)):
            extent = self._extent(tensor, tr("the cell's value"))
            if not extent.is_finite and not self._unfilled.holds(tensor):
                is_unfollowed = NAN in self._found
                roots = () if is_unfollowed else self._roots_of("", tensor, extent, None, None)
                if not roots or roots[0].cause != Cause.GARBAGE:
                    is_masked = bool(roots) and roots[0].cause == Cause.MASK and tensor.numel() > 1
                    bad.append((tensor, roots, is_masked and is_only_negative(extent)))
        if not bad:
            return None, (), False
        tensor, roots, is_masked = min(bad, key=lambda one: one[2])
        with torch._C.DisableTorchFunction():
            return described("result", tensor), roots, is_masked

    def _note_literal(self, call: Call, tensor: Any) -> None:
        """`torch.tensor(-inf)` is the code's own, while a batch from NumPy comes from outside."""
        if self._is_checked(tensor) and not tensor.dim():
            self._lineage.note_made(tensor)
            if not (extent := self._extent(tensor, call.signature.name)).is_finite:
                literal = Call(call.signature._replace(name="torch.tensor"), (), {})
                root = self._written_root(extent, literal, [], {}, tensor, None)
                self._lineage.add_roots(tensor, (root,))

    def _roots_of(
        self, name: str, tensor: Any, extent: Extent, call: Call | None, node: Any
    ) -> tuple[BadSource, ...]:
        """Of a tensor that is not finite. If no operator made it so, it came in that way."""
        if roots := self._lineage.roots_of(tensor):
            return roots
        root = BadSource(Cause.CAME_IN)
        if sum(other.cause != Cause.MASK for other in self._arrivals) < _MOST_ARRIVALS:
            with torch._C.DisableTorchFunction():
                root.values = described(name, tensor)
                root.cause = cause_of_arrival(
                    tensor, extent, root.values, call.signature.name if call else ""
                )
                if root.cause != Cause.MASK or Cause.MASK not in self._written:
                    self._introduce(root, tensor, extent, call, node)
        else:
            self._more_arrivals += not is_only_negative(extent)
        self._lineage.add_roots(tensor, (root,))
        return (root,)

    def _introduce(
        self, root: BadSource, tensor: Any, extent: Extent, call: Call | None, node: Any
    ) -> None:
        if root.values and (name := name_of(tensor, self._namespaces)):
            root.values, root.is_named = root.values._replace(name=name), True
        if call:
            kind = NAN if extent.has_nan else INF
            root.first = self._describe(kind, call, call.inputs(tensor), {}, tensor, node)
        if root.cause == Cause.MASK:
            self._written[Cause.MASK] = root
        else:
            self._arrivals.append(root)

    def _written_root(
        self,
        made: Extent,
        call: Call,
        inputs: list[tuple[str, Any]],
        before: dict[int, Extent],
        output: Any,
        node: Any,
    ) -> BadSource:
        """Only the first of each cause is described, since a model writes a mask in each layer."""
        cause = Cause.MASK if is_only_negative(made) else Cause.WRITTEN
        if cause not in self._written:
            first = self._describe(NAN if made.has_nan else INF, call, inputs, before, output, node)
            self._written[cause] = BadSource(cause, first)
        return self._written[cause]

    def _extent(self, value: Any, reader: str) -> Extent:
        try:
            with torch._C.DisableTorchFunction():
                return extent_of(value)
        except (RuntimeError, TypeError):
            # An unusual tensor must not fail the user's code on our account.
            self.unchecked.add(reader)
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
        name = call.signature.name
        outputs = [*filter(self._is_checked, outputs)]
        self.checked += bool(outputs)
        self.devices.update(str(tensor.device) for tensor in outputs)
        extents = [self._extent(tensor, name) for tensor in outputs]
        if absorbs_masks(name) and not any(extent.has_nan for extent in extents):
            self._accept_masks(call)
        for output, made in zip(outputs, extents, strict=True):
            if made.is_finite:
                continue
            inputs = call.inputs(output, result)
            read = [before.get(id(value)) or self._extent(value, name) for _, value in inputs]
            kind = kind_made(name, made, read)
            if reads_garbage:
                self.from_garbage += bool(kind or made.has_nan)
                self._lineage.add_roots(output, (BadSource(Cause.GARBAGE),))
                continue
            roots = merged(
                self._roots_of(argument, value, extent, call, node)
                for (argument, value), extent in zip(inputs, read, strict=True)
                if isinstance(value, torch.Tensor) and not extent.is_finite
            )
            for root in roots:
                if root.cause == Cause.UNDECIDED and not carries_masks(name):
                    root.cause = Cause.CAME_IN
            if kind:
                if kind == NAN and "softmax" in name and not node and roots:
                    self._is_nan_masked = roots[0].cause == Cause.MASK and read[0].high < math.inf
                if self._is_news(kind, name):
                    self._report(self._describe(kind, call, inputs, before, output, node), node)
                roots = (BadSource(Cause.MADE),)
            elif not roots:
                roots = (self._written_root(made, call, inputs, before, output, node),)
            elif roots[0].first and not self._escape and escapes(roots[0], call, output, made):
                kind = NAN if made.has_nan else INF
                self._escape = roots[0], self._describe(kind, call, inputs, before, output, node)
            self._lineage.add_roots(output, roots)
        if self._suspicion and outputs:
            self._suspicion.follow(outputs, extents)

    def _accept_masks(self, call: Call) -> None:
        for tensor in tensors_in(value for _, value in call.inputs()):
            for root in self._lineage.roots_of(tensor):
                if root.cause == Cause.UNDECIDED:
                    root.cause = Cause.MASK
                    self._written.setdefault(Cause.MASK, root)

    def _is_news(self, kind: str, operator: str) -> bool:
        if kind == NAN:
            return NAN not in self._found
        return operator not in self._found and len(self._found) < _MOST_INF_MAKERS

    def _keep(self, found: Found) -> None:
        number = found[0]
        if self._is_news(number.kind, number.op):
            self._found[NAN if number.kind == NAN else number.op] = found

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
            cause, own = self._forward_spots.of(node) or spot, self._locator.within_backward()
            spot = (own if own.file else cause)._replace(module=own.module or cause.module)
        phase, node_name = ("forward", None) if node is None else ("backward", node.name())
        name, device = call.signature.name, str(output.device)
        return BadNumber(kind, name, phase, node_name, None, None, None, device, read, made), spot

    def _report(self, found: Found, node: Any) -> None:
        if node is None:
            self._keep(found)
        else:
            self._suspicion = self._suspicion or Suspicion(node._sequence_nr())
            self._suspicion.found.append(found)

    def _settle(self, node: Any) -> None:
        """Once the node is over, its findings count if a bad value got out of it."""
        suspicion = self._suspicion
        if suspicion and (node is None or node._sequence_nr() != suspicion.node):
            self._suspicion = None
            for found in suspicion.found if suspicion.is_confirmed else ():
                self._keep(found)
