"""The device's side of an Ascend database: tasks, kernels with their counters, and collectives."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.read.ascend import tasks
from asc_notebook.read.ascend.hardware_counters import hardware_counter
from asc_notebook.read.database.export import Export, spans_of
from asc_notebook.read.trace_tables import element_bytes
from asc_notebook.tables.schema import COLLECTIVES, KERNELS, Category

_TENSOR_COLUMNS = {
    "input_shapes": "inputShapes",
    "input_types": "inputDataTypes",
    "input_formats": "inputFormats",
    "output_shapes": "outputShapes",
    "output_types": "outputDataTypes",
    "output_formats": "outputFormats",
}
_OVERLAP_LANES = ("Computing", "Communication", "Communication(Not Overlapped)", "Free")


class Device:
    """The row labels of each table here are positions in the joined `spans`."""

    def __init__(self, export: Export) -> None:
        self._export = export
        export.choose_device(export.database.read("TASK", deviceId=int).deviceId.dropna())
        rows = export.timed("TASK", connectionId=int, globalTaskId=int, taskType=int, streamId=int)
        computing = self._compute_info().reindex(rows.globalTaskId.fillna(-1)).set_axis(rows.index)
        task_spans = self._task_spans(rows, computing)
        kernels = self._kernels(task_spans, computing)
        self.unfamiliar = tasks.unfamiliar(task_spans, export.text(rows.taskType))

        calls = export.timed(
            "COMMUNICATION_OP",
            **dict.fromkeys(
                ("opName", "connectionId", "groupName", "dataType", "count", "opType"), int
            ),
        )
        calls.index += len(rows)
        call_spans = self._collective_spans(calls)
        collectives = call_spans[["name", "start_ns", "duration_ns"]].assign(
            type=export.text(calls.opType)
            .astype(object)
            .fillna(categoricals.rewrite(call_spans.name, tasks.collective_type).astype(object)),
            core=tasks.COMMUNICATION_CORE,
            is_communication=True,
        )
        filled = [KERNELS.conform(part) for part in (kernels, collectives) if len(part)]
        self.kernels = KERNELS.conform(pd.concat(filled)) if filled else KERNELS.empty()
        self.groups = COLLECTIVES.conform(collectives.assign(group=export.text(calls.groupName)))
        types = export.database.read("ENUM_HCCL_DATA_TYPE", id=int, name=str).dropna()
        sizes = dict(zip(types.id, map(element_bytes, types["name"]), strict=True))
        self.payload_bytes = calls["count"] * calls.dataType.map(sizes).astype("Int64")
        # The tasks that carry out a collective share its id, and are not launches of their own.
        is_launch = task_spans.category != Category.COMMUNICATION_TASK
        self.connections = pd.concat([rows.connectionId[is_launch], calls.connectionId]).dropna()
        self.spans = [task_spans, call_spans, self._overlap_spans()]

    def _compute_info(self) -> pd.DataFrame:
        columns = ("name", "globalTaskId", "taskType", "opType", "blockNum", "blockDim", "opState")
        wanted = (*columns, "hf32Eligible", *_TENSOR_COLUMNS.values())
        info = self._export.database.read("COMPUTE_TASK_INFO", **dict.fromkeys(wanted, int))
        info = info.dropna(subset="globalTaskId").drop_duplicates("globalTaskId")
        return info.set_index(info.globalTaskId)

    def _task_spans(self, rows: pd.DataFrame, computing: pd.DataFrame) -> pd.DataFrame:
        export = self._export
        kind = export.text(rows.taskType)
        carried = export.database.read("COMMUNICATION_TASK_INFO", globalTaskId=int).globalTaskId
        category = np.select(
            [
                computing.globalTaskId.notna().to_numpy(),
                rows.globalTaskId.isin(carried.dropna()).to_numpy(bool),
                categoricals.where(kind, tasks.is_copy),
            ],
            [Category.KERNEL, Category.COMMUNICATION_TASK, Category.COPY],
            Category.DEVICE_TASK,
        )
        name = export.text(computing["name"].fillna(rows.taskType))
        stream = rows.streamId.fillna(-1).to_numpy("int64")
        return spans_of(rows, name, category, tasks.HARDWARE_PROCESS, stream, "Stream {}".format)

    def _kernels(self, spans: pd.DataFrame, computing: pd.DataFrame) -> pd.DataFrame:
        info, text = computing[computing.globalTaskId.notna()], self._export.text
        spans, blocks = spans.loc[info.index], info.blockNum.fillna(info.blockDim)
        core = text(info.taskType, tasks.core_name)
        kernels = spans[["name", "start_ns", "duration_ns"]].assign(
            type=text(info.opType),
            core=core,
            stream=spans.thread_id,
            is_communication=core == tasks.COMMUNICATION_CORE,
            block_count=blocks.mask(blocks.isin([0])),
            shape_mode=text(info.opState),
            hf32=tasks.yes_or_no(text(info.hf32Eligible)),
            **{
                column: text(info[recorded], lambda value: value.strip('"') or None)
                for column, recorded in _TENSOR_COLUMNS.items()
            },
        )
        return kernels.join(self._counters().reindex(info.globalTaskId).set_axis(info.index))

    def _counters(self) -> pd.DataFrame:
        rows = self._export.database.read("TASK_PMU_INFO", globalTaskId=int, name=int, value=float)
        rows = rows.dropna(subset=["globalTaskId", "name"]).drop_duplicates(
            ["globalTaskId", "name"]
        )
        wide = rows.pivot(index="globalTaskId", columns="name", values="value")
        columns = {}
        for identity, recorded in zip(
            wide, self._export.text(pd.Series(wide.columns)), strict=True
        ):
            # Names carry no unit here. No bandwidth is a million GB/s, or as little as that in B/s.
            rate = "(b/s)" if wide[identity].max() > 1e6 else "(gb/s)"
            unit = {"time": "(ns)", "bw": rate}.get(str(recorded).rpartition("_")[2], "")
            if pd.notna(recorded) and (counter := hardware_counter(recorded + unit)):
                columns[counter.name] = wide[identity] * counter.scale
        return pd.DataFrame(columns, index=wide.index)

    def _collective_spans(self, calls: pd.DataFrame) -> pd.DataFrame:
        name, group = self._export.text(calls.opName), pd.factorize(calls.groupName.fillna(-1))[0]
        lane = "Group {} Communication".format
        return spans_of(calls, name, Category.KERNEL, tasks.COMMUNICATION_PROCESS, group, lane)

    def _overlap_spans(self) -> pd.DataFrame:
        rows = self._export.timed("OVERLAP_ANALYSIS", type=int)
        rows = rows[rows["type"].isin(range(len(_OVERLAP_LANES))).astype(bool)]
        lane = rows["type"].to_numpy("int64")
        name = categoricals.from_codes(lane, _OVERLAP_LANES)
        return spans_of(
            rows, name, Category.OVERLAP, "Overlap Analysis", lane, _OVERLAP_LANES.__getitem__
        )
