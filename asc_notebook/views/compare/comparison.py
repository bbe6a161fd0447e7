"""A comparison's heading and sentences, the same in every medium."""

from functools import reduce

import msgspec
import pandas as pd

from asc_notebook.analysis.compare.breakdown import OUTSIDE
from asc_notebook.analysis.compare.changes import REMAINDER
from asc_notebook.analysis.compare.comparison import ComparisonData
from asc_notebook.analysis.compare.jobs import LAYOUT, RANK_COUNT
from asc_notebook.analysis.compare.kernel.moved import moved_kernel
from asc_notebook.analysis.compare.significance import CONFIDENCE, Estimate, Judgement
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import counted, format_us
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.compare import jobs
from asc_notebook.views.compare.signs import signed, signed_us
from asc_notebook.views.core.row_words import shown_name

# A row with a larger share than this is plainly more than the whole change.
_WHOLE = 1.1
VERDICTS = {
    "slower": tr("Slower"),
    "faster": tr("Faster"),
    "same": tr("Same"),
    "inconclusive": tr("Inconclusive"),
}
_SUBJECTS = {
    "kinds": tr("kinds of step"),
    "tokens": tr("tokens"),
    "phases": tr("phases"),
    "settings": tr("settings"),
    "shapes": tr("shapes"),
    "call counts": tr("call counts"),
    RANK_COUNT: tr("numbers of ranks"),
    LAYOUT: tr("parallel layouts"),
}
_DOUBTS = {
    "one step": tr("With one step on a side, the noise is unknown; record more steps."),
    "noise": tr("That is too close to the noise to tell; record more steps."),
    "stalls": tr(
        "The quickest calls and steps barely moved, so look for stalls or other work on the "
        "machine."
    ),
}


def heading(data: ComparisonData) -> str:
    def side(digests: list[Digest]) -> str:
        label = device_label(msgspec.structs.asdict(digests[0].info))
        steps = counted(sum(len(digest.step_us) for digest in digests), "step", "steps")
        return COMMA.join(filter(None, [label, jobs.rank_count(digests[0]), steps]))

    sides = tr("Baseline: {baseline} · Current: {current}")
    before, after = [one.baseline for one in data.kinds], [one.current for one in data.kinds]
    sides = sides.format(baseline=side(before), current=side(after))
    return f"{' → '.join(_labels(data))} · {sides}" if any(data.names) else sides


def _labels(data: ComparisonData) -> list[str]:
    return [clipped(label, 120) for label in data.labels]


def sentence(data: ComparisonData) -> str:
    judgement = data.judgement
    if doubts := data.doubts("time"):
        return prose(tr("Inconclusive: the steps cannot be compared."), doubts[0])
    step = data.figures().loc["step_us"]
    before, after = format_us(step.baseline), format_us(step.current)
    others = [_of_other_kind(one) for one in data.kinds[1:]]
    coverage = jobs.coverage(data)
    if data.work_differences:
        return prose(_other_work(data, before, after), jobs.culprits(data), *others, coverage)
    change = signed(judgement.change)
    # Where the verdict rests on something else, the mean's interval would seem to contradict it.
    is_of_mean = judgement.basis == "mean" and not is_same_by_identity(judgement, data.min_effect)
    if pd.notna(judgement.p_value) and is_of_mean:
        change = with_interval(judgement)
    opening = tr("{verdict}: a step went from {before} to {after}, {change}.")
    if data.judged:
        opening = tr("{verdict}: a {kind} step went from {before} to {after}, {change}.")
    figures = {"kind": data.kind, "before": before, "after": after, "change": change}
    opening = opening.format(verdict=VERDICTS[judgement.verdict], **figures)
    if (leader := jobs.communication_leader(data)) is None:
        leader = _leader(data)
    return prose(
        opening, _caveat(data), jobs.culprits(data), leader, *others, _moved(data), coverage
    )


def _moved(data: ComparisonData) -> str:
    """The sentences on compute that clearly moved while the step did not."""
    moved = ((one, found) for one in data.kinds if (found := moved_kernel(one)))
    if not (first := next(moved, None)):
        return ""
    one, found = first
    compute = tr("Compute moved by {change} although the step does not show it.")
    if data.judged:
        compute = tr("Compute moved by {change} although the {kind} step does not show it.")
    compute = compute.format(change=signed(one.figures().change["compute_us"]), kind=one.kind)
    name = clipped(found.name, 80)
    if not found.is_per_call:
        calls = tr("The calls of {name} went from {before:,.0f} to {after:,.0f} a step.")
        return prose(compute, calls.format(name=name, before=found.baseline, after=found.current))
    call = tr("A call of {name} went from {before} to {after}.").format(
        name=name, before=format_us(found.baseline), after=format_us(found.current)
    )
    if found.glob:
        hint = tr("Judge it by its own calls with kernel={glob!r} (--kernel).")
        hint = hint.format(glob=found.glob)
    elif data.current.ranks:
        hint = tr("To judge it by its own calls, give one rank of each and kernel= (--kernel).")
    else:
        hint = tr("To judge it by its own calls, give both captures and kernel= (--kernel).")
    return prose(compute, call, hint)


