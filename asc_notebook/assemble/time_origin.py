"""Moves a capture's times from the epoch to its origin."""

from dataclasses import replace

import pandas as pd

from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import TABLES

_TIMES = ("start_ns", "end_ns", "time_ns", "device_start_ns")
_SECOND_NS = 10**9


def rebased(data: ProfileData) -> ProfileData:
    """The origin is a whole second, so that different exports of one run share their times."""
    tables = [getattr(data, table.name) for table in TABLES]
    columns = [(table, time) for table in tables for time in _TIMES if time in table]
    firsts = (table[time].min() for table, time in columns)
    first = min((int(time) for time in firsts if pd.notna(time)), default=0)
    origin = first // _SECOND_NS * _SECOND_NS
    for table, time in columns:
        table[time] = table[time] - origin
    return replace(data, origin_ns=origin)
