"""Finds lines and modules by aligning a live recording's journal with the trace."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, follow, nearest, spread
from asc_notebook.algorithms.intervals import TimeSet, bounds, timed
from asc_notebook.assemble.attribution.sites import Site, Sites
from asc_notebook.assemble.operators import Operators
from asc_notebook.tables.recording_notes import Place, RecordingNotes, Whereabouts
from asc_notebook.tables.schema import EVENTS, Category

# Marks that lie this close together are one reading of the two clocks.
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
        """Convert times of the trace. Both clocks read each mark, and the narrowest are trusted."""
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
    """Return None if the notes hold no journal, or a damaged one."""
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


# An operator's line is looked up this long after its start: late enough to be clear of the line
# before, and early enough to be clear of any Python code that the operator calls.
_PROBE_NS = 1200
_DEEPEST_STACK = 100


def live_sites(journal: AlignedJournal, operators: Operators) -> Sites:
    probe = operators.start + np.minimum((operators.end - operators.start) // 2, _PROBE_NS)
    place = journal.visited[journal.visit_at(journal.on_python_clock(probe))]
    place[operators.thread != journal.mark.thread_id] = 0

    places = journal.places
    site, used_lines = _used(journal.line[place])
    module, used_modules = _used(journal.module[place])
    parents: dict[str, str] = {}
    for inner, above in zip(places, follow(journal.module, journal.outer), strict=True):
        if inner.module and above >= 0 and (parent := places[above].module) != inner.module:
            parents.setdefault(inner.module, parent)
    sites = [_site(places, position) for position in used_lines]
    return Sites(site, module, sites, [places[i].module or "" for i in used_modules], parents)


def _used(positions: Integers) -> tuple[Integers, list[int]]:
    """Return each position as an index into the distinct ones, keeping -1, and those."""
    used = np.unique(positions[positions >= 0])
    return np.where(positions >= 0, np.searchsorted(used, positions), -1), used.tolist()


def _site(places: list[Place], position: int) -> Site:
    innermost = places[position]
    frames: list[str] = []
    while position and len(frames) < _DEEPEST_STACK:
        place = places[position]
        if place.file is not None:
            frames.append(f"{place.file}({place.line}): {place.function}")
        position = place.outer
    return Site("\n".join(frames), innermost.file, innermost.line)


# A pause is time without an operator, and a stay is the part of it spent on one line. Shorter ones
# are only the cost of calling operators, and of tracing.
_PAUSE_NS, _STAY_NS = 500_000, 200_000


def line_events(journal: AlignedJournal, spans: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """Return an event named `file:line` for each long stay in Python between operators.

    A run of short stays, as in a loop, becomes one event for its costliest line.
    """
    start, end = _pauses(spans, steps, journal.mark.thread_id)
    stays = _stays(journal, start, end) if len(start) else pd.DataFrame()
    if stays.empty:
        return EVENTS.empty()
    is_long = stays.duration_ns >= _STAY_NS
    begins = is_long | is_long.shift(fill_value=True) | (stays.pause.diff() != 0)
    stays["run"] = begins.cumsum()
    runs = stays.groupby("run").agg(
        start_ns=("start_ns", "min"), duration_ns=("duration_ns", "sum")
    )
    by_line = stays.groupby(["run", "line"], as_index=False).duration_ns.sum()
    runs["line"] = by_line.sort_values("duration_ns").groupby("run").line.last()
    runs = runs[(runs.duration_ns >= _STAY_NS) & (runs.line >= 0)].reset_index(drop=True)
    places = [journal.places[line] for line in runs.pop("line")]
    lane = {"process": journal.mark.process, "thread": journal.mark.thread}
    names = [f"{place.file}:{place.line}" for place in places]
    return EVENTS.conform(runs.assign(name=names, category=Category.LINE, **lane))


def _pauses(spans: pd.DataFrame, steps: pd.DataFrame, thread: int) -> tuple[Integers, Integers]:
    """The starts and ends of the thread's pauses, cut at steps and ranges so that they nest."""
    is_own = spans.thread_id == thread
    # While the autograd thread works, this one only waits in `backward()`.
    is_busy = (spans.category == Category.OP) | (
        is_own & spans.category.isin((Category.API, Category.GC))
    )
    times = spans[["start_ns", "duration_ns"]]
    ranges = timed(times[is_own & (spans.category == Category.RANGE)])
    first, last = (steps[edge].to_numpy("int64") for edge in ("start_ns", "end_ns"))
    edges = np.concatenate([*bounds(ranges), first])
    free = TimeSet(first, last) - TimeSet.of(times[is_busy]) - TimeSet(edges, edges + 1)
    is_long = free.end - free.start >= _PAUSE_NS
    return free.start[is_long], free.end[is_long]


def _stays(journal: AlignedJournal, start: Integers, end: Integers) -> pd.DataFrame:
    """Each visit's part of each pause, in order, on the trace's clock."""
    shift = journal.on_python_clock(start) - start
    first = journal.visit_at(start + shift)
    counts = journal.visit_at(end + shift) - first + 1
    pause, visit = spread(first, counts)
    times = np.append(journal.times, 2**62)
    begin, finish = (
        np.clip(times[at] - shift[pause], start[pause], end[pause]) for at in (visit, visit + 1)
    )
    # One line has a place for each stack that leads to it.
    known: dict[tuple[str | None, int | None], int] = {}
    same = np.array([known.setdefault((p.file, p.line), i) for i, p in enumerate(journal.places)])
    line = follow(same, journal.line[journal.visited[visit]])
    columns = {"pause": pause, "line": line, "start_ns": begin, "duration_ns": finish - begin}
    return pd.DataFrame(columns)
