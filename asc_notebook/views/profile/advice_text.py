"""Advice in words, the same in every medium."""

import textwrap
from collections import defaultdict

import pandas as pd

from asc_notebook.analysis.rules import RULES
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_share, format_us
from asc_notebook.tables.findings import MINOR_SHARE
from asc_notebook.views.core.overview import ShownFinding, TextTable
from asc_notebook.views.core.plain_text import printable

_WIDTH = 100


def findings(advice: pd.DataFrame, fold: bool = True) -> list[ShownFinding]:
    """Those worth showing."""
    rows = advice[advice.share >= MINOR_SHARE] if fold else advice
    times = rows.reindex(columns=["start_ns", "end_ns"]).itertuples(index=False)
    return [
        ShownFinding(
            row.title,
            tr("{rule} · up to {saving} per step, {share}").format(
                rule=row.rule, saving=format_us(row.saving_us), share=format_share(row.share)
            ),
            row.evidence,
            row.fix,
            *(None if pd.isna(time) else int(time) for time in span),
        )
        for row, span in zip(rows.itertuples(), times, strict=True)
    ]


def verdict(advice: pd.DataFrame) -> str:
    if (advice.share >= MINOR_SHARE).any():
        return ""
    if advice.attrs.get("unchecked", {}).keys() >= RULES.keys():
        return tr("There is no advice, since no rule could be checked.")
    return tr(
        "No rule that could be checked finds a saving of {minor_share:.0%} of the step or more."
    ).format(minor_share=MINOR_SHARE)


def folded_note(advice: pd.DataFrame, way_to_all: str) -> str:
    minor = advice[advice.share < MINOR_SHARE]
    if minor.empty:
        return ""
    named = (
        f"{row.rule} ({row.operators[0].partition(' [')[0][:40]})"
        if len(row.operators)
        else row.rule
        for row in minor.itertuples()
    )
    return tr("{findings} under {minor_share:.0%} of the step: {named}. {way_to_all}.").format(
        findings=counted(len(minor), "finding", "findings"),
        minor_share=MINOR_SHARE,
        named=", ".join(named),
        way_to_all=way_to_all,
    )


def unchecked_table(advice: pd.DataFrame) -> TextTable:
    by_reason = defaultdict(list)
    for rule, reason in advice.attrs.get("unchecked", {}).items():
        by_reason[reason].append(rule)
    rows = [[", ".join(rules), reason] for reason, rules in by_reason.items()]
    return TextTable(["Not checked", "Why"], rows)


def unchecked_notes(advice: pd.DataFrame) -> list[str]:
    return [
        tr("Not checked: {rules}: {reason}").format(rules=rules, reason=reason)
        for rules, reason in unchecked_table(advice).rows
    ]


def advice_text(advice: pd.DataFrame, way_to_all: str | None) -> str:
    """Small findings are folded away, unless there is no other way to see them."""
    blocks = [verdict(advice)]
    for number, finding in enumerate(findings(advice, fold=bool(way_to_all)), start=1):
        lines = (finding.saving, finding.evidence, f"Fix: {finding.fix}")
        title = printable(f"{number}. {finding.title}")
        blocks.append("\n".join([title, *(_wrapped(line, "   ") for line in lines)]))
    notes = [folded_note(advice, way_to_all) if way_to_all else "", *unchecked_notes(advice)]
    blocks.append("\n".join(_wrapped(note) for note in notes if note))
    return "\n\n".join(filter(None, blocks))


def _wrapped(text: str, indent: str = "") -> str:
    """Names and options stay in one piece, so that they can be copied and searched for."""
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent or "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
