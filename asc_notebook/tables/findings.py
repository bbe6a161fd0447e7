"""Advice: what a rule reports, and the table that ranks it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, TypeVar

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.tables.replay import Edit
from asc_notebook.tables.schema import INTEGER, OPTIONAL, REAL, TEXT, Column, Table

_COMMON = (
    Column("rule", TEXT, "Id of the rule, such as `data-loader`"),
    Column("title", TEXT, "What is wrong"),
    Column("saving_us", REAL, "The most that fixing it can save of its own time, per step"),
    Column("evidence", TEXT, "The figures, operators and lines behind it"),
    Column("fix", TEXT, "What to change"),
    Column("share", REAL, "The saving as a share of the step"),
    Column("operators", object, "Names of the operators or kernels concerned, costliest first"),
)
_LINES = Column("lines", object, "Lines concerned, as `file:line`, costliest first")
_GAIN = Column("step_saving_us", REAL, "What the replayed step gains at best if it alone is fixed")
FINDINGS = Table(
    "advice",
    "a finding",
    *_COMMON,
    _LINES,
    Column("start_ns", OPTIONAL, "Start of the worst instance, since `origin_ns`"),
    Column("end_ns", OPTIONAL, "Its end"),
    Column("kind", TEXT, "The kind of step that it is about, as in `steps`"),
    _GAIN,
)
CLUSTER_FINDINGS = Table(
    "advice",
    "a finding",
    *_COMMON,
    Column("ranks", object, "The ranks concerned"),
    _LINES,
    _GAIN,
)
MEMORY_FINDINGS = Table(
    "advice",
    "a finding",
    Column("rule", TEXT, "Id of the rule, such as `checkpointing`"),
    Column("title", TEXT, "What is wrong"),
    Column("saving_bytes", INTEGER, "What the peak would lose by this change alone"),
    Column("share", REAL, "The saving as a share of the peak"),
    Column("evidence", TEXT, "The figures and lines behind it"),
    Column("fix", TEXT, "What to change"),
    _LINES,
)
# Findings that can save less than this share of a step are folded away in displays.
MINOR_SHARE = 0.01
RULE_FAILED = tr("A fault in asc_notebook stopped this rule.")
Subject = TypeVar("Subject")
Found = TypeVar("Found")


@dataclass(frozen=True)
class Finding:
    """One piece of advice. The columns above say what most of its fields hold."""

    title: str
    # The saving is that of all measured steps together.
    saving_ns: float
    evidence: str
    fix: str
    operators: Sequence[str] = ()
    lines: Sequence[str] = ()
    start_ns: int | None = None
    end_ns: int | None = None
    ranks: Sequence[int] = ()
    # A sentence for the verdict, in case this finding explains most of the idle time.
    cause: str = ""
    # What its fix would change at best, or None if the rule cannot say.
    edit: Edit | None = None
    # What the replay gains from that change in all measured steps together, or None if unknown.
    step_saving_ns: float | None = None


# In `waits_for`: the gain is unknown, since other ranks may wait for the work of the finding.
AWAITED = "awaited"
# There too: what makes the step's input holds the gain back, or the capture cannot tell if it does.
PACED, UNKNOWN_PACE = "paced", "unknown pace"
# And there: work of the finding's own kind, which its fix leaves as it is, hides the saving.
OTHER_HOST, OTHER_COMMUNICATION = "other host", "other communication"


class ReplayFacts(TypedDict, total=False):
    """What displays say of the gains. `attrs["replays"]` has one for each `kind`, and "" for NA."""

    step_count: int
    step_us: float
    # The unchanged replay less the recorded step, as a share of that step.
    error: float
    # Sentences on how to read the gains, and on what the replay assumed.
    remarks: list[str]
    assumptions: list[str]
    # Why there is no replay.
    obstacle: str
    # For each finding's title, the kind of piece on the critical path that may hide its saving.
    waits_for: dict[str, str]


class UncheckedError(Exception):
    """A rule lacks its data. The message says how to get it."""


# A rule's findings, or the reason why it could not be checked.
Outcome = list[Finding] | str


def outcome_of(check: Callable[[Subject], Iterable[Found]], subject: Subject) -> list[Found] | str:
    try:
        return list(check(subject))
    except UncheckedError as reason:
        return str(reason)
    except Exception as error:
        # Advice is on every card, and one rule's fault must not cost the whole result.
        return f"{RULE_FAILED} ({type(error).__name__}: {str(error)[:200]})"


def ranked(
    table: Table, outcomes: Mapping[str, Outcome], step_count: int, step_ns: float
) -> pd.DataFrame:
    """Return a row per finding, largest saving first, and the unchecked rules in `attrs`.

    `step_ns` is the longer of a step's host and device spans, which no saving exceeds.
    """
    rows, unchecked = [], {}
    for rule, outcome in outcomes.items():
        if isinstance(outcome, str):
            unchecked[rule] = outcome
        else:
            rows += [_row(rule, finding, step_count, step_ns) for finding in outcome]
    frame = table.conform(pd.DataFrame(rows, columns=table.column_names, dtype=object))
    frame = frame.sort_values("saving_us", ascending=False, kind="stable", ignore_index=True)
    frame.attrs["unchecked"] = unchecked
    return frame


def _row(rule: str, finding: Finding, step_count: int, step_ns: float) -> dict[str, object]:
    saving_ns = min(finding.saving_ns / step_count, step_ns)
    lists = {name: list(getattr(finding, name)) for name in ("operators", "lines", "ranks")}
    share = saving_ns / step_ns if step_ns > 0 else 0
    figures = {"saving_us": saving_ns / 1000, "share": share, "step_saving_us": float("nan")}
    if finding.step_saving_ns is not None and not math.isnan(finding.step_saving_ns):
        figures["step_saving_us"] = min(max(finding.step_saving_ns / step_count, 0), step_ns) / 1000
    return vars(finding) | lists | figures | {"rule": rule}
