"""The synthetic files invent their figures, but no table and no column."""

import csv
import re
import sqlite3
from contextlib import closing

import pytest

# No real capture has these. They follow the vendor's source: `msprof_export_data_config.py` for
# the CSV files, and the database assemblers for the columns.
NOT_IN_REAL_CAPTURES = {
    "msprof": ("hbm", "memory_record", "operator_memory"),
    "database": (
        "COMPUTE_TASK_INFO.opState",
        "COMPUTE_TASK_INFO.hf32Eligible",
        "COMMUNICATION_OP.deviceId",
    ),
}


def columns_under(folder):
    """Each column as `table.column`, where a CSV file is a table named without its time."""
    found = set()
    for file in folder.rglob("*.csv"):
        with file.open(newline="", encoding="utf-8") as stream:
            table = re.sub(r"_\d+$", "", file.stem)
            found |= {f"{table}.{column}" for column in next(csv.reader(stream))}
    for file in folder.rglob("*.db"):
        # An ordinary open would write beside a database in WAL mode.
        with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as connection:
            listed = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            found |= {f"{table}.{column}" for table, column in connection.execute(listed)}
    return found


@pytest.mark.parametrize(
    "form", ["text", "text at level 0", "database", "msprof", "msprof's database"]
)
def test_every_synthetic_column_is_in_a_real_capture(captures, written, form):
    excused = NOT_IN_REAL_CAPTURES["msprof" if form == "msprof" else "database"]
    synthetic = columns_under(written(form))
    assert synthetic
    assert {
        name for name in synthetic - columns_under(captures) if not name.startswith(excused)
    } == set()
