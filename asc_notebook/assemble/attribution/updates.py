"""Finds the work on gradients and parameters that torch puts in no range of the optimizer's.

That is clipping, unscaling, zeroing, an update written by hand, or a moving average of the weights.
"""

import re

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers, follow, nearest
from asc_notebook.assemble.attribution.sites import Sites
from asc_notebook.assemble.operators import Operators

_is_model_work = re.compile(
    r"aten::(linear|matmul|\w*mm|einsum|conv\w+|embedding)$|\w+::\w*attention|Torch-Compiled Region"
).match
_is_for_gradients = re.compile(r"aten::(_amp_|_foreach_norm)").match
# Sharded models gather their parameters with `_foreach_copy_` as the forward pass begins.
_is_for_lists = re.compile(r"aten::(_foreach_(?!copy)|_fused_(ada|sgd))|npu::npu_apply_").match
_is_in_place = re.compile(r"aten::(\w+[a-z]_|linalg_vector_norm|norm)$").match
_is_zeroing = re.compile(r"aten::(_foreach_)?zero_$").match
_has_updating_frame = re.compile(
    r"\): _?(clip_grad\w*|clip_by_global_norm|zero_grad|update_parameters)$"
    r"|(lr_scheduler\.py\(\d+\): step|grad_scaler\.py\(\d+\): (unscale_|step|update))$",
    re.MULTILINE,
).search


def parameter_updates(
    operators: Operators,
    is_open: np.ndarray,
    runs_model: np.ndarray,
    is_backward: np.ndarray,
    sites: Sites,
) -> np.ndarray:
    """Which operators update parameters, among the open ones: those that would be `forward`.

    The model's forward and backward work cuts the run into stretches. In each stretch, the update
    lasts from its first telltale operator to its last. If a stretch leads from a backward pass to
    an optimizer's step, the update begins right after that pass.
    """
    names = operators.frame.name
    by_stack = np.array([bool(_has_updating_frame(site.stack or "")) for site in sites.sites])
    is_named = is_open & np.append(by_stack, False).astype(bool)[sites.site]
    is_model = is_open & ~is_named & (runs_model | categoricals.where(names, _is_model_work))
    is_open = is_open & (nearest(operators.parent, is_model & _is_operator(names)) < 0) & ~is_model
    cuts = np.flatnonzero(is_model | is_backward)
    stretch = np.cumsum(is_model | is_backward) - 1
    follows_backward = np.append(is_backward[cuts], False)[stretch]

    is_step = categoricals.where(names, lambda name: name.startswith("Optimizer.step#"))
    is_sign = categoricals.where(names, _is_for_gradients) | (
        follows_backward
        & (
            categoricals.where(names, _is_for_lists)
            | _in_parameter_loops(operators, is_open, stretch)
        )
    )
    is_sign &= is_open
    # Gradients may be zeroed after the next batch was made, so zeroing does not extend the update.
    is_zeroing = categoricals.where(names, _is_zeroing)
    signs = np.flatnonzero((is_sign & ~is_zeroing) | is_step)
    begin = np.where(is_step & follows_backward, follow(operators.start[cuts], stretch), 2**62)
    spans = pd.DataFrame({"start": np.minimum(begin, operators.start), "end": operators.end})
    spans = spans.iloc[signs].groupby([stretch[signs], operators.thread[signs]])
    spans = spans.agg({"start": "min", "end": "max"})
    at = spans.index.get_indexer(pd.MultiIndex.from_arrays([stretch, operators.thread]))
    start, end = (follow(spans[edge].to_numpy("int64"), at) for edge in ("start", "end"))
    is_between = (at >= 0) & (operators.start >= start) & (operators.end <= end)
    return is_open & (is_between | is_named | (nearest(operators.parent, is_sign) >= 0))


def _is_operator(names: pd.Series) -> np.ndarray:
    return categoricals.where(names, lambda name: "::" in name)


def _in_parameter_loops(operators: Operators, is_open: np.ndarray, stretch: Integers) -> np.ndarray:
    """Which operators run once for each parameter, as in a hand-written loop over them."""
    frame = operators.frame
    is_looped = np.zeros(len(frame), bool)
    gathers = np.flatnonzero(frame.name == "torch::autograd::AccumulateGrad")
    if not len(gathers):
        return is_looped
    # A backward pass gathers each parameter's gradient once.
    passes = np.cumsum(is_open)[gathers]
    parameter_count = float(np.median(np.unique(passes, return_counts=True)[1]))
    shape = categoricals.rewrite(frame.input_shapes, _first_shape)
    if shape.iloc[gathers].notna().any():
        fits = shape.isin(shape.iloc[gathers].dropna().unique()).to_numpy(bool)
    else:
        fits, parameter_count = np.ones(len(frame), bool), max(parameter_count, 2)
    is_inner = follow(nearest(operators.parent, _is_operator(frame.name)), operators.parent) >= 0
    rows = np.flatnonzero(is_open & ~is_inner & fits & categoricals.where(frame.name, _is_in_place))
    calls = pd.Series(rows).groupby([stretch[rows], frame.name.cat.codes.to_numpy()[rows]])
    is_looped[rows] = calls.transform("size") >= parameter_count
    return is_looped


def _first_shape(shapes: str) -> str:
    return shapes.partition(";")[0] or "()"
