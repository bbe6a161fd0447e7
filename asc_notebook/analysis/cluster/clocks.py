"""Puts the ranks on one clock, by the collectives that they leave at the same moment."""

import re
from typing import NamedTuple

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import timed
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_ns
from asc_notebook.tables.cluster import ClusterData, rank_ranges

# No rank can leave these before all have come. A sender or a root may well leave early.
_binds_all = re.compile(r"all[_-]?(reduce|gather|to)|reduce_?scatter|barrier", re.IGNORECASE).search
# Devices of one host leave even the quickest collective some tens of microseconds apart.
_LEAST_SHIFT_NS = 100_000
# Aligned clocks are still off by a busy host's time slices, and by what they drift apart.
_SLACK_NS, _DRIFT = 20_000_000, 1e-4


class Clocks(NamedTuple):
    # What to add to each rank's times.
    shift_ns: dict[int, int]
    # Which ranks were shifted, and which could not be aligned. It may be empty.
    note: str


def clocks_of(data: ClusterData) -> Clocks:
    shift_ns, apart = _aligned(_ends(data.collectives), data.ranks)
    return Clocks(shift_ns, _note(shift_ns, apart, data.ranks[0]))


def never_together(collectives: pd.DataFrame) -> pd.Index:
    """The collectives that one rank left before another came, even with their clocks aligned."""
    calls = _ends(collectives)
    shift_ns, _ = _aligned(calls, sorted(calls["rank"].unique()))
    calls = calls[calls.binds_all]
    end_ns = calls.end_ns + calls["rank"].map(shift_ns)
    came_ns = (end_ns - calls.duration_ns).groupby(calls.collective).max()
    missed_ns = came_ns - end_ns.groupby(calls.collective).min()
    return missed_ns.index[missed_ns > _SLACK_NS + _DRIFT * (end_ns.max() - end_ns.min())]


def _ends(collectives: pd.DataFrame) -> pd.DataFrame:
    calls = timed(collectives[collectives.ranks_seen > 1])
    return (
        calls[["collective", "rank", "duration_ns"]]
        .astype("int64")
        .assign(
            end_ns=(calls.start_ns + calls.duration_ns).astype("int64"),
            binds_all=categoricals.where(calls["name"], _binds_all),
        )
    )


def _aligned(calls: pd.DataFrame, ranks: list[int]) -> tuple[dict[int, int], list[int]]:
    """Align each rank with the lowest one that its collectives lead to, even through others.

    Return the shifts, and the ranks that do not lead to the first.
    """
    shift_ns: dict[int, int] = {}
    apart: list[int] = []
    for rank in ranks:
        if rank not in shift_ns:
            reached = _reached_from(rank, calls)
            apart += reached if shift_ns else []
            shift_ns |= reached
            calls = calls[~calls["rank"].isin(reached)]
    return shift_ns, apart


def _reached_from(first: int, calls: pd.DataFrame) -> dict[int, int]:
    shift_ns = {first: 0}
    while True:
        is_placed = calls["rank"].isin(shift_ns)
        placed = calls[is_placed]
        ends = (placed.end_ns + placed["rank"].map(shift_ns)).groupby(placed.collective).first()
        rows = calls[~is_placed & calls.collective.isin(ends.index)]
        if rows.empty:
            return shift_ns
        rows = rows[rows.binds_all] if rows.binds_all.any() else rows
        behind = (rows.collective.map(ends) - rows.end_ns).groupby(rows["rank"])
        typical = behind.quantile(0.5, interpolation="lower")
        # On one clock too, ends differ by some part of a collective's length.
        quickest = rows.duration_ns.groupby(rows["rank"]).min().astype("int64")
        spread = behind.quantile(0.75) - behind.quantile(0.25)
        differs = typical.abs() > quickest.clip(lower=spread).clip(lower=_LEAST_SHIFT_NS)
        shift_ns |= {int(rank): int(ns) for rank, ns in typical.where(differs, 0).items()}


def _note(shift_ns: dict[int, int], apart: list[int], first: int) -> str:
    shifted = [rank for rank, ns in shift_ns.items() if ns]
    moved = tr(
        "The times of {ranks} are shifted by up to {time}, so that common collectives end together."
    ).format(ranks=rank_ranges(shifted), time=format_ns(max(map(abs, shift_ns.values()))))
    unsure = tr(
        "No collective ties {ranks} to rank {first}. On different hosts, their clocks may differ."
    ).format(ranks=rank_ranges(apart), first=first)
    return prose(moved if shifted else None, unsure if apart else None)
