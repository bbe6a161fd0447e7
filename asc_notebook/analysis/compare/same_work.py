"""Whether the steps of two runs do the same work, by their phases and their tensors' sizes.

An optimisation adds, removes or regroups calls. Other work runs the same operations on tensors of
other sizes, runs everything more often, or lacks a whole phase.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import eq
from typing import NamedTuple

from asc_notebook.analysis.compare.work_sizes import PRODUCT_OPERATIONS
from asc_notebook.common.messages import tr
from asc_notebook.tables.digest import Cost, Digest, ShapeCost

# The options with which `asc-notebook run --model` notes what it ran.
WORKLOAD_OPTIONS = ("model", "batch_size", "seq_len", "train")
# Padding a size to suit the hardware adds less than this.
_PADDING = 0.1
# Operations with this share of the time speak for the step.
_TELLING_SHARE = 0.25
_NEARLY_ALL = 0.9
# Checkpointing repeats the forward pass, which adds at most half.
_REPEATED = 1.8
_MOVES = frozenset(
    {
        *("copy", "cast", "cat", "stack", "repeat", "transdata", "reshape", "flatten", "transpose"),
        *("permute", "t", "view", "slice", "narrow", "split", "chunk", "unbind", "expand"),
        *("squeeze", "unsqueeze", "detach"),
    }
)
_BACKWARD_OPERATOR = re.compile(r"autograd::|Backward\d*$")
_BACKWARD_KERNEL = re.compile(r"Grad(?![a-z])|Backprop|[Bb]ackward|_bwd")
_NAME_PART = re.compile(r"\w+")
_VISIBLE_OPERATOR = re.compile(r"::|^triton_|Compiled")


class Difference(NamedTuple):
    # What differs, as a plural noun: `phases`, `shapes`, `call counts` or `settings`.
    subject: str
    evidence: str


def differences(
    baseline: Digest, current: Digest, names: tuple[str, str], *, exact: bool = False
) -> list[Difference]:
    """`names` are what the evidence calls the sides. With `exact`, any change in amount counts."""
    found = [*_phases(baseline, current, names), *_settings(baseline, current)]
    if has_comparable_shapes(baseline, current):
        before, after = map(_Calls, shape_rows(baseline, current))
        sized = _resized(before, after, names, exact) or _repeated(before, after, names)
        found += [sized] if sized else []
    return found


def shape_rows(baseline: Digest, current: Digest) -> tuple[list[ShapeCost], list[ShapeCost]]:
    """Those of operators where both sides have them, since kernels differ between devices."""
    before, after = baseline.breakdown, current.breakdown
    if before.shape and after.shape:
        return before.shape, after.shape
    return before.kernel_shape or before.shape, after.kernel_shape or after.shape


def has_comparable_shapes(baseline: Digest, current: Digest) -> bool:
    before, after = baseline.breakdown, current.breakdown
    return bool((before.shape and after.shape) or (before.kernel_shape and after.kernel_shape))


def shows_its_work(side: Digest) -> bool:
    """False where most of the time is in compiled code, or in operators without shapes."""
    calls = _Calls([row for row in side.breakdown.shape if row.calls])
    return calls.share(calls.rows(calls.operations)) >= _TELLING_SHARE


def _phases(baseline: Digest, current: Digest, names: tuple[str, str]) -> Iterator[Difference]:
    phases = {
        "a backward pass": [_runs_backward(side) for side in (baseline, current)],
        "an optimizer step": [side.updates_weights for side in (baseline, current)],
    }
    for phase, (before, after) in phases.items():
        if {before, after} == {True, False}:
            having, lacking = names if before else names[::-1]
            yield Difference(
                "phases",
                tr("{having} has {phase}, and {lacking} has none").format(
                    having=having, phase=phase, lacking=lacking
                ),
            )
            return


def _runs_backward(side: Digest) -> bool | None:
    """None where it cannot be seen, as in a replayed graph."""
    ops, types = side.breakdown.op, side.breakdown.type
    if any(_BACKWARD_OPERATOR.search(row.name) for row in ops):
        return True
    visible = [row for row in ops if _VISIBLE_OPERATOR.search(row.name)]
    if visible and 2 * sum(row.device_us for row in visible) >= sum(row.device_us for row in ops):
        return False
    if any(_BACKWARD_KERNEL.search(row.name) for row in types):
        return True
    # Only Ascend's kernel types always say that they compute a gradient.
    return False if side.info.backend == "npu" and side.breakdown.kernel_shape else None


def _settings(baseline: Digest, current: Digest) -> Iterator[Difference]:
    before, after = baseline.info.options, current.info.options
    if changed := [
        tr("{key} went from {before} to {after}").format(
            key=key, before=before[key], after=after[key]
        )
        for key in WORKLOAD_OPTIONS
        if key in before and key in after and before[key] != after[key]
    ]:
        yield Difference("settings", ", and ".join(changed))


@dataclass
class _Calls:
    """One side's rows of known size, by operation."""

    all_rows: list[ShapeCost]

    def __post_init__(self) -> None:
        self._on_device = any(row.device_us for row in self.all_rows)
        self.operations: dict[str, list[ShapeCost]] = defaultdict(list)
        for row in self.all_rows:
            if row.size and row.calls:
                self.operations[row.operation].append(row)

    def rows(self, operations: Iterable[str]) -> list[ShapeCost]:
        return [row for word in operations for row in self.operations.get(word, ())]

    def time_us(self, row: Cost) -> float:
        return row.device_us if self._on_device else row.host_us

    def share(self, rows: list[ShapeCost], of: list[ShapeCost] | None = None) -> float:
        whole_us = sum(map(self.time_us, self.all_rows if of is None else of))
        return sum(map(self.time_us, rows)) / whole_us if whole_us else 0


