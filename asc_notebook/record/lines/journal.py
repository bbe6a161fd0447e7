"""The tree of places that a thread has been to, and the time at which it reached each."""

from array import array
from collections.abc import Callable
from time import perf_counter_ns
from types import CodeType

from asc_notebook.record.lines.module_names import ModuleName, labels
from asc_notebook.record.lines.sources import Sources
from asc_notebook.record.lines.waits import Waits
from asc_notebook.tables.recording_notes import Place, Whereabouts

NOWHERE = 0
# No recorded operator is this quick, so a shorter stay holds none and need not be kept.
_SHORTEST_STAY_NS = 600
# The clocks of the trace and of Python drift apart, so they are compared this often.
_ALIGN_EVERY_NS = 50_000_000
MOST_MOVES = 4_000_000
_MOST_PLACES = 200_000

# The outer place, the key of a code object, and a line number.
Line = tuple[int, int, int]


class Journal:
    """A place is a line or a module inside an outer place. `move` runs for every traced line."""

    def __init__(self, align_clocks: Callable[[], None]) -> None:
        self._align_clocks = align_clocks
        self._places: dict[Line | tuple[int, ModuleName] | None, int] = {None: NOWHERE}
        self._times, self._visited = array("q", [0]), array("q", [NOWHERE])
        self._codes: dict[int, CodeType] = {}
        # The files that were edited after their code was compiled. `written_out` finds them.
        self.outdated: list[str] = []
        self._next_alignment = 0
        self.waits, self._next_reading = Waits(), 0
        self.here = NOWHERE
        self.is_full = False

    def code_key(self, code: CodeType) -> int:
        """Return a key for the code, which is kept alive. Hashing a code object itself is slow."""
        if len(self._places) < _MOST_PLACES:
            self._codes[id(code)] = code
        return id(code)

    def place(self, key: Line | tuple[int, ModuleName]) -> int:
        """The number of the place (outer, code key, line) or (outer, module), added if new."""
        place = self._places.get(key)
        if place is None:
            # Deep recursion has countless stacks; the caller's line then stands for them.
            if len(self._places) >= _MOST_PLACES:
                return key[0]
            place = self._places[key] = len(self._places)
        return place

    def move(self, place: int) -> None:
        if place == self.here:
            return
        self.here = place
        now = perf_counter_ns()
        if now > self._next_reading:
            self._next_reading = now + self.waits.leave(self._visited[-1], now - self._times[-1])
        if now > self._next_alignment:
            self._next_alignment = now + _ALIGN_EVERY_NS
            self._align_clocks()
            if len(self._times) > MOST_MOVES and not self.is_full:
                self._times.append(now)
                self._visited.append(NOWHERE)
                self.is_full = True
        if self.is_full:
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

    def written_out(self) -> tuple[Whereabouts, dict[str, str]]:
        """Return the journal as plain data, and each file's text by the name that places use."""
        keys = [key for key in self._places if key is not None]
        modules = labels({key[1] for key in keys if len(key) == 2})
        sources = Sources(self._codes.values())
        self.outdated = sources.outdated
        places = [Place(NOWHERE)]
        for key in keys:
            if len(key) == 2:
                places.append(Place(key[0], module=modules[key[1]]))
            else:
                outer, code, line = key[0], self._codes[key[1]], key[2]
                places.append(Place(outer, *sources.place(code, line), code.co_name))
        whereabouts = Whereabouts(places, self._times.tolist(), self._visited.tolist())
        return whereabouts, sources.texts
