"""The cause of a wait: what the late rank spent more time on than those that waited for it."""

import pandas as pd

from asc_notebook.analysis.rules.evidence import short
from asc_notebook.common.messages import tr
from asc_notebook.tables.cluster import LateCause
from asc_notebook.tables.source_text import without_folder

# A cause is named only if it explains this share of the delay, and a line this share of its cause.
_LEAST_EXPLAINED = 0.5
# What a rank was doing, as a noun phrase: without a line, and with one.
_WORDS = {
    LateCause.KERNELS: (tr("kernels"), tr("kernels of {place}")),
    LateCause.EXPERTS: (tr("its experts"), tr("its experts at {place}")),
    LateCause.COLLECTIVE: (tr("another collective"),) * 2,
    LateCause.COLLECTION: (tr("garbage collection"),) * 2,
    LateCause.COMPILATION: (tr("compilation"), tr("compilation at {place}")),
    LateCause.LOADER: (tr("the data loader"), tr("the data loader at {place}")),
    LateCause.PYTHON: (tr("Python"), tr("Python at {place}")),
    LateCause.HOST: (tr("work on the host"), tr("work on the host at or before {place}")),
}


def activity_words(cause: str, line: object = None, name: object = None) -> str:
    """Name an activity, as in `the data loader at train.py:12`. The line and name may be NA."""
    plain, placed = _WORDS[cause]
    place = short(without_folder(line)) if isinstance(line, str) else ""
    if not isinstance(name, str) or not name:
        return placed.format(place=place) if place else plain
    if cause == LateCause.HOST:
        name = tr("{name} on the host").format(name=short(name))
    return tr("{name} at {place}").format(name=short(name), place=place) if place else short(name)


def with_causes(calls: pd.DataFrame, lead_ups: pd.DataFrame) -> pd.DataFrame:
    """Fill in `late_cause` and `late_line`, by comparing the last rank with the first to arrive."""
    seen = calls[calls["rank"].isin(lead_ups["rank"]) & calls.last_rank.notna()]
    late = seen[(seen["rank"] == seen.last_rank).to_numpy(bool)]
    first = seen[(seen.lead_ns > 0).to_numpy(bool) & seen.collective.isin(late.collective)]
    first = first.sort_values("lead_ns", kind="stable").drop_duplicates("collective", keep="last")
    if first.empty:
        return calls
    keys = ["rank", "start_ns"]
    sides = pd.concat([late.assign(sign=1), first.assign(sign=-1)])[[*keys, "collective", "sign"]]
    rows = sides.dropna().astype("int64").merge(lead_ups, on=keys)
    rows = rows.assign(excess_ns=rows.duration_ns * rows.sign)
    causes = _largest(rows, "cause", first.set_index("collective").lead_ns)
    rows = rows[rows.cause == rows.collective.map(causes.cause)]
    lines = _largest(rows, "line", causes.excess_ns)
    return calls.assign(
        late_cause=calls.collective.map(causes.cause).astype(calls.late_cause.dtype),
        late_line=calls.collective.map(lines.line).astype(calls.late_line.dtype),
    )


def _largest(rows: pd.DataFrame, by: str, whole_ns: pd.Series) -> pd.DataFrame:
    """For each collective, the value of `by` with the largest excess, if that explains enough."""
    sums = rows.groupby(["collective", by], as_index=False).excess_ns.sum()
    sums = sums.sort_values("excess_ns", kind="stable").drop_duplicates("collective", keep="last")
    needed_ns = _LEAST_EXPLAINED * sums.collective.map(whole_ns.astype("float64"))
    return sums[sums.excess_ns >= needed_ns].set_index("collective")
