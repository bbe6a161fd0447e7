"""Tells memory that grows with every repeat from memory that grew once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.memory.row_names import NO_TENSOR
from asc_notebook.tables.memory.use import GRAPH, Block, Form, Hold, Holder, MemoryRun

_UNKNOWN = Holder(NO_TENSOR, Form.NOBODY, "", is_label=True)
# Less growth than this may be padding, which an allocator counts and the tensors do not.
_LEAST_UNEXPLAINED_BYTES = 2**16


class Growth(NamedTuple):
    """Memory that one line allocates and one holder keeps, more of it with each repeat."""

    # None if only C++ code holds the blocks.
    holder: Holder | None
    through: str | None
    bytes_per_repeat: int
    # The largest of the blocks. None if the allocator grows, but no block was seen.
    largest: Block | None
    # The other holders of the same growing graph, such as an RNN's output beside its state.
    sharers: tuple[Holder, ...] = ()


def find_growth(
    blocks: list[Block], repeats: int, is_carried: Callable[[Holder], bool]
) -> list[Growth]:
    """A growth for each line and holder, largest first.

    `is_carried` says whether the code feeds a holder's value into the next repeat. Among the
    holders of one autograd graph, such a one gets the blame.
    """
    by_line: dict[tuple[str | None, int | None], list[Block]] = defaultdict(list)
    # For each holder, the blocks from before the code ran that it has since let go.
    evicted: dict[Holder, list[Block]] = defaultdict(list)
    for block in blocks:
        # How long garbage lingers depends on the collector, so it says nothing about the code.
        if block.was_garbage or block.freed_in == block.made_in:
            continue
        if block.made_in:
            by_line[block.site[:2]].append(block)
        elif block.freed_in:
            for holder in _holders(block):
                evicted[holder].append(block)
    growing = [made for made in by_line.values() if _is_growing(made, repeats)]
    found = [entry for made in growing for entry in _by_holder(made, repeats, is_carried)]
    # A full cache from an earlier run of the cell takes new entries only by dropping old ones.
    turnover: dict[Holder | None, list[Block]] = defaultdict(list)
    for growth, kept in found:
        turnover[growth.holder] += kept
    full = {
        holder
        for holder, kept in turnover.items()
        if holder in evicted and not _is_growing([*kept, *evicted[holder]], repeats)
    }
    growths = [growth for growth, _ in found if growth.holder not in full]
    return sorted(growths, key=lambda growth: -growth.bytes_per_repeat)


def unexplained_growth(run: MemoryRun) -> list[Growth]:
    """Growth that only a device's allocator sees, as from another thread or from C++ code."""
    if not len(run.samples) or len(run.repeat_ends_ns) < 3:
        return []
    allocated, in_tensors = (
        np.append(0, rows[:, 1])[rows[:, 0].searchsorted(run.repeat_ends_ns)]
        for rows in (run.samples, run.changes)
    )
    steps = np.diff(allocated - in_tensors)
    if steps.min() < _LEAST_UNEXPLAINED_BYTES:
        return []
    return [Growth(_UNKNOWN, None, int(np.median(steps)), None)]


def _levels(blocks: Iterable[Block], repeats: int) -> tuple[Integers, Integers]:
    """The count and the size of the live blocks: before the first repeat, then after each."""
    counts, sizes = [0] * (repeats + 1), [0] * (repeats + 1)
    for block in blocks:
        for repeat, sign in ((block.made_in, 1), (block.freed_in, -1)):
            if repeat is not None:
                counts[repeat] += sign
                sizes[repeat] += sign * block.size_bytes
    return np.cumsum(counts), np.cumsum(sizes)


def _is_growing(blocks: list[Block], repeats: int) -> bool:
    counts, sizes = _levels(blocks, repeats)
    if keeps_rising(counts):
        return True
    # One tensor may also be replaced by ever longer ones, as by `torch.cat`. Sizes that merely
    # vary, as with the length of a batch, do not rise this evenly.
    steps = np.diff(sizes)[1:]
    return repeats > 2 and bool(steps.min() > 0 and 2 * steps.min() > steps.max())


