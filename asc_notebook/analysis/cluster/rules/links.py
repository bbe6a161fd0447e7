"""A link that moves data more slowly than others like it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.analysis.cluster.rules.job import Job
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, listed
from asc_notebook.tables.cluster import LEAST_LINK_BYTES
from asc_notebook.tables.findings import MINOR_SHARE, Finding

# Sound links of one kind and load are within some 20% of each other.
_SLOW_SHARE = 0.6
# Bandwidth rises with the size of messages, so links are alike only if their loads are this near.
_LOAD_FACTOR = 2
_NAMED = 3


def slow_link(job: Job) -> Iterator[Finding]:
    links = job.data.links.dropna(subset="gb_per_s")
    links = links[links.transit_bytes >= LEAST_LINK_BYTES].fillna({"peer": -1})
    if links.empty:
        return
    links = pd.concat(_with_usual(kind) for _, kind in links.groupby("transport"))
    if links.usual.isna().all():
        raise job.unchecked(tr("No two pairs of ranks have links of one kind and a like load."))
    slow = links[links.gb_per_s < _SLOW_SHARE * links.usual]
    steps = slow["rank"].map(job.data.steps.groupby("rank").size())
    lost_ns = slow.transfer_ns.astype("float64") * (1 - slow.gb_per_s / slow.usual) / steps
    # A rank uses its links at the same time, and what compute hides costs nothing.
    exposed_ns = slow["rank"].map(job.ranks.exposed_communication)
    slow = slow.assign(lost_ns=np.fmin(lost_ns, exposed_ns))
    slow = slow[slow.lost_ns > MINOR_SHARE * job.step_ns].sort_values("lost_ns", ascending=False)
    if len(slow):
        yield _finding(job, slow)


def _with_usual(links: pd.DataFrame) -> pd.DataFrame:
    """Add the median bandwidth of the links with a like load, if they join other ranks too."""
    load = np.log(links.transit_bytes.to_numpy("float64")) / np.log(_LOAD_FACTOR)
    ends = np.sort(links[["rank", "peer"]].to_numpy("int64"))
    pair, rate = ends[:, 0] * 2**32 + ends[:, 1], links.gb_per_s.to_numpy()
    usual, rounded = np.full(len(links), np.nan), np.round(load * 4) / 4
    for level in np.unique(rounded):
        is_alike = np.abs(load - level) <= 1
        if np.ptp(pair[is_alike]):
            usual[rounded == level] = np.quantile(rate[is_alike], 0.5, method="higher")
    return links.assign(usual=usual)


def _finding(job: Job, slow: pd.DataFrame) -> Finding:
    worst, pairs = slow.iloc[0], slow[["rank", "peer"]].to_numpy("int64").tolist()
    counts = pd.Series([rank for pair in {frozenset(p) for p in pairs} for rank in pair])
    counts = counts[counts >= 0].value_counts()
    named = [f"{rank} → {peer if peer >= 0 else '?'}" for rank, peer in pairs]
    title, ranks = tr("The link {link} is slow").format(link=named[0]), sorted(counts.index)
    if len(counts) > 2:
        title = tr("Several links are slow")
        if all(counts.index[0] in pair for pair in pairs):
            ranks = [counts.index[0]]
            title = tr("The links of rank {rank} are slow").format(rank=ranks[0])
    evidence = tr(
        "{link} moves {size} over {transport} at {rate:.1f} GB/s, and links with a like load at "
        "{usual:.1f} GB/s."
    ).format(
        link=named[0],
        size=format_bytes(worst.transit_bytes),
        transport=worst.transport,
        rate=worst.gb_per_s,
        usual=worst.usual,
    )
    others = tr("Slow too: {links}.").format(links=listed(named[1:], most=_NAMED))
    fix = tr(
        "Check those cards' health with npu-smi, and whether another job uses their links. If it "
        "stays slow, run on other cards."
    )
    if worst.transport == "RDMA":
        fix = tr(
            "Check those cards' ports, cables and switch for errors and resent packets with "
            "hccn_tool. If it stays slow, run on other hosts."
        )
    evidence = prose(evidence, others if named[1:] else None, job.caveat)
    return Finding(title, worst.lost_ns, evidence, fix, ranks=[int(rank) for rank in ranks])
