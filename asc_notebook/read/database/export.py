"""What every table of an Ascend database shares: its strings, its threads and its device."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.read.decode.sqlite import Database
from asc_notebook.tables.capture import SPANS
from asc_notebook.tables.schema import Category

_ALLOCATOR_TABLES = ("MEMORY_RECORD", "OP_MEMORY")


class Export:
    def __init__(self, database: Database) -> None:
        self.database, self.reading = database, database.reading
        strings = database.read("STRING_IDS", id=int, value=str).dropna().drop_duplicates("id")
        self._strings = dict(zip(strings.id.tolist(), strings.value, strict=True))

    def choose_device(self, ids: pd.Series) -> None:
        counts = Counter({int(device): count for device, count in ids.value_counts().items()})
        self.reading.choose_device(counts, self.database.file)

    def read(self, table: str, /, **columns: type) -> pd.DataFrame:
        """The rows of the chosen device, and those that belong to none."""
        rows = self.database.read(table, **columns, deviceId=int)
        if self.reading.device is None:
            self.choose_device(rows.deviceId[rows.deviceId >= 0].dropna())
        allocators = rows.get("component") if table in _ALLOCATOR_TABLES else None
        return rows[~self.reading.is_foreign(rows.deviceId, allocators)].reset_index(drop=True)

    def timed(self, table: str, /, **columns: type) -> pd.DataFrame:
        return self.with_start(self.read(table, startNs=int, endNs=int, **columns), table)

    def with_start(self, rows: pd.DataFrame, table: str) -> pd.DataFrame:
        if lost := int(rows.startNs.isna().sum()):
            message = tr("Left out {rows} of {table} with no start time.").format(
                rows=counted(lost, "row", "rows"), table=table
            )
            self.reading.problems.warning(message, self.database.file)
        return rows[rows.startNs.notna()].reset_index(drop=True)

    def text(self, ids: pd.Series, tidy: Callable[[str], str | None] = str) -> pd.Series:
        codes, used = pd.factorize(ids)
        texts = (self._strings.get(identity) for identity in used.tolist())
        known = (None if text in (None, "", "N/A") else tidy(text) for text in texts)
        return self.database.counted_text(
            pd.Series(categoricals.from_codes(codes, known), ids.index)
        )


def thread_of(global_ids: pd.Series) -> np.ndarray:
    """A global thread id has the process in its upper half."""
    return global_ids.fillna(0).to_numpy("int64") & 0xFFFF_FFFF


def spans_of(
    rows: pd.DataFrame,
    name: object,
    category: object,
    process: str,
    thread_id: np.ndarray,
    thread_name: Callable[[int], str] = "Thread {}".format,
) -> pd.DataFrame:
    codes, threads = pd.factorize(thread_id)
    duration = rows.endNs - rows.startNs
    columns = {
        "name": name,
        "category": category,
        "process": process,
        "thread": categoricals.from_codes(codes, map(thread_name, threads)),
        "thread_id": thread_id,
        "start_ns": rows.startNs,
        "duration_ns": duration.mask((duration < 0).fillna(False)),
    }
    spans = SPANS.conform(pd.DataFrame(columns, index=rows.index))
    if spans.name.hasnans:
        spans["name"] = spans.name.astype(object).fillna("(unnamed)").astype("category")
    return spans.assign(category=spans.category.cat.set_categories(Category.ALL))
