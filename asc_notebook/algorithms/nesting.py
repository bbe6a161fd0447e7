"""Which span lies inside which, on each thread."""

import numpy as np

from asc_notebook.algorithms.forest import Integers, follow


class Nesting:
    """`parent` has the position of the span directly around each span, or -1.

    Spans of one thread that overlap without nesting are treated as siblings.
    """

    def __init__(self, thread: Integers, start: Integers, end: Integers) -> None:
        # An instant at the very end of a span follows it rather than lying inside it.
        end = np.maximum(end, start + 1)
        self._order = np.lexsort((-end, start, thread))
        self._thread, self._start, self._end = (a[self._order] for a in (thread, start, end))
        first_of_thread = np.searchsorted(self._thread, self._thread)
        self._above = np.arange(len(start)) - 1
        self._above[first_of_thread] = -1
        self._climb(self._above, self._end)
        self.parent = np.empty(len(start), dtype="int64")
        self.parent[self._order] = follow(self._order, self._above)

    def innermost(self, thread: Integers, start: Integers, end: Integers) -> Integers:
        """The deepest span around each interval on its thread, or -1."""
        found = np.full(len(start), -1)
        by_thread = np.argsort(thread, kind="stable")
        for asked in np.split(by_thread, np.flatnonzero(np.diff(thread[by_thread])) + 1):
            if len(asked):
                low, high = np.searchsorted(self._thread, thread[asked[0]] + np.array([0, 1]))
                begun = np.searchsorted(self._start[low:high], start[asked], side="right")
                found[asked] = np.where(begun > 0, low + begun - 1, -1)
        self._climb(found, np.maximum(end, start + 1))
        return follow(self._order, found)

    def _climb(self, candidates: Integers, end: Integers) -> None:
        """Move each candidate outwards until it lasts to `end`.

        While parents are still being found, candidates jump along one another's progress, so a
        long row of siblings takes a logarithmic number of rounds.
        """
        active = np.flatnonzero(candidates >= 0)
        while len(active):
            active = active[self._end[candidates[active]] < end[active]]
            candidates[active] = self._above[candidates[active]]
            active = active[candidates[active] >= 0]
