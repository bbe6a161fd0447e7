"""Chooses the few ranks of a large job that are worth a look."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.common.messages import tr
from asc_notebook.tables.cluster import ClusterData
from asc_notebook.tables.findings import MINOR_SHARE

# A job of so many ranks is shown whole.
_FEW = 8
_MOST_NAMED, _MOST_LATE, _MOST_STAGES = 3, 2, 8


def notable_ranks(data: ClusterData, advice: pd.DataFrame) -> dict[int, str]:
    """The ranks in order, each with the reason for choosing it. A small job needs no reasons."""
    if len(data.ranks) <= _FEW:
        return dict.fromkeys(data.ranks, "")
    means = rank_means(data)
    chosen = dict.fromkeys(_named(advice, data.ranks), tr("in the advice"))
    late = _late(data, means)
    chosen = dict.fromkeys(late, tr("late")) | chosen
    if not chosen and means.compute_us.notna().any():
        chosen[int(means.compute_us.idxmax())] = tr("computes longest")
    stages = means.stage.fillna(-1)
    first = next(iter(chosen), data.ranks[0])
    # Without a partner, a late rank's collectives would be joined to nothing.
    calls = data.collectives[data.collectives.last_rank.isin([first])]
    waits = calls.lead_ns.groupby(calls["rank"]).sum().drop(list(chosen), errors="ignore")
    if (waits > 0).any():
        chosen[int(waits.idxmax())] = tr("waits for rank {rank}").format(rank=first)
    others = means.drop(list(chosen))
    peers = others[stages[others.index] == stages[first]]
    by_compute = (peers if len(peers) else others).compute_us.sort_values(kind="stable")
    chosen[int(by_compute.index[max(by_compute.count() - 1, 0) // 2])] = tr("typical")
    for stage, rank in _through_pipeline(stages[stages >= 0], first):
        if stage not in set(stages[list(chosen)]):
            chosen[rank] = tr("stage {stage}").format(stage=stage)
    return dict(sorted(chosen.items()))


def _named(advice: pd.DataFrame, loaded: list[int]) -> list[int]:
    """Each finding's first rank comes before any finding's second."""
    known = set(loaded)
    named = advice.ranks[advice.share >= MINOR_SHARE]
    lists = [[int(rank) for rank in ranks if rank in known] for ranks in named]
    # A finding about most of the ranks singles out none of them.
    lists = [ranks for ranks in lists if 2 * len(ranks) <= len(loaded)]
    in_turns = (ranks[turn] for turn in range(_MOST_NAMED) for ranks in lists if turn < len(ranks))
    return list(dict.fromkeys(in_turns))[:_MOST_NAMED]


def _late(data: ClusterData, means: pd.DataFrame) -> list[int]:
    """The ranks that kept another waiting for longest, if that is a notable part of their time."""
    calls = data.collectives.dropna(subset="last_rank")
    longest = calls.lead_ns.groupby([calls.last_rank, calls.collective]).max()
    caused_ns = longest.groupby(level=0).sum().astype("float64")
    measured_ns = np.nan_to_num((means.step_us * means.steps).max() * 1000)
    notable = caused_ns[caused_ns > MINOR_SHARE * measured_ns]
    return [int(rank) for rank in notable.nlargest(_MOST_LATE).index]


def _through_pipeline(stages: pd.Series, first: int) -> Iterator[tuple[int, int]]:
    """A rank of each stage, at the place that `first` has in its own, as its neighbours are."""
    members = [(int(stage), list(rows.index)) for stage, rows in stages.groupby(stages)]
    place = next((ranks.index(first) for _, ranks in members if first in ranks), 0)
    evenly = np.linspace(0, len(members) - 1, min(len(members), _MOST_STAGES)).round()
    for stage, ranks in (members[int(at)] for at in evenly):
        yield stage, int(ranks[min(place, len(ranks) - 1)])
