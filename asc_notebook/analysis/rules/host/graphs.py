"""What a run's graphs leave to the host, as evidence for the rules on launching."""

import pandas as pd

from asc_notebook.analysis.profile import graph_mode
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import short
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_share, listed
from asc_notebook.tables.source_text import without_folder

_NAMED = 3


def left_to_the_host(case: Case) -> str:
    """Sentences on the kernels outside the graphs and on graph breaks, if there are any."""
    return prose(_outside_graphs(case), _breaks(case))


def _outside_graphs(case: Case) -> str | None:
    share = graph_mode.replayed_share(case)
    if not share:
        is_elsewhere = share == 0 and case.data.kernels.replayed.any()
        return tr("Other steps replay a graph, but these do not.") if is_elsewhere else None
    replayed = tr("Graphs replay {share} of the kernel time.").format(share=format_share(share))
    outside = case.tasks[~case.tasks.replayed.fillna(True)]
    if outside.empty:
        return replayed
    commonest = case.labels(outside).value_counts().index[:_NAMED]
    rest = tr("Outside them the host launches {kernels} per step, such as {names}.").format(
        kernels=case.counted(len(outside), "kernel", "kernels"),
        names=listed([short(name) for name in commonest]),
    )
    return prose(replayed, rest)


def _breaks(case: Case) -> str | None:
    regions = graph_mode.graph_breaks(case)
    if not len(regions):
        return None
    places = case.lines(pd.Series(regions)).value_counts().index[:_NAMED]
    sentence = tr("The compiled code returns to Python at {breaks} per step.")
    if len(places):
        sentence = tr("The compiled code returns to Python at {breaks} per step, near {places}.")
    breaks = case.counted(len(regions), "graph break", "graph breaks")
    return sentence.format(breaks=breaks, places=listed([*map(without_folder, places)]))
