"""Sets of moments that can be intersected and subtracted."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, spread
from asc_notebook.algorithms.intervals import EARLIEST, LATEST, Coverage


class TimeSet(Coverage):
    def __init__(self, start: Integers, end: Integers) -> None:
        lasting = end > start
        super().__init__(start[lasting], end[lasting])

    @classmethod
    def nothing(cls) -> "TimeSet":
        return cls(np.zeros(0, "int64"), np.zeros(0, "int64"))

    @property
    def total_ns(self) -> int:
        return int(self._covered[-1])

    def __or__(self, other: "TimeSet") -> "TimeSet":
        return TimeSet(np.append(self.start, other.start), np.append(self.end, other.end))

    def __and__(self, other: "TimeSet") -> "TimeSet":
        first = np.searchsorted(other.end, self.start, side="right")
        counts = np.searchsorted(other.start, self.end, side="left") - first
        mine, theirs = spread(first, counts)
        return TimeSet(
            np.maximum(self.start[mine], other.start[theirs]),
            np.minimum(self.end[mine], other.end[theirs]),
        )

    def __sub__(self, other: "TimeSet") -> "TimeSet":
        return self & TimeSet(np.append(EARLIEST, other.end), np.append(other.start, LATEST))

    def during(self, frame: pd.DataFrame) -> Integers:
        """The covered time inside each row's span; 0 where its times were lost."""
        start = frame.start_ns.fillna(0).to_numpy("int64")
        length = frame.duration_ns.where(frame.start_ns.notna()).fillna(0).to_numpy("int64")
        return self.within(start, start + length)

    def reached(self, start: Integers, amount: Integers) -> Integers:
        """The moment at which `amount` of covered time has passed since each start.

        Where less than that is left, the result is the end of the set.
        """
        if not len(self.start):
            return start
        goal = np.minimum(self._before(start) + amount, self.total_ns)
        piece = np.maximum(np.searchsorted(self._covered, goal, side="left") - 1, 0)
        return np.maximum(self.start[piece] + goal - self._covered[piece], start)
