"""What the commands print and write for a Profile."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.profile import top
from asc_notebook.analysis.profile.verdict import verdict
from asc_notebook.api.exporting import redacted_content
from asc_notebook.api.profile import Profile
from asc_notebook.common.messages import tr
from asc_notebook.export.summary import summary_document
from asc_notebook.export.targets import check_profile_target, suffix_of
from asc_notebook.store import npuprof
from asc_notebook.store.atomic import replacing
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.overview import heading, notices, overview, top_table
from asc_notebook.views.profile import advice_text

TOP_GROUPINGS = top.GROUPINGS


def overview_text(profile: Profile) -> str:
    """Return the verdict, the time split and the top operators."""
    return plain_text.overview_text(overview(profile._data))


def figures_document(profile: Profile) -> dict[str, Any]:
    """Return `summary()` with the verdict, `info` and the problems, for JSON."""
    return {
        **profile.summary().to_dict(),
        "verdict": verdict(profile._data),
        "info": profile.info,
        "problems": profile.problems.to_dict("records"),
    }


def exported_document(profile: Profile) -> dict[str, Any]:
    """Return what an exported `.json` file would hold."""
    return summary_document(profile._data)


def notice_lines(
    profile: Profile, advice: pd.DataFrame | None = None, redact: bool = False
) -> list[str]:
    """Return a line for each doubt about the profile, and for the rules that `advice` left out."""
    lines = plain_text.notice_lines(notices(profile._data))
    if advice is not None:
        lines += advice_text.unchecked_notes(advice)
    paths = [profile._data.opened_from, profile.info["source"]]
    return redacted_content(lines, paths, profile.info) if redact else lines


def top_text(profile: Profile, by: str, rows: int) -> str:
    table = top_table(profile._data, by, profile.top(by), rows)
    return f"{heading(profile._data)}\n{plain_text.table_text(table)}"


def findings_text(profile: Profile, advice: pd.DataFrame, show_all: bool) -> str:
    text = advice_text.advice_text(advice, None if show_all else tr("--all prints them."))
    return f"{heading(profile._data)}\n\n{text}"


def write_files(
    profile: Profile, targets: Sequence[Path], redact: bool, overwrite: bool
) -> Iterator[Path]:
    """Check every target, then save or export to each as its suffix says, and yield its path."""
    # This import is slow, and most commands do without it.
    from asc_notebook.export.formats import PROFILE_SUFFIXES

    for target in targets:
        suffix_of(target, (*PROFILE_SUFFIXES, npuprof.SUFFIX))
        check_profile_target(target, profile._data, overwrite)
    for target in targets:
        write = profile.save if target.suffix.lower() == npuprof.SUFFIX else profile.export
        yield write(target, redact=redact, overwrite=overwrite)


def write_report(
    profile: Profile, target: Path, plots: Mapping[str, bool], overwrite: bool
) -> None:
    """Export to a target that was checked. An HTML report leaves out the plots that are off."""
    if target.suffix.lower() != ".html":
        profile.export(target, overwrite=overwrite)
        return
    from asc_notebook.export.html import report

    left_out = [plot for plot, is_wanted in plots.items() if not is_wanted]
    with replacing(target) as file:
        report.write_report(profile._data, file, left_out)
