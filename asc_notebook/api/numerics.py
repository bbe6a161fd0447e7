"""Checks for NaN and Inf, and for layers whose results differ, with the results of both."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.api.arguments import FilePath, checked, is_real
from asc_notebook.api.exporting import Exportable
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, listed
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.target import choose_target
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.numerics import (
    INF,
    LAYERS,
    NAN,
    Arrival,
    BadNumber,
    CheckedNumbers,
    Values,
)
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.source_text import report_outdated

# Some ten roundings of each type. Single precision allows for the HF32 and TF32 of devices.
_TOLERANCES = {"bfloat16": 0.05, "float16": 0.01}
_SINGLE_TOLERANCE = 0.001
_RANGE_COLUMNS = [
    "kind",
    "op",
    "phase",
    "node",
    "module",
    "file",
    "line",
    "device",
    *Values._fields,
]


@checked
class NumberCheck:
    """The result of `%%npucheck`. It holds no tensor.

    Example:
        >>> %%npucheck check -q
        ... y = torch.zeros(4).log()
        >>> check.first.op
        'aten::log'
    """

    def __init__(self, numbers: CheckedNumbers) -> None:
        self._checked = numbers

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

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the check to a file.

        Args:
            path: The file: `.html` for an offline report, or `.csv` for the ranges of the arguments
                and the result of each operator that made a NaN or an Inf.
            redact: Leave out home folders, user and host names, and source text.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = check.export("check.html")
        """
        shown = NumberCheck(self._checked._replace(sources={})) if redact else self
        rows = [
            asdict(number) | values._asdict()
            for number in self._checked.findings.found
            for values in (*number.inputs, number.output)
        ]
        table = pd.DataFrame(rows, columns=_RANGE_COLUMNS).rename(columns={"name": "argument"})
        table["shape"] = [None if shape is None else str(list(shape)) for shape in table["shape"]]
        table = table.astype(dict.fromkeys(("line", "nans", "infs"), "Int64"))
        return Exportable(shown, table).write(path, redact, overwrite)

    def __repr__(self) -> str:
        if first := self.first:
            return tr("<NumberCheck: {kind} from {op}>").format(kind=first.kind, op=first.op)
        if came := next(iter(self._checked.findings.arrivals), None):
            text = tr("<NumberCheck: {kind} came in with the value>")
            if came.values.name:
                text = tr("<NumberCheck: {kind} came in with {name}>")
            return text.format(kind=came.kind, name=came.values.name)
        return tr("<NumberCheck: none made>")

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


@checked
class LayerComparison:
    """The result of `compare_layers`.

    Attributes:
        table: A row for each call of a module, in the order in which they finish.
        tolerance: The largest relative error that passes.
        problems: Doubts, such as modules that ran in only one of the models.

    Example:
        >>> from copy import deepcopy
        >>> layers = an.compare_layers(deepcopy(model), model, x)
        >>> layers.first is None
        True
    """

    def __init__(
        self, table: pd.DataFrame, tolerance: float, heading: str, problems: pd.DataFrame
    ) -> None:
        self.table, self.tolerance, self.problems = table, tolerance, problems
        self._heading = heading

    @property
    def first(self) -> pd.Series | None:
        """The row of the first layer past the tolerance, or None."""
        past = self.table[~self.table.within_tolerance]
        return past.iloc[0] if len(past) else None

    @property
    def figure(self) -> Any:
        """The relative error by layer, as a plain Bokeh model."""
        from asc_notebook.views.numerics.layer_errors import error_view

        return error_view(self.table, self.tolerance).figure

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the comparison to a file.

        Args:
            path: The file: `.html` for an offline report, or `.csv` for `table`.
            redact: Leave out home folders, and user and host names.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = layers.export("layers.csv")
        """
        return Exportable(self, self.table).write(path, redact, overwrite)

    def __repr__(self) -> str:
        text, module = tr("<LayerComparison of {layers}: all within {tolerance:g}>"), None
        if (first := self.first) is not None:
            text = tr("<LayerComparison of {layers}: {module} is the first past {tolerance:g}>")
            module = first.module
        layers = counted(len(self.table), "layer", "layers")
        return text.format(layers=layers, module=module, tolerance=self.tolerance)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.numerics.layer_errors import layers_bundle

        return layers_bundle(self._heading, self.table, self.tolerance, self.problems)


@checked
def compare_layers(
    model: Any,
    reference: Any,
    /,
    *inputs: Any,
    tolerance: float | None = None,
    **keyword_inputs: Any,
) -> LayerComparison:
    """Run the same inputs through two models, and compare the outputs of modules of one name.

    Each model gets its own copy of the inputs, on its device and in its floating-point type,
    and runs in evaluation mode without gradients. Neither is changed.

    Args:
        model: The model in doubt, such as the one on the NPU or in half precision.
        reference: The model that is trusted.
        *inputs: The positional arguments of both models.
        tolerance: The largest relative error that passes: the norm of the difference over that
            of the reference. By default it is 0.05 if either model uses bfloat16, 0.01 for
            float16, and otherwise 0.001.
        **keyword_inputs: The keyword arguments of both models.

    Returns:
        The LayerComparison. Its `first` is the first layer past the tolerance, or None.

    Raises:
        ValueError: The tolerance is negative, or the models have no module in common.

    Example:
        >>> from copy import deepcopy
        >>> layers = an.compare_layers(deepcopy(model).bfloat16(), model, x, tolerance=1e-4)
        >>> layers.first.module
        '0'
    """
    if tolerance is not None and not (is_real(tolerance) and 0 <= tolerance < math.inf):
        message = tr("tolerance must be a number of at least 0, not {tolerance!r}.")
        raise refusal(ValueError(message.format(tolerance=tolerance)))
    import_torch()
    from asc_notebook.probe.numerics import layer_errors

    model = layer_errors.checked(model, "model")
    reference = layer_errors.checked(reference, "reference")
    rows, only_ours, only_theirs = layer_errors.compare(model, reference, inputs, keyword_inputs)
    if not rows:
        raise refusal(
            ValueError(tr("No module of the same name returned a tensor in both models."))
        )
    problems = Problems()
    for names, message in (
        (only_ours, tr("These ran only in the model, so are not compared: {modules}.")),
        (only_theirs, tr("These ran only in the reference, so are not compared: {modules}.")),
    ):
        if names:
            problems.warning(message.format(modules=listed([*names])))
    if model is reference:
        message = tr(
            "The model and the reference are one object. `half()` and `to()` change a model in "
            "place, so convert a `copy.deepcopy` of it."
        )
        problems.warning(message)
    ours, theirs = layer_errors.describe(model), layer_errors.describe(reference)
    if tolerance is None:
        types = {*ours.split(), *theirs.split(), *(row["dtype"] for row in rows)}
        tolerance = max(_TOLERANCES.get(name, _SINGLE_TOLERANCE) for name in types)
    table = pd.DataFrame(rows)
    table = LAYERS.conform(table.assign(within_tolerance=table.relative_error <= tolerance))
    heading = tr("{model} against {reference}").format(model=ours, reference=theirs)
    return LayerComparison(table, float(tolerance), heading, problems.table())
