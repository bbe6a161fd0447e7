"""A cluster's words and figures, the same in every medium."""

import pandas as pd

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.analysis.profile.verdict import OUTSIDE
from asc_notebook.common.messages import tr
from asc_notebook.common.units import UNKNOWN, counted, format_bytes, format_ns, format_us
from asc_notebook.tables.cluster import ClusterData, rank_ranges
from asc_notebook.tables.findings import MINOR_SHARE
from asc_notebook.views.core.overview import Notice, TextTable

PARTS = {
    "compute_us": "Compute",
    "exposed_communication_us": "Exposed communication",
    "idle_us": "Idle",
    "waiting_us": "Waiting",
    "transfer_us": "Transfer",
}
_ROWS, _MOST_RANKS = 5, 32
# The time of smaller transfers is latency, and says nothing of the link's bandwidth.
_LEAST_LINK_BYTES = 10**6


def heading(data: ClusterData) -> str:
    parts = [data.device_label, counted(len(data.ranks), "rank", "ranks")]
    parts.append(counted(data.steps.step.nunique(), "step", "steps"))
    layout = " × ".join(f"{name} {size}" for name, size in data.parallel_sizes.items() if size > 1)
    return " · ".join(filter(None, [*parts, layout]))


def verdict(data: ClusterData, advice: pd.DataFrame) -> str:
    if (advice.share >= MINOR_SHARE).any():
        left_out = (
            tr(", leaving aside {rank_ranges}").format(rank_ranges=rank_ranges(data.doubted))
            if data.doubted
            else ""
        )
        return f"{advice.title.iloc[0]}{left_out}."
    if data.doubted:
        return tr("No verdict: the times of {rank_ranges} are in doubt.").format(
            rank_ranges=rank_ranges(data.doubted)
        )
    if "slow-rank" in advice.attrs["unchecked"]:
        return tr("There are no two ranks to compare.")
    return tr("No loaded rank holds the others up.")


def notices(data: ClusterData) -> list[Notice]:
    """A warning that many ranks share is shown once."""
    shown = []
    groups = data.problems.groupby(["severity", "message"], sort=False)
    for (severity, message), rows in groups:
        ranks = sorted(set(rows["rank"].dropna()))
        file = rows.file.iloc[0]
        where = [rank_ranges(ranks).capitalize()] if ranks else []
        where += [file] if rows.file.nunique() == 1 and file not in message else []
        names_itself = message.startswith(("Rank ", "Missing"))
        text = message if names_itself or not where else f"{', '.join(where)}: {message}"
        shown.append(Notice(severity, text))
    return shown


def ranks_table(data: ClusterData) -> TextTable:
    means = rank_means(data)
    note = ""
    if len(means) > _MOST_RANKS:
        note = tr(
            "The {most_ranks} of {count:,} ranks that communicate least, and so are waited for."
        ).format(most_ranks=_MOST_RANKS, count=len(means))
        means = means.sort_values("exposed_communication_us").iloc[:_MOST_RANKS].sort_index()
    titles = {"step_us": "Step", **PARTS}
    # Without it, the parts would not add up to the step.
    means = means.assign(host_us=(means.step_us - means.device_span_us).clip(lower=0))
    if (means.host_us > MINOR_SHARE * means.step_us).any():
        titles = {"step_us": "Step", "host_us": OUTSIDE, **PARTS}
    rows = [
        [
            str(rank),
            UNKNOWN if pd.isna(row.stage) else str(int(row.stage)),
            *map(format_us, row[list(titles)]),
        ]
        for rank, row in means.astype("float64").iterrows()
    ]
    return TextTable(["Rank", "Stage", *titles.values()], rows, note, "Mean step")


def collectives_table(data: ClusterData) -> TextTable:
    calls = data.collectives
    worst = calls.sort_values("duration_ns", ascending=False).drop_duplicates("collective")
    rows = [
        [
            row.name,
            UNKNOWN if pd.isna(row.step) else str(row.step),
            str(row.rank),
            *map(format_ns, (row.duration_ns, row.waiting_ns, row.transfer_ns)),
            str(row.last_rank) if row.complete and pd.notna(row.last_rank) else UNKNOWN,
        ]
        for row in worst.iloc[:_ROWS].itertuples()
    ]
    columns = [
        "Collective",
        "Step",
        "On rank",
        "Elapsed",
        "Waiting",
        "Transfer",
        tr("Last to arrive"),
    ]
    note = "" if rows else tr("No collectives were recorded.")
    return TextTable(columns, rows, note, "Longest collectives")


def links_table(data: ClusterData) -> TextTable:
    links = data.links[data.links.transit_bytes >= _LEAST_LINK_BYTES].dropna(subset="gb_per_s")
    typical = links.gb_per_s.groupby(links.transport).median()
    links = links.assign(relative=links.gb_per_s / links.transport.map(typical).astype("float64"))
    rows = [
        [
            f"{row.rank} → {'?' if pd.isna(row.peer) else row.peer}",
            row.transport,
            format_bytes(row.transit_bytes),
            f"{row.gb_per_s:.1f} GB/s",
        ]
        for row in links.nsmallest(_ROWS, "relative").itertuples()
    ]
    medians = ", ".join(f"{name} {rate:.1f} GB/s" for name, rate in typical.items())
    note = tr("Median of {links}: {medians}.").format(
        links=counted(len(links), "link", "links"), medians=medians
    )
    if links.empty:
        note = tr("No link is known to have carried 1 MB.")
        if data.links.empty:
            note = tr("Link bandwidth is recorded on NPUs, with profiler_level=Level1.")
    return TextTable(["Link", "Transport", "Carried", "Bandwidth"], rows, note, "Slowest links")
