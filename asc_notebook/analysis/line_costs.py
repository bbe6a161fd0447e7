"""What each line of the user's code cost."""

import numpy as np
import pandas as pd

from asc_notebook.tables import forest
from asc_notebook.tables.data import ProfileData
from asc_notebook.tables.schema import STEP_RANGE, Category, as_text


def line_costs(data: ProfileData) -> pd.DataFrame:
    """`file, line, host_ns, device_ns, backward_ns, allocated_bytes, python_ns`.

    `file` is NA for the rest. Backward time is on the device if there is one, and is no part
    of the other times.
    """
    ops, kernels, blocks = data.ops, data.kernels, data.allocations

    def per_op(owners: pd.Series, amounts: pd.Series) -> forest.Integers:
        at = forest.positions(owners, ops.index)
        return forest.sum_into(at, amounts.fillna(0).to_numpy("int64"), len(ops))

    is_step = ops["name"].str.startswith(STEP_RANGE).fillna(False).to_numpy(bool)
    host = np.where(is_step, 0, ops.self_ns.fillna(0).to_numpy("int64"))
    device = per_op(kernels.op, kernels.duration_ns)
    is_backward = (ops.phase == "backward").to_numpy(bool)
    costs = {
        "file": ops.file,
        "line": ops.line,
        "host_ns": host * ~is_backward,
        "device_ns": device * ~is_backward,
        "backward_ns": (host if kernels.empty else device) * is_backward,
        "allocated_bytes": per_op(blocks.op, blocks.size_bytes),
        "python_ns": 0,
    }
    table = pd.DataFrame(costs)
    # What no operator accounts for is listed too, so that the columns add up.
    rest = pd.DataFrame(0, [-1], table.columns[2:])
    rest["device_ns"] = int(kernels.duration_ns.sum()) - device.sum()
    rest["allocated_bytes"] = int(
        blocks.size_bytes[blocks.start_ns.notna() & ~blocks.op.isin(ops.index)].sum()
    )
    table = pd.concat([table, rest]) if len(table) and rest.any(axis=None) else table
    if len(pauses := data.events[data.events.category == Category.LINE]):
        table = pd.concat([table, _of_pauses(pauses).reindex(columns=table.columns, fill_value=0)])
    return table.groupby(["file", "line"], dropna=False).sum().reset_index()


def _of_pauses(pauses: pd.DataFrame) -> pd.DataFrame:
    place = as_text(pauses["name"]).str.extract(r"(?s)(.*):(\d{1,9})$")
    columns = {"file": place[0], "line": place[1].astype("Int64")}
    return pd.DataFrame({**columns, "python_ns": pauses.duration_ns.fillna(0).astype("int64")})
