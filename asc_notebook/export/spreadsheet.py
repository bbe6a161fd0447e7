"""Tables as CSV that a spreadsheet opens as it was meant."""

import codecs
import re
from typing import BinaryIO

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.profile.top import Work
from asc_notebook.tables.profile_data import ProfileData

# A spreadsheet would run such a cell. Where the list separator is `;`, a cell can begin after one.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])|^(?=[\t\r])")
# A name such as 1E5, 3-4 or 0.1 would turn into a number or a date.
_NUMBER_LIKE = re.compile(r"^(?=\d[\d\s.,:/%eE+-]*$)")


def write_calls(data: ProfileData, file: BinaryIO) -> None:
    """Write each kernel with its operator and line, or each operator if there are no kernels."""
    if data.kernels.empty:
        table = data.ops.drop(columns="stack").reset_index(names="op")
    else:
        work = Work(data)
        operator = work.of_op(data.ops.name, work.framework_op())
        site = {name: work.of_op(data.ops[name]) for name in ("phase", "module", "file", "line")}
        table = data.kernels.assign(operator=operator, **site).reset_index(names="kernel")
    # `32,128` would be read as 32128.
    shapes = {column: "[" + table[column] + "]" for column in table if column.endswith("_shapes")}
    write_table(table.assign(**shapes), file)


def write_table(table: pd.DataFrame, file: BinaryIO) -> None:
    texts = [column for column in table if not pd.api.types.is_numeric_dtype(table[column])]
    safe = {column: categoricals.rewrite(table[column], _as_text) for column in texts}
    table = table.assign(**safe).rename(columns=_as_text)
    # Without a byte order mark, Excel decodes the file by the computer's language.
    file.write(codecs.BOM_UTF8)
    table.to_csv(file, mode="wb", index=False, lineterminator="\r\n")


def _as_text(value: object) -> str:
    text = _FORMULA.sub(r"\1'", str(value).replace("\0", ""))
    return _NUMBER_LIKE.sub("'", text)
