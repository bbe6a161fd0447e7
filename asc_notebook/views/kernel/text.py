"""A kernel's words and tables, the same in every medium."""

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.kernel.launch import Launch
from asc_notebook.analysis.kernel.lines import total_cycles
from asc_notebook.common.messages import clipped_within, prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import UNKNOWN, counted, format_bytes, format_ns, format_share
from asc_notebook.tables.instructions import MARKS, is_wait
from asc_notebook.tables.kernel import PATHS, PIPES
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.core.plain_text import without_controls
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.wording import cells_of, format_rate, text

_LONGEST_NAME, _INSTRUCTION_ROWS, _PIPES_NAMED = 90, 10, 3
_BUSIEST = {
    "cube": tr("Busiest on cube cores: {pipes}"),
    "vector": tr("Busiest on vector cores: {pipes}"),
}


def heading(launch: Launch) -> str:
    """Say what was measured: `add · vector · Ascend910B2 · 8 blocks · launch 2, one of 3`."""
    info, row, count = launch.data.info, launch.row, len(launch.data.launches)
    which = tr("launch {number}, one of {count:,}") if count > 1 else tr("launch {number}")
    parts = [
        clipped_within(info["kernel"] or tr("Unnamed kernel"), _LONGEST_NAME),
        text(row["type"]),
        info["chip"],
        "" if pd.isna(row.blocks) else counted(int(row.blocks), "block", "blocks"),
        which.format(number=launch.number, count=count) if count > 1 or launch.number else "",
        tr("simulated") if info["simulated"] else "",
    ]
    return without_controls(" · ".join(filter(None, parts)))


def facts(launch: Launch) -> list[str]:
    """The time, and the pipes' shares of their cores' time, which overlap and so make no split."""
    shown = []
    if pd.notna(launch.duration_ns):
        if pd.isna(launch.row.duration_ns):
            fact = tr("The cores take {time}")
        elif pd.isna(launch.row.clock_mhz):
            fact = tr("Takes {time}")
        else:
            fact = tr("Takes {time} at {clock:,.0f} MHz")
        shown.append(fact.format(time=format_ns(launch.duration_ns), clock=launch.row.clock_mhz))
    kinds = launch.schedule.by_kind if launch.schedule.has_pipes else {}
    for kind in kinds:
        fact = _BUSIEST[kind] if len(kinds) > 1 and kind in _BUSIEST else tr("Busiest: {pipes}")
        if pipes := _busiest_pipes(launch, kind):
            shown.append(fact.format(pipes=COMMA.join(pipes)))
    return shown


def _busiest_pipes(launch: Launch, kind: str) -> list[str]:
    """As in the verdict, a cube core's polling is not counted as work."""
    schedule, named = launch.schedule, []
    cores = schedule.by_kind[kind]
    shares = schedule.busy.loc[cores].sum() / schedule.durations[cores].sum()
    for pipe, share in shares[shares > 0].nlargest(_PIPES_NAMED).items():
        is_reduced = min(launch.shares(kind)[pipe], 1) - share > 0.005 and pipe == "scalar"
        words = tr("{pipe} {share} without waits") if is_reduced else "{pipe} {share}"
        named.append(words.format(pipe=PIPES[str(pipe)], share=format_share(share)))
    return named


def memory_table(launch: Launch) -> TextTable | None:
    paths, totals = launch.paths, _gm_totals(launch)
    rows = [
        [
            PATHS[path].label,
            format_bytes(size),
            *(UNKNOWN if pd.isna(rate) else f"{format_rate(rate)} GB/s" for rate in rates),
            format_share(share),
            "",
        ]
        for path, size, *rates, share in paths.itertuples(index=False)
    ]
    rows += [[name, size, "", "", "", hits] for name, size, hits in totals]
    if not rows:
        return None
    columns = [tr("Path"), tr("Bytes"), tr("Rate"), tr("Peak"), tr("Of the peak"), tr("L2 hits")]
    used = pd.DataFrame({path: launch.column(f"{path}_bytes") > 0 for path in PATHS})
    is_sharing = (used.T.groupby([path.pipe for path in PATHS.values()]).sum() > 1).any(axis=None)
    sharing = tr("Paths that share a pipe count its whole time, so they may read low.")
    note = prose(
        tr("Bytes are those of all cores, L2 hits included."),
        tr("Rates and peaks are one core's, while the path's pipe is busy.") if len(paths) else "",
        sharing if is_sharing else "",
        tr("A rate can exceed the peak that the profiler assumes.")
        if paths.share.max() > 1
        else "",
        tr("The profiler only estimates L1 → GM.") if "l1_to_gm" in set(paths.path) else "",
    )
    return TextTable(columns, rows, note, tr("Memory")).without_blank_columns()


def _gm_totals(launch: Launch) -> list[tuple[str, str, str]]:
    """The name, bytes and hit rate of the reads and of the writes, where either is known."""
    rows = []
    for way, name in (("read", tr("All reads of GM")), ("write", tr("All writes to GM"))):
        size, hits = launch.column(f"{way}_bytes").sum(min_count=1), launch.hit_rate(way)
        if size > 0 or pd.notna(hits):
            rows.append((name, size, hits))
    if all(pd.isna(hits) for *_, hits in rows) and pd.notna(hits := launch.hit_rate()):
        rows.append((tr("All requests to L2"), float("nan"), hits))
    return [(name, format_bytes(size), format_share(hits)) for name, size, hits in rows]


def instructions_table(launch: Launch) -> TextTable | None:
    rows = launch.data.instructions
    rows = rows[rows["pipe"] != MARKS]
    if rows.empty:
        return None
    groups = rows.groupby(["address", "name", "pipe"], dropna=False)
    totals = groups[["count", "cycles"]].sum(min_count=1).join(groups[["file", "line"]].first())
    heaviest = totals.sort_values("cycles", ascending=False, kind="stable").reset_index()
    shown = heaviest[: _INSTRUCTION_ROWS + MOST_FOLDED]
    waits = categoricals.where(shown["name"], is_wait)
    waiting, all_cycles = tr("{name} (waiting)"), total_cycles(launch.data) or float("nan")
    columns = {
        tr("Instruction"): [
            waiting.format(name=name) if is_waiting else name
            for name, is_waiting in zip(shown["name"], waits, strict=True)
        ],
        tr("Pipe"): shown["pipe"],
        tr("Address"): shown.address,
        tr("Line"): [
            "" if pd.isna(file) or pd.isna(line) else short_place(f"{file}:{line}")
            for file, line in zip(shown.file, shown.line, strict=True)
        ],
        tr("Runs"): cells_of(shown["count"], "{:,}"),
        tr("Cycles"): cells_of(shown.cycles, "{:,}"),
        tr("Share"): map(format_share, shown.cycles.astype("float64") / all_cycles),
    }
    note = tr("Summed over the cores. Runs can overlap, so cycles are not the time that passes.")
    table = TextTable.of(columns, note, tr("Instructions")).without_blank_columns()
    return table.folded(_INSTRUCTION_ROWS, len(heaviest), sums=())
