"""A cluster's words and figures, the same in every medium."""

import pandas as pd

from asc_notebook.analysis.cluster.communication import communication
from asc_notebook.analysis.cluster.pipeline import stages_of
from asc_notebook.analysis.cluster.summary import rank_summary
from asc_notebook.analysis.cluster.waits import activity_words
from asc_notebook.analysis.profile.time_use import Use
from asc_notebook.common.messages import prose, tr, tr_count, tr_in
from asc_notebook.common.typography import COLON, COMMA
from asc_notebook.common.units import counted, format_bytes, format_ns, format_us
from asc_notebook.tables.cluster import LEAST_LINK_BYTES, ClusterData, as_runs, rank_ranges
from asc_notebook.tables.findings import MINOR_SHARE
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.wording import cells_of, text
from asc_notebook.views.profile.advice_text import OWN_ADVICE, in_order

# The columns of `rank_means` that split a step, with their titles.
PARTS = {
    "compute_us": Use.COMPUTE.label,
    "exposed_communication_us": Use.COMMUNICATION.label,
    "idle_us": Use.IDLE.label,
    "waiting_us": tr("Waiting"),
    "transfer_us": tr("Transfer"),
}
_ROWS, _MOST_RANKS = 5, 32
_DIMENSIONS = {
    "tensor": tr_in("parallelism", "tensor"),
    "pipeline": tr_in("parallelism", "pipeline"),
    "data": tr_in("parallelism", "data"),
    "context": tr_in("parallelism", "context"),
    "expert": tr_in("parallelism", "expert"),
}


def heading(data: ClusterData) -> str:
    parts = [data.device_label, counted(len(data.ranks), "rank", "ranks")]
    parts.append(counted(data.steps.step.nunique(), "step", "steps"))
    sizes = {_DIMENSIONS.get(name, name): size for name, size in data.parallel_sizes.items()}
    layout = " × ".join(f"{name} {size}" for name, size in sizes.items() if size > 1)
    return " · ".join(filter(None, [*parts, layout]))


def verdict(data: ClusterData, advice: pd.DataFrame) -> str:
    doubted = rank_ranges(data.doubted)
    if len(shown := in_order(advice)):
        aside = tr("That leaves aside {ranks}.").format(ranks=doubted) if data.doubted else None
        return prose(tr("{title}.").format(title=shown.title.iloc[0]), aside)
    if data.doubted:
        return tr("No verdict: the times of {ranks} are in doubt.").format(ranks=doubted)
    if "slow-rank" in advice.attrs["unchecked"]:
        return tr("There are no two ranks to compare.")
    return prose(tr("No loaded rank holds the others up."), OWN_ADVICE)


def notices(data: ClusterData) -> list[Notice]:
    """Show each problem once, after the ranks and the file that it concerns."""
    shown = []
    groups = data.problems.groupby(["severity", "message"], sort=False)
    for (severity, message), rows in groups:
        ranks = sorted(set(rows["rank"].dropna()))
        files = rows.file.dropna().unique()
        label = tr_count("Rank {numbers}", "Ranks {numbers}", len(ranks))
        where = [label.format(numbers=as_runs(ranks))] if ranks else []
        where += [files[0]] if len(files) == 1 and files[0] not in message else []
        # The message about a rank that was not loaded names that rank itself.
        is_complete = not where or (ranks and set(ranks) <= set(data.missing))
        shown.append(
            Notice(severity, message if is_complete else f"{', '.join(where)}{COLON}{message}")
        )
    return shown


def ranks_table(data: ClusterData) -> TextTable:
    means = rank_summary(data)
    note = ""
    if len(means) > _MOST_RANKS:
        note = tr("The {shown} of {total:,} ranks that communicate least, and so are waited for.")
        note = note.format(shown=_MOST_RANKS, total=len(means))
        means = means.sort_values("exposed_communication_us").iloc[:_MOST_RANKS].sort_index()
    titles = {"step_us": tr("Step"), "host_us": Use.HOST_ONLY.label, **PARTS}
    # Without the time outside the device's span, the parts would not add up to the step.
    means = means.assign(host_us=(means.step_us - means.device_span_us).clip(lower=0))
    if not (means.host_us > MINOR_SHARE * means.step_us).any():
        del titles["host_us"]
    if "bubble_us" in means:
        titles["bubble_us"] = tr("Pipeline bubble")
    columns = {tr("Rank"): means.index, tr("Stage"): cells_of(means.stage, "{:.0f}")}
    columns |= {title: map(format_us, means[name]) for name, title in titles.items()}
    return TextTable.of(columns, note, tr("Mean step"))


