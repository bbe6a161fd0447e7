"""A profile's work as one sequence of calls, in which layers, phases and steps are looked for."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.forest import Integers, follow
from asc_notebook.analysis.graph.hierarchy import AUTOGRAD, module_tree
from asc_notebook.analysis.profile.operation_names import operation, type_in_name
from asc_notebook.analysis.roofline.tensors import Tensors, parse_tensors
from asc_notebook.analysis.structure.categories import (
    GENERIC,
    Meaning,
    Role,
    meaning_of,
    meaning_of_module,
)
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import STEP_RANGE
from asc_notebook.tables.structure import PHASES, Code

Mask = NDArray[np.bool_]
FORWARD, BACKWARD, OPTIMIZER = range(len(PHASES))
_NOTHING = Meaning(Code.OTHER, Role.NONE, False)
# A range's name is the user's own, and says nothing certain.
_is_framework_call = re.compile(r"[\w.]+::[\w:]+$|\w+Backward\d*$|aclnn\w+$|gloo:").match
# The fused encoder layer is left out, since the operators inside it tell more.
_is_tensor_op = re.compile(
    r"(?!torch::|torch\.dist|autograd::|profiler::|aten::_transformer_)[\w.]+::[\w:]+$"
).match
_is_batched_product = re.compile(r"bmm|batch_?mat_?mul", re.IGNORECASE).search
_INPUTS = ("input_shapes", "input_types", "input_formats")
# A conversion around a product is not the product.
_PRODUCTS = (Code.MATMUL, Code.CONVOLUTION)


class Meanings(NamedTuple):
    """The fields of Meaning, with an entry for each row."""

    code: Integers
    role: Integers
    is_backward: Mask

    @classmethod
    def of(cls, codes: Integers, meanings: Iterable[Meaning]) -> "Meanings":
        """The meaning of each code. That of -1 is nothing."""
        code, role, is_backward = np.array([*meanings, _NOTHING], "int8").T
        return cls(code[codes], role[codes], is_backward.astype(bool)[codes])

    def at(self, rows: Integers) -> "Meanings":
        return Meanings(
            *(
                np.append(own, own.dtype.type(no))[rows]
                for own, no in zip(self, _NOTHING, strict=True)
            )
        )

    def replaced(self, rows: Mask, other: "Meanings") -> "Meanings":
        """Take the other's category and role in these rows."""
        code, role = np.where(rows, other.code, self.code), np.where(rows, other.role, self.role)
        return Meanings(code, role, self.is_backward)

    @property
    def is_generic(self) -> Mask:
        return among(self.code, *GENERIC)


def among(codes: Integers, *wanted: int) -> Mask:
    """As `np.isin`, which is several times slower for a few values."""
    return np.logical_or.reduce([codes == int(code) for code in wanted])


class OperatorFacts:
    """What names and modules say of each row of `ops`."""

    def __init__(self, data: ProfileData) -> None:
        ops = data.ops
        self.parent = forest.positions(ops.parent, ops.index)
        self.name, names = pd.factorize(ops["name"])
        self.names: list[str] = [name.removeprefix(AUTOGRAD) for name in names.tolist()]
        phase, phases = pd.factorize(ops.phase)
        known = [PHASES.index(name) if name in PHASES else -1 for name in phases.tolist()]
        self.phase = follow(np.array(known, "int64"), phase)
        self.module, modules = pd.factorize(ops.module)
        self.modules: list[str] = modules.tolist()
        self.is_step = self.named(lambda name: name.startswith(STEP_RANGE))
        # For each operator, the one around it that the model's code or autograd called.
        self.top = forest.outermost(self.parent, self.named(_is_tensor_op))

        by_name = (
            meaning_of(name) if _is_framework_call(name) else _NOTHING for name in self.names
        )
        own = Meanings.of(self.name, by_name)
        outer = forest.outermost(self.parent, ~own.is_generic & (self.top >= 0))
        # An autograd node speaks only for its plain operators, and not at all if it multiplies.
        node = forest.nearest(self.parent, ~own.is_generic & ~among(own.code, *_PRODUCTS))
        outer = np.where(outer >= 0, outer, np.where(own.is_generic, node, -1))
        self.by_name = own.replaced(outer >= 0, own.at(outer))
        self.by_module = Meanings.of(self.module, self._module_meanings(data.module_parents))
        links = data.forward_links
        self.forward = forest.positions(links.forward.reindex(ops.index), ops.index)
        self.is_recomputed = ops.index.isin(links.index[links.is_recomputed.to_numpy(bool)])
        self.is_batched = self.named(_is_batched_product)

    def named(self, test: Callable[[str], object]) -> Mask:
        return np.array([*(bool(test(name)) for name in self.names), False])[self.name]

    def _module_meanings(self, parents: dict[str, str]) -> list[Meaning]:
        """All that an expert holds is part of it. Any other module speaks only for itself."""
        names, above = module_tree(self.modules, parents)
        meanings: list[Meaning] = []
        for name, parent in zip(names, above, strict=True):
            in_expert = parent >= 0 and meanings[parent].code == Code.MOE
            meanings.append(meanings[parent] if in_expert else meaning_of_module(name))
        of_name = dict(zip(names, meanings, strict=True))
        return [of_name.get(name, _NOTHING) for name in self.modules]

    def in_modules(self, own: Meanings, op: Integers) -> Meanings:
        """Let the module of each row's operator decide what the row's own name leaves open."""
        module = self.by_module.at(op)
        is_scores = np.append(self.is_batched, False)[op] & (module.code == Code.ATTENTION)
        is_open = own.is_generic | is_scores | (module.code == Code.MOE)
        return own.replaced(is_open & ~module.is_generic & (own.code != Code.COMMUNICATION), module)


