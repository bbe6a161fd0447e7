"""The Cluster class."""

from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.analysis.cluster.rules import advise_cluster
from asc_notebook.api.advice import Advice
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.cluster.ranks import RankSource
from asc_notebook.api.exporting import Exportable, redacted_content
from asc_notebook.api.loading import load
from asc_notebook.api.profile import Profile
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.plain_values import plain_value
from asc_notebook.read.archives import unpacked
from asc_notebook.store.npuprof import is_saved_profile
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.views.cluster import text
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import View
from asc_notebook.views.profile.advice_text import advice_text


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
            A row per rank: its mean step in microseconds, and how that was spent.

        Example:
            >>> slowest = job.summary().step_us.idxmax()
        """
        return rank_means(self._data)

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

        return heat_map_view(self._data)

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the result to a file.

        Args:
            path: The file: `.html` for an offline report, `.csv` for the steps, or `.json` for all
                tables.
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
        forms = Exportable(self, self.steps, self._document(), self._paths())
        return forms.write(path, redact, overwrite)

    def _paths(self) -> list[Path]:
        """Return the paths of the job and of its ranks, which redaction hides."""
        job = self._path.resolve()
        return [self._path, job, *(job / source.run.root for source in self._sources.values())]

    def _document(self) -> dict[str, Any]:
        advice = self.advice()
        tables = {
            "summary": self.summary().reset_index(),
            "advice": advice,
            **{name: getattr(self, name) for name in ("steps", "collectives", "links", "problems")},
        }
        return {
            "format": "asc_notebook cluster",
            "format_version": 1,
            "info": {"backend": self._data.backend, "chips": self._data.chips},
            "ranks": self.ranks,
            "missing": self._data.missing,
            "unchecked": advice.attrs["unchecked"],
            **{name: table.to_dict("records") for name, table in tables.items()},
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
            causes = self.problems.message[self.problems["rank"].isin([rank])]
            message = tr("Rank {rank!r} is not loaded; there are: {ranks}.")
            raise refusal(
                KeyError(prose(message.format(rank=rank, ranks=rank_ranges(self.ranks)), *causes))
            )
        origin = self._sources[rank]
        with unpacked(self._path, origin.limits, keep_packed=is_saved_profile) as source:
            root = source.path / origin.run.root
            data = source.credited(load(root, device=origin.device, limits=origin.limits)._data)
        data.info["rank"] = int(rank)
        return Profile(data)

    def __len__(self) -> int:
        return len(self._data.ranks)

    def __iter__(self) -> Iterator[int]:
        return iter(self._data.ranks)

    def __repr__(self) -> str:
        missing = f"; missing: {rank_ranges(self._data.missing)}" if self._data.missing else ""
        return f"<Cluster of {rank_ranges(self.ranks)}{missing}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.cluster.heat_map import cluster_bundle

        return cluster_bundle(self._data)


def cluster_document(job: Cluster, redact: bool) -> Any:
    """Return what an exported `.json` file would hold."""
    return _plain(job, job._document(), redact)


def cluster_text(job: Cluster, redact: bool) -> str:
    """Return the advice and the tables, for a terminal."""
    data = job._data
    tables = [text.ranks_table(data), text.collectives_table(data), text.links_table(data)]
    lines = [*plain_text.notice_lines(text.notices(data)), text.heading(data)]
    blocks = ["\n".join(lines), advice_text(job.advice(), None)]
    # The cells are redacted before they are laid out, so that the columns still line up.
    blocks, cells = _plain(job, [blocks, tables], redact)
    shown = msgspec.convert(cells, list[TextTable])
    return "\n\n".join([*blocks, *map(plain_text.table_text, shown)])


def _plain(job: Cluster, content: object, redact: bool) -> Any:
    plain = msgspec.to_builtins(content, enc_hook=plain_value)
    return redacted_content(plain, job._paths(), None) if redact else plain
