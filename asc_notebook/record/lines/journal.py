"""The tree of places that a thread has been to, and the time at which it reached each."""

import itertools
from array import array
from collections.abc import Callable
from time import perf_counter_ns
from types import CodeType

from asc_notebook.common.messages import tr
from asc_notebook.record.lines.module_names import ModuleName, labels
from asc_notebook.record.lines.sources import Sources
from asc_notebook.record.lines.waits import Waits, by_line
from asc_notebook.record.marks import Marks
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.recording_notes import (
    WAIT,
    Place,
    RecordingNotes,
    ThreadJournal,
    Whereabouts,
)
from asc_notebook.tables.source_text import report_outdated

NOWHERE = 0
# No recorded operator is this quick, so a shorter stay holds none and need not be kept.
_SHORTEST_STAY_NS = 600
# The clocks of the trace and of Python drift apart, so they are compared this often.
_ALIGN_EVERY_NS = 50_000_000
_MOST_MOVES = 4_000_000
_MOST_PLACES = 200_000

# The outer place, the key of a code object, and a line number.
Line = tuple[int, int, int]
# A line, a module inside an outer place, or a wait inside one.
Key = Line | tuple[int, ModuleName] | tuple[int]


class Journal:
    """A place is a line or a module inside an outer place. `move` runs for every traced line."""

    def __init__(self, marks: Marks, on_tick: Callable[[], None]) -> None:
        """`on_tick` is called several times a second while the user's lines run."""
        self.marks, self._on_tick = marks, on_tick
        self._places: dict[Key, int] = {}
        self._numbers = itertools.count(NOWHERE + 1)
        self._others: list[Journal] = []
        # A mark of this thread's, by which the trace tells which thread that is.
        self._mark = ""
        self._times, self._visited = array("q", [0]), array("q", [NOWHERE])
        self._codes: dict[int, CodeType] = {}
        self._next_alignment = 0
        self._waits, self._next_reading = Waits(), 0
        self.here = NOWHERE
        self._is_full = False

    def for_this_thread(self) -> "Journal":
        """Return a journal for another thread, with the same places. `add_to` here covers it."""
        journal = Journal(self.marks, lambda: None)
        journal._places, journal._numbers, journal._codes = self._places, self._numbers, self._codes
        self._others.append(journal)
        return journal

    def begin(self) -> None:
        self._mark = self.marks.align_clocks()

    def code_key(self, code: CodeType) -> int:
        """Return a key for the code, which is kept alive. Hashing a code object itself is slow."""
        if len(self._places) < _MOST_PLACES:
            self._codes[id(code)] = code
        return id(code)

    def place(self, key: Key) -> int:
        """The number of the place, which is added if it is new."""
        place = self._places.get(key)
        if place is None:
            # Deep recursion has countless stacks; the caller's line then stands for them.
            if len(self._places) >= _MOST_PLACES:
                return key[0]
            # Two threads may add a place at once, which leaves a number unused.
            place = self._places.setdefault(key, next(self._numbers))
        return place

    def move(self, place: int) -> None:
        if place == self.here:
            return
        self.here = place
        now = perf_counter_ns()
        if now > self._next_reading:
            self._next_reading = now + self._waits.leave(self._visited[-1], now - self._times[-1])
        if now > self._next_alignment:
            self._next_alignment = now + _ALIGN_EVERY_NS
            self.marks.align_clocks()
            self._on_tick()
            if len(self._times) > _MOST_MOVES and not self._is_full:
                self._times.append(now)
                self._visited.append(NOWHERE)
                self._is_full = True
        if self._is_full:
            return
        if now - self._times[-1] < _SHORTEST_STAY_NS:
            self._visited[-1] = place
            self._times[-1] = now
        else:
            self._times.append(now)
            self._visited.append(place)

    def forget_last_move(self) -> None:
        """Call it if the tracer was removed, since nobody knows how long the last stay lasted."""
        # An interrupt may have come between the two halves of a move.
        del self._times[len(self._visited) :]
        self._visited[-1] = self.here = NOWHERE

    def add_to(self, notes: RecordingNotes, problems: Problems) -> None:
        """Put the journal into the notes as plain data, with the text of each file in it."""
        keys = dict(self._places)
        modules = labels({key[1] for key in keys if len(key) == 2})
        sources = Sources(list(self._codes.values()))
        places = [Place(NOWHERE)] * next(self._numbers)
        for key, number in keys.items():
            if len(key) == 1:
                places[number] = Place(key[0], function=WAIT)
            elif len(key) == 2:
                places[number] = Place(key[0], module=modules[key[1]])
            else:
                outer, code, line = key[0], self._codes[key[1]], key[2]
                places[number] = Place(outer, *sources.place(code, line), code.co_name)
        times, visited = self._times.tolist(), self._visited.tolist()
        others = [
            ThreadJournal(j._mark, j._times.tolist(), j._visited.tolist()) for j in self._others
        ]
        notes.whereabouts = Whereabouts(places, times, visited, dict(self.marks.clock), others)
        journals = [self, *self._others]
        notes.sources = sources.texts
        if waits := by_line([journal._waits for journal in journals], places):
            notes.info["waits"] = waits
        report_outdated(sources.outdated, problems)
        if any(journal._is_full for journal in journals):
            message = tr("Only the first {count:,} lines that ran were followed.")
            problems.warning(message.format(count=_MOST_MOVES))
