"""`compare_layers` and its result."""

import math
from numbers import Real
from typing import Any

import pandas as pd

from asc_notebook.api.arguments import checked
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, listed
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.numerics import LAYERS
from asc_notebook.tables.problems import Problems

# Some ten roundings of each type. Single precision allows for the HF32 and TF32 of devices.
_TOLERANCES = {"bfloat16": 0.05, "float16": 0.01}
_SINGLE_TOLERANCE = 0.001


class LayerComparison:
    """`table` has a row for each call of a module, in the order in which they finish."""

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

    def __repr__(self) -> str:
        first = self.first
        outcome = (
            "all within"
            if first is None
            else tr("{module} is the first past").format(module=first.module)
        )
        layers = counted(len(self.table), "layer", "layers")
        return f"<LayerComparison of {layers}: {outcome} {self.tolerance:g}>"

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

    Each model gets its own copy of the inputs, on its device and in its floating-point type, and
    runs in evaluation mode without gradients. Neither is changed.

    `tolerance` bounds the relative error, the norm of the difference over that of the reference.
    By default it is 0.05 if either model uses bfloat16, 0.01 for float16, and otherwise 0.001.
    """
    if tolerance is not None and (
        isinstance(tolerance, bool)
        or not isinstance(tolerance, Real)
        or not 0 <= tolerance < math.inf
    ):
        raise ValueError(
            tr("tolerance must be a number of at least 0, not {tolerance!r}.").format(
                tolerance=tolerance
            )
        )
    import_torch()
    from asc_notebook.probe.numerics import layer_errors

    model, reference = (
        layer_errors.checked(model, "model"),
        layer_errors.checked(reference, "reference"),
    )
    rows, only_ours, only_theirs = layer_errors.compare(model, reference, inputs, keyword_inputs)
    if not rows:
        raise ValueError(tr("No module of the same name returned a tensor in both models."))
    problems = Problems()
    for role, names in (("model", only_ours), ("reference", only_theirs)):
        if names:
            problems.warning(
                tr("These ran only in the {role}, so are not compared: {value}.").format(
                    role=role, value=listed([*names])
                )
            )
    if model is reference:
        problems.warning(
            tr(
                "The model and the reference are one object. `half()` and `to()` change a model in "
                "place, so convert a `copy.deepcopy` of it."
            )
        )
    ours, theirs = layer_errors.describe(model), layer_errors.describe(reference)
    if tolerance is None:
        types = {*ours.split(), *theirs.split(), *(row["dtype"] for row in rows)}
        tolerance = max(_TOLERANCES.get(name, _SINGLE_TOLERANCE) for name in types)
    table = pd.DataFrame(rows)
    table = LAYERS.conform(table.assign(within_tolerance=table.relative_error <= tolerance))
    return LayerComparison(table, float(tolerance), f"{ours} against {theirs}", problems.table())
