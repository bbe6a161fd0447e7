"""The words and figures at the top of a result, the same in every medium."""

import re
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.profile.summary import summarize
from asc_notebook.analysis.profile.top import top
from asc_notebook.analysis.profile.verdict import sentence, time_split
from asc_notebook.analysis.rules import Diagnosis
from asc_notebook.common.messages import clipped, tr
from asc_notebook.common.units import counted, format_bytes, format_share, format_us
from asc_notebook.tables.profile_data import ProfileData, device_label
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.core import palette

TOP_ROWS = 6
_LONGEST_CODE = 80
_FIGURE = re.compile(r"|n/a|[-–—]|[-+−<>~≈±×]? ?\d.{0,24}")
_GROUP_TITLES = {"type": "Kernel type", "name": "Kernel", "op": "Operator", "api": "Call"}
SEVERITY_LABELS = {"error": tr("Error"), "warning": tr("Warning"), "info": tr("Info")}


class Notice(msgspec.Struct):
    severity: str
    text: str


class SplitPart(msgspec.Struct):
    label: str
    share: float
    color: str


class TextTable(msgspec.Struct):
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    title: str = ""

    @property
    def figure_columns(self) -> list[bool]:
        """Which columns hold figures, and so are set to the right. The first names the row."""
        columns = [[row[at] for row in self.rows] for at in range(1, len(self.columns))]
        return [False, *(all(map(_FIGURE.fullmatch, cells)) for cells in columns)]

    @property
    def sides(self) -> list[str]:
        """Each column's alignment, as tabulate names it."""
        return ["right" if is_figures else "left" for is_figures in self.figure_columns]


class ShownFinding(msgspec.Struct):
    """A piece of advice. With times, since `origin_ns`, the card can show it on the timeline."""

    title: str
    saving: str
    evidence: str
    fix: str
    start_ns: int | None = None
    end_ns: int | None = None

    @property
    def headline(self) -> str:
        saving = f" ({self.saving})" if self.saving else ""
        return tr("First advice: {title}{saving}. {fix}").format(
            title=self.title, saving=saving, fix=self.fix
        )


class Overview(msgspec.Struct):
    heading: str
    verdict: str
    notices: list[Notice]
    split: list[SplitPart]
    facts: list[str]
    table: TextTable
    findings: list[ShownFinding] = []

    @property
    def warnings(self) -> list[Notice]:
        """These stand above the verdict, since they may undo it."""
        return [notice for notice in self.notices if notice.severity != "info"]

    @property
    def remarks(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.severity == "info"]


def overview(data: ProfileData, diagnosis: Diagnosis | None = None) -> Overview:
    diagnosis = diagnosis or Diagnosis(data)
    split = [
        SplitPart(
            f"{part.label} {format_us(part.mean_us)} ({format_share(part.share)})",
            part.share,
            palette.SPLIT[part.label],
        )
        for part in time_split(diagnosis)
    ]
    return Overview(
        heading=heading(data),
        verdict=sentence(diagnosis),
        notices=notices(data),
        split=split,
        facts=_facts(data),
        table=top_table(data, "type", top(data), TOP_ROWS),
    )


def _facts(data: ProfileData) -> list[str]:
    if data.doubt("memory"):
        return [tr("Peak allocated unknown, since the memory figures are in doubt")]
    peak = summarize(data).peak_allocated_bytes
    memory = tr("Peak allocated while recording") if data.on_cpu else "Peak allocated"
    return [] if pd.isna(peak) else [f"{memory} {format_bytes(peak)}"]


def heading(data: ProfileData) -> str:
    parts = [device_label(data.info)]
    if data.info["rank"] is not None:
        parts.append(f"rank {data.info['rank']}")
    parts.append(counted(len(data.steps), "step", "steps"))
    sizes = ((data.ops, "operator call"), (data.kernels, "kernel"))
    return " · ".join(
        [*parts, *(counted(len(table), noun, noun + "s") for table, noun in sizes if len(table))]
    )


def notices(data: ProfileData) -> list[Notice]:
    return [
        Notice(severity, message if pd.isna(file) or file in message else f"{file}: {message}")
        for severity, file, message in data.problems.itertuples(index=False)
    ]


def row_name(by: str, row: dict[str, Any]) -> str:
    """A line with its code. A child of a Sequential model has only a number for a path."""
    name, code = short_place(row["name"]) if by == "line" else row["name"], row.get("code")
    if isinstance(code, str):
        return f"{name}  {clipped(code, _LONGEST_CODE)}"
    return f"layer {name}" if by == "module" and name[:1].isdecimal() else name


def top_table(data: ProfileData, by: str, table: pd.DataFrame, most: int) -> TextTable:
    title = _GROUP_TITLES.get(by, by.capitalize())
    is_listed = by == "api" or (len(data.type_totals) and by in ("type", "core"))
    if data.kernels.empty and not is_listed:
        title = tr("{value} (host self time)").format(
            value="Operator" if by in _GROUP_TITLES else title
        )
    shown, rest = table[:most], table[most:]
    rows = [
        [
            *(row_name(by, row), f"{row['count']:,}"),
            *(format_us(row["total_us"]), format_us(row["mean_us"]), format_share(row["share"])),
        ]
        for row in shown.to_dict("records")
    ]
    if len(rest):
        total, share = format_us(rest.total_us.sum()), format_share(rest.share.sum())
        rows.append([f"({len(rest):,} more)", f"{rest['count'].sum():,}", total, "", share])
    return TextTable([title, "Calls", "Total", "Mean", "Share"], rows, table.attrs.get("note", ""))
