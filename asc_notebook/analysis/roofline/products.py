"""A profile's products, which are its matmuls, convolutions and attention, and their FLOPs.

Every summary asks for them, so only the rows of products are copied or costed.
"""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.profile.operation_names import (
    NAMES_REMEMBERED,
    PRODUCTS,
    is_operator,
    operation,
    type_in_name,
)
from asc_notebook.analysis.profile.parts import is_part
from asc_notebook.analysis.profile.workload import Mask, Workload
from asc_notebook.analysis.roofline.calls import (
    KERNEL_ARGUMENTS,
    costed_operators,
    kernel_costs,
    with_formula,
)
from asc_notebook.analysis.roofline.tensors import parse_tensors
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import as_text
from asc_notebook.tables.sharing import shared

_PRODUCT_NAME = re.compile(
    r"gem[mv]|matmul|pack_mm|einsum|xmma|^cijk_|nvjet|marlin|ffn|gmm|fused_moe|conv(?!er)|winograd"
    r"|attention|attn|fmha|flash_(fwd|bwd)|indexer|lstm|rnn"
    r"|(?<![a-z\d])((add|b|badd|addb)?m[mv](?![a-z])|linear(?!index)|[wd]grad|(ring)?mla)"
    r"|(?<![a-z])(dynamic)?gru"
)
# Inductor names its elementwise kernels after the operators that they were split from.
_COMPILED_ELEMENTWISE = ("triton_poi_", "triton_red_", "triton_per_")
_attends = re.compile(r"attention|attn|fmha|flash|mla|indexer", re.IGNORECASE).search
_dispatches_tokens = re.compile(r"dispatch", re.IGNORECASE).search
_routes_tokens = re.compile(r"gating", re.IGNORECASE).search
_CATEGORIES = ["matmul", "convolution", "attention", "moe"]
_NO_PRODUCTS = ["norm", "activation", "embedding", "layout", "optimizer"]
_COSTS = ["operation", "dtype", "flops", "weight_bytes", "experts"]
_ROW = ["name", "step", "category"]
# FRACTAL_NZ pads a matrix to a multiple of this many rows.
_BLOCK_ROWS = 16


@shared
def timed_rows(data: ProfileData) -> tuple[pd.DataFrame, pd.Series]:
    """The kernels, or on the CPU the operators, and the time that each computes by itself."""
    if data.on_cpu:
        is_work = categoricals.where(data.ops["name"], re.compile(r"[\w.]+::[\w:]+$").match)
        return data.ops, data.ops.self_ns.astype("float64").where(is_work, 0)
    kernels = data.kernels
    return kernels, kernels.duration_ns.astype("float64").mask(kernels.is_communication, 0)


@shared
def products(data: ProfileData) -> pd.DataFrame:
    """The rows of `timed_rows` that are products, in all steps.

    Each has its `step, category, duration_ns, operation, dtype`, its `flops` and `weight_bytes`,
    which are NaN if unknown, `experts` if it is grouped, and `is_attention`. `is_assumed` marks an
    attention of which the capture does not say whether it is causal.
    """
    rows, duration_ns = timed_rows(data)
    by_kernel = data.info["backend"] == "npu" and rows.input_shapes.notna().any()
    found = _of_kernels(data) if by_kernel else _of_operators(data, rows, duration_ns)
    at = found.index.to_numpy("int64")
    found = found.assign(
        **{column: rows[column].array.take(at) for column in _ROW},
        duration_ns=duration_ns.to_numpy()[at],
    )
    # A template's name may mention a product, as that of a norm mentions a conversion.
    found = found[found.operation.isin(PRODUCTS) | ~found.category.isin(_NO_PRODUCTS)]
    is_fused = found.operation.isin(["attention", "attentiongrad"]).to_numpy(bool)
    return found.assign(
        is_attention=is_fused | categoricals.where(found["name"], _attends),
        is_assumed=is_fused & (found.flops > 0) & (not by_kernel),
    )


@lru_cache(maxsize=NAMES_REMEMBERED)
def _multiplies(name: str) -> bool:
    """Whether a kernel or operator is a product, with or without a formula."""
    return bool(_PRODUCT_NAME.search(name.lower())) and not name.startswith(_COMPILED_ELEMENTWISE)


def _types(kernels: pd.DataFrame) -> pd.Series:
    types = kernels.type
    if types.isna().any():
        types = types.fillna(as_text(categoricals.rewrite(kernels["name"], type_in_name)))
    return types.astype("category")


