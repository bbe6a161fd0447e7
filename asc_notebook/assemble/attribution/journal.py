"""A live recording's journal of lines and modules, set against the trace."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, nearest
from asc_notebook.algorithms.intervals import bounds
from asc_notebook.tables.recording_notes import RecordingNotes, Whereabouts

_SAME_READING_NS = 5_000_000


class AlignedJournal:
    """From `times[i]` on Python's clock, the thread of `mark` was at `places[visited[i]]`."""

    def __init__(self, whereabouts: Whereabouts, marks: pd.DataFrame) -> None:
        self.mark, self.places = marks.iloc[0], whereabouts.places
        self.times = np.array([-(2**62), *whereabouts.times], "int64")
        self.visited = np.array([0, *whereabouts.visited], "int64")
        self.outer = np.array([-1, *(place.outer for place in self.places[1:])])
        # For each place, the innermost line and module around it.
        self.line = nearest(self.outer, np.array([p.file is not None for p in self.places]))
        self.module = nearest(self.outer, np.array([p.module is not None for p in self.places]))
        self._marks, self._clock = marks, whereabouts.clock

    def visit_at(self, python_time: Integers) -> Integers:
        return np.searchsorted(self.times, python_time, "right") - 1

    def on_python_clock(self, time: Integers) -> Integers:
        """Each mark was read by both clocks; between the narrowest of them, interpolate."""
        start, end = bounds(self._marks)
        middle = start + (end - start) // 2
        offset = np.array([self._clock[name] for name in self._marks.name]) - middle
        readings = pd.DataFrame({"time": middle - middle[0], "drift": offset - offset[0]})
        readings = readings.assign(width=end - start).sort_values("time")
        burst = (readings.time.diff() > _SAME_READING_NS).cumsum()
        best = readings.loc[readings.width.groupby(burst).idxmin()]
        best = best[best.width <= 3 * best.width.median()]
        return time + offset[0] + np.interp(time - middle[0], best.time, best.drift).astype("int64")


def aligned_journal(notes: RecordingNotes, marks: pd.DataFrame) -> AlignedJournal | None:
    """None if there is none, or if it cannot be trusted."""
    whereabouts = notes.whereabouts
    if whereabouts is None or not _is_sound(whereabouts):
        return None
    marks = marks[marks.name.isin(whereabouts.clock)]
    return AlignedJournal(whereabouts, marks) if len(marks) else None


def _is_sound(whereabouts: Whereabouts) -> bool:
    places, visited = whereabouts.places, whereabouts.visited
    return (
        len(whereabouts.times) == len(visited) > 0
        and whereabouts.times == sorted(whereabouts.times)
        and 0 <= min(visited) <= max(visited) < len(places)
        and all(0 <= place.outer < max(i, 1) for i, place in enumerate(places))
    )