def communication_table(data: ClusterData) -> TextTable:
    """A row per parallelism and stage, or none if no group's is known."""
    rows = communication(data)
    rows = rows if rows.parallelism.notna().any() else rows[:0]
    stage = rows["rank"].map(stages_of(data)).fillna(-1).rename("stage")
    groups = rows.groupby([rows.parallelism.fillna(tr("unknown")), stage])
    named = [as_runs(list(ranks), most=2) for _, ranks in groups["rank"]]
    means = groups.mean(numeric_only=True).assign(ranks=named)
    means = means.sort_values("total_us", ascending=False).droplevel("stage")
    titles = {"total_us": tr("Total"), "exposed_us": tr("Exposed")}
    titles |= {name: PARTS[name] for name in ("waiting_us", "transfer_us")}
    columns = {tr("Group"): means.index, tr("Ranks"): means.ranks}
    columns |= {title: map(format_us, means[name]) for name, title in titles.items()}
    note = tr("Mean per step over those ranks; `communication()` has each rank.")
    table = TextTable.of(columns, note if len(means) else "", tr("Communication by group"))
    return table.folded(_ROWS, len(means))


def collectives_table(data: ClusterData) -> TextTable:
    calls = data.collectives.sort_values("duration_ns", ascending=False)
    calls = calls.drop_duplicates("collective")
    worst = calls.iloc[: _ROWS + MOST_FOLDED]
    columns = {
        tr("Collective"): worst["name"],
        tr("Step"): cells_of(worst.step, "{:.0f}"),
        tr("On rank"): worst["rank"],
        tr("Elapsed"): map(format_ns, worst.duration_ns),
        tr("Waiting"): map(format_ns, worst.waiting_ns),
        tr("Transfer"): map(format_ns, worst.transfer_ns),
        tr("Last to arrive"): cells_of(worst.last_rank.where(worst.complete), "{:.0f}"),
    }
    if worst.parallelism.notna().any():
        columns = {tr("Group"): map(text, worst.parallelism), **columns}
    causes = worst.late_cause.where(worst.complete)
    if causes.notna().any():
        columns[tr("Late because of")] = (
            activity_words(cause, line) if isinstance(cause, str) else ""
            for cause, line in zip(causes, worst.late_line, strict=True)
        )
    note = "" if len(worst) else tr("No collectives were recorded.")
    return TextTable.of(columns, note, tr("Longest collectives")).folded(_ROWS, len(calls))


def links_table(data: ClusterData) -> TextTable:
    """List the links that are slowest against the median of their kind of transport."""
    links = data.links[data.links.transit_bytes >= LEAST_LINK_BYTES].dropna(subset="gb_per_s")
    typical = links.gb_per_s.groupby(links.transport).median()
    links = links.assign(relative=links.gb_per_s / links.transport.map(typical).astype("float64"))
    worst = links.dropna(subset="relative").nsmallest(_ROWS + MOST_FOLDED, "relative")
    columns = {
        tr("Link"): (f"{row.rank} → {text(row.peer) or '?'}" for row in worst.itertuples()),
        tr("Transport"): worst.transport,
        tr("Carried"): map(format_bytes, worst.transit_bytes),
        tr("Bandwidth"): cells_of(worst.gb_per_s, "{:.1f} GB/s"),
    }
    medians = COMMA.join(f"{name} {rate:.1f} GB/s" for name, rate in typical.items())
    count = counted(len(links), "link", "links")
    note = tr("Median of {links}: {medians}.").format(links=count, medians=medians)
    if data.links.empty:
        note = tr("Link bandwidth is recorded on NPUs, with profiler_level=Level1.")
    elif links.empty:
        note = tr("No link is known to have carried 1 MB.")
    return TextTable.of(columns, note, tr("Slowest links")).folded(_ROWS, links.relative.count())
