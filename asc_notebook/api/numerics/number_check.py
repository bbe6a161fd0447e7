"""Runs code under the check for NaN and Inf, and holds the result."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, listed
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.target import choose_target
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.numerics import INF, NAN, Arrival, BadNumber, CheckedNumbers
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.source_text import report_outdated


class NumberCheck:
    """The result of `%%npucheck`. It holds no tensor.

    Example:
        >>> %%npucheck check -q
        ... y = torch.zeros(4).log()
        >>> check.first.op
        'aten::log'
    """

    def __init__(self, checked: CheckedNumbers) -> None:
        self._checked = checked

    @property
    def first(self) -> BadNumber | None:
        """The first operator that made a NaN or an Inf: `op`, `module`, `file`, `line` and more."""
        return next(iter(self._checked.findings.found), None)

    @property
    def first_nan(self) -> BadNumber | None:
        """The first operator that made a NaN, which may come after one that made an Inf."""
        return next((number for number in self._checked.findings.found if number.kind == NAN), None)

    @property
    def problems(self) -> pd.DataFrame:
        """Doubts and hints, gravest first."""
        return self._checked.problems

    def __repr__(self) -> str:
        if first := self.first:
            return f"<NumberCheck: {first.kind} from {first.op}>"
        if came := next(iter(self._checked.findings.arrivals), None):
            return f"<NumberCheck: {came.kind} came in with {came.values.name or 'the value'}>"
        return "<NumberCheck: none made>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.numerics.bad_numbers import check_bundle

        return check_bundle(self._checked)


class NumberProbe:
    """The work of `%%npucheck`. Creating one checks the device before any code runs."""

    def __init__(self, options: RecordOptions) -> None:
        import_torch()
        self._problems = Problems()
        # A bad number crosses devices, so all are checked unless one is asked for.
        self._device = None
        if options.device != "auto":
            self._device = str(choose_target(options.device, self._problems))
        self.result: NumberCheck | None = None

    def run(self, code: Callable[[], Any], namespaces: list[Mapping[str, Any]]) -> Any:
        __tracebackhide__ = True
        from asc_notebook.probe.numerics.number_watch import NumberWatch
        from asc_notebook.probe.operator_hooks import watching

        watch, value = NumberWatch(self._device, namespaces), None
        try:
            with watching(watch.around):
                value = code()
            return value
        except BaseException as error:
            message = tr("The code ended early with {type}; only what ran was checked.")
            self._problems.warning(message.format(type=type(error).__name__))
            raise
        finally:
            self._collect(watch, value)

    def _collect(self, watch: Any, value: Any) -> None:
        findings, sources = watch.finish(value)
        problems, found = self._problems, findings.found
        for arrival in findings.arrivals:
            problems.warning(_came_in(arrival))
        if count := findings.more_arrivals:
            more = counted(count, "more tensor", "more tensors")
            problems.warning(tr("{tensors} came in with a NaN or an Inf.").format(tensors=more))
        report_outdated(sources.outdated, problems)
        if count := watch.from_garbage:
            message = tr(
                "{operators} gave a NaN or an Inf from an `empty` tensor that was not yet filled. "
                "That is a fault only if the result is used."
            )
            problems.info(message.format(operators=counted(count, "operator", "operators")))
        if watch.unchecked:
            message = tr("Some tensors could not be read, in {operators}.")
            problems.warning(message.format(operators=listed(sorted(watch.unchecked))))
        if watch.scales_gradients and found and found[0].phase == "backward":
            message = tr("A gradient scaler ran. It expects some overflows, and skips those steps.")
            problems.info(message)
        if any(device.startswith("npu") for device in watch.devices) and _saturates():
            message = tr(
                "This NPU saturates: an overflow gives the largest finite number and no Inf, so it "
                "is not seen here. Chips since Atlas A2 give Inf with INF_NAN_MODE_ENABLE=1."
            )
            problems.warning(message)
        devices = sorted(watch.devices)
        numbers = CheckedNumbers(findings, watch.checked, devices, sources.texts, problems.table())
        self.result = NumberCheck(numbers)


def _came_in(arrival: Arrival) -> str:
    """Return the warning for a tensor that held bad numbers before the code touched it."""
    values, reader = arrival.values, arrival.reader
    if arrival.is_named:
        message = tr("`{name}` came in with {numbers}.")
    elif reader:
        message = tr("The argument `{name}` of {op} came in with {numbers}.")
    else:
        message = tr("The cell's value came in with {numbers}.")
    nans, infs = f"{values.nans:,} {NAN}", f"{values.infs:,} {INF}"
    numbers = nans if values.nans else infs
    if values.nans and values.infs:
        numbers = tr("{nans} and {infs}").format(nans=nans, infs=infs)
    advice = tr("Check the code that made it.")
    if values.infs and values.dtype == "float16":
        advice = tr(
            "float16 ends at 65,504, so an earlier `.half()` may have overflowed. Check the code "
            "that made it, and keep it in float32 or bfloat16."
        )
    return prose(message.format(name=values.name, op=reader and reader.op, numbers=numbers), advice)


def _saturates() -> bool:
    """Say whether the NPU turns an overflow into the largest finite number."""
    utils = getattr(getattr(sys.modules.get("torch_npu"), "npu", None), "utils", None)
    return not getattr(utils, "is_support_inf_nan", lambda: True)()
