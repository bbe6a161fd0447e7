"""Pairs the rows of two breakdowns by their names, or lines by their text."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from difflib import SequenceMatcher
from itertools import product

from asc_notebook.tables.digest import Cost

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
