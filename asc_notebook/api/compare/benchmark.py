"""The result of `%%npubench`."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from asc_notebook.analysis.compare.benchmark import BenchmarkData
from asc_notebook.api.arguments import checked
from asc_notebook.common.messages import tr
from asc_notebook.common.plain_values import with_none
from asc_notebook.common.units import counted
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.compare import benchmark as words
from asc_notebook.views.core.wording import notices_of

if TYPE_CHECKING:
    from asc_notebook.views.core.view import View

_FORMAT = {"format": "asc_notebook benchmark", "format_version": 1}


@checked
class Benchmark:
    """Timings without a profiler, for each setting of a sweep."""

    def __init__(self, data: BenchmarkData, plots: Collection[str] = ()) -> None:
        # `plots` names those to show beside the speed: `memory` and `utilization`.
        self._data, self._plots = data, plots

    @property
    def info(self) -> dict[str, Any]:
        """What was measured and how: `backend`, `device`, `chip`, `versions` and `options`."""
        return self._data.info

    @property
    def table(self) -> pd.DataFrame:
        """A row per setting: the swept variables, `status`, `median_us` and more."""
        return self._data.table()

    @property
    def best(self) -> dict[str, Any] | None:
        """The setting with most items a second, else the quickest of those that do the same work.

        None if none fitted, or if the work may differ and no items were counted.
        """
        best = self._data.best()
        return dict(best.setting) if best else None

    @property
    def problems(self) -> pd.DataFrame:
        """Whatever could not be measured, and why."""
        problems = Problems(self._data.problems)
        if objection := self._data.objection():
            problems.warning(
                tr(
                    "{objection} Count the items of a call to rank by throughput, as in --items "
                    "batch. If the work is the same, --items 1 ranks by time alone."
                ).format(objection=objection)
            )
        return problems.table()

    def plot(self) -> "View":
        """A bar for each setting, with its spread."""
        from asc_notebook.views.compare.benchmark_plots import speed_view

        return speed_view(self._data)

    def export(
        self, path: str | os.PathLike[str], *, redact: bool = False, overwrite: bool = False
    ) -> Path:
        """Write `.html`, `.json` or `.csv`. `redact` leaves out names and home folders.

        `overwrite` replaces a file that asc_notebook did not write.
        """
        from asc_notebook.api.exporting import export_result

        table = self.table.assign(measured_on=device_label(self.info))
        return export_result(
            self, path, redact, table=table, document=self._document(), overwrite=overwrite
        )

    def _document(self) -> dict[str, Any]:
        rows = with_none(self.table).to_dict("records")
        return {
            **_FORMAT,
            "info": self.info,
            "text": words.sentence(self._data),
            "best": self.best,
            "table": [
                {**row, "times_us": trial.times_us}
                for row, trial in zip(rows, self._data.trials, strict=True)
            ],
            "problems": self.problems[["severity", "message"]].to_dict("records"),
        }

    def __repr__(self) -> str:
        settings = counted(len(self.table), "setting", "settings")
        return f"<Benchmark of {device_label(self.info)}: {settings}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.compare.benchmark_plots import resource_views
        from asc_notebook.views.core.report import report_bundle

        data = self._data
        others = [view for kind, view in resource_views(data).items() if kind in self._plots]
        parts: list[Any] = [words.table(data), self.plot(), *others]
        return report_bundle(
            words.heading(data), words.sentence(data), notices_of(self.problems), parts
        )
