"""The measured steps, replayed with some of their work faster or gone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from asc_notebook.algorithms.intervals import timed
from asc_notebook.algorithms.longest_paths import LongestPaths, Reals, causes
from asc_notebook.analysis.profile.step_kinds import measured_steps, steps_by_kind
from asc_notebook.analysis.replay import limits
from asc_notebook.analysis.replay.changes import Editor
from asc_notebook.analysis.replay.floors import Floors
from asc_notebook.analysis.replay.graph import KIND_OF_PIECE, Extents, Spent, StepEdges, StepGraph
from asc_notebook.analysis.replay.model import StepModel, build_model
from asc_notebook.analysis.replay.pieces import Pieces, shown_piece
from asc_notebook.analysis.replay.producers import Pace, Producers
from asc_notebook.analysis.replay.selected import whole_of
from asc_notebook.analysis.replay.tasks import Mask
from asc_notebook.common.errors import refusal
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.replay import Edit, Replayed

# Scenarios are solved together up to so many moments, which bounds the memory taken.
_MOMENTS_AT_ONCE = 8_000_000


class StepReplay:
    """The measured steps of one kind, by default the main one, in a single run.

    Of a selection, the run is that of its whole capture, and only the means are its own.
    Nothing but `obstacle`, `assumptions` and `recorded_ns` can be had where there is an obstacle.
    """

    def __init__(self, data: ProfileData, kind: str | None = None) -> None:
        kind = kind or next(iter(steps_by_kind(data)))
        self._data, self._measured = whole_of(data), measured_steps(data, kind)
        self.steps = timed(measured_steps(self._data, kind)).sort_values("start_ns", kind="stable")
        self._whole = None if self._data is data else replay_of(self._data, kind)

    @cached_property
    def obstacle(self) -> str | None:
        """Why there is no replay."""
        return limits.obstacle(self._data, self.steps)

    @cached_property
    def assumptions(self) -> list[str]:
        """What was assumed for want of data."""
        if self.obstacle:
            return []
        return [*limits.assumptions(self.model, self.steps), *self._producers.assumptions]

    @cached_property
    def recorded_ns(self) -> float:
        """The longer of the steps' mean host range and mean device span."""
        spans = self._measured[["duration_ns", "device_span_ns"]].astype("float64")
        return float(spans.mean().max())

    @cached_property
    def unchanged_ns(self) -> float:
        return float(self._counted.means_ns(self._unchanged).max())

    @cached_property
    def path_ns(self) -> dict[str, float]:
        """The time of each kind of piece on the unchanged replay's critical path."""
        return self.path_after([])

    def path_after(self, edits: Sequence[Edit]) -> dict[str, float]:
        """The time of each kind of piece on the critical path after these edits."""
        # Naming the pieces, as `run` does, would take far longer than finding them.
        pace = self.pace(edits)
        pieces, step_ns = self._chain(pace.edits, False)
        kinds = dict.fromkeys(KIND_OF_PIECE.values(), 0.0)
        time = pieces.end.to_numpy() - pieces.start.to_numpy()
        for spent, own_ns in enumerate(np.bincount(pieces.spent.to_numpy("int64"), time)):
            kinds[KIND_OF_PIECE[Spent(spent)]] += float(own_ns * step_ns / time.sum())
        return pace.holding(Replayed(step_ns, kinds, ("host", "", 0.0))).kinds_ns

    @cached_property
    def model(self) -> StepModel:
        if self.obstacle:
            raise refusal(ValueError(self.obstacle))
        return self._whole.model if self._whole else build_model(self._data, self.steps)

    @property
    def graph(self) -> StepGraph:
        return self.model.graph

    @cached_property
    def _counted(self) -> StepGraph:
        """The graph with only those steps that the means are of."""
        graph, ids = self.graph, self._measured.step.to_numpy("int64")
        host, device = (side and side.of(ids) for side in (graph.host, graph.device))
        return replace(graph, host=host, device=device)

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self._data, self.model)

    def work_of(self, edits: Sequence[Edit]) -> Reals:
        """The graph's `work_ns` after these edits."""
        return self._editor.work(edits, self._editor.shares(edits))

    def doubt(self, edits: Sequence[Edit], step_ns: float) -> str | None:
        """Why a producer that was not recorded may take the gain of these edits."""
        return self._producers.doubt(edits, step_ns)

    def pace(self, edits: Sequence[Edit]) -> Pace:
        """How quick the producers of its input let the step be after these edits."""
        return self._producers.pace(edits, self.unchanged_ns)

    def steps_ns(self, scenarios: Sequence[Sequence[Edit]]) -> Reals:
        """The mean step of each scenario."""
        return self.outlook(scenarios)[0]

    def outlook(self, scenarios: Sequence[Sequence[Edit]]) -> tuple[Reals, Mask]:
        """Each scenario's mean step, and whether other ranks may wait for the work that it hastens.

        If they may, that step is no best case, since it takes them to stay as they are.
        """
        steps, awaited = np.zeros(len(scenarios)), np.zeros(len(scenarios), bool)
        count = max(_MOMENTS_AT_ONCE // len(self.graph.lane), 1)
        for first in range(0, len(scenarios), count):
            some = slice(first, first + count)
            paces = [self.pace(edits) for edits in scenarios[some]]
            work = np.empty((len(paces), len(self.graph.lane)))
            latency = np.empty((len(paces), len(self.graph.source) + len(self._floors.source)))
            references = [self._unchanged[0]] * len(paces)
            for row, pace in enumerate(paces):
                work[row], latency[row], references[row] = self._scenario(pace.edits, False)
            times = self._paths.times(work, latency)
            steps[some] = self._steps(times, latency, references)
            awaited[some] = self._floors.held_as_last(times, work, self.unchanged_ns)
            least = np.array([pace.step_ns for pace in paces])
            # Nobody gains from waiting less for this rank while a producer holds it up.
            awaited[some] &= least < self.unchanged_ns
            steps[some] = np.maximum(steps[some], least)
        return steps, awaited

    def run(self, edits: Sequence[Edit], free_collectives: bool = False) -> Replayed:
        """`free_collectives` keep their durations and not their ends, as if all ranks changed."""
        pace = self.pace(edits)
        pieces, step_ns = self._chain(pace.edits, free_collectives)
        return pace.holding(self._summary(pieces, pace.edits, step_ns))

    def _chain(self, edits: Sequence[Edit], free_collectives: bool) -> tuple[pd.DataFrame, float]:
        """The pieces of the critical path after these edits, and the mean step."""
        graph, (work, latency, reference) = self._counted, self._scenario(edits, free_collectives)
        times = self._paths.times(work[None], latency[None])
        step_ns = float(self._steps(times, latency[None], [reference])[0])
        longest = self._lengths(times, latency[None])[:, 0].round().argmax()
        extents = (graph.device if longest else graph.host) or graph.device
        assert extents is not None
        if longest == 2 and graph.host:
            moment, step = extents.start
            start = StepEdges(np.append(graph.host.start.moment[0], moment), np.append(0, step))
            extents = extents._replace(start=start)
        # A collective that its floor holds back is shown as a longer collective.
        latency = latency[: len(graph.source)]
        latency[self._paths.dropped[self._paths.dropped < len(latency)]] = -np.inf
        cause = causes(graph.lane, graph.source, graph.target, times[0], work, latency)
        pieces = self.pieces.along(cause, times[0], extents, np.arange(len(extents.step)))
        return pieces, step_ns

    def _summary(self, pieces: pd.DataFrame, edits: Sequence[Edit], step_ns: float) -> Replayed:
        kinds = dict.fromkeys(KIND_OF_PIECE.values(), 0.0)
        if pieces.empty:
            return Replayed(step_ns, kinds, ("host", "", 0.0))
        graph, moment = self.graph, pieces.moment.to_numpy()
        pieces = pieces.assign(time=pieces.end - pieces.start)
        # The host's work is named by what ran at its recorded time. A wake-up has its last instant.
        end = graph.time_ns[moment]
        start = np.where(pieces.spent == Spent.HOST, graph.time_ns[moment - 1], end - 1)
        pieces = self.pieces.cut(pieces.assign(start=np.minimum(start, end - 1), end=end))
        weight, lane = np.ones(len(pieces)), graph.lane[pieces.moment]
        is_work, stretches = pieces.spent.to_numpy() == Spent.HOST, self._editor.stretches(edits)
        for thread in np.unique(lane[is_work]):
            own = is_work & (lane == thread)
            edges = (pieces[edge].to_numpy("int64")[own] for edge in ("start", "end"))
            weight[own] = self._editor.host_time(stretches, thread, *edges) + 1e-9
        whole = pieces.index.to_numpy()
        time = pieces.time.to_numpy() * weight / np.bincount(whole, weight)[whole]
        pieces = pieces.reset_index(drop=True)
        named = [pieces.spent.map(KIND_OF_PIECE), self.pieces.names(pieces, by_type=True)]
        totals = pd.Series(time * step_ns / time.sum()).groupby(named).sum()
        kinds |= totals.groupby(level=0).sum().to_dict()
        kind, name = totals.idxmax()
        return Replayed(step_ns, kinds, (kind, shown_piece(name), float(totals.max())))

    def _scenario(self, edits: Sequence[Edit], is_free: bool) -> tuple[Reals, Reals, Reals]:
        """The work, the latencies of the waits and the floors, and the times that those keep to."""
        shares = self._editor.shares(edits)
        work, reference = self._editor.work(edits, shares), self._unchanged[0]
        floors = np.full(len(self._floors.source), -np.inf)
        if not is_free:
            reference = self._with_collectives(self._floors.own_shares(shares))
            floors = self._floors.hold(work, shares, reference)
        latency = np.append(self.graph.latency_ns, floors)
        latency[self._editor.released(edits)] = -np.inf
        return work, latency, reference

    def _with_collectives(self, shares: Reals) -> Reals:
        """The times if only collectives change. That changes them for the other ranks too."""
        if (shares == 1).all():
            return self._unchanged[0]
        work = self._editor.work([], shares)
        floors = self._floors.hold(work, shares, self._unchanged[0], by_step=True)
        return self._paths.times(work[None], np.append(self.graph.latency_ns, floors)[None])[0]

    def _steps(self, times: Reals, latency: Reals, references: Sequence[Reals]) -> Reals:
        steps = self._lengths(times, latency).max(axis=0)
        loss = self._floors.steady_loss(times, references, latency)
        for row in np.flatnonzero(~np.isnan(loss)).tolist():
            steps[row] = self._lengths(references[row][None], latency[row, None]).max() + loss[row]
        return steps

    @cached_property
    def _editor(self) -> Editor:
        return Editor(self._data, self.model, self.steps)

    @cached_property
    def _producers(self) -> Producers:
        return Producers(self._data, self.model, self._editor, self.steps)

    @cached_property
    def _floors(self) -> Floors:
        return Floors(self._data, self.model, len(self.steps))

    @cached_property
    def _paths(self) -> LongestPaths:
        graph, floors = self.graph, self._floors
        source, target = (
            np.append(graph.source, floors.source),
            np.append(graph.target, floors.target),
        )
        return LongestPaths(graph.lane, source, target, graph.time_ns)

    @cached_property
    def _unchanged(self) -> Reals:
        """It has no floors, which would hide the replay's error."""
        latency = np.append(self.graph.latency_ns, np.full(len(self._floors.source), -np.inf))
        return self._paths.times(self.graph.work_ns[None], latency[None])

    def _lengths(self, times: Reals, latency: Reals) -> Reals:
        """Each scenario's mean host range, device span, and device span with its lead.

        A span leaves out the lead from a step's start to its first kernel, which a host that runs
        ahead would hide. It cannot where that time goes to earlier kernels or to the other ranks.
        """
        graph, unchanged = self.graph, self._unchanged
        means = self._counted.means_ns(times, unchanged)
        if graph.host is None or graph.device is None:
            return means
        has_floors = np.isfinite(latency[:, len(graph.source) :]).any(axis=1)
        start, backlog = graph.host.start.moment[0], self._floors.last_before[0]

        def with_lead(times: Reals, span: Reals, device: Extents = graph.device) -> Reals:
            first = device.start.times(times, np.minimum)[:, 0]
            until = np.where(has_floors, first, times[:, start if backlog < 0 else backlog])
            return span + (until - times[:, start]).clip(0) / len(device.step)

        excess = with_lead(unchanged, self._counted.means_ns(unchanged)[1]) - self.unchanged_ns
        return np.vstack([means, with_lead(times, means[1]) - excess.clip(0)])


def replay_of(data: ProfileData, kind: str | None = None) -> StepReplay:
    """The replay of these data, which is made once and lives as long as they do."""
    # A weak dictionary would never let go, since a replay refers to its data.
    made: dict[str, StepReplay] = vars(data).setdefault("_replays", {})
    kind = kind or next(iter(steps_by_kind(data)))
    if kind not in made:
        made[kind] = StepReplay(data, kind)
    return made[kind]
