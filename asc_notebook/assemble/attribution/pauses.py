"""The lines that ran during long pauses between operators, which no profiler records."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, follow, spread
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.assemble.attribution.journal import AlignedJournal
from asc_notebook.tables.schema import EVENTS, Category

# Shorter pauses are the cost of calling operators, and of tracing.
_PAUSE_NS, _STAY_NS = 500_000, 200_000


def line_events(journal: AlignedJournal, spans: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """Events named `file:line`. A run of short stays, as in a loop, goes to its costliest line."""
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
    """They end at the edges of steps and ranges, so that they nest."""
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
