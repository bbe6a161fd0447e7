"""`compare()` and its result."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.compare.comparison import compared
from asc_notebook.analysis.compare.digest import comparable
from asc_notebook.analysis.compare.kernel.result import KernelComparisonData
from asc_notebook.analysis.compare.memory import MemoryComparisonData
from asc_notebook.analysis.compare.side_checks import check_usable
from asc_notebook.analysis.compare.significance import MIN_EFFECT
from asc_notebook.api.arguments import ArgumentError, FilePath, checked, is_real
from asc_notebook.api.compare.document import comparison_document, ranking_rows, side_info
from asc_notebook.api.compare.memory_sides import MemorySide, compared_reports
from asc_notebook.api.compare.sides import Side, compared_sides, digest_of, run_names, source_of
from asc_notebook.api.exporting import Exportable
from asc_notebook.api.profile import Profile
from asc_notebook.common.errors import CaptureError, refusal
from asc_notebook.common.messages import printable, tr
from asc_notebook.tables.digest import Digest
from asc_notebook.views.compare import report
from asc_notebook.views.compare.signs import signed
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import notices_of


@checked
class Comparison:
    """What changed between two profiles, clusters or kernels. Times are microseconds per step.

    With `kernel=`, a call takes the place of a step, and of two KernelProfiles a launch does.
    Of two MemoryReports, the peak is compared, and the figures are bytes.

    Of clusters, the step is the whole job's. The other figures are those of the busiest rank,
    so a slow rank's delay does not pass for the others' communication.

    Where both have several kinds of step, such as prefill and decode, each is judged apart. The
    figures are then those of the kind that decides the verdict, which is the first of `kinds`.

    Example:
        >>> change = an.compare("job/0", "job/1")
        >>> change.verdict
        'same'
    """

    def __init__(self, data: report.Compared, sources: tuple[Path | None, ...] = ()) -> None:
        self._data, self._sources = data, sources

    @property
    def verdict(self) -> str:
        """`slower`, `faster`, `same`, or `inconclusive` where the steps cannot tell.

        A step that does other work is never `faster` or `same`. A peak of memory is `larger` or
        `smaller`.
        """
        return self._data.judgement.verdict

    @property
    def change(self) -> float:
        """The change in the mean step, call or launch, or in the peak: 0.05 is 5% more."""
        return self._data.judgement.change

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of `change`. NaN with one step on a side."""
        return self._data.judgement.low, self._data.judgement.high

    @property
    def p_value(self) -> float:
        """The p-value of Welch's test on the step times. NaN with one step on a side."""
        return self._data.judgement.p_value

    @property
    def kinds(self) -> pd.DataFrame:
        """A row for each kind of step that was judged, with its `verdict` and `change`."""
        return self._data.verdicts()

    @property
    def table(self) -> pd.DataFrame:
        """Operators by their share of the change; kernel types if a side has no operators.

        With `kernel=` the rows are shapes, and of two KernelProfiles they are pipes. Of two
        MemoryReports they are the lines whose blocks are alive at the peaks.
        """
        return self._data.changes()

    @property
    def counters(self) -> pd.DataFrame:
        """Hardware counters side by side, over all kernels and for each type."""
        return self._data.counters()

    @property
    def problems(self) -> pd.DataFrame:
        """Reasons to doubt the comparison, such as differing capture options."""
        return self._data.problems

    def summary(self) -> pd.DataFrame:
        """Set the figures of `Profile.summary()` side by side.

        Returns:
            A row per figure: `baseline`, `current`, their `difference`, and the `change` as a
            share.

        Example:
            >>> print(change.summary().loc["step_us", "difference"])
            0.0
        """
        return self._data.figures()

    def top(
        self, by: str | None = None, n: int | None = None, *, kind: str | None = None
    ) -> pd.DataFrame:
        """Rank what changed.

        Args:
            by: `op`, `type`, `line`, `module`, `shape`, `category`, `layer` or `phase`; for
                clusters also `rank` or `parallelism`. With `kernel=`, it is `shape`, `name` or
                `type`, and for KernelProfiles `pipe`, `core`, `path` or `line`. For
                MemoryReports it is `line`, `kind`, `module` or `op`. The default is the grouping
                of `table`.
            n: How many rows to keep. By default, all.
            kind: The kind of step, one of `kinds`. By default, the one that decides the verdict.

        Returns:
            A row per group, by its share of the change. If a side lacks the data for any, a
            warning and `attrs["note"]` say so.

        Raises:
            ValueError: `by` or `kind` is none of these, or `n` is negative.

        Example:
            >>> largest = change.top(by="type", n=3)
        """
        if n is not None and n < 0:
            raise refusal(ValueError(tr("n must not be negative, not {n}").format(n=n)))
        table = self._data.of_kind(kind).changes(by)
        if table.empty and (note := table.attrs.get("note")):
            # The caller's frame lies above that of `checked`.
            warnings.warn(note, stacklevel=3)
        return table[:n]

    def waterfall(self, by: str | None = None, *, kind: str | None = None) -> View:
        """Draw the way from the baseline's step to the current one, a bar for each large change.

        Args:
            by: `op`, `type`, `line`, `module`, `shape`, `category`, `layer` or `phase`; for
                clusters also `parallelism`. The default is the grouping of `table`, or `category`
                where kernel types do not match. For kernels and memory, it is as in `top`.
            kind: The kind of step, one of `kinds`. By default, the one that decides the verdict.

        Returns:
            A view that displays in a cell. Its `figure` is a plain Bokeh model.

        Example:
            >>> view = change.waterfall(by="type")
        """
        from asc_notebook.views.compare.plots import waterfall_view

        return waterfall_view(self._data.of_kind(kind), by)

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the comparison to a file.

        Args:
            path: The file: `.html` for an offline report, `.csv` for the rankings, or `.json` for
                every figure.
            redact: Leave out names, home folders and code.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = change.export("change.json")
        """
        data = replace(self._data, shows_code=False, names=("", "")) if redact else self._data
        result = Comparison(data, self._sources)
        return result._exportable(result._document()).write(path, redact, overwrite)

    def _exportable(self, document: object) -> Exportable:
        infos = [side_info(side) for side in (self._data.baseline, self._data.current)]
        sources = [*self._sources, *(info["source"] for info in infos)]
        return Exportable(self, ranking_rows(self._data), document, sources, infos)

    def _document(self) -> dict[str, Any]:
        return comparison_document(self._data)

    def __repr__(self) -> str:
        data = self._data
        if isinstance(data, MemoryComparisonData):
            text = tr("<Comparison: {verdict}, {change} at the peak>")
        elif isinstance(data, KernelComparisonData) and data.unit == "call":
            text = tr("<Comparison: {verdict}, {change} per call>")
        elif isinstance(data, KernelComparisonData):
            text = tr("<Comparison: {verdict}, {change} per launch>")
        elif data.doubts("time"):
            text = tr("<Comparison: {verdict}, times in doubt>")
        elif data.work_differences:
            text = tr("<Comparison: {verdict}, different work, {change} per {step}>")
        else:
            text = tr("<Comparison: {verdict}, {change} per {step}>")
        step = f"{data.kind} step" if data.judged else "step"
        return text.format(verdict=self.verdict, change=signed(self.change), step=step)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        data = self._data
        figures, *others = report.tables(data)
        parts: list[Any] = [figures, self.waterfall(), *others]
        notices = notices_of(data.problems)
        return report_bundle(report.heading(data), report.sentence(data), notices, parts)


@checked
def compare(
    baseline: Side | MemorySide,
    current: Side | MemorySide,
    *,
    min_effect: float = MIN_EFFECT,
    kernel: str | None = None,
) -> Comparison:
    """Say whether a step got slower or faster, and which operators, lines and modules did it.

    Args:
        baseline: The run before the change: a Profile, a Recording, or the path of a capture, a
            `.npuprof` file or an exported `.json` summary. Or a job: a Cluster, the folder or
            archive of its ranks, or its exported `.json` file. Or a kernel: a KernelProfile, the
            output of `msprof op`, or its exported `.json` file. Or a MemoryReport or a Snapshot,
            for its peak.
        current: The run after the change, of the same sort as the baseline.
        min_effect: A change below this share of the step is never called slower or faster.
        kernel: A glob of kernels' names or types, or their start, with `|` between alternatives.
            Those kernels are then judged by their own calls, shape by shape, in place of the
            step. In the output of `msprof op`, it picks the kernel, and several need it.

    Returns:
        The Comparison.

    Raises:
        CaptureError: A side is unusable, or has no kernel that matches.
        ValueError: `min_effect` is not a share below 1, or the sides are of different sorts.

    Example:
        >>> an.compare("job/0", "job/1", min_effect=0.1).verdict
        'same'
    """
    if not (is_real(min_effect) and 0 <= min_effect < 1):
        message = tr("min_effect must be a share below 1, such as 0.05, not {min_effect!r}")
        raise refusal(ValueError(message.format(min_effect=min_effect)))
    if kernel is not None and not (isinstance(kernel, str) and kernel and kernel.isprintable()):
        message = tr("kernel must be a glob such as 'MatMul*', not {kernel!r}")
        raise ArgumentError(message.format(kernel=kernel))
    # The caller's frame lies above that of `checked`.
    caller = sys._getframe(1).f_back
    variables = {**caller.f_globals, **caller.f_locals} if caller else {}
    if isinstance(baseline, MemorySide) or isinstance(current, MemorySide):
        names = run_names(baseline, current, variables)
        return Comparison(compared_reports(baseline, current, kernel, float(min_effect), names))
    sides = baseline, current
    opened = [digest_of(side, kernel=kernel) for side in sides]
    data = compared_sides(opened, sides, kernel, float(min_effect), run_names(*sides, variables))
    return Comparison(data, (source_of(baseline), source_of(current)))


class Baseline:
    """The earlier side of `%%npuprof --vs`. Creating one raises if it cannot be compared."""

    def __init__(self, name: str, side: Side) -> None:
        self.name, self._source = printable(name), source_of(side)
        if not isinstance(digest := digest_of(side, allows_job=False), Digest):
            raise CaptureError(
                tr(
                    "It is one kernel under msprof op, but a profile is needed here. "
                    "Open it with load_kernel()."
                )
            )
        self._digest = digest
        check_usable("baseline", self._digest)

    def compare(self, profile: Profile, variable: str | None) -> Comparison:
        """`variable` holds the new profile, and may be the one that held the baseline."""
        earlier = tr("the earlier {name}").format(name=variable)
        names = earlier if self.name == variable else self.name, variable or tr("this run")
        data = compared(self._digest, comparable(profile._data), MIN_EFFECT, names)
        return Comparison(data, (self._source,))
