"""The groups that a model's structure gives to kernels and operators."""

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.tables.schema import as_text

COLLECTIVES = "(collectives)"
UNATTRIBUTED = "(unattributed)"
OUTSIDE_LAYERS, OUTSIDE_STEPS = "(outside layers)", "(outside steps)"
# Each is a column of both `kernels` and `ops`.
STRUCTURE = ("category", "layer", "phase")


def group_labels(rows: pd.DataFrame, by: str) -> pd.Series:
    """The name of each row's category, layer or phase. None is NA."""
    if by == "layer":
        labels = as_text(categoricals.rewrite(rows.layer, str))
        # Work from before the capture ran in layers too, but nothing tells in which.
        return labels.mask(labels.isna() & rows.step.isna(), OUTSIDE_STEPS).fillna(OUTSIDE_LAYERS)
    if by == "category":
        return rows.category.fillna("other")
    is_collective = rows.phase.isna() & rows.get("is_communication", False)
    return rows.phase.mask(is_collective, COLLECTIVES).fillna(UNATTRIBUTED)
