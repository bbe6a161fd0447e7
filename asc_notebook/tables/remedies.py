"""The option that records each kind of data, so that every view names the same one."""

from typing import Any

_MAGIC = {
    "shapes": "record without --no-shapes",
    "lines": "record without --no-lines",
    "modules": "record without --no-lines",
    "memory": "record without --no-memory",
    "types": "record with --level 1",
    "counters": "record with --level 1 and --metrics PipeUtilization",
}
_PROFILER = {
    "shapes": "record with record_shapes=True",
    "lines": "record with with_stack=True",
    "modules": "record with with_stack=True and with_modules=True",
    "memory": "record with profile_memory=True",
    "types": "record with profiler_level=Level1",
    "counters": "record with profiler_level=Level1 and aic_metrics=PipeUtilization",
}


def remedy(missing: str, info: dict[str, Any]) -> str:
    """Say how to record `missing`, in the terms of the tool that made the capture."""
    return (_MAGIC if info["live"] else _PROFILER)[missing]
