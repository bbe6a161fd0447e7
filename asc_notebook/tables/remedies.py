"""The option that records each kind of data, so that every view names the same one."""

from typing import Any

from asc_notebook.common.messages import tr

_MAGIC = {
    "shapes": "record without --no-shapes",
    "lines": "record without --no-lines",
    "modules": "record without --no-lines",
    "memory": "record without --no-memory",
    "types": "record with --level 1",
    "counters": tr("record with --level 1 and --metrics PipeUtilization"),
}
_PROFILER = {
    "shapes": tr("record with record_shapes=True"),
    "lines": tr("record with with_stack=True"),
    "modules": tr("record with with_stack=True and with_modules=True"),
    "memory": tr("record with profile_memory=True"),
    "types": "record with profiler_level=Level1",
    "counters": tr("record with profiler_level=Level1 and aic_metrics=PipeUtilization"),
}


def remedy(missing: str, info: dict[str, Any]) -> str:
    """Say how to record `missing`, in the terms of the tool that made the capture."""
    return (_MAGIC if info["live"] else _PROFILER)[missing]
