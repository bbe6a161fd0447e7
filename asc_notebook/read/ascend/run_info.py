"""The small JSON files that say how, and on what, a capture was made."""

from pathlib import Path
from typing import Any

import msgspec

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.common.retelling import with_doubts_retold
from asc_notebook.hardware.chips import FAMILIES
from asc_notebook.read.decode.json_document import read_object
from asc_notebook.read.decode.json_values import as_object
from asc_notebook.read.decode.numbers import whole_number
from asc_notebook.read.format_types import FileFormat
from asc_notebook.read.kineto import execution_trace
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.recording_notes import DATAFLOW_FILE, RecordingNotes

_SWITCHES = {
    "record_shapes": "shapes",
    "profile_memory": "memory",
    "with_stack": "lines",
    "with_modules": "modules",
    "_l2_cache": "l2_cache",
}
_HARDWARE = {"ai_core_num": "cube_cores", "aiv_num": "vector_cores", "aic_frequency": "clock_mhz"}
_METRICS = {
    "ACL_AICORE_PIPE_UTILIZATION": "PipeUtilization",
    "ACL_AICORE_ARITHMETIC_UTILIZATION": "ArithmeticUtilization",
    "ACL_AICORE_MEMORY_BANDWIDTH": "Memory",
    "ACL_AICORE_L0B_AND_WIDTH": "MemoryL0",
    "ACL_AICORE_MEMORY_UB": "MemoryUB",
    "ACL_AICORE_RESOURCE_CONFLICT_RATIO": "ResourceConflictRatio",
    "ACL_AICORE_L2_CACHE": "L2Cache",
    "ACL_AICORE_MEMORY_ACCESS": "MemoryAccess",
    "ACL_AICORE_NONE": "none",
}


def _with_notes(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    """Read the notes that our own recording leaves, and the execution trace beside them."""
    if (dataflow := files[0].with_name(DATAFLOW_FILE)).exists():
        with reading.dispensable(dataflow):
            capture.tensor_calls = execution_trace.read_calls(dataflow, reading)
    try:
        document = with_doubts_retold(read_object(files[0], reading))
        capture.notes = msgspec.convert(document, RecordingNotes)
    except msgspec.ValidationError as error:
        message = tr("{file} is damaged ({error}).")
        raise CaptureError(message.format(file=files[0], error=error)) from None
    return capture


def _with_settings(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    """Take the rank, the recording options and the versions from `profiler_info.json`."""
    document = read_object(files[0], reading)
    config = as_object(document.get("config"))
    settings = as_object(config.get("common_config")) | as_object(config.get("experimental_config"))
    options: dict[str, Any] = {
        option: bool(settings[key]) for key, option in _SWITCHES.items() if key in settings
    }
    if settings.get("_gc_detect_threshold") is not None:
        options["gc"] = True
    level = whole_number(str(settings.get("_profiler_level")).removeprefix("Level"))
    if level is not None:
        options["level"] = level
    if isinstance(metrics := settings.get("_aic_metrics"), str):
        options["metrics"] = _METRICS.get(metrics, metrics)
    versions = {name: document.get(f"{name}_version") for name in ("torch_npu", "cann")}
    found = {
        "rank": whole_number(document.get("rank_id")),
        "options": options,
        "versions": {name: str(version) for name, version in versions.items() if version},
    }
    capture.info |= {key: value for key, value in found.items() if value not in (None, {})}
    return capture


def _with_metadata(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    capture.info["metadata"] |= read_object(files[0], reading)
    return capture


def _with_hardware(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    """Take the chip's family, cores and clock from the chosen device's `info.json.N`."""
    for file in [file for file in files if file.suffix == f".{capture.info['device']}"]:
        with reading.dispensable(file):
            document = read_object(file, reading)
            devices = document.get("DeviceInfo")
            device = as_object(devices[0]) if isinstance(devices, list) and devices else {}
            facts = {name: whole_number(device.get(key)) for key, name in _HARDWARE.items()}
            capture.info["hardware"] = {name: value for name, value in facts.items() if value}
            if (platform := whole_number(document.get("platform_version"))) is not None:
                capture.info["chip"] = capture.info["chip"] or FAMILIES.get(platform)
    return capture


NOTES = FileFormat("notes", read=_with_notes, is_metadata=True)
INFO = FileFormat("info", read=_with_settings, is_metadata=True)
METADATA = FileFormat("metadata", read=_with_metadata, is_metadata=True)
DEVICE_INFO = FileFormat("device_info", read=_with_hardware, is_metadata=True)
FORMATS = (NOTES, INFO, METADATA, DEVICE_INFO)
