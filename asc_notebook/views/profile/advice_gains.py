"""What the replayed step gains from findings: their order in displays, and the words for it."""

from typing import Any, TypedDict

import pandas as pd

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_share, format_us
from asc_notebook.tables.findings import (
    MINOR_SHARE,
    OTHER_COMMUNICATION,
    OTHER_HOST,
    PACED,
    ReplayFacts,
)

# A gain is next to nothing if it is under both this share of the step and this of its own saving.
_TRIFLE_OF_STEP, _TRIFLE_OF_SAVING = 0.001, 0.1
# Rounding and launch latencies lift a gain above its saving by less than this.
_NOTABLY_MORE = 1.05
_NO_GAIN = {
    "communication": tr("the step gains nothing while it waits for a collective"),
    "host": tr("the step gains nothing while it waits for the host"),
    "kernel": tr("the step gains nothing while it waits for other kernels"),
    OTHER_COMMUNICATION: tr("the step gains nothing while it waits for other communication"),
    OTHER_HOST: tr("the step gains nothing while it waits for other host work"),
    PACED: tr("the step gains nothing while it waits for its input"),
}


class GainNotes(TypedDict, total=False):
    """The fields of an Overview that speak of the gains."""

    gain_note: str
    gain_assumptions: str


def _facts(advice: pd.DataFrame, kind: object) -> ReplayFacts:
    facts: ReplayFacts = advice.attrs.get("replays", {}).get(kind if pd.notna(kind) else "", {})
    return facts


def with_display_columns(advice: pd.DataFrame) -> pd.DataFrame:
    """Put the rows in order of gain, and add `gain_us`, `gain_share`, `waits_for` and `is_minor`.

    A finding without a gain stands where its saving puts it, and so do those that gain alike.
    """
    known = advice.reindex(columns=["kind", "title", "saving_us", "step_saving_us"])
    facts = [_facts(advice, kind) for kind in known.kind]
    saving_us, gain_us = (known[name].astype("float64") for name in ("saving_us", "step_saving_us"))
    count, step_us = (
        pd.Series([one.get(key) for one in facts], advice.index, "float64")
        for key in ("step_count", "step_us")
    )
    step_us = step_us.fillna(saving_us / advice.share)
    is_trifle = (gain_us < _TRIFLE_OF_STEP * step_us) & (gain_us < _TRIFLE_OF_SAVING * saving_us)
    gain_us = gain_us.mask(is_trifle, 0)
    rows = advice.assign(
        gain_us=gain_us,
        gain_share=gain_us / step_us,
        waits_for=[
            one.get("waits_for", {}).get(title)
            for one, title in zip(facts, known.title, strict=True)
        ],
        # A large saving that another bound covers is next in line, so it is not folded away.
        is_minor=(advice.share < MINOR_SHARE) & ~(gain_us >= MINOR_SHARE * step_us),
    )
    if gain_us.isna().all():
        return rows
    totals = (gain_us.fillna(saving_us) * count.fillna(1)).round(3)
    return rows.iloc[(-totals).to_numpy().argsort(kind="stable")]


def gain_label(row: Any, per: str) -> str:
    """Give both figures of a row of `with_display_columns`, whose gain is known."""
    cost = tr("costs up to {time} per {step}, {share}")
    gain = tr("the step gains at best {time}, {share}")
    gain = gain.format(time=format_us(row.gain_us), share=format_share(row.gain_share))
    if row.gain_us == 0:
        gain = _NO_GAIN.get(row.waits_for, tr("the step gains nothing"))
    elif row.gain_us > row.saving_us * _NOTABLY_MORE:
        cost = tr("costs {time} per {step} itself, and the fix cuts other time too")
    elif row.gain_us > row.saving_us and format_us(row.gain_us) != format_us(row.saving_us):
        cost = tr("costs about {time} per {step}, {share}")
    cost = cost.format(time=format_us(row.saving_us), step=per, share=format_share(row.share))
    return f"{row.rule} · {gain} · {cost}"


def gain_notes(advice: pd.DataFrame) -> GainNotes:
    if "step_saving_us" not in advice or advice.empty:
        return {}
    kinds = advice.reindex(columns=["kind"]).kind
    is_known = advice.step_saving_us.notna()
    replayed = [_facts(advice, kind) for kind in kinds[is_known].unique()]
    obstacles = (_facts(advice, kind).get("obstacle") for kind in kinds[~is_known].unique())
    said = [*(one for facts in replayed for one in facts.get("assumptions", [])), *obstacles]
    note = ""
    if errors := [abs(facts["error"]) for facts in replayed if "error" in facts]:
        note = tr("Gains are best cases from a replay, which is {error} off on the unchanged step.")
        remarks = dict.fromkeys(one for facts in replayed for one in facts.get("remarks", []))
        note = prose(note.format(error=format_share(max(errors))), *remarks)
        if (advice.share[~is_known] >= MINOR_SHARE).any():
            said.append(tr("A finding with only one figure could not be replayed."))
    elif any(said) and not replayed:
        note = tr("The step was not replayed, so it may gain less than these savings.")
    return {"gain_note": note, "gain_assumptions": prose(*dict.fromkeys(said))}
