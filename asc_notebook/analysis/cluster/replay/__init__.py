"""A job's ranks, replayed together."""

from collections.abc import Collection, Mapping
from functools import cached_property

import pandas as pd

from asc_notebook.analysis.cluster import compared_calls, compared_steps
from asc_notebook.analysis.cluster.replay.handovers import with_handovers
from asc_notebook.analysis.cluster.replay.job_graph import JobGraph, Steady
from asc_notebook.analysis.cluster.replay.rank_graph import (
    HELD,
    HOST,
    KERNEL,
    LAUNCH,
    OWN,
    PART_OF_KIND,
    TRANSFER,
    RankGraph,
)
from asc_notebook.analysis.cluster.replay.sketch import sketch
from asc_notebook.analysis.structure.parallelism import is_point_to_point
from asc_notebook.common.messages import tr, tr_count
from asc_notebook.common.units import format_ns
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.replay import Replayed

# A rank is replayed if its listed calls explain this share of its exposed communication.
_EXPLAINED = 0.9
# Even the last rank to arrive waits a little. More than these shares of the call, and of the step
# in all, are a wait for a later one.
_LATE_IN_CALL, _LATE_IN_STEP = 0.25, 0.01
# A host's busy time is an estimate, and counts only if it is this many times a step.
_OUTRUN = 1.02
_KINDS = {part: kind for kind, part in PART_OF_KIND.items()}
_OWN_NAMES = {
    HOST: tr("the host of rank {rank}"),
    KERNEL: tr("the compute of rank {rank}"),
    LAUNCH: tr("the gaps between the tasks of rank {rank}"),
}
_SHARED_NAMES = {
    TRANSFER: tr("the collectives' transfer"),
    HELD: tr("the time of ranks that are not replayed"),
}


class ReplayedRanks:
    """The compared steps and calls of the `ranks` that can be replayed."""

    def __init__(self, data: ClusterData) -> None:
        self.data, self.steps = data, compared_steps(data.steps)
        times = self.steps.filter(like="_ns").astype("float64").groupby(self.steps["rank"])
        means, counts = times.mean(), times.size()
        # This is the step as the card and the findings have it.
        self.recorded_ns = float(means[["duration_ns", "device_span_ns"]].mean().max())
        step_ns = means[["duration_ns", "device_span_ns"]].max(axis=1)
        own_ns = step_ns - means.exposed_communication_ns
        computes = (means.compute_ns / own_ns).clip(0, 1).fillna(0) * (data.backend != "cpu")
        self.totals = pd.DataFrame(
            {"count": counts, "whole_ns": step_ns * counts, "own_ns": own_ns, "computes": computes}
        )
        calls = compared_calls(data)
        elapsed_ns = calls.duration_ns.astype("float64")
        shortest_ns = elapsed_ns.groupby(calls.collective).transform("min")
        calls = calls.assign(elapsed_ns=elapsed_ns, shortest_ns=shortest_ns)
        calls = calls.dropna(subset=["start_ns", "duration_ns"])
        calls = calls.astype({"start_ns": "int64", "duration_ns": "int64"})
        calls = calls.merge(data.stalls, on=["rank", "start_ns", "duration_ns"])
        self.calls = with_handovers(calls, data, self.recorded_ns)
        listed_ns = self.calls.groupby("rank").duration_ns.sum().reindex(counts.index, fill_value=0)
        is_explained = listed_ns >= _EXPLAINED * means.exposed_communication_ns * counts
        self.ranks = [int(rank) for rank in counts.index[is_explained & (step_ns > 0)]]

    def why_not(self, ranks: Collection[int]) -> str | None:
        """Why a change to these ranks cannot be replayed."""
        if not (left_out := sorted(set(ranks) - set(self.ranks))):
            return None
        if doubted := [rank for rank in left_out if rank in self.data.doubted]:
            return tr("The times of {ranks} are in doubt.").format(ranks=rank_ranges(doubted))
        if unmeasured := [rank for rank in left_out if rank not in self.totals.index]:
            return tr("No step of {ranks} was measured.").format(ranks=rank_ranges(unmeasured))
        return tr(
            "The work of {ranks} cannot be told from the waiting: that needs each collective's "
            "times, and the kernels too where compute hides some. Copy each rank's whole capture "
            "folder."
        ).format(ranks=rank_ranges(left_out))