def _amount(rows: list[ShapeCost]) -> float:
    return sum(row.calls * row.size for row in rows)


def _is_as_much(before: list[ShapeCost], after: list[ShapeCost], within: float = _PADDING) -> bool:
    return math.isclose(_amount(before), _amount(after), rel_tol=within)


def _resized(
    before: _Calls, after: _Calls, names: tuple[str, str], exact: bool
) -> Difference | None:
    """Products are asked first and copies last, since optimisations change them least and most."""
    words = before.operations.keys() | after.operations.keys()
    products, moves = words & PRODUCT_OPERATIONS, words & _MOVES
    sides = before, after
    for tier in map(sorted, (products, words - products - moves, moves)):
        old, new = before.rows(tier), after.rows(tier)
        is_telling = [side.share(side.rows(tier)) >= _TELLING_SHARE for side in sides]
        if exact and old and new and not _is_as_much(old, new, within=0.01):
            return _shapes(before, after, old, new, names) or Difference(
                "call counts", _multiple(_amount(new) / _amount(old), names)
            )
        gone, come = _replaced(before, after, tier)
        # A graph hides most of its calls, so the products that show are weighed among themselves.
        wholes = (old, new) if products.intersection(tier) else (None, None)
        share = max(before.share(gone, wholes[0]), after.share(come, wholes[1]))
        if share >= _TELLING_SHARE and not _is_as_much(old, new):
            return _shapes(before, after, gone, come, names)
        # A rewrite that brings in a product or removes the last one resizes what lies around it.
        if all(is_telling) or bool(old) != bool(new):
            break
    return None


def _replaced(
    before: _Calls, after: _Calls, operations: list[str]
) -> tuple[list[ShapeCost], list[ShapeCost]]:
    """The calls whose sizes gave way to others that do not add up to as much."""
    gone, come = [], []
    for word in operations:
        old, new = before.rows([word]), after.rows([word])
        only_old, only_new = _only(old, new), _only(new, old)
        is_regrouped = _is_as_much(only_old, only_new) or _is_as_much(old, new)
        if only_old and only_new and not is_regrouped:
            gone += only_old
            come += only_new
    return gone, come


def _only(rows: list[ShapeCost], others: list[ShapeCost]) -> list[ShapeCost]:
    known = {(row.operation, row.size) for row in others}
    return [row for row in rows if (row.operation, row.size) not in known]


def _shapes(
    before: _Calls,
    after: _Calls,
    old: list[ShapeCost],
    new: list[ShapeCost],
    names: tuple[str, str],
) -> Difference | None:
    """Quotes the costliest call that has given way to another size, and its closest counterpart."""
    gone, come = _only(old, new), _only(new, old)
    on_both = {row.operation for row in come}
    if not (candidates := [row for row in gone if row.operation in on_both]):
        return None
    first = max(candidates, key=before.time_us)
    earlier, later = (side.rows([first.operation]) for side in (before, after))
    parts, known = _NAME_PART.findall(first.name), {row.name for row in earlier}
    expected_size = first.size * _amount(later) / _amount(earlier)
    # The counterpart may be as large as another layer was, so only its shapes show that it is new.
    second = max(
        later,
        key=lambda row: (
            row.name not in known,
            sum(map(eq, parts, _NAME_PART.findall(row.name))),
            -abs(row.size - expected_size),
        ),
    )
    return Difference(
        "shapes",
        tr("{names} runs {name} where {names2} runs {name2}").format(
            names=names[0], name=first.name, names2=names[1], name2=second.name
        ),
    )


def _repeated(before: _Calls, after: _Calls, names: tuple[str, str]) -> Difference | None:
    """A step that holds more batches or layers has more calls of nearly every operation."""
    common = sorted(before.operations.keys() & after.operations.keys())
    if not (products := [word for word in common if word in PRODUCT_OPERATIONS]):
        return None
    factor = _amount(after.rows(products)) / _amount(before.rows(products))
    scaled = [
        word
        for word in common
        if math.isclose(
            _amount(after.rows([word])), factor * _amount(before.rows([word])), rel_tol=_PADDING
        )
    ]
    covered = min(
        side.share(side.rows(scaled), side.rows(side.operations)) for side in (before, after)
    )
    if max(factor, 1 / factor) < _REPEATED or len(scaled) < 2 or covered < _NEARLY_ALL:
        return None
    return Difference("call counts", _multiple(factor, names))


def _multiple(factor: float, names: tuple[str, str]) -> str:
    more, less = names[::-1] if factor > 1 else names
    times = float(f"{max(factor, 1 / factor):.3g}")
    return tr("{more} computes {times:,g} times as much as {less}").format(
        more=more, times=times, less=less
    )