class CallSequence:
    """The kernels without collectives, or on the CPU the outermost operators, in order of start.

    The arrays have an entry for each of these calls. Later passes fill in `layer` and `phase`, and
    correct `code` and `role`.
    """

    def __init__(self, data: ProfileData) -> None:
        self.data, self.ops, self.on_host = data, OperatorFacts(data), data.kernels.empty
        ops, self.table = self.ops, data.ops if self.on_host else data.kernels
        # A call that has lost its start has no place among the others, unless all have.
        is_placed = self.table.start_ns.notna().to_numpy()
        self.is_timed = bool(is_placed.any())
        is_placed = is_placed | (not self.is_timed)
        if self.on_host:
            is_call = (ops.top == np.arange(len(ops.top))) & (ops.phase >= 0)
            self.row = np.flatnonzero(is_call & is_placed)
            self.op = self.row
            self.label, self.labels = ops.name[self.row], ops.names
            own = ops.by_name.at(self.op)
        else:
            is_collective = data.kernels.is_communication.fillna(False).to_numpy(bool)
            self.row = np.flatnonzero(~is_collective & is_placed)
            self.op = forest.positions(data.kernels.op, data.ops.index)[self.row]
            own = self._of_kernels()
        self.code, self.role, self.is_named_backward = ops.in_modules(own, self.op)
        self.start = self.table.start_ns.iloc[self.row].fillna(0).to_numpy("int64")
        self.end = self.start + self.table.duration_ns.iloc[self.row].fillna(0).to_numpy("int64")
        self.phase = follow(ops.phase, self.op)
        self.layer = np.full(len(self), -1)
        self._parsed: dict[int, Tensors] = {}

    def __len__(self) -> int:
        return len(self.row)

    def _of_kernels(self) -> Meanings:
        """Set the labels, and return what each kernel's own name and its operator's say."""
        kernels, ops = self.data.kernels, self.ops
        name, names = pd.factorize(kernels["name"].iloc[self.row])
        names = names.tolist()
        kind, kinds = pd.factorize(kernels.type.iloc[self.row])
        on_npu = self.data.info["backend"] == "npu"
        texts = kinds.tolist()
        if (kind < 0).any():
            kind = np.where(kind >= 0, kind, np.where(name >= 0, name + len(texts), -1))
            texts += map(type_in_name, names) if on_npu else names
        labels = categoricals.from_codes(kind, texts)
        self.label, self.labels = labels.codes.astype("int64"), labels.categories.tolist()
        own = Meanings.of(self.label, map(meaning_of, self.labels))
        caller = ops.by_name.at(self.op)
        if on_npu:
            # `aclnnEmbedding_GatherV2AiCore_GatherV2` begins with the call that launched it.
            calls = (text.partition("_")[0] if text.startswith("aclnn") else "" for text in names)
            by_call = Meanings.of(name, map(meaning_of, calls))
            caller = caller.replaced(caller.is_generic & own.is_generic, by_call)
            own = own._replace(is_backward=own.is_backward | by_call.is_backward)
        else:
            # CUDA's kernel names say little, so there the operator gives the label.
            is_called = follow(ops.top, self.op) >= 0
            own = own.replaced(is_called & own.is_generic, caller)
            self.label = np.where(
                is_called, follow(ops.name, self.op) + len(self.labels), self.label
            )
            self.labels += ops.names
        stays = (own.code == Code.COMMUNICATION) | (own.role == Role.CACHE)
        stays |= (own.code == Code.LAYOUT) & among(caller.code, *_PRODUCTS)
        own = own._replace(is_backward=own.is_backward | caller.is_backward)
        return own.replaced(~caller.is_generic & ~stays, caller)

    def of(self, *codes: int) -> Mask:
        """Which calls are of these categories."""
        return among(self.code, *codes)

    @property
    def is_product(self) -> Mask:
        return self.of(Code.MATMUL, Code.MOE, Code.CONVOLUTION)

    def labelled(self, test: Callable[[str], object]) -> Mask:
        return np.array([*(bool(test(label)) for label in self.labels), False])[self.label]

    def doing(self, *words: str) -> Mask:
        """Which calls are one of these operations, as `operation` names them."""
        return self.labelled(lambda label: operation(label) in words)

    @cached_property
    def gap_ns(self) -> Integers:
        """The idle time before each call."""
        busy_until = np.maximum.accumulate(self.end)
        return np.append(0, np.maximum(self.start[1:] - busy_until[:-1], 0))[: len(self)]

    def inputs(self, calls: Integers) -> tuple[Integers, list[Tensors]]:
        """The calls' distinct inputs, and each call's position among them.

        A kernel without shapes of its own has those of the operator that the model called.
        """
        if not len(calls):
            return calls, []
        _, first, code = np.unique(self._shapes[calls], return_index=True, return_inverse=True)
        return code, [self._tensors(call) for call in calls[first].tolist()]

    @cached_property
    def _shapes(self) -> Integers:
        """A number for the input shapes of each call, which is negative if they are not its own."""
        own = pd.factorize(self.table.input_shapes)[0][self.row]
        if self.on_host or (own >= 0).all():
            return own
        of_op = follow(pd.factorize(self.data.ops.input_shapes)[0], follow(self.ops.top, self.op))
        return np.where(own >= 0, own, -2 - of_op)

    def _tensors(self, call: int) -> Tensors:
        shapes = int(self._shapes[call])
        if shapes not in self._parsed:
            table, row = self.table, self.row[call]
            if shapes < -1:
                table, row = self.data.ops, self.ops.top[self.op[call]]
            self._parsed[shapes] = parse_tensors(
                *(table[c].iat[row] for c in _INPUTS if c in table)
            )
        return self._parsed[shapes]

    def measure(self, calls: Integers, size: Callable[[Tensors], int]) -> Integers:
        """A size of each call's inputs, worked out once for each distinct set of them."""
        code, distinct = self.inputs(calls)
        return np.array([*map(size, distinct), 0], "int64")[code]


class Landmarks:
    """Some calls of a sequence, to be counted and found from any position."""

    def __init__(self, is_marked: Mask) -> None:
        self.at, self._size = np.flatnonzero(is_marked), len(is_marked)

    def __len__(self) -> int:
        return len(self.at)

    def between(self, first: Integers | int, after: Integers | int) -> Integers:
        return np.asarray(self.at.searchsorted(after) - self.at.searchsorted(first))

    def next(self, position: Integers | int, skip: int = 0) -> Integers:
        """The first mark at or after each position, or a later one. Else the sequence's length."""
        index = np.minimum(self.at.searchsorted(position) + skip, len(self))
        return np.append(self.at, self._size)[index]

    def last(self, position: Integers | int, skip: int = 0) -> Integers:
        """The last mark before each position, or an earlier one. Else -1."""
        return np.append(-1, self.at)[np.maximum(self.at.searchsorted(position) - skip, 0)]


def within(first: Integers, after: Integers) -> tuple[Integers, Integers]:
    """For each position in these stretches, the number of its stretch, and the position."""
    return forest.spread(first, np.maximum(after - first, 0))
