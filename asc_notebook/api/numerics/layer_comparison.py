"""`compare_layers` and its result."""

import math
from typing import Any

import pandas as pd

from asc_notebook.api.arguments import checked, is_real
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, listed
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.numerics import LAYERS
from asc_notebook.tables.problems import Problems

# Some ten roundings of each type. Single precision allows for the HF32 and TF32 of devices.
_TOLERANCES = {"bfloat16": 0.05, "float16": 0.01}
_SINGLE_TOLERANCE = 0.001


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

    def __repr__(self) -> str:
        first = self.first
        outcome = "all within" if first is None else f"{first.module} is the first past"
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
        raise ValueError(message.format(tolerance=tolerance))
    import_torch()
    from asc_notebook.probe.numerics import layer_errors

    model = layer_errors.checked(model, "model")
    reference = layer_errors.checked(reference, "reference")
    rows, only_ours, only_theirs = layer_errors.compare(model, reference, inputs, keyword_inputs)
    if not rows:
        raise ValueError(tr("No module of the same name returned a tensor in both models."))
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