def _of_other_kind(data: ComparisonData) -> str:
    step, judgement = data.figures().loc["step_us"], data.judgement
    message = tr("Judged apart, a {kind} step went from {before} to {after}, {change}: {verdict}.")
    return message.format(
        kind=data.kind,
        before=format_us(step.baseline),
        after=format_us(step.current),
        change=signed(judgement.change),
        verdict=tr("different work")
        if data.work_differences
        else VERDICTS[judgement.verdict].lower(),
    )


def _other_work(data: ComparisonData, before: str, after: str) -> str:
    if data.judgement.verdict == "slower":
        opening = tr(
            "Slower, with different work: the {subjects} differ, so this is no slowdown of the "
            "same work."
        )
    elif data.judgement.change < 0:
        opening = tr(
            "Different work: the {subjects} differ, so this is no speed-up of the same work."
        )
    else:
        opening = tr(
            "Different work: the {subjects} differ, so this is no slowdown of the same work."
        )
    nouns = [_SUBJECTS[difference.subject] for difference in data.work_differences]
    subjects = reduce(lambda a, b: tr("{first} and {second}").format(first=a, second=b), nouns)
    first, second = _labels(data)
    times = tr("A step takes {before} in {first} and {after} in {second} ({change}).")
    if data.judged:
        times = tr("A {kind} step takes {before} in {first} and {after} in {second} ({change}).")
    figures = {"before": before, "after": after, "change": signed(data.judgement.change)}
    times = times.format(kind=data.kind, first=first, second=second, **figures)
    has_shapes = differs_within_kind(data) and not data.changes("shape").empty
    hint = tr('See top(by="shape").') if has_shapes else None
    return prose(opening.format(subjects=subjects), times, hint)


def differs_within_kind(data: ComparisonData) -> bool:
    subjects = {difference.subject for difference in data.work_differences}
    return bool(subjects - {"kinds", RANK_COUNT, LAYOUT})


def is_same_by_identity(judgement: Judgement, min_effect: float) -> bool:
    """Whether `same` rests on the sides' identical times, as their interval is too wide for it."""
    return judgement.verdict == "same" and not judgement.change and judgement.high > min_effect


def why_same(judgement: Judgement, min_effect: float) -> str:
    if is_same_by_identity(judgement, min_effect):
        return tr("Both sides have identical times, as when a recording is compared with itself.")
    return tr("A change counts from {percent:g}%.").format(percent=min_effect * 100)


def with_interval(estimate: Estimate | Judgement) -> str:
    change, low, high = map(signed, (estimate.change, estimate.low, estimate.high))
    odds = "p < 0.001" if estimate.p_value < 0.001 else f"p = {estimate.p_value:.3f}"
    figure = tr("{change} ({confidence:.0%} interval {low} to {high}, {odds})")
    return figure.format(change=change, confidence=CONFIDENCE, low=low, high=high, odds=odds)


def _leader(data: ComparisonData) -> str:
    """The sentence on the row with the largest share, if the change is worth explaining."""
    table = data.changes(data.shown_grouping)
    row = next(table[table["name"] != REMAINDER].itertuples(), None)
    if row is None or not row.share > 0 or abs(data.judgement.change) < data.min_effect:
        return ""
    if row.share > _WHOLE:
        message = tr("The largest part is {name}, {change}, which others partly offset.")
    else:
        message = tr("The largest part is {name}, {change}.")
    leader = message.format(name=clipped(shown_name(row.name), 80), change=signed_us(row.change_us))
    return prose(leader, jobs.python_line(data) if row.name == OUTSIDE else None)


def _caveat(data: ComparisonData) -> str:
    """The sentence on what the verdict rests on, or on why there is none."""
    judgement = data.judgement
    if judgement.verdict == "same":
        return why_same(judgement, data.min_effect)
    if judgement.doubt == "machine" and data.undisturbed:
        return tr(
            "Even trivial operators moved by {change}, so the machine's speed may have changed; "
            "record both sides again."
        ).format(change=signed(data.undisturbed.of_controls or 0))
    if judgement.doubt is None and (typical := judgement.typical):
        return tr(
            "Outliers make that mean uncertain, so the verdict rests on the steps without the "
            "slowest and quickest: {change}."
        ).format(change=with_interval(typical))
    if judgement.doubt is None and judgement.quickest_change is not None:
        return tr(
            "One side was disturbed, which makes that mean uncertain, so the verdict rests on each "
            "call at its quickest: {change}."
        ).format(change=signed(judgement.quickest_change))
    return _DOUBTS.get(judgement.doubt or "", "")
