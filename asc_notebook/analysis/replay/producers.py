"""The threads and processes that make a step's input: no step is quicker than they are."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import LATEST, TimeSet, bounds
from asc_notebook.analysis.replay import limits
from asc_notebook.analysis.replay.changes import Editor
from asc_notebook.analysis.replay.model import StepModel
from asc_notebook.analysis.replay.stretches import Stretches
from asc_notebook.analysis.replay.tasks import Mask
from asc_notebook.analysis.replay.waits import Delay
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.replay import Edit, Replayed
from asc_notebook.tables.schema import LOADER_RANGE, Category
from asc_notebook.tables.source_text import code_of
from asc_notebook.tables.waiting import BLOCKED, BLOCKED_FRAME, LEAST_BLOCKED_NS

_WORKERS = f"{LOADER_RANGE}#_MultiProcessing"
_is_blocked = re.compile(BLOCKED_FRAME).search
_takes_from_queue = re.compile(r"\.get\((\)|True|block|timeout)").search
# Taking a batch that is ready from another process costs a few milliseconds at most.
_SURELY_BLOCKED_NS = 5_000_000
# Waits count from this share of the steps' time on, and shorter fetches from the second.
_NOTABLE, _LARGE = 0.02, 0.2
PACED_STEP = tr("The producer of its input sets its pace.")


class Pace(NamedTuple):
    """What the producers make of one scenario."""

    edits: Sequence[Edit]
    # The least mean step, and what sets it.
    step_ns: float
    name: str

    def holding(self, replayed: Replayed) -> Replayed:
        """The replayed step, with a wait for the producer if it would be quicker than that."""
        if (waiting_ns := self.step_ns - replayed.step_ns) <= 0:
            return replayed
        kinds = replayed.kinds_ns | {"host": replayed.kinds_ns.get("host", 0) + waiting_ns}
        largest = max(replayed.largest, ("host", self.name, waiting_ns), key=lambda part: part[2])
        return Replayed(self.step_ns, kinds, largest, replayed.held_ns)


class _Worker(NamedTuple):
    """A recorded thread that the steps waited for."""

    busy: TimeSet
    # Those waits as events, and the earlier ones, for a job that began before the recording.
    waits: Integers
    early: TimeSet


class Producers:
    def __init__(
        self, data: ProfileData, model: StepModel, editor: Editor, steps: pd.DataFrame
    ) -> None:
        self._data, self._model, self._editor = data, model, editor
        self._starts, self._window = bounds(steps)[0], TimeSet.of(steps)
        host = model.graph.host
        self._main = int(model.graph.lane[host.start.moment[0]]) if host else -2
        self.assumptions: list[str] = []
        # The waits for unrecorded producers that set the pace, with their names.
        self._paced: list[tuple[TimeSet, str]] = []
        # The waits of which the capture cannot tell that, with the reason.
        self._doubts: list[tuple[TimeSet, str]] = []
        self._workers: dict[int, _Worker] = {}
        self._of_loaders()
        self._of_threads()

    def pace(self, edits: Sequence[Edit], unchanged_ns: float) -> Pace:
        least, window = [(0.0, "")], self._window
        stretches = self._editor.stretches(edits) if self._paced or self._workers else []
        for thread, (busy, waits, early) in self._workers.items():
            if self._is_changed([own.rows(own.left == 0) for own in stretches], self._times(waits)):
                edits = [*edits, Edit(unblocked=self._data.events.index.to_numpy("int64")[waits])]
                continue
            work_ns = self._editor.host_time(stretches, thread, busy.start, busy.end).sum()
            edits = [*edits, self._scaled(early, work_ns / busy.total_ns)]
            # The recorded steps alone would let a worker fall behind for free in the last one.
            if 2 * (len(waits) + len(early.start)) > max(len(self._starts), 2):
                since = busy.start[:1] if early.total_ns else window.start[:1]
                share = work_ns / window.within(since, window.end[-1:])[0]
                least.append((share * unchanged_ns, tr("Waiting for another thread")))
        for times, name in self._paced:
            if not self._is_changed(stretches, times):
                # Such a wait is no work, so it gives way to a slower step.
                edits = [*edits, self._scaled(times, 0.0)]
                least.append((unchanged_ns, name))
        step_ns, name = max(least)
        return Pace(edits, min(float(step_ns), unchanged_ns), name)

    def doubt(self, edits: Sequence[Edit], step_ns: float) -> str | None:
        """Why the step may not get as short as its replay with these edits."""
        stretches = self._editor.stretches(edits) if self._doubts or self._unawaited else []
        for times, reason in self._doubts:
            if not self._is_changed(stretches, times):
                return reason
        for thread, busy in self._unawaited.items():
            work_ns = self._editor.host_time(stretches, thread, busy.start, busy.end).sum()
            if work_ns > step_ns * len(self._starts) * (1 + _NOTABLE):
                return tr(
                    "Another thread's operators take longer than the changed step would. Nothing "
                    "waited for them, but if the step needs their result, it is no quicker than "
                    "they are."
                )
        return None

    @cached_property
    def _unawaited(self) -> dict[int, TimeSet]:
        """When each thread that is in no dependency runs operators."""
        events, apart = self._model.events, limits.unawaited(self._model)
        rows = pd.Series(apart).groupby(events.thread[apart])
        return {int(thread): self._times(own.to_numpy()) for thread, own in rows}

    def _times(self, rows: Integers | Mask) -> TimeSet:
        return TimeSet(self._model.events.start[rows], self._model.events.end[rows]) & self._window

    def _scaled(self, times: TimeSet, left: float) -> Edit:
        thread, shares = np.full(len(times.start), self._main), np.full(len(times.start), left)
        return Edit(host=Stretches(thread, times.start, times.end, shares).table())

    def _step_of(self, time: Integers) -> Integers:
        return (self._starts.searchsorted(time, "right") - 1).clip(0)

    def _sets_pace(self, waits: TimeSet, producer: str) -> None:
        self._paced.append((waits, tr("Waiting for {producer}").format(producer=producer)))
        message = tr(
            "The step waits {time} for {producer}, whose work is not recorded. It is taken to keep "
            "its pace, so the step gains nothing unless that wait is the thing changed."
        )
        self.assumptions.append(message.format(time=self._per_step(waits), producer=producer))

    def _is_changed(self, stretches: list[Stretches], waits: TimeSet) -> bool:
        """A change to all host work is none to a producer."""
        own = [rows.rows((rows.thread == self._main) & (rows.left != 1)) for rows in stretches]
        changed = (TimeSet(rows.start, rows.end) & waits for rows in own)
        return any(2 * times.total_ns > waits.total_ns for times in changed)

    def _in_steps(self, chosen: Mask) -> Integers:
        events = self._model.events
        rows = np.flatnonzero(chosen & (events.thread == self._main))
        rows = rows[self._window.within(events.start[rows], events.end[rows]) > 0]
        return rows[np.argsort(events.start[rows], kind="stable")]

    def _per_step(self, waits: TimeSet) -> str:
        return format_ns(waits.total_ns / len(self._starts))

    def _of_loaders(self) -> None:
        """A fetch waits until its first operator, with which it unpacks the batch."""
        events, count = self._model.events, len(self._starts)
        fetches = self._in_steps(events.named(_WORKERS) & events.are(*Category.OPERATORS))
        if not len(fetches):
            return
        inner = np.append(events.start[self._in_steps(events.are(Category.OP))], LATEST)
        start = events.start[fetches]
        end = np.minimum(events.end[fetches], inner[inner.searchsorted(start, "right")])
        step = self._step_of(start)
        # A step with a further fetch has found the end of an epoch, and started the workers anew.
        calls = np.bincount(step, minlength=count)
        is_usual = calls[step] <= np.median(calls[calls > 0])
        least_ns = max(_SURELY_BLOCKED_NS, _NOTABLE * self._window.total_ns / count)
        is_late = is_usual & (end - start >= least_ns)
        late = np.unique(step[is_late])
        waits = TimeSet(start[is_late], end[is_late]) & self._window
        is_slow = is_usual & (end - start >= LEAST_BLOCKED_NS) & (step > 0 if count > 1 else True)
        slow = TimeSet(start[is_slow], end[is_slow]) & self._window
        if _recurs(late, count):
            self._sets_pace(waits, tr("the data loader"))
            return
        # A capture's first batch is often late only because the workers have just started.
        is_late_again = len(late) and (late[-1] > 0 or count < 3)
        if (is_late_again and waits.total_ns >= _NOTABLE * self._window.total_ns) or (
            slow.total_ns >= _LARGE * self._window.total_ns
        ):
            message = tr(
                "Fetches from the data loader's workers take {time} a step, and the capture does "
                "not tell whether the workers set the pace. If they do, other changes gain "
                "nothing. Record more steps."
            )
            self._doubts.append((waits | slow, message.format(time=self._per_step(waits | slow))))
        else:
            message = tr("The data loader's workers are taken to keep up with a faster step.")
            self.assumptions.append(message)

    def _of_threads(self) -> None:
        events, waits, names = self._model.events, self._model.waits, self._data.events["name"]
        is_blocked = events.frames(_is_blocked)
        if not is_blocked.any():
            return
        own = self._in_steps(is_blocked & (events.end - events.start >= LEAST_BLOCKED_NS))
        if not len(own):
            return
        fetching = self._times(events.named(LOADER_RANGE) & events.are(*Category.OPERATORS))
        own = own[fetching.within(events.start[own], events.end[own]) == 0]
        woken = waits.rows((waits.delay == Delay.WAKE_UP) & np.isin(waits.target_event, own))
        own, threads = own[~np.isin(own, woken.target_event)], events.thread[woken.source_event]
        place = names.cat.codes.to_numpy()
        for thread in np.unique(threads).tolist():
            busy = self._times(events.on_host & ~is_blocked & (events.thread == thread))
            if busy.total_ns:
                linked = woken.target_event[threads == thread]
                is_early = (events.start[own] < busy.start[0]) & np.isin(place[own], place[linked])
                self._workers[thread] = _Worker(busy, linked, self._times(own[is_early]))
                own = own[~is_early]
        if (unknown := self._times(own)).total_ns < _NOTABLE * self._window.total_ns:
            return
        spent = pd.Series(unknown.within(events.start[own], events.end[own]))
        most = own[place[own] == spent.groupby(place[own]).sum().idxmax()]
        line = names.iloc[most[0]].removesuffix(BLOCKED)
        # Any other wait may be for an answer to the step's own request, which comes sooner with it.
        if _takes_from_queue(code_of(self._data.sources, line) or "") and _recurs(
            np.unique(self._step_of(events.start[most])), len(self._starts)
        ):
            self._sets_pace(self._times(most), tr("the queue at {line}").format(line=line))
            return
        message = tr(
            "The step waits {time} for a thread, a process or a socket whose work is not recorded, "
            "mostly at {line}. If that work runs beside the step, other changes only make the wait "
            "longer."
        )
        self._doubts.append((unknown, message.format(time=self._per_step(unknown), line=line)))


def _recurs(late: Integers, count: int) -> bool:
    """Whether these steps are most of all, the last ones, or in turns like workers' batches."""
    if len(late) > max(count / 2, 1) and late[-1] >= count - 2:
        return True
    if len(late) < 3:
        return False
    turns = np.diff(late)
    is_even = np.ptp(turns) <= 1 and max(late[0], count - 1 - late[-1]) < turns.max()
    return bool(is_even or late[-3] == count - 3)
