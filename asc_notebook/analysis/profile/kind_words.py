"""The steps of a language model in words, kind by kind."""

import pandas as pd

from asc_notebook.analysis.profile.step_kinds import steps_by_kind
from asc_notebook.common.messages import tr, tr_in
from asc_notebook.common.units import counted, format_ns
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.structure import DECODE, MIXED, PREFILL, TRAIN, UNKNOWN_KIND

# The order in which the kinds are listed, with each one's name before a word such as `step`.
ADJECTIVES = {
    TRAIN: tr_in("kind of step", "training"),
    PREFILL: tr_in("kind of step", "prefill"),
    MIXED: tr_in("kind of step", "mixed"),
    DECODE: tr_in("kind of step", "decode"),
    UNKNOWN_KIND: tr_in("kind of step", "other"),
}


def names_kinds(data: ProfileData) -> bool:
    """Whether a figure has to say which kind of step it is of."""
    kinds = steps_by_kind(data)
    return len(kinds) > 1 or not {TRAIN, UNKNOWN_KIND} & kinds.keys()


def kinds_line(data: ProfileData) -> str:
    """`1 prefill of 201 tokens in 1.89 s · 11 decodes, median 264 ms, slowest 281 ms.`"""
    if not names_kinds(data):
        return ""
    kinds = steps_by_kind(data)
    parts = (_described(kind, kinds[kind]) for kind in ADJECTIVES if kind in kinds)
    return tr("{steps}.").format(steps=" · ".join(parts))


def _described(kind: str, steps: pd.DataFrame) -> str:
    what, time_ns = _counted(kind, len(steps)), steps.duration_ns.astype("float64")
    least, most = steps.tokens.min(), steps.tokens.max()
    # A decode of one token is what the word means.
    if steps.tokens.notna().all() and not (kind == DECODE and most == 1):
        tokens = counted(int(most), "token", "tokens")
        message = (
            tr("{steps} of {tokens}") if least == most else tr("{steps} of {least:,} to {tokens}")
        )
        what = message.format(steps=what, least=int(least), tokens=tokens)
    if len(steps) == 1:
        return tr("{steps} in {time}").format(steps=what, time=format_ns(time_ns.iloc[0]))
    return tr("{steps}, median {median}, slowest {slowest}").format(
        steps=what, median=format_ns(time_ns.median()), slowest=format_ns(time_ns.max())
    )


def _counted(kind: str, count: int) -> str:
    return {
        TRAIN: counted(count, "training step", "training steps"),
        PREFILL: counted(count, "prefill", "prefills"),
        MIXED: counted(count, "mixed step", "mixed steps"),
        DECODE: counted(count, "decode", "decodes"),
        UNKNOWN_KIND: counted(count, "other step", "other steps"),
    }[kind]
