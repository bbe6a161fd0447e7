"""Writes what is known of the sequence into the columns of `kernels` and `ops`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, as_labels, follow, positions
from asc_notebook.analysis.structure.categories import GENERIC, meaning_of
from asc_notebook.analysis.structure.sequence import (
    BACKWARD,
    OPTIMIZER,
    CallSequence,
    Landmarks,
    Meanings,
    among,
)
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import TEXT
from asc_notebook.tables.structure import CATEGORIES, PHASES, Code

_PLAIN = (*GENERIC, Code.MATMUL)


def with_columns(data: ProfileData, calls: CallSequence, op_layer: Integers) -> ProfileData:
    """`op_layer` has each operator's layer as its module tells it."""
    op_code = _categories_of_operators(calls)
    if (calls.layer[follow(op_layer, calls.op) < 0] >= 0).any():
        op_layer = np.where(op_layer >= 0, op_layer, _layers_of_operators(calls))
        op_layer = _follow_forward_layers(calls, op_layer)
    category = _named(CATEGORIES, _follow_forward_categories(calls, op_code))
    data = replace(data, ops=data.ops.assign(category=category, layer=as_labels(op_layer)))
    if calls.on_host:
        return data
    kernels = data.kernels
    code = np.full(len(kernels), Code.COMMUNICATION)
    is_lost = (kernels.start_ns.isna() & ~kernels.is_communication).to_numpy(bool)
    if is_lost.any():
        label, labels = pd.factorize(kernels.type.fillna(kernels["name"])[is_lost])
        code[is_lost] = Meanings.of(label, map(meaning_of, labels)).code
    # A collective without an operator belongs where the kernels around it do.
    after = calls.row.searchsorted(np.arange(len(kernels)))
    before = np.maximum(after - 1, 0)
    layers, phases = np.append(calls.layer, -1), np.append(calls.phase, -1)
    phase = phases[before]
    layer = np.where(
        (layers[before] == layers[after]) & (phase == phases[after]), layers[after], -1
    )
    layer[is_lost] = phase[is_lost] = -1
    op = positions(kernels.op, data.ops.index)
    is_called = (op >= 0) & ~np.append(calls.ops.is_step, False)[op]
    phase = np.where(is_called, follow(calls.ops.phase, op), phase)
    layer = np.where(is_called, follow(op_layer, op), layer)
    code[calls.row], layer[calls.row], phase[calls.row] = calls.code, calls.layer, calls.phase
    columns = {
        "category": _named(CATEGORIES, code),
        "layer": as_labels(layer),
        "phase": _named(PHASES, phase),
    }
    return replace(data, kernels=kernels.assign(**columns))


def _follow_forward_layers(calls: CallSequence, op_layer: Integers) -> Integers:
    """Autograd's own links say better than any order which layer a backward operator is of."""
    ops = calls.ops
    if (ops.forward < 0).all():
        return op_layer
    is_backward = ops.phase == BACKWARD
    op_layer = np.where(is_backward, follow(op_layer, ops.forward), op_layer)
    is_linked = np.append(is_backward, False)[calls.op]
    calls.layer = np.where(is_linked, follow(op_layer, calls.op), calls.layer)
    return op_layer


def _follow_forward_categories(calls: CallSequence, op_code: Integers) -> Integers:
    """The gradient of a norm, an attention or a loss of plain operators is part of it too."""
    ops = calls.ops
    forward = follow(op_code, ops.forward)
    is_part = among(forward, Code.NORM, Code.ATTENTION, Code.LOSS, Code.MOE) & ~ops.is_recomputed
    op_code = np.where(is_part & among(op_code, *_PLAIN), forward, op_code)
    is_renamed = np.append(is_part, False)[calls.op] & calls.of(*_PLAIN)
    calls.code[is_renamed] = forward[calls.op[is_renamed]]
    return op_code


def _named(names: tuple[str, ...], codes: Integers) -> pd.api.extensions.ExtensionArray:
    return pd.array(names, TEXT).take(codes, allow_fill=True)


def _categories_of_operators(calls: CallSequence) -> Integers:
    """By name and module, unless the place of the operator's own work says more."""
    ops = calls.ops
    code = ops.in_modules(ops.by_name, np.arange(len(ops.name))).code
    top = follow(ops.top, calls.op)
    # A conversion that a product launches must not rename the product.
    is_told = (top >= 0) & (calls.code != Code.LAYOUT)
    if not calls.on_host:
        is_told &= among(follow(code, top), *GENERIC, Code.SAMPLING, Code.MATMUL)
    told = np.full(len(code) + 1, -1)
    told[top[is_told]] = calls.code[is_told]
    is_changed = (told[ops.top] >= 0) & (told[ops.top] != follow(code, ops.top))
    code = np.where(is_changed, told[ops.top], code)
    code[(ops.phase == OPTIMIZER) & (code != Code.COMMUNICATION)] = Code.OPTIMIZER
    return np.where(ops.is_step, -1, code)


def _layers_of_operators(calls: CallSequence) -> Integers:
    """The layer of all the calls inside each operator, or of those on both sides if it has none."""
    ops = calls.data.ops
    linked = np.flatnonzero(calls.op >= 0)
    layer = np.full(len(ops) + 1, -1)
    is_seed = np.zeros(len(ops), bool)
    layer[calls.op[linked]], is_seed[calls.op[linked]] = calls.layer[linked], True
    # Two passes may both hold the same layer, with other work between them.
    run = np.full(len(ops) + 1, -1)
    run[:-1][is_seed] = np.cumsum(np.diff(layer[:-1][is_seed], prepend=-2) != 0)
    start = ops.start_ns.ffill().fillna(0).to_numpy("int64")
    own = np.arange(len(ops))
    after = start.searchsorted(start + ops.duration_ns.fillna(0).to_numpy("int64"))
    seeds = Landmarks(is_seed)
    first, last = seeds.next(own), seeds.last(np.maximum(after, own + 1))
    of_own = np.where(run[first] == run[last], layer[first], -1)
    # What an operator calls after its last launch is still part of it.
    of_top = follow(of_own, calls.ops.top)
    return np.where(of_top >= 0, of_top, of_own)
