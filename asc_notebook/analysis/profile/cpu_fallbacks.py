"""Operators that torch_npu ran on the CPU, because the NPU has no kernel for them."""

import numpy as np

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.profile.workload import Mask, Workload

# Only PyTorch's fallback calls this operator, to fetch inputs. A user's `.cpu()` is `aten::to`.
_FETCH = "aten::_to_cpu"
# op-plugin has a fallback of its own for this operator, for most reductions and types.
_OWN_FALLBACK = "aten::scatter_reduce"
_MOVE = r"aten::(to|_to_copy|copy_|_to_cpu|_copy_from(_and_resize)?)$"
_OPERATOR = r"(?!autograd::|torch::autograd)[\w.]+::[\w:]+$"


def fallbacks(work: Workload) -> Mask:
    """Which operators fell back. None of them lies inside another."""
    marked = np.zeros(len(work.ops), dtype=bool)
    if work.backend != "npu" or not work.named(f"({_FETCH}|{_OWN_FALLBACK}_?)$").any():
        return marked
    marked[_movers(work)] = True
    marked &= work.named(_OPERATOR) & ~work.named(_MOVE)
    # A functional operator calls its `out` form, which has the same name and is what falls back.
    name = work.op_names.cat.codes.to_numpy("int64")
    outermost_of_name = forest.nearest(work.parent, forest.follow(name, work.parent) != name)
    marked[outermost_of_name[marked]] = True
    return work.owner(marked) == np.arange(len(marked))


def copying_ns(work: Workload, op: Integers) -> int:
    """The time that these fallbacks spent moving inputs and results, or waiting to."""
    inside = work.owner(np.isin(np.arange(len(work.ops)), op)) >= 0
    # Copies further down are those of the CPU's kernel, and cross to no device.
    moves = work.named(_MOVE) & inside & np.isin(work.parent, _movers(work))
    return int(work.ops.duration_ns[moves].sum())


def _movers(work: Workload) -> Integers:
    """The calls that themselves move tensors to the CPU and back."""
    op = np.append(_by_the_dispatcher(work), _by_their_own_kernel(work))
    return op[op >= 0]


def _by_the_dispatcher(work: Workload) -> Integers:
    """The operators for which PyTorch's generic fallback fetched the inputs."""
    fetches = np.flatnonzero(work.named(f"{_FETCH}$"))
    if work.ops.start_ns.notna().any():
        return work.parent[fetches]
    # operator_details.csv has no tree, but it lists calls in the order in which they start.
    before = fetches[fetches > 0] - 1
    total_ns = work.ops.duration_ns.fillna(0).to_numpy("int64")
    in_children_ns = total_ns - work.ops.self_ns.fillna(0).to_numpy("int64")
    # The file rounds each time on its own.
    return before[in_children_ns[before] >= 0.99 * total_ns[before + 1]]


def _by_their_own_kernel(work: Workload) -> Integers:
    """The operators that moved their inputs to the CPU, and called themselves on the copies."""
    is_one = work.named(f"{_OWN_FALLBACK}_?$")
    again = np.intersect1d(work.parent[is_one], np.flatnonzero(is_one))
    moves = forest.follow(work.parent, work.parent[work.named("aten::_to_copy$")])
    return np.intersect1d(again, moves)
