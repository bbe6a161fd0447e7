"""The options that record each kind of data, so that every view names the same ones."""

from typing import Any

from asc_notebook.common.messages import tr, tr_in

# For each kind of data: the options of the magic, and those of PyTorch's profiler.
_OPTIONS = {
    "shapes": (["--no-shapes"], ["record_shapes=True"]),
    "lines": (["--no-lines"], ["with_stack=True"]),
    "modules": (["--no-lines"], ["with_stack=True", "with_modules=True"]),
    "memory": (["--no-memory"], ["profile_memory=True"]),
    "types": (["--level 1"], ["profiler_level=Level1"]),
    "counters": (
        ["--level 1", "--metrics PipeUtilization"],
        ["profiler_level=Level1", "aic_metrics=PipeUtilization"],
    ),
}
KINDS_OF_DATA = tuple(_OPTIONS)
# The magic records these unless an option turns them off.
_ON_BY_DEFAULT = {"shapes", "lines", "modules", "memory"}
_BOTH = tr_in("options", "{first} and {second}")


def remedy(missing: str, info: dict[str, Any]) -> str:
    """A sentence on how to record `missing`, in the terms of the tool that made the capture."""
    to_add, to_drop = tr("Record with {options}."), tr("Record without {options}.")
    return _filled(to_add, to_drop, _BOTH, missing, info["live"])


def unattributed_label(missing: str, info: dict[str, Any]) -> str:
    """The name of a table's row for the time that cannot be attributed without `missing`.

    It is data, and so the same in every language.
    """
    labels = "(unattributed: record with {options})", "(unattributed: record without {options})"
    return _filled(*labels, "{first} and {second}", missing, info["live"])


def _filled(to_add: str, to_drop: str, both: str, missing: str, is_live: bool) -> str:
    of_magic, of_profiler = _OPTIONS[missing]
    message = to_drop if is_live and missing in _ON_BY_DEFAULT else to_add
    first, *others = of_magic if is_live else of_profiler
    return message.format(options=both.format(first=first, second=others[0]) if others else first)


# Each such label as it is displayed.
UNATTRIBUTED_WORDS = {
    unattributed_label(missing, {"live": is_live}): _filled(
        tr("(unattributed: record with {options})"),
        tr("(unattributed: record without {options})"),
        _BOTH,
        missing,
        is_live,
    )
    for missing in _OPTIONS
    for is_live in (False, True)
}
