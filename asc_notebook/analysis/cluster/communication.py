"""Each rank's time in collectives, by the kind of parallelism that they serve."""

import pandas as pd

from asc_notebook.analysis.cluster import compared_calls
from asc_notebook.tables.cluster import ClusterData
from asc_notebook.tables.schema import INTEGER, REAL, TEXT, Column, Table

COMMUNICATION = Table(
    "communication",
    "one rank's collectives of one parallelism, per step",
    Column("rank", INTEGER, "Global rank"),
    Column("parallelism", TEXT, "As in `collectives`"),
    Column("total_us", REAL, "Their summed duration"),
    Column("exposed_us", REAL, "The part that no compute hides"),
    Column("waiting_us", REAL, "The part spent waiting for other ranks"),
    Column("transfer_us", REAL, "The part spent moving data"),
)
_SUMMED = {
    "duration_ns": "total_us",
    "exposed_ns": "exposed_us",
    "waiting_ns": "waiting_us",
    "transfer_ns": "transfer_us",
}
# A sum is NA unless the calls whose part is known take this share of the time.
_LEAST_KNOWN = 0.99


def communication(data: ClusterData) -> pd.DataFrame:
    """A row per rank and parallelism, with each rank's longest first."""
    calls = compared_calls(data)
    times = calls[list(_SUMMED)].astype("float64").div(1000 * calls.steps, axis=0)
    keys = [calls["rank"], calls.parallelism]
    sums = times.groupby(keys, dropna=False).sum()
    known = times.notna().mul(times.duration_ns, axis=0).groupby(keys, dropna=False).sum()
    sums = sums.where(known.ge(_LEAST_KNOWN * sums.duration_ns, axis=0))
    table = sums.rename(columns=_SUMMED).reset_index()
    table = table.sort_values(["rank", "total_us"], ascending=[True, False], ignore_index=True)
    return COMMUNICATION.conform(table)
