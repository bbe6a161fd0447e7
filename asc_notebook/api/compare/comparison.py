"""`compare()` and its result."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.compare.changes import GROUPINGS
from asc_notebook.analysis.compare.comparison import ComparisonData, compared
from asc_notebook.analysis.compare.digest import comparable
from asc_notebook.analysis.compare.side_checks import check_usable
from asc_notebook.analysis.compare.significance import CONFIDENCE, MIN_EFFECT
from asc_notebook.api.arguments import FilePath, checked, is_real
from asc_notebook.api.exporting import Exportable
from asc_notebook.api.loading import load
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.context_manager import Recording
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import printable, tr
from asc_notebook.read.exported.summary import is_exported_json, read_summary
from asc_notebook.tables.digest import Digest
from asc_notebook.views.compare import comparison as words
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import notices_of

Side = Profile | Recording | FilePath


@checked
class Comparison:
    """What changed between two profiles. Times are microseconds per step.

    Where both have several kinds of step, such as prefill and decode, each is judged apart. The
    figures are then those of the kind that decides the verdict, which is the first of `kinds`.

    Example:
        >>> change = an.compare("job/0", "job/1")
        >>> change.verdict
        'same'
    """

    def __init__(self, data: ComparisonData, sources: tuple[Path | None, ...] = ()) -> None:
        self._data, self._sources = data, sources

    @property
    def verdict(self) -> str:
        """`slower`, `faster`, `same`, or `inconclusive` where the steps cannot tell.

        A step that does other work is never `faster` or `same`.
        """
        return self._data.judgement.verdict

    @property
    def change(self) -> float:
        """The change in the mean step: 0.05 is 5% slower."""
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
        """Operators by their share of the change; kernel types if a side has no operators."""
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
            by: `op`, `type`, `line`, `module`, `shape`, `category`, `layer` or `phase`. The default
                is the grouping of `table`.
            n: How many rows to keep. By default, all.
            kind: The kind of step, one of `kinds`. By default, the one that decides the verdict.

        Returns:
            A row per group, by its share of the change.

        Raises:
            ValueError: `by` or `kind` is none of these, or `n` is negative.

        Example:
            >>> largest = change.top(by="type", n=3)
        """
        if n is not None and n < 0:
            raise refusal(ValueError(tr("n must not be negative, not {n}").format(n=n)))
        return self._data.of_kind(kind).changes(by)[:n]

    def waterfall(self, by: str | None = None, *, kind: str | None = None) -> View:
        """Draw the way from the baseline's step to the current one, a bar for each large change.

        Args:
            by: `op`, `type`, `line`, `module`, `shape`, `category`, `layer` or `phase`. The default
                is the grouping of `table`, or `category` where kernel types do not match.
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
        infos = [self._data.baseline.info, self._data.current.info]
        sources = [*self._sources, *(info.source for info in infos)]
        return Exportable(self, self._rows(), document, sources, msgspec.to_builtins(infos))

    def _rows(self) -> pd.DataFrame:
        """Return the rankings of every grouping and kind of step as one table, for CSV."""
        parts = []
        for data in self._data.kinds:
            tables = {by: table for by in GROUPINGS if len(table := data.changes(by))}
            rows = pd.concat(tables or {"op": data.changes()}, names=["by"]).reset_index("by")
            parts.append(rows.assign(kind=data.kind) if data.judged else rows)
        return pd.concat(parts, ignore_index=True)

    def _document(self) -> dict[str, Any]:
        data = self._data
        document = {
            "format": "asc_notebook comparison",
            "format_version": 1,
            "text": words.sentence(data),
            "confidence": CONFIDENCE,
            "min_effect": data.min_effect,
            "kind": data.kind,
            **_kind_document(data),
            "problems": self.problems[["severity", "message"]].to_dict("records"),
        }
        if data.judged:
            document["kinds"] = {one.kind: _kind_document(one) for one in data.kinds}
            subjects = [found.subject for one in data.kinds for found in one.work_differences]
            document["different_work"] = list(dict.fromkeys(subjects))
        return document

    def __repr__(self) -> str:
        if self._data.doubts("time"):
            return f"<Comparison: {self.verdict}, times in doubt>"
        work = "different work, " * bool(self._data.work_differences)
        step = f"{self._data.kind} step" if self._data.judged else "step"
        return f"<Comparison: {self.verdict}, {work}{words.signed(self.change)} per {step}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:

        data = self._data
        figures, *others = words.tables(data)
        parts: list[Any] = [figures, self.waterfall(), *others]
        notices = notices_of(data.problems)
        return report_bundle(words.heading(data), words.sentence(data), notices, parts)


def _kind_document(data: ComparisonData) -> dict[str, Any]:
    judgement = data.judgement
    return {
        "verdict": judgement.verdict,
        "change": judgement.change,
        "interval": (judgement.low, judgement.high),
        "p_value": judgement.p_value,
        "basis": judgement.basis,
        "different_work": [difference.subject for difference in data.work_differences],
        "baseline": _side_document(data.baseline, data.names[0]),
        "current": _side_document(data.current, data.names[1]),
        "summary": data.figures().to_dict("index"),
        "top": {by: data.changes(by).to_dict("records") for by in GROUPINGS},
        "counters": data.counters().to_dict("records"),
    }


def _side_document(side: Digest, name: str) -> dict[str, Any]:
    info = {key: value for key, value in msgspec.to_builtins(side.info).items() if key != "source"}
    return {"name": name or None, "info": info, "step_us": side.step_us}


@checked
def compare(baseline: Side, current: Side, *, min_effect: float = MIN_EFFECT) -> Comparison:
    """Say whether a step got slower or faster, and which operators, lines and modules did it.

    Args:
        baseline: The run before the change: a Profile, a Recording, or the path of a capture, a
            `.npuprof` file or an exported `.json` summary.
        current: The run after the change, in any of the same forms.
        min_effect: A change below this share of the step is never called slower or faster.

    Returns:
        The Comparison.

    Raises:
        CaptureError: A side is unusable.
        ValueError: `min_effect` is not a share below 1.

    Example:
        >>> an.compare("job/0", "job/1", min_effect=0.1).verdict
        'same'
    """
    if not (is_real(min_effect) and 0 <= min_effect < 1):
        message = tr("min_effect must be a share below 1, such as 0.05, not {min_effect!r}")
        raise refusal(ValueError(message.format(min_effect=min_effect)))
    digests = digest_of(baseline), digest_of(current)
    # The caller's frame lies above that of `checked`.
    caller = sys._getframe(1).f_back
    variables = {**caller.f_globals, **caller.f_locals} if caller else {}
    data = compared(*digests, float(min_effect), run_names(baseline, current, variables))
    return Comparison(data, (source_of(baseline), source_of(current)))


class Baseline:
    """The earlier side of `%%npuprof --vs`. Creating one raises if it cannot be compared."""

    def __init__(self, name: str, side: Side) -> None:
        self.name, self._digest, self._source = printable(name), digest_of(side), source_of(side)
        check_usable("baseline", self._digest)

    def compare(self, profile: Profile, variable: str | None) -> Comparison:
        """`variable` holds the new profile, and may be the one that held the baseline."""
        earlier = tr("the earlier {name}").format(name=variable)
        names = earlier if self.name == variable else self.name, variable or tr("this run")
        data = compared(self._digest, digest_of(profile), MIN_EFFECT, names)
        return Comparison(data, (self._source,))


def digest_of(side: Side, **opening: Any) -> Digest:
    """Return what a comparison needs of one side. The other arguments go to `load`."""
    if isinstance(side, Recording):
        side = side.profile
    if isinstance(side, str | os.PathLike):
        if is_exported_json(path := Path(side).expanduser()):
            return read_summary(path)
        side = load(side, **opening)
    if not isinstance(side, Profile):
        message = tr("A Profile or a path is needed, not a {type}.")
        raise refusal(TypeError(message.format(type=type(side).__name__)))
    return comparable(side._data)


def source_of(side: object) -> Path | None:
    """Return the file or folder that a side was opened from, or None."""
    if isinstance(side, Recording):
        side = side.profile
    if isinstance(side, Profile):
        # A live recording was opened from a temporary folder, which is gone.
        opened = side._data.opened_from
        side = opened if opened and (opened.exists() or not side.info["live"]) else None
    return Path(side).expanduser().absolute() if isinstance(side, str | os.PathLike) else None


def run_names(baseline: object, current: object, variables: Mapping[str, object]) -> list[str]:
    """Name each run by as much of its path as tells it from the other, else by its variable."""
    paths = [source_of(side) for side in (baseline, current)]
    parts = [path.parts if path else () for path in paths]
    differing = (n for n in range(1, max(map(len, parts)) + 1) if parts[0][-n:] != parts[1][-n:])
    kept = next(differing, 1)
    return [
        printable(str(Path(*tail[-kept:]))) if tail else _variable(side, variables)
        for side, tail in zip((baseline, current), parts, strict=True)
    ]


def _variable(side: object, variables: Mapping[str, object]) -> str:
    holders = (name for name, value in list(variables.items()) if value is side)
    return next((name for name in holders if not name.startswith("_")), "")
