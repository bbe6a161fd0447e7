"""The small JSON files that say how, and on what, a capture was made."""

from pathlib import Path
from typing import Any

from asc_notebook.hardware.chips import FAMILIES
from asc_notebook.read.decode.json_document import as_object, read_object
from asc_notebook.read.decode.numbers import whole_number
from asc_notebook.read.reading import Reading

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


def read_profiler_info(file: Path, reading: Reading) -> dict[str, Any]:
    """Keys for `Profile.info`."""
    document = read_object(file, reading)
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
    return {
        "rank": whole_number(document.get("rank_id")),
        "options": options,
        "versions": {name: str(version) for name, version in versions.items() if version},
    }


def read_device(file: Path, reading: Reading) -> tuple[str | None, dict[str, int]]:
    """From `device_N/info.json.N`: the chip's family, and whichever of its figures are there."""
    document = read_object(file, reading)
    devices, platform = document.get("DeviceInfo"), whole_number(document.get("platform_version"))
    device = as_object(devices[0]) if isinstance(devices, list) and devices else {}
    facts = {name: whole_number(device.get(key)) for key, name in _HARDWARE.items()}
    family = None if platform is None else FAMILIES.get(platform)
    return family, {name: value for name, value in facts.items() if value}
