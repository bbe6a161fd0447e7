"""Edges from the operator that made or last changed a tensor to each one that read it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import accumulate
from operator import mul
from types import SimpleNamespace

import numpy as np
import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, listed
from asc_notebook.tables.capture import Tensor, TensorCall
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.schema import DATAFLOW


def dataflow_table(
    calls: list[TensorCall], op_names: pd.Series, problems: Problems
) -> pd.DataFrame:
    if not calls:
        return DATAFLOW.empty()
    history = _History()
    rows: list[tuple[object, ...]] = []
    for call, op in zip(calls, _matching_ops(calls, op_names, problems), strict=True):
        # An idle call hands back what it was given, as `to` does with nothing to convert.
        is_idle = not call.changed and call.returned and set(call.returned) <= set(call.read)
        if op is None or is_idle or not (call.read or call.returned):
            continue
        # This row has no source, and keeps an operator without edges in the graph.
        rows.append((None, op, None, None, None))
        for tensor in dict.fromkeys(call.read):
            shape = ",".join(map(str, tensor.shape))
            rows += [(by, op, shape, tensor.dtype, tensor.size_bytes) for by in history.of(tensor)]
        history.add(call, op)
    return DATAFLOW.conform(pd.DataFrame(rows, columns=DATAFLOW.column_names, dtype=object))


def _matching_ops(
    calls: list[TensorCall], op_names: pd.Series, problems: Problems
) -> list[int | None]:
    """For each call that the observer saw, return its row in `ops`, or None.

    The profiler saw the same calls, so the n-th of a name is the same in both. But only the
    profiler keeps a call that raised, as the last one of a checkpoint does. Calls of such a name
    are counted from the latest call before them that was matched.
    """
    names = op_names.tolist()
    ops = _in_turn([call.name for call in calls], names)
    if None in ops:
        matched = set(ops)
        after_call = accumulate((-1 if op is None else op for op in ops), max)
        after_op = accumulate((op if op in matched else -1 for op in range(len(names))), max)
        keys = list(zip((call.name for call in calls), after_call, strict=True))
        near = _in_turn(keys, list(zip(names, after_op, strict=True)))
        ops = [other if op is None else op for op, other in zip(ops, near, strict=True)]
    lost = [call.name for call, op in zip(calls, ops, strict=True) if op is None and call.returned]
    if lost:
        message = tr(
            "The graph leaves out {calls} of {names}, which could not be matched with the "
            "profiler's record."
        )
        count, lost_names = counted(len(lost), "call", "calls"), listed(sorted({*lost}))
        problems.warning(message.format(calls=count, names=lost_names))
    return ops


def _in_turn(wanted: Sequence[Hashable], offered: Sequence[Hashable]) -> list[int | None]:
    """Pair each key's n-th occurrence with its n-th in `offered`, if both have as many."""
    positions = defaultdict(list)
    for position, key in enumerate(offered):
        positions[key].append(position)
    counts = Counter(wanted)
    turns = {key: iter(found) for key, found in positions.items() if len(found) == counts[key]}
    return [next(turns[key]) if key in turns else None for key in wanted]


class _History:
    """Which operators the contents of each tensor come from, as of the calls added so far."""

    def __init__(self) -> None:
        # By storage: the operator that returned each tensor, and the writes not yet overwritten.
        self._makers: defaultdict[int, dict[Tensor, int]] = defaultdict(dict)
        self._writes: defaultdict[int, list[tuple[Tensor, int]]] = defaultdict(list)

    def of(self, tensor: Tensor) -> list[int]:
        """The operator that made the tensor, and those that have since written to its elements."""
        maker = self._makers[tensor.storage].get(tensor, -1)
        writers = [
            op for part, op in self._writes[tensor.storage] if op > maker and _overlap(part, tensor)
        ]
        return list(dict.fromkeys([maker, *writers] if maker >= 0 else writers))

    def add(self, call: TensorCall, op: int) -> None:
        existing = {tensor.storage for tensor in call.read}
        fresh = [tensor for tensor in call.returned if tensor.storage not in existing]
        for tensor in fresh:
            # Some releases give a new storage the id of a freed one at the same address.
            self._makers.pop(tensor.storage, None)
            self._writes.pop(tensor.storage, None)
        for tensor in (*fresh, *call.changed):
            showing = [w for w in self._writes[tensor.storage] if not _covers(tensor, w[0])]
            self._writes[tensor.storage] = [*showing, (tensor, op)]
        for tensor in (*call.returned, *call.changed):
            self._makers[tensor.storage][tensor] = op


def _strides(tensor: Tensor) -> tuple[int, ...]:
    dense = [1, *accumulate(reversed(tensor.shape[1:]), mul)][: len(tensor.shape)]
    return tensor.strides or tuple(reversed(dense))


def _extent(tensor: Tensor) -> tuple[int, int]:
    """The first byte of its storage that the tensor touches, and the one after its last."""
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, _strides(tensor), strict=True))
    return tensor.offset * tensor.item_bytes, (tensor.offset + reach + 1) * tensor.item_bytes


def _covers(outer: Tensor, inner: Tensor) -> bool:
    (low, high), (inner_low, inner_high) = _extent(outer), _extent(inner)
    is_dense = high - low == outer.size_bytes
    return outer[1:] == inner[1:] or (is_dense and low <= inner_low and inner_high <= high)


def _overlap(one: Tensor, other: Tensor) -> bool:
    (low, high), (other_low, other_high) = _extent(one), _extent(other)
    if high <= other_low or other_high <= low:
        return False
    try:
        # Two columns of a matrix interleave without touching.
        return bool(np.shares_memory(_layout(one), _layout(other), max_work=1000))  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, ValueError, OverflowError):
        return True


def _layout(tensor: Tensor) -> np.ndarray:
    """An array with the tensor's addresses, which is compared but never read."""
    interface = {
        "version": 3,
        "data": (4096 + tensor.offset * tensor.item_bytes, True),
        "shape": tensor.shape,
        "strides": tuple(step * tensor.item_bytes for step in _strides(tensor)),
        "typestr": f"|V{tensor.item_bytes}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
