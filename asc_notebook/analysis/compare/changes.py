"""Pairs the rows of two breakdowns, and ranks them by their share of the change."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from difflib import SequenceMatcher
from itertools import product

import numpy as np
import pandas as pd

from asc_notebook.analysis.compare.same_work import shape_rows
from asc_notebook.analysis.profile.groups import STRUCTURE
from asc_notebook.analysis.profile.top import check_grouping
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.digest import Cost, Digest
from asc_notebook.tables.schema import TEXT

GROUPINGS = ("op", "type", "line", "module", "shape", *STRUCTURE)
REMAINDER = "(remainder)"
ALL_KERNELS = "(all kernels)"
NEW, VANISHED, KEPT = "new", "vanished", "kept"
_COLUMNS = {
    "name": TEXT,
    **dict.fromkeys(("baseline_us", "current_us", "change_us", "share"), "float64"),
    "status": TEXT,
    **dict.fromkeys(("device_change_us", "host_change_us"), "float64"),
    **dict.fromkeys(("baseline_calls", "current_calls"), "float64"),
    "code": TEXT,
}
# What a side needs for each grouping.
_NEEDS = {
    "op": tr("links from kernels to framework operators"),
    "type": tr("kernels"),
    "line": tr("lines"),
    "module": tr("modules"),
    "shape": tr("shapes"),
    "category": tr("categories"),
    "layer": tr("layers"),
    "phase": tr("phases"),
}
# Rounding the rows can leave this share of a step unaccounted for.
_ROUNDING = 1e-4


def default_grouping(baseline: Digest, current: Digest) -> str:
    sides = baseline.breakdown, current.breakdown
    has_only_kernels = any(side.type for side in sides) and not all(side.op for side in sides)
    return "type" if has_only_kernels else "op"


def matched_share(baseline: Digest, current: Digest, by: str) -> float:
    """The share of kernel time that is in rows of both sides, on the side where it is less."""
    sides = _rows_of(baseline, current, by)
    shared = {cost.name for cost in sides[0]} & {cost.name for cost in sides[1]}
    shares = [
        sum(cost.device_us for cost in side if cost.name in shared) / total_us
        for side in sides
        if (total_us := sum(cost.device_us for cost in side))
    ]
    return min(shares, default=1)


def _rows_of(baseline: Digest, current: Digest, by: str) -> tuple[Sequence[Cost], Sequence[Cost]]:
    if by == "shape":
        return shape_rows(baseline, current)
    field = "outer_op" if by == "op" and baseline.info.backend != current.info.backend else by
    return getattr(baseline.breakdown, field), getattr(current.breakdown, field)


def changes(baseline: Digest, current: Digest, by: str) -> pd.DataFrame:
    """Rows that add up to the mean step on each side. An empty table has a `note` in `attrs`."""
    check_grouping(by, GROUPINGS)
    before, after = map(list, _rows_of(baseline, current, by))
    if not before or not after:
        note = tr("Both profiles have no {data}.")
        if before:
            note = tr("The current profile has no {data}.")
        elif after:
            note = tr("The baseline has no {data}.")
        on_cpu = baseline.info.backend == current.info.backend == "cpu"
        needed = tr("operators") if by == "op" and on_cpu else _NEEDS[by]
        table = _table([])
        # Every profile of this release has categories.
        is_old = any(not side.breakdown.category for side in (baseline, current))
        again = None
        if is_old and by in STRUCTURE:
            again = tr("If it is a summary of release 0.1.0, export it again.")
        table.attrs["note"] = prose(note.format(data=needed), again)
        return table
    pairs = (paired_lines if by == "line" else paired_by_name)(before, after)
    table = _table([_row(*pair) for pair in pairs])
    on_device = baseline.breakdown.type and current.breakdown.type
    if by in ("line", "module") or (by in STRUCTURE and not on_device):
        table[["baseline_calls", "current_calls"]] = np.nan
    steps_us = np.array([np.mean(baseline.step_us), np.mean(current.step_us)])
    total_us = steps_us[1] - steps_us[0]
    rank = table.change_us * np.sign(total_us) if total_us else table.change_us.abs()
    table = table.loc[np.lexsort((-table.current_us, -rank))]
    rest = steps_us - table[["baseline_us", "current_us"]].sum().to_numpy()
    if (np.abs(rest) > _ROUNDING * steps_us).any():
        last = {"name": REMAINDER, "baseline_us": rest[0], "current_us": rest[1], "status": KEPT}
        table = _table([*table.to_dict("records"), {**last, "change_us": rest[1] - rest[0]}])
    table["share"] = table.change_us / total_us + 0.0 if total_us else np.nan
    return table.reset_index(drop=True).drop(columns=[] if by == "line" else ["code"])


def counters(baseline: Digest, current: Digest) -> pd.DataFrame:
    """Hardware counters over all kernels, then by type, most changed in time first."""
    pairs = paired_by_name(baseline.breakdown.type, current.breakdown.type)
    both = [(before, after) for before, after in pairs if before and after]
    both.sort(key=lambda pair: -abs(pair[1].device_us - pair[0].device_us))
    groups = [(ALL_KERNELS, baseline.counters, current.counters)]
    groups += [(after.name, before.counters, after.counters) for before, after in both]
    rows = [
        (kernels, name, before.get(name), after.get(name))
        for kernels, before, after in groups
        for name in before | after
    ]
    types = {"kernels": TEXT, "counter": TEXT, "baseline": "float64", "current": "float64"}
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    return table.assign(difference=table.current - table.baseline)


def _row(before: Cost | None, after: Cost | None) -> dict[str, object]:
    old, new = before or Cost(""), after or Cost("")
    named = after or old
    device_us, host_us = new.device_us - old.device_us, new.host_us - old.host_us
    # A row such as `(outside operators)` is there on both sides, if only with nothing in it.
    is_kept = (before and after) or named.name.startswith("(")
    return {
        "name": named.name,
        "baseline_us": old.device_us + old.host_us,
        "current_us": new.device_us + new.host_us,
        "change_us": device_us + host_us,
        "status": KEPT if is_kept else NEW if after else VANISHED,
        "device_change_us": device_us,
        "host_change_us": host_us,
        "baseline_calls": old.calls,
        "current_calls": new.calls,
        "code": named.code,
    }


def _table(rows: list[dict[str, object]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


# The baseline's row and the current one; None on the side that lacks it.
Pair = tuple[Cost | None, Cost | None]

_CELL = re.compile(r"^(Cell )?In ?\[\d+\].*|^<.*>$")
_TOKEN = re.compile(r"\w+|\S")
# The share of their tokens that a line and its edited form have in common.
_ALIKE = 0.8
# Only this many of the costliest lines are searched for edits, since every pair is tried.
_MOST_EDITED = 50


def paired_by_name(before: list[Cost], after: list[Cost]) -> list[Pair]:
    pairing = _Pairing(before, after)
    pairing.match(lambda cost: cost.name)
    return pairing.result()


def paired_lines(before: list[Cost], after: list[Cost]) -> list[Pair]:
    """Pair lines by their text before their number, since an edit moves the lines below it."""
    pairing = _Pairing(before, after)
    pairing.match(lambda cost: (cost.name, cost.code))
    pairing.match(lambda cost: cost.code and (_place(cost), cost.code))
    pairing.match(lambda cost: cost.code and (_place(cost)[0], cost.code))
    pairing.match_edited()
    # Where both texts are known and unlike, one line has taken the other's place.
    pairing.match(lambda cost: cost.name, needs_unknown_text=True)
    pairing.match(lambda cost: _place(cost)[0] and _place(cost), needs_unknown_text=True)
    return pairing.result()


class _Pairing:
    """Pairs the rows of two sides. Each way of matching takes what the earlier ones left."""

    def __init__(self, before: list[Cost], after: list[Cost]) -> None:
        self._before, self._after = dict(enumerate(before)), dict(enumerate(after))
        self._pairs: list[Pair] = []

    def match(self, key: Callable[[Cost], Hashable], *, needs_unknown_text: bool = False) -> None:
        """Pair rows of equal key. An empty key matches nothing."""
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for old, cost in self._before.items():
            waiting[key(cost)].append(old)
        for new, cost in list(self._after.items()):
            if not (key(cost) and (olds := waiting[key(cost)])):
                continue
            if not (needs_unknown_text and cost.code and self._before[olds[0]].code):
                self._join(olds.popleft(), new)

    def match_edited(self) -> None:
        """Pair lines whose code is nearly the same, the most alike first."""
        olds, news = (
            [(at, cost) for at, cost in side.items() if cost.code][:_MOST_EDITED]
            for side in (self._before, self._after)
        )
        found = [(-_likeness(a, b), old, new) for (old, a), (new, b) in product(olds, news)]
        for negated, old, new in sorted(found):
            if -negated >= _ALIKE and old in self._before and new in self._after:
                self._join(old, new)

    def result(self) -> list[Pair]:
        vanished = [(cost, None) for cost in self._before.values()]
        return [*self._pairs, *vanished, *((None, cost) for cost in self._after.values())]

    def _join(self, old: int, new: int) -> None:
        self._pairs.append((self._before.pop(old), self._after.pop(new)))


def _likeness(old: Cost, new: Cost) -> float:
    if _place(old)[0] != _place(new)[0]:
        return 0
    tokens = (_TOKEN.findall(cost.code or "") for cost in (old, new))
    return SequenceMatcher(None, next(tokens), next(tokens), autojunk=False).ratio()


def _place(cost: Cost) -> tuple[str, str]:
    """The file's name and the line, without the folder or cell number, which vary between runs."""
    file, _, line = cost.name.rpartition(":")
    return _CELL.sub("", re.split(r"[/\\]", file)[-1]), line