def _of_kernels(data: ProfileData) -> pd.DataFrame:
    """The products by the shapes of Ascend's kernels, indexed by position."""
    kernels, types = data.kernels, _types(data.kernels)
    is_product = categoricals.where(types, _multiplies)
    at = np.flatnonzero(is_product & ~kernels.is_communication.to_numpy(bool))
    rows = kernels[[*KERNEL_ARGUMENTS, "op", "step"]].iloc[at].set_axis(at)
    rows["type"] = as_text(types.iloc[at]).array
    costs = kernel_costs(rows, data.ops, _operators_above(data.ops, rows.op))
    costs["operation"] = categoricals.rewrite(rows.type, operation)
    if costs.experts.notna().any():
        # Where other ranks hold some of the experts, the rows are a buffer that is partly filled.
        is_buffer = costs.experts < _all_experts(data, types)
        costs.loc[is_buffer, ["flops", "weight_bytes"]] = np.nan
    if costs.padded_rows.notna().any():
        tokens = rows.step.map(data.steps.drop_duplicates("step").set_index("step").tokens)
        costs["flops"] *= _filled_share(costs.padded_rows, tokens.astype("float64"))
    return costs[_COSTS]


def _operators_above(ops: pd.DataFrame, launchers: pd.Series) -> Integers:
    """Climb from calls such as `aclnnMm` to their operators, without a look at any other."""
    op = forest.positions(launchers, ops.index)
    climbing = np.flatnonzero(op >= 0)
    while len(climbing):
        climbing = climbing[~is_operator(ops["name"].iloc[op[climbing]])]
        op[climbing] = forest.positions(ops.parent.iloc[op[climbing]], ops.index)
        climbing = climbing[op[climbing] >= 0]
    return op


def _all_experts(data: ProfileData, types: pd.Series) -> float:
    """The experts that the router chooses among; infinite if tokens go to other ranks."""
    if categoricals.where(types, _dispatches_tokens).any():
        return np.inf
    logits = data.kernels.input_shapes[categoricals.where(types, _routes_tokens)].dropna().unique()
    sizes = (size for text in logits for size in parse_tensors(text)[0].shape[-1:])
    # A selection may have left the router out.
    return max(sizes, default=np.inf if is_part(data) else 0)


def _filled_share(padded_rows: pd.Series, tokens: pd.Series) -> pd.Series:
    """The share of a matmul's rows that are no padding. A single block may be nearly all that."""
    are_tokens = (padded_rows - tokens).between(0, _BLOCK_ROWS - 1)
    otherwise = np.where(padded_rows <= _BLOCK_ROWS, np.nan, 1)
    return (tokens / padded_rows).where(are_tokens, otherwise)


def _of_operators(data: ProfileData, rows: pd.DataFrame, duration_ns: pd.Series) -> pd.DataFrame:
    """The products by the shapes of operators, indexed by their position among the rows."""
    work = Workload(data)
    wanted = with_formula(work, PRODUCTS)
    if wanted.any():
        wanted &= ~work.is_traced
    owner = work.owner(wanted)
    op = np.flatnonzero(owner == np.arange(len(owner)))
    costs = costed_operators(work, work.calls(op)).set_index("op")[_COSTS]
    if data.on_cpu:
        # The operators that lead to a product only pass it on, as `aten::linear` does.
        is_product = categoricals.where(work.op_names, _multiplies) & ~_leads_to(work.parent, op)
    else:
        owner = forest.follow(owner, forest.positions(rows.op, data.ops.index))
        is_product = categoricals.where(rows["name"], _multiplies)
    if data.info["backend"] == "npu":
        # As with the kernels' own shapes, a MemSet beside a matmul is no product.
        multiplies = categoricals.where(_types(rows), _multiplies)
        owner = np.where(~multiplies & np.isin(owner, owner[multiplies]), -1, owner)
        is_product = multiplies
    unknown = np.flatnonzero(is_product & (owner < 0) & (duration_ns.to_numpy() > 0))
    known = _shared_out(costs, owner, rows.category, duration_ns)
    return known.reindex(np.concatenate([known.index.to_numpy("int64"), unknown]))


def _leads_to(parent: Integers, op: Integers) -> Mask:
    """Which operators have one of these below them."""
    found = np.zeros(len(parent), bool)
    while len(op := np.unique(parent[op][parent[op] >= 0])):
        found[op] = True
    return found


def _shared_out(
    costs: pd.DataFrame, owner: Integers, category: pd.Series, duration_ns: pd.Series
) -> pd.DataFrame:
    """Give each operator's cost to its main row. Its other rows of that category cost nothing.

    The rest, such as a convolution's changes of layout, are no products.
    """
    at = np.flatnonzero(owner >= 0)
    categories = category.iloc[at]
    of_product = categories.isin(_CATEGORIES).to_numpy(bool)
    order = np.lexsort((-duration_ns.to_numpy()[at], ~of_product, owner[at]))
    at, codes = at[order], pd.factorize(categories)[0][order]
    _, main, group = np.unique(owner[at], return_index=True, return_inverse=True)
    rows = costs.loc[owner[at]].set_axis(at)
    is_main = main[group] == np.arange(len(at))
    rows = rows.assign(flops=rows.flops * is_main, weight_bytes=rows.weight_bytes * is_main)
    return rows[codes == codes[main[group]]]
