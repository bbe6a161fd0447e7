"""The Cluster class."""

import os
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.analysis.cluster.rules import advise_cluster
from asc_notebook.api.advice import Advice
from asc_notebook.api.arguments import checked
from asc_notebook.api.cluster.ranks import RankSource
from asc_notebook.api.loading import load
from asc_notebook.api.profile import Profile
from asc_notebook.common.messages import tr
from asc_notebook.read.archives import unpacked
from asc_notebook.store.npuprof import is_saved_profile
from asc_notebook.tables.cluster import ClusterData, rank_ranges

if TYPE_CHECKING:
    from asc_notebook.views.core.view import View


@checked
class Cluster:
    """The ranks of one job, side by side. Get one from `load_cluster`.

    It holds a few small tables per rank; `cluster[rank]` opens one rank's whole Profile.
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
        """A row per rank: its mean step, and how that was spent."""
        return rank_means(self._data)

    def advice(self) -> Advice:
        """What holds the job up, largest possible saving per step first."""
        heading = tr("Advice for {device_label}, {rank_ranges}").format(
            device_label=self._data.device_label, rank_ranges=rank_ranges(self.ranks)
        )
        return Advice(advise_cluster(self._data), heading)

    def heat_map(self) -> "View":
        """Each rank's split of a step, coloured by how far it is above the lowest."""
        from asc_notebook.views.cluster.heat_map import heat_map_view

        return heat_map_view(self._data)

    def export(
        self, path: str | os.PathLike[str], *, redact: bool = False, overwrite: bool = False
    ) -> Path:
        """Write the result as offline `.html`, its steps as `.csv`, or its tables as `.json`.

        `redact` removes home folders, user and host names, addresses and the captures' paths.
        `overwrite` replaces a file that asc_notebook did not write.
        """
        from asc_notebook.api.exporting import export_result

        return export_result(
            self,
            path,
            redact,
            table=self.steps,
            document=self._document(),
            sources=self._paths(),
            overwrite=overwrite,
        )

    def _paths(self) -> list[Path]:
        """Where the job and each of its ranks lie."""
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
        """Read that rank's capture. Nothing is kept, so hold on to the result."""
        if not isinstance(rank, Integral) or rank not in self._sources:
            causes = self.problems.message[self.problems["rank"].isin([rank])]
            loaded = tr("Rank {rank!r} is not loaded; there are: {rank_ranges}.").format(
                rank=rank, rank_ranges=rank_ranges(self.ranks)
            )
            raise KeyError(" ".join([loaded, *causes]))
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
