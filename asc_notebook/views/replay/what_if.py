"""A prediction in words, the same in every medium."""

import math

from asc_notebook.analysis.profile.kind_words import ADJECTIVES
from asc_notebook.common.messages import clipped_within, prose, tr, tr_in
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.prediction import NO_CHANGE, ChangedWork, Prediction, relative
from asc_notebook.tables.replay import Replayed
from asc_notebook.views.compare.signs import signed
from asc_notebook.views.core.overview import Overview
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.wording import notices_of
from asc_notebook.views.replay import pieces

# What such ranks do is unknown, so their time on a job's path is not shown as communication.
_HELD = "held"
_KINDS = pieces.KINDS | {_HELD: (tr("Ranks not replayed"), tr("ranks that are not replayed"))}


def what_if_report(prediction: Prediction) -> tuple[Overview, list[TextTable]]:
    heading = tr("What if, on {measured}").format(measured=prediction.heading)
    # The verdict gives the obstacle already.
    notices = [n for n in notices_of(prediction.problems) if n.text != prediction.obstacle]
    tables = [_changed_table(prediction)]
    if prediction.before and prediction.after:
        tables.append(_steps_table(prediction, prediction.before, prediction.after))
    return Overview(heading, verdict(prediction), notices), tables


def verdict(prediction: Prediction) -> str:
    if not prediction.after:
        return prose(tr("There is no prediction."), prediction.obstacle)
    step = tr("{kind} step").format(kind=ADJECTIVES[prediction.kind]) if prediction.kind else None
    outcome = _outcome(prediction).format(
        step=step or tr_in("subject", "step"),
        before=format_ns(prediction.unchanged_ns),
        after=format_ns(prediction.step_ns),
        gap=format_ns(abs(prediction.step_ns - prediction.unchanged_ns)),
        change=signed(prediction.change),
    )
    error = tr("The replay's own error on the unchanged step is {error}.")
    return prose(
        outcome,
        prediction.cause,
        _every_rank(prediction),
        error.format(error=signed(prediction.error)),
        _bound(prediction.after),
        *prediction.remarks,
    )


def _outcome(prediction: Prediction) -> str:
    """Where other ranks may wait for this one, the figure is no best case."""
    if abs(prediction.change) < NO_CHANGE:
        plain = tr("At best, the {step} gains nothing: it stays at {before}.")
        awaited = tr(
            "If the other ranks stay as they are, the {step} gains nothing: it stays at {before}."
        )
    elif prediction.change < 0:
        plain = tr("At best, the {step} falls by {gap}, from {before} to {after} ({change}).")
        awaited = tr(
            "If the other ranks stay as they are, the {step} falls by {gap}, from {before} to "
            "{after} ({change})."
        )
    else:
        plain = tr("The {step} rises by {gap}, from {before} to {after} ({change}).")
        awaited = tr(
            "If the other ranks stay as they are, the {step} rises by {gap}, from {before} to "
            "{after} ({change})."
        )
    return awaited if prediction.is_awaited else plain


def _kinds_ns(run: Replayed) -> dict[str, float]:
    communication_ns = run.kinds_ns.get("communication", 0) - run.held_ns
    return run.kinds_ns | {"communication": communication_ns, _HELD: run.held_ns}


def _bound(after: Replayed) -> str | None:
    if not (shares := pieces.shares(_kinds_ns(after))):
        return None
    if [*shares] == [_HELD]:
        message = tr(
            "Ranks that are not replayed hold the step at {time}, and what they spend it on is "
            "unknown."
        )
        return message.format(time=format_ns(after.step_ns))
    kind, (_, name, time_ns) = next(iter(shares)), after.largest
    message = tr("The step is then bound by {kind}, with {share} of its critical path.")
    if len(shares) == 1:
        message = tr("The critical path is then all {kind}.")
    if kind == _HELD:
        name = ""
    largest = tr('Its largest part is "{name}", with {time}.')
    return prose(
        message.format(kind=_KINDS[kind][1], share=format_share(shares[kind])),
        name and largest.format(name=clipped_within(shown_name(name), 80), time=format_ns(time_ns)),
    )


def _every_rank(prediction: Prediction) -> str | None:
    if math.isnan(step_ns := prediction.every_rank_ns):
        return None
    figure = tr("If every rank got the same change, the step would take {time} at best ({change}).")
    reason = tr(
        "Collectives hold the gain back, since they end no earlier for a change on this rank alone."
    )
    if prediction.is_awaited:
        reason = tr(
            "Other ranks may be waiting for this one, so a change on it alone may gain more than "
            "the first figure says."
        )
    change = signed(relative(step_ns, prediction.unchanged_ns))
    return prose(
        figure.format(time=format_ns(step_ns), change=change),
        reason,
        tr("load_cluster(...).what_if(...) replays the ranks together."),
    )


def _changed_table(prediction: Prediction) -> TextTable:
    rows = prediction.changed
    columns = {
        tr("What is changed"): [row.what for row in rows],
        tr("Speed"): map(_speed, rows),
        tr("Calls per step"): [None if math.isnan(r.calls) else _count(r.calls) for r in rows],
        tr("Time per step"): [
            None if math.isnan(r.time_ns) else format_ns(r.time_ns) for r in rows
        ],
    }
    return TextTable.of(columns).without_blank_columns()


def _count(calls: float) -> str:
    return f"{calls:,.0f}" if calls >= 99.95 else f"{calls:.3g}"


def _speed(row: ChangedWork) -> str | None:
    if math.isnan(row.speedup):
        return None
    if math.isinf(row.speedup):
        return tr("removed")
    return tr("{speedup:.4g}× as fast").format(speedup=row.speedup)


def _steps_table(prediction: Prediction, before: Replayed, after: Replayed) -> TextTable:
    columns = {
        tr("Mean step"): [
            tr("As recorded"),
            tr("Replayed unchanged"),
            tr("Replayed with the change"),
        ],
        tr("Time"): map(format_ns, (prediction.recorded_ns, before.step_ns, after.step_ns)),
    }
    note = tr(
        "A prediction is a best case: all other work keeps its recorded time, and the change costs "
        "nothing elsewhere."
    )
    times = {kind: [_kinds_ns(run).get(kind, 0) for run in (before, after)] for kind in _KINDS}
    if len(present := [kind for kind in times if any(times[kind])]) > 1:
        columns |= {_KINDS[kind][0]: ["", *map(format_ns, times[kind])] for kind in present}
        note = prose(tr("The last columns split the critical path."), note)
    return TextTable.of(columns, note)
