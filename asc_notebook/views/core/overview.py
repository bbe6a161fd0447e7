"""The words and figures at the top of a result, the same in every medium."""

from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.profile.module_tree import shown_module
from asc_notebook.analysis.profile.top import range_totals, top
from asc_notebook.analysis.profile.verdict import sentence, time_split
from asc_notebook.analysis.rules import Diagnosis
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.typography import COLON, bracketed
from asc_notebook.common.units import counted, format_ns, format_share, format_us
from asc_notebook.tables.kernel import KernelData
from asc_notebook.tables.profile_data import ProfileData, device_label
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.core import palette
from asc_notebook.views.core.facts import facts
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable

TOP_ROWS = 6
_LONGEST_CODE = 80
# The heading of the first column of `top(by=...)`.
GROUP_TITLES = {
    "type": tr("Kernel type"),
    "name": tr("Kernel"),
    "core": tr("Core"),
    "shape": tr("Shape"),
    "op": tr("Operator"),
    "module": tr("Module"),
    "line": tr("Line"),
    "category": tr("Category"),
    "layer": tr("Layer"),
    "phase": tr("Phase"),
    "api": tr("Call"),
}
SEVERITY_LABELS = {"error": tr("Error"), "warning": tr("Warning"), "info": tr("Info")}


class Notice(msgspec.Struct):
    severity: str
    text: str

    @property
    def label(self) -> str:
        return SEVERITY_LABELS[self.severity]


class SplitPart(msgspec.Struct):
    """One part of the bar that splits a step's time."""

    label: str
    share: float
    color: str


class ShownFinding(msgspec.Struct):
    """A piece of advice. With times, since `origin_ns`, the card can show it on the timeline."""

    title: str
    saving: str
    evidence: str
    fix: str
    start_ns: int | None = None
    end_ns: int | None = None
    # The loaded ranks that a cluster's finding is about.
    ranks: list[int] = []

    @property
    def headline(self) -> str:
        """The title and the saving, or whichever of them there is."""
        if self.title and self.saving:
            return bracketed(self.title, self.saving)
        return self.title or self.saving


class Overview(msgspec.Struct):
    """`heading` says what was measured, and `facts` are short figures beside the split's legend."""

    heading: str
    verdict: str = ""
    notices: list[Notice] = []
    split: list[SplitPart] = []
    facts: list[str] = []
    table: TextTable = msgspec.field(default_factory=lambda: TextTable([], []))
    findings: list[ShownFinding] = []
    # A sentence on how far the findings' gains can be trusted, and what their replay assumed.
    gain_note: str = ""
    gain_assumptions: str = ""

    @property
    def warnings(self) -> list[Notice]:
        """Warnings and errors stand above the verdict, since they may undo it."""
        return [notice for notice in self.notices if notice.severity != "info"]

    @property
    def remarks(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.severity == "info"]


def overview(data: ProfileData, diagnosis: Diagnosis | None = None) -> Overview:
    diagnosis = diagnosis or Diagnosis(data)
    split = [
        SplitPart(
            bracketed(f"{part.use.label} {format_us(part.mean_us)}", format_share(part.share)),
            part.share,
            palette.SPLIT[part.use],
        )
        for part in time_split(diagnosis)
    ]
    return Overview(
        heading=heading(data),
        verdict=sentence(diagnosis),
        notices=notices(data),
        split=split,
        facts=facts(diagnosis.case),
        table=top_table(data, "type", top(data), TOP_ROWS),
    )


def heading(data: ProfileData) -> str:
    """Say what was measured: `NPU 0 · rank 0 · 2 steps · 90 operator calls · 40 kernels`."""
    rank = data.info["rank"]
    parts = [
        device_label(data.info),
        "" if rank is None else tr("rank {rank}").format(rank=rank),
        counted(len(data.steps), "step", "steps"),
        counted_calls(len(data.ops), on_host=True) if len(data.ops) else "",
        counted_calls(len(data.kernels), on_host=False) if len(data.kernels) else "",
    ]
    return " · ".join(filter(None, parts))


def counted_calls(count: int, on_host: bool) -> str:
    if on_host:
        return counted(count, "operator call", "operator calls")
    return counted(count, "kernel", "kernels")


def notices(data: ProfileData | KernelData) -> list[Notice]:
    """The problems, each led by its file's name unless the message has that name in it.

    A name is a placeholder's value, so it is found whatever the message's language.
    """
    return [
        Notice(severity, message if pd.isna(file) or file in message else file + COLON + message)
        for severity, file, message in data.problems.itertuples(index=False)
    ]


def row_name(by: str, row: dict[str, Any]) -> str:
    """Name a row of `top(by=...)`. A line is followed by its code."""
    name, code = short_place(row["name"]) if by == "line" else row["name"], row.get("code")
    if isinstance(code, str):
        return f"{name}  {clipped(code, _LONGEST_CODE)}"
    if by == "layer" and name[:1].isdecimal():
        return tr("layer {name}").format(name=name)
    return shown_name(shown_module(name) if by == "module" else name)


def top_table(data: ProfileData, by: str, table: pd.DataFrame, most: int) -> TextTable:
    """The first rows of `top(data, by)`, and one row that sums up the others."""
    title, note = GROUP_TITLES.get(by, by), table.attrs.get("note", "")
    has_own_totals = by == "api" or (len(data.type_totals) and by in ("type", "core"))
    if data.kernels.empty and not has_own_totals:
        group = GROUP_TITLES["op"] if by in ("type", "name") else title
        title = tr("{group} (host self time)").format(group=group)
        note = prose(note, _of_ranges(data) if group == GROUP_TITLES["op"] else None)
    columns = [title, tr("Calls"), tr("Total"), tr("Mean"), tr("Share")]
    shown = TextTable(columns, [], note)
    for row in table[: most + MOST_FOLDED].to_dict("records"):
        figures = format_us(row["total_us"]), format_us(row["mean_us"]), format_share(row["share"])
        shown.rows.append([row_name(by, row), f"{row['count']:,}", *figures])
    rest = table[most:]
    total, share = format_us(rest.total_us.sum()), format_share(rest.share.sum())
    return shown.folded(most, len(table), [f"{rest['count'].sum():,}", total, "", share])


def _of_ranges(data: ProfileData) -> str:
    """Say why a table of operators adds up to more than the time in operators."""
    totals = range_totals(data)
    if not totals.sum():
        return ""
    return tr(
        "The totals include {time} that named ranges, such as {name}, spend outside operators."
    ).format(
        time=format_ns(totals.sum()), name=clipped(totals.idxmax().partition("#")[0], _LONGEST_CODE)
    )
