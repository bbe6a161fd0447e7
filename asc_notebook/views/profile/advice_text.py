"""Advice in words, the same in every medium."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.analysis.rules import RULES
from asc_notebook.common.messages import prose, tr, tr_in
from asc_notebook.common.typography import COMMA, bracketed, wrapped
from asc_notebook.common.units import counted, format_bytes, format_share, format_us
from asc_notebook.tables.findings import AWAITED, MINOR_SHARE, UNKNOWN_PACE
from asc_notebook.tables.structure import DECODE, MIXED, PREFILL, TRAIN
from asc_notebook.views.core.overview import ShownFinding
from asc_notebook.views.core.plain_text import without_controls
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.profile.advice_gains import gain_label, gain_notes, with_display_columns

OWN_ADVICE = tr("Each rank has advice of its own, in cluster[rank].advice().")
_WIDTH = 100
_STEPS = {
    TRAIN: tr_in("per", "training step"),
    PREFILL: tr_in("per", "prefill step"),
    DECODE: tr_in("per", "decode step"),
    MIXED: tr_in("per", "mixed step"),
}


class _Whole(NamedTuple):
    """The words for what savings are a part of."""

    name: str
    nothing_found: str
    folded: str


# The keys are the values of the advice's `attrs["per"]`, which is `step` unless it is set.
_WHOLES = {
    "step": _Whole(
        tr_in("per", "step"),
        tr("No rule that could be checked finds a saving of {share:.0%} of the step or more."),
        tr("{findings} under {share:.0%} of the step: {rules}."),
    ),
    "launch": _Whole(
        tr_in("per", "launch"),
        tr("No rule that could be checked finds a saving of {share:.0%} of the kernel or more."),
        tr("{findings} under {share:.0%} of the kernel: {rules}."),
    ),
    "peak": _Whole(
        tr("peak"),
        tr("No rule that could be checked takes {share:.0%} or more off the peak."),
        tr("{findings} under {share:.0%} of the peak: {rules}."),
    ),
}


def _whole(advice: pd.DataFrame) -> _Whole:
    return _WHOLES[advice.attrs.get("per", "step")]


def in_order(advice: pd.DataFrame, fold: bool = True) -> pd.DataFrame:
    """The rows that `findings` words, in its order."""
    rows = with_display_columns(advice)
    return rows[~rows.is_minor] if fold else rows


def findings(advice: pd.DataFrame, fold: bool = True) -> list[ShownFinding]:
    """Word the findings, and with `fold` leave out those that can save little."""
    rows = in_order(advice, fold)
    # A cluster's advice has no times.
    spans = rows.reindex(columns=["start_ns", "end_ns"]).itertuples(index=False)
    shown = []
    for row, span, step in zip(rows.itertuples(), spans, _steps(advice, rows), strict=True):
        saving = _saving(row, step or _whole(advice).name)
        start_ns, end_ns = (None if pd.isna(moment) else int(moment) for moment in span)
        shown.append(ShownFinding(row.title, saving, row.evidence, row.fix, start_ns, end_ns))
    return shown


def _saving(row: Any, per: str) -> str:
    share = format_share(row.share)
    if hasattr(row, "saving_bytes"):
        label = tr("{rule} · about {size} off the peak, {share}")
        return label.format(rule=row.rule, size=format_bytes(row.saving_bytes), share=share)
    if pd.notna(row.gain_us):
        return gain_label(row, per)
    label = tr("{rule} · up to {time} per {step}, {share}")
    if row.waits_for == AWAITED:
        label = tr("{rule} · up to {time} per {step}, {share} · other ranks may wait for this one")
    elif row.waits_for == UNKNOWN_PACE:
        label = tr("{rule} · up to {time} per {step}, {share} · the step's input may set its pace")
    return label.format(rule=row.rule, time=format_us(row.saving_us), step=per, share=share)


def _steps(advice: pd.DataFrame, rows: pd.DataFrame) -> list[str]:
    """The kind of step that each row is about, or nothing if the steps are all of one kind."""
    if not advice.attrs.get("has_several_kinds") or "kind" not in rows:
        return [""] * len(rows)
    return [_STEPS.get(kind, tr_in("per", "other step")) for kind in rows.kind]


def verdict(advice: pd.DataFrame) -> str:
    """Say why no finding is shown, or nothing if one is."""
    if len(in_order(advice)):
        return ""
    if advice.attrs.get("unchecked", {}).keys() >= set(advice.attrs.get("rules", RULES)):
        return tr("There is no advice, since no rule could be checked.")
    if "ranks" in advice:
        return prose(tr("Comparing the ranks finds nothing that holds the job up."), OWN_ADVICE)
    return _whole(advice).nothing_found.format(share=advice.attrs.get("least_share", MINOR_SHARE))


def folded_note(advice: pd.DataFrame, way_to_all: str) -> str:
    """Name the findings that are folded away. `way_to_all` is a sentence on how to see them."""
    rows = with_display_columns(advice)
    minor = rows[rows.is_minor]
    if minor.empty:
        return ""
    named = []
    for row, step in zip(minor.itertuples(), _steps(advice, minor), strict=True):
        operators: list[str] = getattr(row, "operators", [])
        operator = shown_name(operators[0]).partition(" [")[0][:40] if len(operators) else ""
        details = COMMA.join(filter(None, (operator, step)))
        named.append(bracketed(row.rule, details) if details else row.rule)
    count = counted(len(minor), "finding", "findings")
    note = _whole(advice).folded
    return prose(
        note.format(findings=count, share=MINOR_SHARE, rules=COMMA.join(named)), way_to_all
    )


def unchecked_table(advice: pd.DataFrame) -> TextTable:
    by_reason = defaultdict(list)
    for rule, reason in advice.attrs.get("unchecked", {}).items():
        by_reason[reason].append(rule)
    rows = [[", ".join(rules), reason] for reason, rules in by_reason.items()]
    return TextTable([tr("Not checked"), tr("Why")], rows)


def unchecked_notes(advice: pd.DataFrame) -> list[str]:
    note = tr("Not checked: {rules}: {reason}")
    return [note.format(rules=rules, reason=why) for rules, why in unchecked_table(advice).rows]


def advice_text(advice: pd.DataFrame, way_to_all: str | None) -> str:
    """Write advice as plain text. Small findings are folded away if there is a `way_to_all`."""
    blocks, shown = [verdict(advice)], findings(advice, fold=bool(way_to_all))
    for number, finding in enumerate(shown, start=1):
        lines = (finding.saving, finding.evidence, tr("Fix: {fix}").format(fix=finding.fix))
        title = without_controls(f"{number}. {finding.title}")
        # The fixes for memory are whole statements, which a line break would spoil.
        body = (_wrapped(line, "   ", keeps_code="saving_bytes" in advice) for line in lines)
        blocks.append("\n".join([title, *body]))
    notes = [folded_note(advice, way_to_all) if way_to_all else "", *unchecked_notes(advice)]
    notes.insert(0, prose(*map(str, gain_notes(advice).values())) if shown else "")
    blocks.append("\n".join(_wrapped(note) for note in notes if note))
    return "\n\n".join(filter(None, blocks))


def _wrapped(text: str, indent: str = "", keeps_code: bool = False) -> str:
    """Names and options stay in one piece, so that they can be copied and searched for."""
    text = without_controls(text)
    if keeps_code:
        text = re.sub("`.*?`", lambda code: code[0].replace(" ", "\0"), text)
    return "\n".join(wrapped(text, _WIDTH, indent, indent or "  ")).replace("\0", " ")