def keeps_rising(levels: Integers) -> bool:
    """Whether the levels, one for each repeat, still reach new highs as often as they did."""
    repeats = len(levels) - 1
    highs = np.flatnonzero(np.diff(np.maximum.accumulate(levels))) + 1
    if repeats == 2:
        return len(highs) == 2
    # The first repeat sets things up, so it is no evidence.
    later = highs[highs > 1]
    if len(later) < 2 or levels[-1] <= levels[later[0]]:
        return False
    return bool(repeats - later[-1] < np.diff(later).max())


def _holders(block: Block) -> Iterator[Holder]:
    return (hold.holder for hold in holds_of(block))


def holds_of(block: Block) -> Iterator[Hold]:
    """Each holder, and then the containers that it is an entry of."""
    for hold in block.holds:
        holder: Holder | None = hold.holder
        while holder is not None:
            yield Hold(holder, hold.through)
            holder = holder.outer


def _by_holder(
    made: list[Block], repeats: int, is_carried: Callable[[Holder], bool]
) -> Iterator[tuple[Growth, list[Block]]]:
    """Share one line's growth among its holders, and give each growth with its blocks.

    The holder with blocks from the most repeats is taken first, and then the rest is looked at.
    """
    left = [block for block in made if block.freed_in is None]
    is_explained = False
    while left:
        held: dict[Holder | None, list[Block]] = defaultdict(list)
        for block in left:
            for holder in dict.fromkeys(_holders(block)) or [None]:
                held[holder].append(block)
        # For each holder, the number of repeats that its blocks are from.
        spans = {candidate: len({b.made_in for b in held[candidate]}) for candidate in held}
        holder, sharers = max(spans, key=spans.__getitem__), []
        if _through_graph(holder, held[holder]):
            # Whatever was computed from the carried value may hold one repeat more than it does.
            near = (other for other in spans if other and spans[other] >= max(spans[holder] - 1, 2))
            sharers = [other for other in near if _through_graph(other, held[other])]
            holder = next(filter(is_carried, sharers), holder)
        kept = held[holder]
        counts, sizes = _levels(kept, repeats)
        if not keeps_rising(counts):
            if not is_explained:
                # The line's memory grows, though no holder collects blocks: they get larger.
                largest = max(left, key=lambda block: block.size_bytes)
                holder = next(_holders(largest), None)
                yield _growth(holder, [largest], _levels(made, repeats)[1]), made
            return
        is_explained = True
        others = tuple(other for other in sharers if other != holder)
        yield _growth(holder, kept, sizes)._replace(sharers=others), kept
        taken = set(map(id, kept))
        left = [block for block in left if id(block) not in taken]


def _through_graph(holder: Holder | None, blocks: list[Block]) -> bool:
    return any(Hold(holder, GRAPH) in block.holds for block in blocks) if holder else False


def _growth(holder: Holder | None, kept: list[Block], sizes: Integers) -> Growth:
    """The growth of a holder's blocks, whose total after each repeat is in `sizes`."""
    rises = np.flatnonzero(np.diff(sizes) > 0) + 1
    # The rate leaves out the first rise and the last, which include things that are kept only once.
    rises = rises[:-1] if len(rises) > 2 else rises
    first, last = (rises[0], rises[-1]) if len(rises) > 1 else (0, len(sizes) - 1)
    rate = max(1, round((sizes[last] - sizes[first]) / (last - first)))
    ways = {hold.through for block in kept for hold in holds_of(block) if hold.holder == holder}
    through = min(filter(None, ways), key=lambda way: way == GRAPH, default=None)
    return Growth(holder, through, rate, max(kept, key=lambda block: block.size_bytes))
