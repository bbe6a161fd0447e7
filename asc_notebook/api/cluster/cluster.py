"""The Cluster class."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from itertools import starmap
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from asc_notebook.analysis.cluster.communication import communication
from asc_notebook.analysis.cluster.knowledge import informed
from asc_notebook.analysis.cluster.rules import advise_cluster
from asc_notebook.analysis.cluster.summary import rank_summary
from asc_notebook.api.advice import Advice
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.cluster.digest import cluster_digest
from asc_notebook.api.cluster.ranks import RankSource
from asc_notebook.api.exporting import Exportable, redacted_content, shareable
from asc_notebook.api.loading import load
from asc_notebook.api.profile import Profile
from asc_notebook.common.errors import CaptureError, refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.plain_values import plain_value
from asc_notebook.read.archives import Source, unpacked
from asc_notebook.store.npuprof import is_saved_profile
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.exported import CLUSTER_FORMAT
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.cluster import text
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import View
from asc_notebook.views.profile.advice_text import advice_text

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

    def __init__(self, data: ClusterData, path: Path, sources: dict[int, RankSource]) -> None:
        self._data, self._path, self._sources = data, path, sources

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
        chosen = sorted({ranks} if isinstance(ranks, int) else {*ranks})
        if not chosen:
            message = tr("ranks names no rank; there are: {ranks}.")
            raise refusal(ValueError(message.format(ranks=rank_ranges(self.ranks))))
        if absent := [rank for rank in chosen if rank not in self._sources]:
            raise refusal(ValueError(self._why_absent(absent[0])))
        shown = RankTimeline(self._job, dict.fromkeys(chosen, ""), self._read(chosen))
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

            return job_report(self._job, starmap(shared, self._read([*self._job.notable])))

        forms = Exportable(self, self.steps, self._document(redact), self._paths(), known, page)
        return forms.write(path, redact, overwrite)

    @cached_property
    def _job(self) -> "ShownJob":
        from asc_notebook.views.cluster.job import ShownJob

        return ShownJob(self._data, self._read)

    @staticmethod
    def _linked(timeline: "RankTimeline") -> "RankIndexes":
        from asc_notebook.live.channel import linked_ranks

        return linked_ranks(timeline)

    def _paths(self) -> list[Path]:
        """Return the paths of the job and of its ranks, which redaction hides."""
        job = self._path.resolve()
        return [self._path, job, *(job / source.run.root for source in self._sources.values())]

    def _document(self, redact: bool = False) -> dict[str, Any]:
        advice = self.advice()
        tables = {
            "summary": self.summary().reset_index(),
            "advice": advice,
            "communication": self.communication(),
            **{name: getattr(self, name) for name in ("steps", "collectives", "links", "problems")},
        }
        return {
            "format": CLUSTER_FORMAT,
            "format_version": 1,
            "info": {"backend": self._data.backend, "chips": self._data.chips},
            "ranks": self.ranks,
            "missing": self._data.missing,
            "unchecked": advice.attrs["unchecked"],
            **{name: table.to_dict("records") for name, table in tables.items()},
            "digest": cluster_digest(self._data, redact=redact),
        }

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
        if not isinstance(rank, Integral) or rank not in self._sources:
            raise refusal(KeyError(self._why_absent(rank)))
        with self._unpacked() as source:
            return Profile(self._opened(source, rank))

    def _why_absent(self, rank: object) -> str:
        causes = self.problems.message[self.problems["rank"].isin([rank])]
        message = tr("Rank {rank!r} is not loaded; there are: {ranks}.")
        return prose(message.format(rank=rank, ranks=rank_ranges(self.ranks)), *causes)

    def _unpacked(self) -> AbstractContextManager[Source]:
        limits = next(iter(self._sources.values())).limits
        return unpacked(self._path, limits, keep_packed=is_saved_profile)

    def _opened(self, source: Source, rank: int) -> ProfileData:
        origin = self._sources[rank]
        root = source.path / origin.run.root
        data = source.credited(load(root, device=origin.device, limits=origin.limits)._data)
        data.info["rank"] = int(rank)
        return informed(data, self._data, int(rank))

    def _read(self, ranks: list[int]) -> Iterator["ReadRank"]:
        """Yield each rank's profile, or why it is gone. An archive is unpacked only once."""
        with ExitStack() as stack:
            source = None
            for rank in ranks:
                try:
                    source = source or stack.enter_context(self._unpacked())
                    yield rank, self._opened(source, rank)
                except (CaptureError, OSError) as error:
                    yield rank, source.reworded(str(error)) if source else str(error)

    def __len__(self) -> int:
        return len(self._data.ranks)

    def __iter__(self) -> Iterator[int]:
        return iter(self._data.ranks)

    def __repr__(self) -> str:
        missing = f"; missing: {rank_ranges(self._data.missing)}" if self._data.missing else ""
        return f"<Cluster of {rank_ranges(self.ranks)}{missing}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.cluster.card import JobCard

        return JobCard(self._linked(self._job.outline)).bundle()


def cluster_document(job: Cluster, redact: bool) -> Any:
    """Return what an exported `.json` file would hold."""
    return _plain(job, job._document(redact), redact)


def cluster_text(job: Cluster, redact: bool) -> str:
    """Return the advice and the tables, for a terminal."""
    data = job._data
    tables = [text.ranks_table(data), text.collectives_table(data), text.links_table(data)]
    if (by_parallelism := text.communication_table(data)).rows:
        tables.insert(1, by_parallelism)
    lines = [*plain_text.notice_lines(text.notices(data)), text.heading(data)]
    blocks = ["\n".join(lines), advice_text(job.advice(), None)]
    # The cells are redacted before they are laid out, so that the columns still line up.
    blocks, cells = _plain(job, [blocks, tables], redact)
    shown = msgspec.convert(cells, list[TextTable])
    return "\n\n".join([*blocks, *map(plain_text.table_text, shown)])


def _plain(job: Cluster, content: object, redact: bool) -> Any:
    plain = msgspec.to_builtins(content, enc_hook=plain_value)
    return redacted_content(plain, job._paths(), None) if redact else plain
