"""Each operator's phase, and the forward operator that each backward one stems from."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers, follow, nearest, subtree_sums
from asc_notebook.assemble.attribution.sites import Sites
from asc_notebook.assemble.operators import Operators
from asc_notebook.tables.schema import GC_RANGE, LOADER_RANGE, STEP_RANGE
from asc_notebook.tables.structure import PHASES

_ENGINE = ("autograd::engine::evaluate_function", "torch::autograd::")
# DDP's last copies of the gradients come after the last node.
_REDUCER = ("torch.distributed.ddp.reducer::", "torch::distributed::reducer::")
_is_model_work = re.compile(
    r"aten::(linear|matmul|\w*mm|einsum|conv\w+|embedding)$|\w+::\w*attention|Torch-Compiled Region"
).match
_is_for_gradients = re.compile(r"aten::(_amp_|_foreach_norm)").match
# Sharded models gather their parameters with `_foreach_copy_` as the forward pass begins.
_is_for_lists = re.compile(r"aten::(_foreach_(?!copy)|_fused_(ada|sgd))|npu::npu_apply_").match
_is_in_place = re.compile(r"aten::(\w+[a-z]_|linalg_vector_norm|norm)$").match
_is_zeroing = re.compile(r"aten::(_foreach_)?zero_$").match
_has_updating_frame = re.compile(
    r"\): _?(clip_grad\w*|clip_by_global_norm|zero_grad|update_parameters)$"
    r"|(lr_scheduler\.py\(\d+\): step|grad_scaler\.py\(\d+\): (unscale_|step|update))$",
    re.MULTILINE,
).search


class Autograd(NamedTuple):
    """Each field has an entry for each operator."""

    phase: pd.Categorical
    # The closest enclosing autograd node, and the forward operator that made that node, or -1.
    node: Integers
    forward: Integers
    # Whether it runs inside a node and yet makes nodes itself, as a recomputed checkpoint does.
    is_recomputed: np.ndarray


def autograd_links(operators: Operators, sites: Sites) -> Autograd:
    frame, parent = operators.frame, operators.parent

    def named(*prefixes: str) -> np.ndarray:
        return categoricals.where(frame.name, lambda name: name.startswith(prefixes))

    sequence = frame.sequence.fillna(-1).to_numpy("int64")
    origin = frame.forward_thread.fillna(0).to_numpy("int64")
    is_numbered_node = (sequence >= 0) & (origin > 0)
    cause = _forward_ops(operators.thread, sequence, origin, is_numbered_node)
    # The engine's wrapper also sums gradients, and may lack the number of the node inside it.
    wrapped = np.flatnonzero(is_numbered_node & (parent >= 0))
    wrapped = wrapped[named(_ENGINE[0])[parent[wrapped]]]
    cause[parent[wrapped]] = cause[wrapped]
    node = nearest(parent, is_numbered_node | named(*_ENGINE))

    with_gradient = nearest(parent, (sequence >= 0) & ~is_numbered_node & ~named(*_ENGINE))
    optimizer = nearest(parent, named("Optimizer.step#", "Optimizer.zero_grad#"))
    # `step(closure)` runs a forward pass, while the update itself needs no gradient.
    has_closure = np.isin(optimizer, optimizer[cause[cause >= 0]])
    is_optimizer = (optimizer >= 0) & ~(has_closure & (with_gradient > optimizer))
    is_step = named(STEP_RANGE)
    is_backward = (node >= 0) | (nearest(parent, named(*_REDUCER)) >= 0)
    # On a device, backward has threads of its own, where DDP also runs its final copies.
    is_main = is_optimizer | is_step | ((sequence >= 0) & ~is_backward)
    engine_threads = np.setdiff1d(operators.thread[is_backward], operators.thread[is_main])
    if len(engine_threads) < len(np.unique(operators.thread)):
        is_backward = is_backward | np.isin(operators.thread, engine_threads)
    # These are positions in PHASES, and -1 is no phase.
    phase = np.where(is_backward, 1, np.where(is_optimizer, 2, 0))
    is_aside = (phase == 0) & (nearest(parent, named(LOADER_RANGE, GC_RANGE)) >= 0)
    is_undecided = (phase == 0) & ~is_step & ~is_aside
    runs_model = (sites.module >= 0) | np.isin(np.arange(len(phase)), cause)
    phase[_parameter_updates(operators, is_undecided, runs_model, is_backward, sites)] = 2
    spans_phases = (phase == 0) & (subtree_sums(parent, phase) > 0)
    phase[is_step | spans_phases | is_aside] = -1
    phases = pd.Categorical.from_codes(phase, PHASES)
    return Autograd(phases, node, follow(cause, node), (node >= 0) & (with_gradient > node))


def _forward_ops(
    thread: Integers, sequence: Integers, origin: Integers, is_node: np.ndarray
) -> Integers:
    """For each autograd node, return the forward operator that made it. All others get -1.

    A forward operator records the next node's sequence number, so the last to record a number made
    that node. Numbers count per thread, and a node names its forward thread by an id that the trace
    does not list. That thread is taken to be the one that recorded most of those nodes' numbers.
    """
    cause = np.full(len(thread), -1)
    noted = np.flatnonzero((sequence >= 0) & ~is_node)
    by_thread = [noted[rows] for rows in pd.Series(noted).groupby(thread[noted]).indices.values()]
    for identity in np.unique(origin[is_node]) if by_thread else ():
        nodes = np.flatnonzero(is_node & (origin == identity))
        wanted = sequence[nodes]
        matches = [np.isin(wanted, sequence[ops]).sum() for ops in by_thread]
        if max(matches):
            ops = by_thread[int(np.argmax(matches))]
            ops = ops[np.argsort(sequence[ops], kind="stable")]
            cause[nodes] = follow(ops, np.searchsorted(sequence[ops], wanted, side="right") - 1)
    return cause


def _parameter_updates(
    operators: Operators,
    is_open: np.ndarray,
    runs_model: np.ndarray,
    is_backward: np.ndarray,
    sites: Sites,
) -> np.ndarray:
    """Which operators update parameters, among the open ones: those that would be `forward`.

    Torch puts some such work in no range of the optimizer's: clipping, unscaling, zeroing, an
    update written by hand, or a moving average of the weights.

    The model's forward and backward work cuts the run into stretches. In each stretch, the update
    lasts from its first telltale operator to its last. If a stretch leads from a backward pass to
    an optimizer's step, the update begins right after that pass.
    """
    names = operators.frame.name
    by_stack = np.array([bool(_has_updating_frame(site.stack or "")) for site in sites.sites])
    is_named = is_open & np.append(by_stack, False).astype(bool)[sites.site]
    is_model = is_open & ~is_named & (runs_model | categoricals.where(names, _is_model_work))
    is_open = is_open & (nearest(operators.parent, is_model & _is_operator(names)) < 0) & ~is_model
    cuts = np.flatnonzero(is_model | is_backward)
    stretch = np.cumsum(is_model | is_backward) - 1
    follows_backward = np.append(is_backward[cuts], False)[stretch]

    is_step = categoricals.where(names, lambda name: name.startswith("Optimizer.step#"))
    is_sign = categoricals.where(names, _is_for_gradients) | (
        follows_backward
        & (
            categoricals.where(names, _is_for_lists)
            | _in_parameter_loops(operators, is_open, stretch)
        )
    )
    is_sign &= is_open
    # Gradients may be zeroed after the next batch was made, so zeroing does not extend the update.
    is_zeroing = categoricals.where(names, _is_zeroing)
    signs = np.flatnonzero((is_sign & ~is_zeroing) | is_step)
    begin = np.where(is_step & follows_backward, follow(operators.start[cuts], stretch), 2**62)
    spans = pd.DataFrame({"start": np.minimum(begin, operators.start), "end": operators.end})
    spans = spans.iloc[signs].groupby([stretch[signs], operators.thread[signs]])
    spans = spans.agg({"start": "min", "end": "max"})
    at = spans.index.get_indexer(pd.MultiIndex.from_arrays([stretch, operators.thread]))
    start, end = (follow(spans[edge].to_numpy("int64"), at) for edge in ("start", "end"))
    is_between = (at >= 0) & (operators.start >= start) & (operators.end <= end)
    return is_open & (is_between | is_named | (nearest(operators.parent, is_sign) >= 0))


def _is_operator(names: pd.Series) -> np.ndarray:
    return categoricals.where(names, lambda name: "::" in name)


def _in_parameter_loops(operators: Operators, is_open: np.ndarray, stretch: Integers) -> np.ndarray:
    """Which operators run once for each parameter, as in a hand-written loop over them."""
    frame = operators.frame
    is_looped = np.zeros(len(frame), bool)
    gathers = np.flatnonzero(frame.name == "torch::autograd::AccumulateGrad")
    if not len(gathers):
        return is_looped
    # A backward pass gathers each parameter's gradient once.
    passes = np.cumsum(is_open)[gathers]
    parameter_count = float(np.median(np.unique(passes, return_counts=True)[1]))
    shape = categoricals.rewrite(frame.input_shapes, _first_shape)
    if shape.iloc[gathers].notna().any():
        fits = shape.isin(shape.iloc[gathers].dropna().unique()).to_numpy(bool)
    else:
        fits, parameter_count = np.ones(len(frame), bool), max(parameter_count, 2)
    is_inner = follow(nearest(operators.parent, _is_operator(frame.name)), operators.parent) >= 0
    rows = np.flatnonzero(is_open & ~is_inner & fits & categoricals.where(frame.name, _is_in_place))
    calls = pd.Series(rows).groupby([stretch[rows], frame.name.cat.codes.to_numpy()[rows]])
    is_looped[rows] = calls.transform("size") >= parameter_count
    return is_looped


def _first_shape(shapes: str) -> str:
    return shapes.partition(";")[0] or "()"
