"""Environment variables that slow torch_npu down."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.rules.case import Case
from asc_notebook.common.messages import tr
from asc_notebook.tables.findings import Finding, UncheckedError


class SlowSetting(NamedTuple):
    variable: str
    # Matches the harmful values; an unset variable is empty.
    harmful: str
    effect: str
    # None where the table of fixes has it.
    fix: str | None
    # The CANN calls that it slows down; None if it slows every launch.
    calls: str | None


_SETTINGS = (
    SlowSetting(
        "ASCEND_LAUNCH_BLOCKING", "1", tr("makes the host wait for every kernel"), "unset it", None
    ),
    SlowSetting(
        "ASCEND_GLOBAL_LOG_LEVEL", "[012]", tr("logs more than errors"), tr("set it to 3"), "."
    ),
    SlowSetting(
        "ACLNN_CACHE_LIMIT",
        r"\d{1,4}",
        tr("keeps fewer operator plans than the default of 10000"),
        tr("unset or raise it"),
        r".*(GetWorkspaceSize|_Tiling)$",
    ),
    # Time in the driver's allocator is already blamed on `allocation`.
    SlowSetting(
        "PYTORCH_NPU_ALLOC_CONF",
        r"(?!.*expandable_segments: *True).*",
        tr("lets memory fragment"),
        None,
        "aclrt(Malloc|Free)",
    ),
)


def environment(case: Case) -> Iterator[Finding]:
    if case.backend != "npu":
        return
    variables = case.data.info["metadata"].get("ENV_VARIABLES")
    if not isinstance(variables, dict):
        raise UncheckedError(
            tr(
                "No environment variables were recorded: record with torch_npu's profiler, and "
                "keep its profiler_metadata.json."
            )
        )
    values = {name: str(value or "").strip() for name, value in variables.items()}
    harmful = [
        setting
        for setting in _SETTINGS
        if setting.variable in values and re.fullmatch(setting.harmful, values[setting.variable])
    ]
    if not harmful:
        return
    saving_ns = 0
    for setting in harmful:
        if setting.calls is None:
            saving_ns += case.idle.take(case.idle.left) if case.idle.on_device else 0
            saving_ns += case.idle.take_amount(case.idle.left_ns) if case.idle.on_device else 0
        elif case.idle.on_device:
            saving_ns += case.idle.take(TimeSet.of(case.api_calls(setting.calls)))
    stated = (
        f"{name}={values[name]} {effect}."
        if values[name]
        else tr("Leaving {name} unset {effect}.").format(name=name, effect=effect)
        for name, _, effect, _, _ in harmful
    )
    yield Finding(
        title=f"Check {' and '.join(setting.variable for setting in harmful)}",
        saving_ns=saving_ns,
        evidence=" ".join(stated),
        cause=tr("{variable} slows the host").format(variable=harmful[0].variable),
        fix=" ".join(_fix(case, setting) for setting in harmful),
    )


def _fix(case: Case, setting: SlowSetting) -> str:
    if setting.fix:
        return f"{setting.variable}: {setting.fix}."
    return case.fix("expandable segments", last=tr("This matters only if memory is tight."))
