"""The regression gate behind `asc-notebook compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asc_notebook.analysis.compare import changes
from asc_notebook.analysis.compare.comparison import compared
from asc_notebook.analysis.compare.significance import MIN_EFFECT
from asc_notebook.api.compare.comparison import Comparison
from asc_notebook.api.compare.sides import alike, digest_of, run_names
from asc_notebook.api.exporting import report_text
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import prose, tr
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.job_digest import JobDigest
from asc_notebook.views.compare import comparison as words
from asc_notebook.views.compare import tables
from asc_notebook.views.compare.jobs import coverage
from asc_notebook.views.compare.signs import signed
from asc_notebook.views.core.plain_text import markdown
from asc_notebook.views.core.wording import notices_of

DEFAULT_ROWS, GROUPINGS = tables.ROWS, changes.GROUPINGS


class Gate:
    """A comparison that fails whenever any kind's mean step is slower by more than the threshold.

    `opening` has the arguments of `load` with which both sides are opened. Creating one
    raises CaptureError if a side is unusable, or if its figures cannot be trusted.
    """

    def __init__(
        self,
        baseline: str,
        current: str,
        threshold: float,
        rows: int,
        by: Sequence[str] = (),
        **opening: Any,
    ) -> None:
        digests = _side("--baseline", baseline, opening), _side("--current", current, opening)
        sides = alike(digests, (baseline, current), opening.get("limits"))
        data = compared(*sides, min(threshold, MIN_EFFECT), run_names(baseline, current, {}))
        if len(errors := data.problems.message[data.problems.severity == "error"]):
            raise CaptureError(prose(*errors))
        self._result = Comparison(data)
        worst = max(data.kinds, key=lambda one: one.judgement.change)
        self.failed = worst.judgement.change > threshold
        self.document = self._result._document()
        self.document |= {"threshold": threshold, "passed": not self.failed}
        change = signed(worst.judgement.change)
        if data.judged:
            words_of_kind = tr("{change} in the {kind} steps (the worst of any kind)")
            change = words_of_kind.format(change=change, kind=worst.kind)
        outcome = _outcome(self.failed, bool(self.document["different_work"])).format(
            change=change, threshold=f"+{threshold * 100:g}%"
        )
        outcome = prose(outcome, coverage(data))
        heading, sentence = words.heading(data), words.sentence(data)
        notices, shown = notices_of(data.problems), tables.tables(data, rows, by)
        self.markdown = markdown(heading, [outcome, sentence], notices, shown)
        self.text = f"{report_text(heading, sentence, notices, shown)}\n\n{outcome}"

    def write(self, target: Path, overwrite: bool) -> None:
        """Write `.md`, or any format of `Comparison.export`, to a target that was checked."""
        if target.suffix.lower() == ".md":
            with replacing(target) as file:
                file.write(self.markdown.encode())
        else:
            self._result._exportable(self.document).write(target, redact=False, overwrite=overwrite)


def _side(flag: str, path: str, opening: dict[str, Any]) -> Digest | JobDigest:
    # An unset variable in a CI script must not stand for the current folder.
    if not path.strip():
        raise CaptureError(tr("{flag} is empty.").format(flag=flag))
    # `load` raises ValueError for a `step_at` that matches nothing.
    faults = (CaptureError, ValueError) if opening.get("step_at") is not None else (CaptureError,)
    try:
        return digest_of(path, **opening)
    except faults as error:
        raise CaptureError(f"{flag}: {error}") from None


def _outcome(failed: bool, is_other_work: bool) -> str:
    if not is_other_work:
        if failed:
            return tr("FAILED: the change of {change} is past the threshold of {threshold}.")
        return tr("Passed: the change of {change} is within the threshold of {threshold}.")
    if failed:
        return tr(
            "FAILED: the runs do different work, and the change of {change} is past the threshold "
            "of {threshold}."
        )
    return tr(
        "Passed: the runs do different work, and the change of {change} is within the threshold of "
        "{threshold}."
    )
