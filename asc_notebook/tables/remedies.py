"""The options that record each kind of data, so that every view names the same ones."""

from typing import Any

from asc_notebook.common.messages import tr

# For each kind of data: the options of the magic, and those of PyTorch's profiler.
_OPTIONS = {
    "shapes": ("--no-shapes", "record_shapes=True"),
    "lines": ("--no-lines", "with_stack=True"),
    "modules": ("--no-lines", tr("with_stack=True and with_modules=True")),
    "memory": ("--no-memory", "profile_memory=True"),
    "types": ("--level 1", "profiler_level=Level1"),
    "counters": (
        tr("--level 1 and --metrics PipeUtilization"),
        tr("profiler_level=Level1 and aic_metrics=PipeUtilization"),
    ),
}
KINDS_OF_DATA = tuple(_OPTIONS)
# The magic records these unless an option turns them off.
_ON_BY_DEFAULT = {"shapes", "lines", "modules", "memory"}


def remedy(missing: str, info: dict[str, Any]) -> str:
    """A sentence on how to record `missing`, in the terms of the tool that made the capture."""
    return _filled(tr("Record with {options}."), tr("Record without {options}."), missing, info)


def unattributed_label(missing: str, info: dict[str, Any]) -> str:
    """The name of a table's row for the time that cannot be attributed without `missing`."""
    to_add = tr("(unattributed: record with {options})")
    return _filled(to_add, tr("(unattributed: record without {options})"), missing, info)


def _filled(to_add: str, to_drop: str, missing: str, info: dict[str, Any]) -> str:
    of_magic, of_profiler = _OPTIONS[missing]
    message = to_drop if info["live"] and missing in _ON_BY_DEFAULT else to_add
    return message.format(options=of_magic if info["live"] else of_profiler)
