"""The Cluster class."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import starmap
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from asc_notebook.analysis.cluster.communication import communication
from asc_notebook.analysis.cluster.rules import advise_cluster
from asc_notebook.analysis.cluster.summary import rank_summary
from asc_notebook.api.advice import Advice
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.cluster.captures import Captures
from asc_notebook.api.cluster.document import job_document
from asc_notebook.api.cluster.ranks import RankSource
from asc_notebook.api.cluster.what_if import job_what_if
from asc_notebook.api.exporting import Exportable, shareable
from asc_notebook.api.profile import Profile
from asc_notebook.api.profile.replay import Names
from asc_notebook.api.replay.what_if import WhatIf
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core.view import View

if TYPE_CHECKING:
    from asc_notebook.views.cluster.job import RankIndexes, RankTimeline, ReadRank, ShownJob


@checked
class Cluster:
    """The ranks of one job, side by side. Get one from `load_cluster`.

    It holds a few small tables per rank; `cluster[rank]` opens one rank's whole Profile.

    Example:
        >>> job = an.load_cluster("job")
        >>> job[1].info["rank"]
        1
    """

    def __init__(
        self, data: ClusterData, path: Path, sources: dict[int, RankSource], executor: Any = None
    ) -> None:
        self._data, self._path = data, path
        self._captures = Captures(data, path, sources, executor)

    @property
    def ranks(self) -> list[int]:
        """The ranks that were loaded, in order."""
        return list(self._data.ranks)

    @property
    def steps(self) -> pd.DataFrame:
        """Each rank's steps, with its pipeline stage."""
        return self._data.steps

    @property
    def collectives(self) -> pd.DataFrame:
        """Each rank's part in each collective, split into waiting and transfer."""
        return self._data.collectives

    @property
    def links(self) -> pd.DataFrame:
        """Bytes, time and bandwidth between each two ranks."""
        return self._data.links

    @property
    def problems(self) -> pd.DataFrame:
        """Ranks that are broken or missing, and each rank's own warnings, gravest first."""
        return self._data.problems

    def summary(self) -> pd.DataFrame:
        """Set the ranks side by side.

        Returns:
            A row per rank: its mean step in microseconds, and how that was spent. In a pipeline
            it also has `micro_batches` and `bubble_us`.

        Example:
            >>> slowest = job.summary().step_us.idxmax()
        """
        return rank_summary(self._data)

    def communication(self) -> pd.DataFrame:
        """Split each rank's communication by the parallelism that it serves.

        Returns:
            A row per rank and parallelism, with `total_us`, `exposed_us`, `waiting_us` and
            `transfer_us` per step.

        Example:
            >>> table = job.communication()
        """
        return communication(self._data)

    def advice(self) -> Advice:
        """Say what holds the job up.

        Returns:
            A DataFrame of findings with the `ranks` concerned, largest possible saving per step
            first.

        Example:
            >>> findings = job.advice()[["title", "ranks", "fix"]]
        """
        heading = tr("Advice for {device}, {ranks}").format(
            device=self._data.device_label, ranks=rank_ranges(self.ranks)
        )
        return Advice(advise_cluster(self._data), heading)

    def what_if(
        self,
        speedup: float,
        *,
        ranks: int | Iterable[int] | None = None,
        type: Names = None,
        name: Names = None,
        category: Names = None,
        op: Names = None,
        module: Names = None,
        line: str | int | Iterable[str | int] | None = None,
        host: bool = False,
    ) -> WhatIf:
        """Predict the job's step if some work were faster, by replaying the ranks together.

        With only `speedup` and `ranks`, all of those ranks' own work changes, on the device and on
        the host, but no collective. Any other argument opens their captures again.

        Args:
            speedup: How many times as fast the work gets. Below 1 is slower, and `inf` removes it.
            ranks: The ranks on which it changes. By default, all that are loaded.
            type: Kernels of this type. This and the rest choose as in `Profile.what_if`.
            name: Kernels of this name.
            category: Kernels of this category.
            op: Kernels of this operator.
            module: Kernels of this module.
            line: Kernels of this line.
            host: Change that work on the host, and not its kernels.

        Returns:
            A WhatIf, which is a best case. Its own `what_if` adds another change.

        Raises:
            ValueError: A rank is not loaded, `speedup` is not positive, or no work matches.

        Example:
            >>> mended = job.what_if(ranks=[1], speedup=1.5)
        """
        given: dict[str, Any] = {"type": type, "name": name, "category": category, "op": op}
        given |= {"module": module, "line": line, "host": host}
        chosen = self.ranks if ranks is None else self._chosen(ranks)
        return job_what_if(self._captures, speedup, chosen, given, self.what_if)

    def heat_map(self) -> View:
        """Draw each rank's split of a step, coloured by how far it is above the lowest.

        Returns:
            A view that displays in a cell. Its `figure` is a plain Bokeh model.

        Example:
            >>> view = job.heat_map()
        """
        from asc_notebook.views.cluster.heat_map import heat_map_view

        return heat_map_view(self._job, self._linked(self._job.outline).link)

    def pipeline(self) -> View:
        """Draw each pipeline stage's forward and backward passes, with the bubble.

        Returns:
            A view that displays in a cell. Its `figure` is a plain Bokeh model. Without a
            pipeline, its `note` says so.

        Example:
            >>> view = job.pipeline()
        """
        from asc_notebook.views.cluster.pipeline import pipeline_view

        return pipeline_view(self._data)

    def timeline(self, ranks: int | Iterable[int] | None = None) -> View:
        """Draw ranks on one time axis, with each collective joined across them.

        Args:
            ranks: The ranks to read and show. By default all of a job of up to eight, and else
                those that the advice names, the late ones, one of each stage and a typical one.

        Returns:
            A view that displays in a cell. Its `figure` is a plain Bokeh model, and its `note`
            says which ranks are left out and which clocks were aligned.

        Raises:
            ValueError: No rank is given, or one that is not loaded.

        Example:
            >>> view = job.timeline(ranks=[0, 1])
        """
        from asc_notebook.views.cluster.job import RankTimeline
        from asc_notebook.views.cluster.timeline import ranks_view

        if ranks is None:
            return ranks_view(self._linked(self._job.timeline()))
        chosen = self._chosen(ranks)
        shown = RankTimeline(self._job, dict.fromkeys(chosen, ""), self._captures.read(chosen))
        return ranks_view(self._linked(shown))

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the result to a file.

        Args:
            path: The file: `.html` for an offline report with the timeline and the cards of the
                ranks that matter, `.csv` for the steps, or `.json` for all tables.
            redact: Leave out home folders, user and host names, addresses and the captures' paths.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = job.export("job.json", redact=True)
        """
        # Redaction learns the names of the ranks' hosts as those ranks are read.
        known: list[object] = []

        def shared(rank: int, data: ProfileData | str) -> "ReadRank":
            if isinstance(data, str):
                return rank, data
            known.append(data.info)
            return rank, shareable(data, redact)

        def page() -> tuple[dict[str, Any], str]:
            from asc_notebook.export.html.job_report import job_report

            return job_report(self._job, starmap(shared, self._captures.read([*self._job.notable])))

        forms = Exportable(
            self, self.steps, self._document(redact), self._captures.paths(), known, page
        )
        return forms.write(path, redact, overwrite)

    @cached_property
    def _job(self) -> "ShownJob":
        from asc_notebook.views.cluster.job import ShownJob

        return ShownJob(self._data, self._captures.read)

    @staticmethod
    def _linked(timeline: "RankTimeline") -> "RankIndexes":
        from asc_notebook.live.channel import linked_ranks

        return linked_ranks(timeline)

    def _document(self, redact: bool = False) -> dict[str, Any]:
        return job_document(self._data, self.advice(), redact)

    def __getitem__(self, rank: int) -> Profile:
        """Read one rank's whole capture. Nothing is kept, so hold on to the result.

        Args:
            rank: One of `ranks`.

        Returns:
            That rank's Profile.

        Raises:
            KeyError: The rank is not loaded. The message says why, if it is broken.

        Example:
            >>> first = job[0]
        """
        if not isinstance(rank, Integral) or rank not in self._captures.sources:
            raise refusal(KeyError(self._why_absent(rank)))
        return Profile(self._captures.opened(rank))

    def _chosen(self, ranks: int | Iterable[int]) -> list[int]:
        chosen = sorted({ranks} if isinstance(ranks, int) else {*ranks})
        if not chosen:
            message = tr("ranks names no rank; there are: {ranks}.")
            raise refusal(ValueError(message.format(ranks=rank_ranges(self.ranks))))
        if absent := [rank for rank in chosen if rank not in self._captures.sources]:
            raise refusal(ValueError(self._why_absent(absent[0])))
        return chosen

    def _why_absent(self, rank: object) -> str:
        causes = self.problems.message[self.problems["rank"].isin([rank])]
        message = tr("Rank {rank!r} is not loaded; there are: {ranks}.")
        return prose(message.format(rank=rank, ranks=rank_ranges(self.ranks)), *causes)

    def __len__(self) -> int:
        return len(self._data.ranks)

    def __iter__(self) -> Iterator[int]:
        return iter(self._data.ranks)

    def __repr__(self) -> str:
        text, missing = tr("<Cluster of {ranks}>"), self._data.missing
        if missing:
            text = tr("<Cluster of {ranks}; missing: {missing}>")
        return text.format(ranks=rank_ranges(self.ranks), missing=rank_ranges(missing))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.cluster.card import JobCard

        return JobCard(self._linked(self._job.outline)).bundle()
