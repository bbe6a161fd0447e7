"""Why a profile has no memory figures, in the same words wherever that is said."""

from collections.abc import Iterable
from typing import Any

from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.remedies import remedy

# The two tables of memory, with the files in which an Ascend capture has them.
MEMORY_FILES = {"memory": "memory_record.csv", "allocations": "operator_memory.csv"}
# The causes that only the step which leaves a table empty can know.
NO_ROWS, NOT_SELECTED, NOT_EXPORTED = "no rows", "not selected", "not exported"
_CAUSES = {
    NO_ROWS: tr("Nothing was allocated or freed while recording."),
    NOT_SELECTED: tr("Nothing was allocated or freed in this part of the profile."),
    NOT_EXPORTED: tr("An exported trace holds no memory. Open the capture or a .npuprof file."),
}
_KEY = "empty_memory"


def with_cause(info: dict[str, Any], tables: Iterable[str], cause: str) -> dict[str, Any]:
    """`info`, with a note on why those of `tables` that are about memory are empty."""
    causes = {table: cause for table in tables if table in MEMORY_FILES}
    return info | {_KEY: info.get(_KEY, {}) | causes} if causes else info


def noted_cause(info: dict[str, Any], table: str) -> str | None:
    return _CAUSES.get(info.get(_KEY, {}).get(table))


def lacks_memory_files(data: ProfileData) -> bool:
    """Whether memory is known to have been recorded, and a file of it did not come along."""
    return bool(data.info["options"].get("memory") and _missing_files(data))


def why_no_memory(data: ProfileData, table: str) -> str:
    """Say why `memory` or `allocations` is empty, and what to do about it."""
    info, asked = data.info, data.info["options"].get("memory")
    if doubt := data.doubt("memory"):
        return prose(tr("Memory is unknown."), doubt)
    if cause := noted_cause(info, table):
        return cause
    files = ", ".join(_missing_files(data))
    if files and asked:
        message = tr(
            "Memory was recorded, but files of it are missing from the capture or unreadable: "
            "{files}. Load the whole folder that the profiler wrote."
        )
        return message.format(files=files)
    if files and asked is None:
        message = tr(
            "Either memory was not recorded, or files of it are missing from the capture: {files}."
        )
        return prose(message.format(files=files), remedy("memory", info))
    if not asked:
        return prose(tr("No memory was recorded."), remedy("memory", info))
    if table == "allocations" and len(data.memory):
        return tr("Memory was sampled, but no single allocation was recorded.")
    if table == "memory" and len(data.allocations):
        return tr("Single allocations were recorded, but no total was sampled.")
    return _CAUSES[NO_ROWS]


def _missing_files(data: ProfileData) -> list[str]:
    """Only torch_npu and msprof keep memory apart from the trace, and a live run loses no file."""
    if data.info["backend"] != "npu" or data.info["live"]:
        return []
    empty = (table for table in MEMORY_FILES if getattr(data, table).empty)
    return [MEMORY_FILES[table] for table in empty if not noted_cause(data.info, table)]
