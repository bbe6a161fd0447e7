"""Each operator's phase, and the forward operator that each backward one stems from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers, follow, nearest, subtree_sums
from asc_notebook.assemble.attribution.sites import Sites
from asc_notebook.assemble.attribution.updates import parameter_updates
from asc_notebook.assemble.operators import Operators
from asc_notebook.tables.schema import GC_RANGE, LOADER_RANGE, STEP_RANGE

PHASES = ("forward", "backward", "optimizer")
_ENGINE = ("autograd::engine::evaluate_function", "torch::autograd::")
# DDP's last copies of the gradients come after the last node.
_REDUCER = ("torch.distributed.ddp.reducer::", "torch::distributed::reducer::")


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
    phase[parameter_updates(operators, is_undecided, runs_model, is_backward, sites)] = 2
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
