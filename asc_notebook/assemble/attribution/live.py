"""Sites from a live recording's journal of lines and modules."""

import numpy as np

from asc_notebook.algorithms.forest import Integers, follow
from asc_notebook.assemble.attribution.journal import AlignedJournal
from asc_notebook.assemble.attribution.sites import Site, Sites
from asc_notebook.assemble.operators import Operators
from asc_notebook.tables.recording_notes import Place

# An operator is looked up this far in, clear of the line before it and of any Python inside it.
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