class JobReplay:
    """`traced` has the graphs made of ranks' traces; the other ranks are sketched.

    The ranks in `spoken_for` are taken to do as their peers do, and so are left out.
    """

    def __init__(
        self,
        job: ReplayedRanks,
        traced: Mapping[int, RankGraph] | None = None,
        spoken_for: Collection[int] = (),
    ) -> None:
        self.job, self._traced = job, traced or {}
        self.ranks = [rank for rank in job.ranks if rank not in spoken_for]
        calls = self._with_holds(job.calls[job.calls["rank"].isin(job.ranks)])
        self.calls = calls[calls["rank"].isin(self.ranks)].reset_index(drop=True)

    def _with_holds(self, calls: pd.DataFrame) -> pd.DataFrame:
        """Add how long each call lasts after the last arrival, and whether it is held."""
        transfer_ns = calls.transfer_ns.astype("float64")
        least_ns = calls.elapsed_ns.groupby(calls.collective).transform("min")
        # If all members are known, the last of them waited for no one.
        free_ns = calls.shortest_ns.where(calls.complete, transfer_ns)
        waited_ns = (least_ns - free_ns).where(lambda ns: ns > _LATE_IN_CALL * least_ns)
        in_all_ns = (waited_ns / calls.steps).groupby(calls["rank"]).transform("sum")
        is_late = waited_ns.notna() & (in_all_ns > _LATE_IN_STEP * self.job.recorded_ns)
        is_unmatched = ~calls.complete & (calls.ranks_seen == 1)
        if self.job.data.missing or self.job.data.doubted:
            # The other members may be among those, and then the recorded transfer tells enough.
            is_alone = is_unmatched & ~is_point_to_point(calls["name"])
            is_late |= is_alone & transfer_ns.isna()
            is_unmatched &= ~is_alone
        is_held = is_late & ~is_unmatched
        lasts_ns = free_ns.fillna(0).where(is_held, least_ns)
        return calls.assign(
            lasts_ns=lasts_ns.mask(calls.leaves_early, calls.duration_ns),
            waited_ns=(least_ns - lasts_ns).where(is_held),
            is_unmatched=is_unmatched,
            is_held=is_held,
        )

    def _most_per_step(self, time_ns: pd.Series) -> float:
        return float((time_ns / self.calls.steps).groupby(self.calls["rank"]).sum().max())

    @cached_property
    def held_ns(self) -> float:
        """The longest that a rank's calls of a step may wait for ranks that are not replayed."""
        return self._most_per_step(self.calls.waited_ns)

    @cached_property
    def obstacle(self) -> str | None:
        """Any change may move the waits in calls whose peers are unknown."""
        calls = self.calls
        stalled_ns = self._most_per_step(calls.stalled_ns.astype("float64") * calls.is_unmatched)
        if not stalled_ns > _LATE_IN_STEP * self.job.recorded_ns:
            return None
        message = tr(
            "A rank stands still for {time} per step in calls that are not matched with another "
            "rank's, such as {name}, so what they wait for is unknown. Sends and receives are "
            "paired only if every stage is loaded, and its passes or the calls' ends tell each "
            "call's one peer."
        )
        name = calls["name"][calls.stalled_ns[calls.is_unmatched].idxmax()]
        return message.format(time=format_ns(stalled_ns), name=name)

    @cached_property
    def graph(self) -> JobGraph:
        job, totals = self.job, self.job.totals
        calls, steps = (dict(iter(table.groupby("rank"))) for table in (self.calls, job.steps))
        graphs = {
            rank: self._traced.get(rank)
            or sketch(
                calls.get(rank, self.calls[:0]),
                steps[rank],
                totals.whole_ns[rank],
                totals.computes[rank],
                # Without a trace of the host, nothing says what a device's gaps are for.
                HOST if job.data.backend == "cpu" or job.data.host_ns.get(rank) else LAUNCH,
            )
            for rank in self.ranks
        }
        return JobGraph(graphs, self.calls, totals)

    @cached_property
    def unchanged(self) -> Steady:
        return self.graph.run()

    def outrun(self, step_ns: float, own_left: Mapping[int, float]) -> list[int]:
        """The sketched ranks whose hosts may not keep up with such a step.

        A host runs ahead while its device waits, and only the trace tells how far.
        """
        host_ns = self.job.data.host_ns
        return [
            rank
            for rank in self.ranks
            if rank not in self._traced
            and host_ns.get(rank, 0) * own_left.get(rank, 1) > _OUTRUN * step_ns
        ]

    def notes(self) -> Problems:
        """What the replay had to assume."""
        notes, calls, data = Problems(), self.calls, self.job.data
        absent = sorted({*data.missing, *data.ranks} - set(self.job.ranks))
        if self.held_ns > 0:
            message = tr(
                "As recorded, collectives wait up to {time} per step for a rank that is not "
                "replayed. They end no earlier than they did, so no change to the others shortens "
                "the step."
            )
            notes.warning(message.format(time=format_ns(self.held_ns)))
        if count := int(calls.is_unmatched.sum()):
            message = tr_count(
                "{count:,} call is not matched with another rank's. It is short, and keeps "
                "its recorded length.",
                "{count:,} calls are not matched with another rank's. They are short, and keep "
                "their recorded length.",
                count,
            )
            notes.warning(message.format(count=count))
        if count := int(calls.is_inferred.sum()):
            message = tr(
                "The peers of {count:,} sends and receives are inferred from the order of the "
                "stages, their passes and the calls' times."
            )
            notes.info(message.format(count=count))
        if absent:
            message = tr(
                "Not replayed: {ranks}. Unless the recording shows a wait for them, they are taken "
                "to be ready in time, though they may cap the gain."
            )
            notes.warning(message.format(ranks=rank_ranges(absent)))
        if len(self.graph.dropped):
            message = tr(
                "The ranks make some matched calls in different orders, so not all of those wait "
                "for one another in the replay."
            )
            notes.warning(message)
        if sketched := [rank for rank in self.ranks if rank not in self._traced]:
            message = tr(
                "For {ranks}, all time outside exposed collectives counts as own work, which "
                "keeps its length however long the waits are."
            )
            notes.info(message.format(ranks=rank_ranges(sketched)))
        return notes


def as_replayed(steady: Steady) -> Replayed:
    path_ns = steady.path_ns
    kinds_ns = {kind: float(path_ns[part].sum()) for part, kind in _KINDS.items()}
    held_ns = float(path_ns[HELD].sum())
    kinds_ns["communication"] += held_ns
    pieces = [("communication", name, path_ns[part].sum()) for part, name in _SHARED_NAMES.items()]
    for part in OWN if len(path_ns) else ():
        name = _OWN_NAMES[part].format(rank=path_ns[part].idxmax())
        pieces.append((_KINDS[part], name, path_ns[part].max()))
    return Replayed(steady.step_ns, kinds_ns, max(pieces, key=lambda piece: piece[2]), held_ns)


def pace_setters(steady: Steady) -> pd.Series:
    """The time of each rank's own work on the critical path, longest first."""
    own_ns = steady.path_ns[OWN].sum(axis=1)
    return own_ns[own_ns > 0].sort_values(ascending=False, kind="stable")
