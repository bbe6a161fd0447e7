"""A critical path in words, the same in every medium."""

from typing import Any

import pandas as pd

from asc_notebook.analysis.replay.path_totals import path_totals
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import format_ns, format_share, format_us
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core.overview import (
    GROUP_TITLES,
    TOP_ROWS,
    Notice,
    Overview,
    heading,
    notices,
    row_name,
)
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable, bounded_table
from asc_notebook.views.core.view import bounded, bundle, panel_of, parts_text, payload
from asc_notebook.views.html.still import still_html
from asc_notebook.views.replay import pieces

_TITLES = GROUP_TITLES | {"name": tr("Name"), "kind": tr("Kind")}


def path_bundle(data: ProfileData, path: pd.DataFrame) -> dict[str, Any]:
    hint = tr("The profile's timeline(critical_path={step}) highlights the path.")
    content = bounded(path_overview(data, path, hint.format(step=path.attrs["step"])))
    tables = [bounded_table(table) for table in path_tables(data, path, TOP_ROWS)]

    def describe(detail: float) -> dict[str, Any]:
        return payload(content, [panel_of(table, detail) for table in tables])

    return bundle(describe, still_html(content, tables), parts_text(content, tables))


def path_overview(data: ProfileData, path: pd.DataFrame, way_to_timeline: str = "") -> Overview:
    kinds_ns = path.duration_ns.groupby(path.kind).sum().to_dict()
    remark = prose(*path.attrs["notes"], _inferred(path), way_to_timeline)
    doubts = [notice for notice in notices(data) if notice.severity != "info"]
    return Overview(
        tr("Critical path, on {measured}").format(measured=heading(data)),
        _verdict(path, kinds_ns),
        [*doubts, Notice("info", remark)],
        pieces.split(kinds_ns),
    )


def _verdict(path: pd.DataFrame, kinds_ns: dict[str, float]) -> str:
    part = tr("{share} {kind}")
    parts = [
        part.format(share=format_share(share), kind=pieces.KINDS[kind][1])
        for kind, share in pieces.shares(kinds_ns).items()
    ]
    message = tr("The critical path of step {step} takes {time}: {parts}.")
    time = format_ns(path.duration_ns.sum())
    return message.format(step=path.attrs.get("step"), time=time, parts=COMMA.join(parts))


def inferred_share(path: pd.DataFrame) -> float:
    """The share of the path's time that an inferred dependency follows."""
    total_ns = path.duration_ns.sum()
    return float(path.duration_ns[path.inferred].sum() / total_ns) if total_ns else 0.0


def _inferred(path: pd.DataFrame) -> str:
    if not (count := int(path.inferred.sum())):
        return ""
    message = tr(
        "The path leaves {count:,} of its {pieces:,} pieces, with {share} of its time, by a "
        "dependency that was inferred from times and not recorded."
    )
    return message.format(count=count, pieces=len(path), share=format_share(inferred_share(path)))


def path_tables(
    data: ProfileData, path: pd.DataFrame, most: int, by: str | None = None
) -> list[TextTable]:
    """By default by operator and by line, or by name where the capture has no operators."""
    groupings = [by or ("op" if path.op.notna().any() else "name")]
    if not by and path.line.notna().any():
        groupings.append("line")
    return [_table(one, path_totals(data, path, one, None), most) for one in groupings]


def _table(by: str, totals: pd.DataFrame, most: int) -> TextTable:
    rows = [
        [row_name(by, row), format_us(row["total_us"]), format_share(row["share"])]
        for row in totals[: most + MOST_FOLDED].to_dict("records")
    ]
    rest = [format_us(totals.total_us[most:].sum()), format_share(totals.share[most:].sum())]
    table = TextTable([_TITLES[by], tr("On the path"), tr("Share")], rows)
    return table.folded(most, len(totals), rest)
