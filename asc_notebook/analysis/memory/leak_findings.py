"""Decides what each growth is: a leak, a growing graph, a bounded cache or a log of scalars."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd

from asc_notebook.analysis.memory.keeping_lines import Texts, graph_creating_line, keeping_line
from asc_notebook.analysis.memory.leak_fixes import UNKNOWN_HOLDER, Keeping, fix_for, gradients_fix
from asc_notebook.analysis.memory.leaks import (
    Growth,
    find_growth,
    holds_of,
    keeps_rising,
    unexplained_growth,
)
from asc_notebook.analysis.memory.row_names import shown_name
from asc_notebook.common.messages import prose, tr, tr_count
from asc_notebook.common.units import counted, format_bytes, listed
from asc_notebook.tables.memory import use
from asc_notebook.tables.memory.use import (
    GRAPH,
    LEAKS,
    AllocationSite,
    Block,
    Form,
    Holder,
    MemoryRun,
    place_text,
    shape_text,
)
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.source_text import lines_of

_NOTABLE_BYTES = 2**20
# A holder that gains no more scalars than this in a repeat is a log of losses and metrics.
_MOST_SCALARS, _SCALAR_BYTES = 16, 8
_MOST_NAMED = 3
_NO_BLOCK = Block(0, (), "", "")


def find_leaks(run: MemoryRun, texts: Texts, problems: Problems) -> tuple[pd.DataFrame, list[str]]:
    """The table of leaks, and the names of the holders whose graph grows without leaking tensors.

    The first two groups of `texts` are the code that ran. Growth that is no leak gets a notice.
    """
    findings = _Findings(run, texts, problems)
    leaks = findings.leaks()
    _note_garbage(run, problems)
    return findings.table(leaks), findings.growing_graphs(leaks)


class _Findings:
    def __init__(self, run: MemoryRun, texts: Texts, problems: Problems) -> None:
        self._run, self._texts, self._problems = run, texts, problems
        self._repeats = len(run.repeat_ends_ns)
        self._has_backward = any(b.made_in and b.kind == use.GRADIENTS for b in run.blocks)
        self._line = cache(partial(keeping_line, texts=texts))
        # Only the code that ran is searched, since an old cell may have used the same name.
        self._is_carried = cache(
            lambda holder: holder.form == Form.GRADIENTS or any(keeping_line(holder, texts[:2]))
        )
        self._growths = find_growth(run.blocks, self._repeats, self._is_carried)
        self._graphs = [
            holder
            for holder, nodes in run.graphs.items()
            if holder.capacity is None and keeps_rising(np.cumsum([0, *nodes]))
        ]
        # The live blocks that each holder refers to itself.
        self._own: dict[Holder, list[Block]] = defaultdict(list)
        # For each site and operator, the largest block of each repeat.
        self._largest: dict[object, list[Block]] = defaultdict(lambda: [_NO_BLOCK] * self._repeats)
        for block in run.blocks:
            if block.made_in:
                largest, at = self._largest[block.site, block.op], block.made_in - 1
                if block.size_bytes > largest[at].size_bytes:
                    largest[at] = block
            for holder, through in holds_of(block) if block.freed_in is None else ():
                if not through:
                    self._own[holder].append(block)
        self._keeping = cache(self._keeping_of)

    def _keeping_of(self, holder: Holder) -> Keeping:
        growths = [growth for growth in self._growths if growth.holder == holder]
        ways = [growth.through for growth in growths if growth.through]
        through = next(iter(ways), GRAPH if holder in self._graphs else None)
        own = self._own[holder]
        new = [block for block in own if block.made_in]
        gain = max((self._lengthening(block) for block in new), default=0)
        collects = bool(gain) or len(ways) < len(growths) or len({b.made_in for b in new}) > 1
        # A list may also have a few large entries that do not pile up.
        large = {block.made_in for block in new or own if block.size_bytes > _SCALAR_BYTES}
        has_scalars = not large
        if collects:
            grows = gain > _SCALAR_BYTES or any(
                _is_large(growth) for growth in growths if not growth.through
            )
            has_scalars = len(large) < 2 and not grows and len(new) <= _MOST_SCALARS * self._repeats
        file, line, _ = self._line(holder)
        text = next((group[file] for group in self._texts if file in group), "") if file else ""
        code = lines_of(text)[line - 1] if line else ""
        windows = {self._window(block) for block in new if self._lengthening(block)}
        lengths = bool(gain), windows.pop() if len(windows) == 1 else ""
        return Keeping(holder, through, collects, has_scalars, *lengths, code, self._has_backward)

    def _lengthening(self, block: Block) -> int:
        """The least by which each repeat made a longer block than the last, in the same place."""
        sizes = (one.size_bytes for one in self._largest[block.site, block.op])
        return max(0, min(later - size for size, later in pairwise(sizes)))

    def _window(self, block: Block) -> str:
        """The index that cuts a lengthening block back to its length after the first repeat.

        That length is reached at once, whether or not the user resets the tensor.
        """
        first, *_, last = (one.shape for one in self._largest[block.site, block.op])
        if not len(first) == len(last) == len(block.shape):
            return ""
        grown = {axis for axis, length in enumerate(last) if length > first[axis]}
        if not grown or any(block.shape[axis] != last[axis] for axis in grown):
            return ""
        parts = (f"-{first[axis]}:" if axis in grown else ":" for axis in range(max(grown) + 1))
        return f"[{', '.join(parts)}]"

    def leaks(self) -> list[Growth]:
        leaks, bounded, logs = [], [], []
        for growth in self._growths:
            if growth.holder and growth.holder.capacity is not None:
                bounded.append(growth)
            elif growth.holder and _is_log(self._keeping(growth.holder)):
                logs.append(growth)
            else:
                leaks.append(growth)
        _note_bounded(bounded, self._problems)
        _note_logs(logs, self._problems)
        leaks = leaks or unexplained_growth(self._run)
        if leaks and self._repeats == 2:
            self._problems.info(
                tr("Two repeats cannot tell a leak from a slow start. Use --repeat 5 or more.")
            )
        return leaks

    def table(self, leaks: list[Growth]) -> pd.DataFrame:
        rows, listed_apart = [], {leak.holder for leak in leaks}
        sharers: dict[Holder | None, dict[Holder, None]] = defaultdict(dict)
        for leak in leaks:
            sharers[leak.holder] |= {one: None for one in leak.sharers if one not in listed_apart}
        advice = {holder: self._advice(holder, others) for holder, others in sharers.items()}
        for holder, through, rate, largest, _ in leaks:
            kept, fix = advice[holder]
            rows.append(
                {
                    "file": largest and largest.site.file,
                    "line": largest and largest.site.line,
                    "bytes_per_repeat": rate,
                    "holder": holder.name if holder else use.CPP_CODE,
                    "through": through or (GRAPH if holder in self._graphs else None),
                    "shape": largest and shape_text(largest.shape),
                    "dtype": largest and largest.dtype,
                    "kept_file": kept.file,
                    "kept_line": kept.line,
                    "fix": fix,
                }
            )
        return LEAKS.conform(pd.DataFrame(rows))

    def _advice(
        self, holder: Holder | None, others: Iterable[Holder]
    ) -> tuple[AllocationSite, str]:
        """The line to change, and a fix that covers the other holders of the same graph."""
        if holder is None or holder.form == Form.NOBODY:
            # A gradient and its graph refer to each other in C++, which no collection undoes.
            site = graph_creating_line(self._texts[:2])
            return site, gradients_fix([]) if site.file else UNKNOWN_HOLDER
        site, fix, alike, unlike = self._line(holder), self._fix(holder), [], []
        # Whatever is merely computed from a carried value lets go once that one does.
        for other in filter(self._is_carried, others):
            if _sort(self._keeping(other)) != _sort(self._keeping(holder)):
                also = tr("`{holder}` keeps such a graph too.").format(
                    holder=shown_name(other.name)
                )
                unlike.append(prose(also, self._fix(other)))
            elif other.form != Form.GRADIENTS:
                alike.append(f"`{shown_name(other.name)}`")
        likewise = tr("Do the same for {holders}.").format(holders=listed(alike)) if alike else ""
        return site, prose(fix, likewise, *unlike[:_MOST_NAMED])

    def _fix(self, holder: Holder) -> str:
        keeping = self._keeping(holder)
        if holder.form != Form.GRADIENTS or keeping.through != GRAPH:
            return fix_for(keeping)
        return gradients_fix([other for other in self._graphs if other.form == Form.GRADIENTS])

    def growing_graphs(self, leaks: list[Growth]) -> list[str]:
        """Warn once of the graphs that grow without leaking tensors, and name their holders.

        This happens because `backward()` frees the tensors that a graph saved, but not its nodes.
        """
        leaking = {holder for leak in leaks for holder in (leak.holder, *leak.sharers) if holder}
        # The fix for one holder of gradients is that for them all.
        has_gradients = any(holder.form == Form.GRADIENTS for holder in leaking)
        holders = [
            holder
            for holder in self._graphs
            if not {holder, holder.outer} & leaking
            and not (has_gradients and holder.form == Form.GRADIENTS)
        ]
        if not (holders := list(filter(self._is_carried, holders)) or holders):
            return []
        first, *others = holders
        site, fix = self._advice(first, others)
        name = shown_name(first.name)
        name = f"{name} ({place_text(*site[:2])})" if site.file else name
        message = tr(
            "{holder} keeps the autograd graph of every repeat, {nodes} each. They hold no "
            "growing tensor memory here, but they do take host memory."
        )
        nodes = counted(self._run.graphs[first][-1], "node", "nodes")
        self._problems.warning(prose(message.format(holder=name, nodes=nodes), fix))
        return [holder.name for holder in holders]


def _sort(keeping: Keeping) -> tuple[object, ...]:
    """Holders of one sort have the same fix, but for their names."""
    return keeping.holder.form, keeping.through, keeping.collects, keeping.has_scalars


def _is_large(growth: Growth) -> bool:
    """Whether more than scalars are added, be it to a list or by `torch.cat` to one tensor."""
    size = growth.largest.size_bytes if growth.largest else 0
    return min(size, growth.bytes_per_repeat) > _SCALAR_BYTES


def _is_log(keeping: Keeping) -> bool:
    is_plain = keeping.holder.form in (Form.CONTAINER, Form.VARIABLE) and not keeping.through
    return is_plain and keeping.has_scalars


def _names(growths: list[Growth]) -> list[str]:
    names = dict.fromkeys(growth.holder.name for growth in growths if growth.holder)
    return list(map(shown_name, names))


def _note_logs(logs: list[Growth], problems: Problems) -> None:
    if not (names := _names(logs)):
        return
    message = tr_count(
        "{holders} gains {size} of scalars per repeat, without a graph: a log, and no leak.",
        "{holders} gain {size} of scalars per repeat, without a graph: a log, and no leak.",
        len(names),
    )
    size = format_bytes(sum(growth.bytes_per_repeat for growth in logs))
    cost = tr("On a device each such tensor takes at least 512 B; `.item()` keeps none there.")
    problems.info(prose(message.format(holders=listed(names, _MOST_NAMED), size=size), cost))


def _note_bounded(bounded: list[Growth], problems: Problems) -> None:
    if not (names := _names(bounded)):
        return
    message = tr_count(
        "{holders} is still filling, but stops at {capacity:,} entries, so it is no leak.",
        "{holders} are still filling, but stop by {capacity:,} entries, so they are no leak.",
        len(names),
    )
    capacity = max(growth.holder.capacity or 0 for growth in bounded if growth.holder)
    problems.info(message.format(holders=listed(names, _MOST_NAMED), capacity=capacity))


def _note_garbage(run: MemoryRun, problems: Problems) -> None:
    repeats = len(run.repeat_ends_ns)
    garbage = sum(block.size_bytes for block in run.blocks if block.was_garbage and block.made_in)
    if garbage >= _NOTABLE_BYTES * repeats:
        message = tr(
            "{size} per repeat is caught in reference cycles. It is no leak, but it stays "
            "allocated until Python's garbage collector runs."
        )
        problems.warning(message.format(size=format_bytes(garbage / repeats)))
