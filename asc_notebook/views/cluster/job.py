"""What the views of one job share. Each part is worked out on first use."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from asc_notebook.analysis.cluster.clocks import Clocks, clocks_of
from asc_notebook.analysis.cluster.notable import notable_ranks
from asc_notebook.analysis.cluster.rank_spans import RankSpans, rank_spans
from asc_notebook.analysis.cluster.rules import advise_cluster
from asc_notebook.analysis.cluster.timeline import JoinedRanks, is_same_run
from asc_notebook.analysis.timeline.curves import Track
from asc_notebook.analysis.timeline.lanes import Lanes
from asc_notebook.common.messages import tr
from asc_notebook.tables.cluster import ClusterData
from asc_notebook.tables.profile_data import ProfileData, new_info
from asc_notebook.views.profile.indexes import Indexes

# A rank with its profile, or with the reason why that cannot be read.
ReadRank = tuple[int, ProfileData | str]


class ShownJob:
    """`read` opens some ranks, one after the other."""

    def __init__(self, data: ClusterData, read: Callable[[list[int]], Iterator[ReadRank]]) -> None:
        self.data, self.read = data, read
        self._timeline: RankTimeline | None = None

    @cached_property
    def advice(self) -> pd.DataFrame:
        return advise_cluster(self.data)

    @cached_property
    def notable(self) -> dict[int, str]:
        return notable_ranks(self.data, self.advice)

    @cached_property
    def clocks(self) -> Clocks:
        return clocks_of(self.data)

    @cached_property
    def outline(self) -> "RankTimeline":
        """The notable ranks' collectives, for which no capture is read."""
        return RankTimeline(self, self.notable, None)

    def timeline(self) -> "RankTimeline":
        """The notable ranks in full. They are read once, unless that failed for one of them."""
        if self._timeline is None or self._timeline.unread:
            self._timeline = RankTimeline(self, self.notable, self.read(list(self.notable)))
        return self._timeline

    def described(self) -> dict[str, Any]:
        """What a panel needs to know in order to offer the ranks' cards."""
        return {"ranks": self.data.ranks, "notable": list(self.notable)}


class RankTimeline:
    """Some ranks of a job, by the reasons for showing them. No profile outlives its turn."""

    def __init__(
        self, job: ShownJob, reasons: dict[int, str], profiles: Iterable[ReadRank] | None
    ) -> None:
        self.job, self.reasons, self.is_outline = job, reasons, profiles is None
        self.unread: dict[int, str] = {}
        self._own: dict[int, RankSpans] = {}
        for rank, profile in profiles or ():
            if isinstance(profile, str):
                self.unread[rank] = profile
            elif is_same_run(job.data, rank, own := rank_spans(profile)):
                self._own[rank] = own
            else:
                self.unread[rank] = tr("The files have changed since the job was loaded.")
            del profile

    @cached_property
    def joined(self) -> JoinedRanks:
        job = self.job
        joined = JoinedRanks(job.data, job.clocks.shift_ns, list(self.reasons), self._own)
        self._own = {}
        return joined

    def indexes(self, link: str | None = None) -> "RankIndexes":
        return RankIndexes(self, link)


class RankIndexes(Indexes):
    """Lets the timeline of one profile draw several ranks. `data` has only steps and sources."""

    def __init__(self, timeline: RankTimeline, link: str | None) -> None:
        self.timeline, self.job, self.link = timeline, timeline.job, link

    @cached_property
    def data(self) -> ProfileData:  # type: ignore[override]
        joined, info = self.timeline.joined, new_info(self.job.data.backend)
        return ProfileData(info, steps=joined.steps, sources=joined.sources)

    @cached_property
    def work(self) -> tuple[int, int]:
        start, end = self.timeline.joined.window
        return min([start, *self.data.steps.start_ns]), end

    @cached_property
    def lanes(self) -> Lanes:
        return self.timeline.joined.lanes

    @cached_property
    def utilization(self) -> list[Track]:
        return self.timeline.joined.busy()
