"""The result of `%%npubench`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.compare.benchmark import BenchmarkData
from asc_notebook.analysis.compare.fitting.largest import largest_fit
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.compare.fit import Fit
from asc_notebook.api.exporting import Exportable, report_text
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.plain_values import with_none
from asc_notebook.common.units import counted
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.compare import benchmark as words
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import notices_of


@checked
class Benchmark:
    """The result of `%%npubench`: timings without a profiler, for each setting of a sweep.

    Example:
        >>> %%npubench sizes -q --sweep batch=8,32 --items batch --repeat 5
        ... model(x[:batch])
        >>> sizes.table.batch.tolist()
        [8, 32]
    """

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
            advice = tr(
                "Count the items of a call to rank by throughput, as in --items batch. If the work "
                "is the same, --items 1 ranks by time alone."
            )
            problems.warning(prose(objection, advice))
        return problems.table()

    def plot(self) -> View:
        """Draw a bar for each setting, with its spread.

        Returns:
            A view that displays in a cell. Its `figure` is a plain Bokeh model.

        Example:
            >>> view = sizes.plot()
        """
        from asc_notebook.views.compare.plots import speed_view

        return speed_view(self._data)

    def largest_fit(self, variable: str, capacity_bytes: float | None = None) -> Fit:
        """Predict the largest whole value of a swept variable whose peak memory would fit.

        The peak includes what was allocated before the call, such as the model. If other variables
        were swept too, the value fits with every setting of them.

        Args:
            variable: A variable that was swept over three numbers or more.
            capacity_bytes: The memory to fit into. By default, as much of the device's as this
                process could use when the benchmark ended. On the CPU it must be given.

        Returns:
            An int, which displays how it was found. It also has `peak_bytes`, `capacity_bytes`,
            `margin_bytes`, `model`, `doubt` and `table`.

        Raises:
            ValueError: No value fits, or the measurements cannot tell. The message says why, and
                what to measure next.

        Example:
            >>> %%npubench growth -q --sweep n=2,4,8 --repeat 1
            ... torch.empty(n * 2**24, dtype=torch.uint8)
            >>> growth.largest_fit("n", capacity_bytes=2**30) in range(48, 65)
            True
        """
        return Fit._of(largest_fit(self._data, variable, capacity_bytes))

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the result to a file.

        Args:
            path: The file: `.html` for an offline report, `.csv` for the table, or `.json` for the
                table with every timing.
            redact: Leave out home folders, and user and host names.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = sizes.export("sizes.csv")
        """
        table = self.table.assign(measured_on=device_label(self.info))
        return Exportable(self, table, benchmark_document(self)).write(path, redact, overwrite)

    def __repr__(self) -> str:
        settings = counted(len(self.table), "setting", "settings")
        return tr("<Benchmark of {device}: {settings}>").format(
            device=device_label(self.info), settings=settings
        )

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.compare.plots import resource_views

        data = self._data
        others = [view for kind, view in resource_views(data).items() if kind in self._plots]
        parts: list[Any] = [words.table(data), self.plot(), *others]
        return report_bundle(
            words.heading(data), words.sentence(data), notices_of(self.problems), parts
        )


def benchmark_document(result: Benchmark) -> dict[str, Any]:
    """Return what an exported `.json` file holds."""
    rows = zip(with_none(result.table).to_dict("records"), result._data.trials, strict=True)
    return {
        "format": "asc_notebook benchmark",
        "format_version": 1,
        "info": result.info,
        "text": words.sentence(result._data),
        "best": result.best,
        "table": [{**row, "times_us": trial.times_us} for row, trial in rows],
        "problems": result.problems[["severity", "message"]].to_dict("records"),
    }


def benchmark_text(result: Benchmark) -> str:
    data, notices = result._data, notices_of(result.problems)
    return report_text(words.heading(data), words.sentence(data), notices, [words.table(data)])
