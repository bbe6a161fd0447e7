"""The traffic on each link, from `communication_matrix.json` or `analysis.db`."""

from pathlib import Path

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.read.ascend import communication
from asc_notebook.read.database import analysis
from asc_notebook.read.decode.json_document import as_object, read_object
from asc_notebook.read.decode.numbers import optional, scaled_to_integers
from asc_notebook.read.decode.sqlite import open_database
from asc_notebook.read.layouts.run import Run
from asc_notebook.read.reading import Reading
from asc_notebook.tables.cluster import RECORDED_LINKS

_COLUMNS = {
    "hccl_op_name": str,
    "group_name": str,
    "src_rank": str,
    "dst_rank": str,
    "transport_type": str,
    "transit_size": float,
    "transit_time": float,
}
_FIELDS = ("Transport Type", "Transit Size(MB)", "Transit Time(ms)")


def read_links(run: Run, reading: Reading) -> pd.DataFrame:
    """Return the totals of each link, from the first of the run's files that is usable."""
    matrices = [file.with_name("communication_matrix.json") for file in run[communication.FORMAT]]
    readers = [(file, _json_rows) for file in matrices if file.is_file()]
    for file, read in (*readers, *((file, _database_rows) for file in run[analysis.FORMAT])):
        with reading.dispensable(file):
            return _totals(read(file, reading), file, reading)
    return RECORDED_LINKS.empty()


def _json_rows(file: Path, reading: Reading) -> pd.DataFrame:
    rows = [
        (
            *label.partition("@")[::2],
            *ends.partition("-")[::2],
            *(str(as_object(link).get(field)) for field in _FIELDS),
        )
        for kinds in read_object(file, reading).values()
        for calls in as_object(kinds).values()
        for label, links in as_object(calls).items()
        for ends, link in as_object(links).items()
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS), dtype=object)


def _database_rows(file: Path, reading: Reading) -> pd.DataFrame:
    with open_database(file, reading) as database:
        return database.read("CommAnalyzerMatrix", **_COLUMNS)


def _totals(rows: pd.DataFrame, file: Path, reading: Reading) -> pd.DataFrame:
    """Newer releases list a total and a few samples for each kind; older ones, every call."""
    names = rows.hccl_op_name.map(str)
    is_total = names.map(lambda name: name.endswith("-total")).astype(bool)
    is_call = ~names.map(lambda name: name.startswith("Total")).astype(bool)
    rows = rows[(is_total if is_total.any() else is_call) & (rows.transport_type != "LOCAL")]

    def whole(column: str, scale: float = 1) -> pd.arrays.IntegerArray:
        values = pd.to_numeric(rows[column], errors="coerce").astype("float64")
        return optional(scaled_to_integers(values.where(values >= 0).to_numpy(), scale))

    columns = {
        "group": rows.group_name.fillna(""),
        "source": whole("src_rank"),
        "target": whole("dst_rank"),
        "transport": rows.transport_type,
        "transit_bytes": whole("transit_size", 1e6),
        "transfer_ns": whole("transit_time", 1e6),
    }
    links = pd.DataFrame(columns).dropna()
    if lost := len(rows) - len(links):
        message = tr("Left out {links} with unreadable values.")
        reading.problems.warning(message.format(links=counted(lost, "link", "links")), file)
    keys = ["group", "source", "target", "transport"]
    return RECORDED_LINKS.conform(links.groupby(keys, as_index=False).sum())
