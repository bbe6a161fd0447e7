"""A chain of moments as named pieces."""

from functools import cached_property

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.forest import Integers, follow
from asc_notebook.algorithms.intervals import overlaps
from asc_notebook.algorithms.longest_paths import Chains
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.analysis.profile.outside_operators import python_at
from asc_notebook.analysis.replay.graph import KIND_OF_PIECE, Extents, Spent
from asc_notebook.analysis.replay.model import StepModel
from asc_notebook.analysis.replay.stretches import distinct_times
from asc_notebook.analysis.replay.waits import Delay
from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.replay import CRITICAL_PATH
from asc_notebook.tables.schema import STEP_RANGE, TEXT, Category, as_text
from asc_notebook.tables.source_text import file_and_line

# Programs select pieces by these names, so a table has them in English.
_UNEXPLAINED, _OUTSIDE = "Unexplained wait", "Time outside operators"
SHOWN_PIECES = {_UNEXPLAINED: tr("Unexplained wait"), _OUTSIDE: tr("Time outside operators")}


def shown_piece(name: str) -> str:
    """The name of a piece in the reader's language."""
    return SHOWN_PIECES.get(name, name)


class Pieces:
    """Tables of pieces have `moment, spent, start, end, inferred`; the moment is the one after."""

    def __init__(self, data: ProfileData, model: StepModel) -> None:
        self._data, self._model = data, model

    def along(
        self, cause: Integers, times: np.ndarray, extents: Extents, steps: Integers
    ) -> pd.DataFrame:
        """The pieces that tile the steps at these positions, by these times."""
        graph, waits = self._model.graph, self._model.waits
        chains = Chains(graph.lane, graph.source, cause, times)
        begin, finish = (edge[0] for edge in extents.edges(times[None]))
        last = extents.last_moments(times)
        moments, edges = [], []
        for step in steps.tolist():
            chain = chains.back(last[step], begin[step])
            # Clocks differ, so a source may be recorded after its target.
            reached = np.minimum.accumulate(times[chain][::-1])[::-1]
            moments.append(np.append(chain, -1))
            reached = np.concatenate([[begin[step]], reached, [finish[step]]])
            edges.append(reached.clip(begin[step], max(begin[step], finish[step])))
        moment = np.concatenate(moments)
        start = np.concatenate([own[:-1] for own in edges])
        end = np.concatenate([own[1:] for own in edges])
        wait = follow(cause, moment)
        spent = np.append(graph.spent, Spent.UNEXPLAINED)[moment]
        is_woken = np.isin(spent, (Spent.HOST, Spent.WAKING))
        spent[wait >= 0] = np.where(is_woken, Spent.WAKING, Spent.LATENCY)[wait >= 0]
        spent[wait >= len(waits.delay)] = Spent.UNEXPLAINED
        is_inferred = np.append(waits.inferred, False)[wait.clip(max=len(waits.delay))]
        lasts = np.flatnonzero(end > start)
        # The path leaves the last piece before a wait by that wait.
        inferred = np.zeros(len(lasts) + 1, bool)
        inferred[lasts.searchsorted(np.flatnonzero(is_inferred)) - 1] = True
        columns = {"moment": moment, "spent": spent, "start": start, "end": end}
        return (
            pd.DataFrame(columns).iloc[lasts].assign(inferred=inferred[:-1]).reset_index(drop=True)
        )

    def cut(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """Cut the host's pieces, which have recorded times, at each call. Add each `event`."""
        model, moment = self._model, pieces.moment.to_numpy()
        on_host = pieces.spent.isin((Spent.HOST, Spent.WAKING)).to_numpy()
        event = follow(model.tasks.event, follow(model.task, moment))
        event = np.where(event < 0, self._woken_event[moment], event)
        parts, lane = [pieces.assign(event=event)[~on_host]], model.graph.lane[moment]
        for thread in np.unique(lane[on_host]):
            own = pieces[on_host & (lane == thread)]
            start, end = own.start.to_numpy("int64"), own.end.to_numpy("int64")
            edges, event = self._innermost(thread, start.min(), end.max())
            row, part, first, last = overlaps(start, end, edges[:-1], edges[1:])
            inferred = own.inferred.to_numpy()[row] & (last == end[row])
            parts.append(
                own.iloc[row].assign(start=first, end=last, event=event[part], inferred=inferred)
            )
        return pd.concat([part for part in parts if len(part)] or parts).sort_index(kind="stable")

    def _innermost(self, thread: int, first: int, last: int) -> tuple[Integers, Integers]:
        """The edges of a thread's calls within a window, and the call between each two, or -1."""
        events = self._model.events
        is_own = (events.thread == thread) & (events.start < last) & (events.end > first)
        call = np.flatnonzero(is_own & self._names_host_time & (events.end > events.start))
        start, end = events.start[call], events.end[call]
        edges = distinct_times([np.array([first, last]), start, end])
        nesting = Nesting(0 * call, start, end)
        return edges, follow(call, nesting.innermost(0 * edges[1:], edges[:-1], edges[1:]))

    @cached_property
    def _names_host_time(self) -> np.ndarray:
        """Operators, ranges, lines and dequeues; runtime calls on a thread without those."""
        events = self._model.events
        found = events.are(*Category.OPERATORS, Category.DEQUEUE) | events.is_stay
        found &= ~events.named(STEP_RANGE)
        task = self._model.tasks.event
        found[task[task >= 0]] = False
        return found | (events.are(Category.API) & ~np.isin(events.thread, events.thread[found]))

    @cached_property
    def _woken_event(self) -> Integers:
        """The event that waits at each moment, with -1 at -1."""
        graph, waits = self._model.graph, self._model.waits
        found = np.full(len(graph.lane) + 1, -1)
        found[graph.target[: len(waits.delay)]] = waits.target_event
        return found

    def names(self, pieces: pd.DataFrame, *, by_type: bool = False) -> pd.Series:
        data, model, index = self._data, self._model, pieces.index
        event, spent = pieces.event.to_numpy(), pieces.spent.to_numpy()
        kernel = follow(model.tasks.kernel, follow(model.task, pieces.moment.to_numpy()))
        names = forest.take(data.events["name"], event, index)
        is_line = np.append(model.events.is_stay, False)[event]
        places = names[is_line].cat.remove_unused_categories()
        names = as_text(names)
        names[is_line] = as_text(categoricals.rewrite(places, lambda at: python_at(data, at))).array
        for column in ["name", "type"][: 1 + by_type]:
            of_kernels = forest.take(data.kernels[column], kernel, index)
            names = of_kernels.where(of_kernels.notna(), names)
        names = names.mask(spent == Spent.UNEXPLAINED, _UNEXPLAINED)
        return names.fillna(_OUTSIDE)

    def table(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """Pieces that were cut, as a critical path."""
        data, model = self._data, self._model
        task = follow(model.task, pieces.moment.to_numpy())
        kind = np.array([KIND_OF_PIECE[spent] for spent in Spent])[pieces.spent.to_numpy()]
        is_unexplained = pieces.spent.to_numpy() == Spent.UNEXPLAINED
        same = pd.DataFrame({"a": kind, "b": task, "c": pieces.event.array, "d": is_unexplained})
        opens = (same != same.shift()).any(axis=1).to_numpy() | np.roll(pieces.inferred, 1)
        closing = pieces[np.roll(opens, -1)]
        pieces = pieces[opens].assign(end=closing.end.array, inferred=closing.inferred.array)
        pieces, task = pieces.reset_index(drop=True), task[opens]
        event = pieces.event.to_numpy()
        op = np.where(task >= 0, follow(model.tasks.op, task), self._ops_of(event))
        # Gloo's threads know no line, but the call that asked for the collective does.
        placed = np.where(task >= 0, self._ops_of(event), -1)
        placed = np.where(data.on_cpu & (placed >= 0), placed, op)
        file, line = (forest.take(data.ops[column], placed) for column in ("file", "line"))
        is_line = np.append(model.events.is_stay, False)[event]
        if is_line.any():
            places = forest.take(data.events["name"], event[is_line])
            split = [file_and_line(place) or (None, None) for place in places]
            file[is_line] = pd.array([name for name, _ in split], TEXT)
            line[is_line] = pd.array([number for _, number in split], "Int64")
        return CRITICAL_PATH.of(
            name=self.names(pieces),
            kind=kind[opens],
            start_ns=pieces.start,
            duration_ns=pieces.end - pieces.start,
            file=file,
            line=line,
            op=forest.as_labels(follow(data.ops.index.to_numpy("int64"), placed)),
            event=forest.as_labels(follow(data.events.index.to_numpy("int64"), event)),
            inferred=pieces.inferred,
        )

    def _ops_of(self, event: Integers) -> Integers:
        """The operators of events. A worker thread's job has the one that handed it over."""
        events, waits = self._model.events, self._model.waits
        jobs = waits.rows(np.isin(waits.delay, (Delay.QUEUE, Delay.COLLECTIVE, Delay.NONE)))
        is_job = (jobs.target_task >= 0) | events.are(Category.DEQUEUE)[jobs.target_event]
        is_job &= np.isin(jobs.target_event, event) & events.on_host[jobs.target_event]
        jobs = jobs.rows(is_job)
        op = events.ops_of(np.arange(len(events.start)))
        if len(caller := jobs.source_event):
            own = np.flatnonzero(events.are(*Category.OPERATORS))
            nesting = Nesting(events.thread[own], events.start[own], events.end[own])
            start = events.start[caller]
            around = nesting.innermost(events.thread[caller], start, events.end[caller])
            op[jobs.target_event] = follow(op[own], around)
        return follow(op, event)
