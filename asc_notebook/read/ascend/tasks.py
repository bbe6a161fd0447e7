"""What the names of Ascend device tasks mean, in every format."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from asc_notebook.algorithms import categoricals
from asc_notebook.tables.schema import Category

COMMUNICATION_CORE = "COMMUNICATION"
HARDWARE_PROCESS = "Ascend Hardware"
COMMUNICATION_PROCESS = "Communication"
# These match a CSV header such as `Input Shapes` too, since case and spaces are ignored.
TENSOR_COLUMNS = {
    "input_shapes": "inputShapes",
    "input_types": "inputDataTypes",
    "input_formats": "inputFormats",
    "output_shapes": "outputShapes",
    "output_types": "outputDataTypes",
    "output_formats": "outputFormats",
}

# Newer CANN releases name the task after the kernel's kind, older ones after the core.
_CORES = {
    "KERNEL_AICORE": "AI_CORE",
    "KERNEL_AIVEC": "AI_VECTOR_CORE",
    "KERNEL_AICPU": "AI_CPU",
    "KERNEL_MIX_AIC": "MIX_AIC",
    "KERNEL_MIX_AIV": "MIX_AIV",
    "AIV": "AI_VECTOR_CORE",
    "HCCL": COMMUNICATION_CORE,
    "HCCL_AI_CPU": COMMUNICATION_CORE,
}
_COMPUTING_CORES = {"AI_CORE", "AI_VECTOR_CORE", "AI_CPU", "MIX_AIC", "MIX_AIV", "DSA_SQE", "DVPP"}
is_copy = re.compile(r"MEMCPY|MEMSET|MEM_CPY", re.IGNORECASE).match
# These words name tasks that order, mark or carry the work of others.
_AUXILIARY = re.compile(
    r"WAIT|NOTIFY|EVENT|RECORD|PROFIL|MSTX|MSPROF|_TRACE|[RS]DMA|PCIE|MEM_?CPY|WRITE.?VALUE"
    r"|PLACE.?HOLD|MODEL_|LABEL_|STREAM_|BARRIER|REDUCE.?(INLINE|ASYNC)|MAINT|FLIP$|CALLBACK"
    r"|END_GRAPH|CMO|FLOAT_STATUS|DUMP|^NOP|COMMUNICATION|HCCL|HCOM_",
    re.IGNORECASE,
)


def core_name(recorded: str) -> str:
    return _CORES.get(recorded.upper(), recorded.upper())


def computes(task_type: str | None) -> bool:
    return task_type is not None and core_name(task_type) in _COMPUTING_CORES


def may_compute(name: pd.Series, task_type: pd.Series) -> NDArray[np.bool_]:
    """Return which tasks are not known to be waits, marks, copies or parts of a collective."""

    def is_auxiliary_name(text: str) -> object:
        # An operator's name may hold one of the auxiliary words, as `aclnnFlip` does.
        return _AUXILIARY.search(text) if text.isupper() else _AUXILIARY.match(text)

    has_auxiliary_type = categoricals.where(task_type, _AUXILIARY.search)
    return ~has_auxiliary_type & ~categoricals.where(name, is_auxiliary_name)


def unfamiliar(spans: pd.DataFrame, task_type: pd.Series) -> pd.Series:
    """Return the type of each device task that may or may not be a kernel, indexed by span."""
    is_task = spans.category == Category.DEVICE_TASK
    kinds = task_type[is_task]
    return kinds[may_compute(categoricals.pruned(spans[is_task]).name, kinds)].astype(object)


def yes_or_no(recorded: pd.Series) -> pd.Series:
    words = categoricals.rewrite(recorded, lambda word: word.strip().upper())
    return (words == "YES").astype("boolean").where(words.isin(["YES", "NO"]))


def graph_columns(model_id: pd.Series) -> dict[str, pd.Series]:
    """Return `model_id` and `replayed`, given each task's recorded `Model ID`, or NA."""
    # A task outside all graphs has 2³² − 1, which is -1 if signed, and 4.29E+09 in a spreadsheet.
    replayed = ((model_id >= 0) & (model_id < 2**31)).astype("boolean")
    return {"model_id": model_id.where(replayed.fillna(False)), "replayed": replayed}


def collective_type(name: str) -> str | None:
    """Return `hcom_allReduce_` for `hcom_allReduce__586_0_1`, and None for other kernels."""
    found = re.match(r"hcom_[A-Za-z]+_", name)
    return found[0] if found else None
