"""Kernels that need not run, or that run on the wrong unit or in the wrong type."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.analysis.operations import EXCHANGE, LAYOUT_CHANGES, PRODUCTS
from asc_notebook.analysis.roofline import SHORT_NS
from asc_notebook.analysis.roofline.tensors import element_type
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, longest
from asc_notebook.analysis.rules.host_pauses import LOADER
from asc_notebook.tables import coded
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.units import format_share

_LEAST_CONVERSION_SHARE = 0.01
_CONVERTING_OP = r"aten::(_to_copy|contiguous|reshape|flatten)$"
_cuda_converts = re.compile(r"nchwToNhwc|nhwcToNchw|tensorTransform", re.IGNORECASE).search
_cuda_is_single = re.compile(r"sgemm|scudnn|tf32|f32f32_f32f32|_s1688gemm_\d").search
# GPUs before Ampere, and NPUs before the Atlas A2, whose names go on with a digit: 910B3.
_has_only_float16 = re.compile(r"\b([PV]100|T4|GTX|RTX 20\d0)|Ascend ?(310P|910(A|B$|Pr))").search
# How much faster the matrix units are with 16-bit inputs than with float32, at best.
_HALF_PRECISION_GAIN = {"npu": 4, "cuda": 8}


def ai_cpu(case: Case) -> Iterator[Finding]:
    if case.backend != "npu":
        return
    tasks = case.need_tasks()
    if len(tasks) and tasks.core.isna().all():
        raise case.lacks("kernel types", "types")
    rows = tasks[tasks.core.isin(["AI_CPU"]) & ~tasks.operation.isin([EXCHANGE])]
    if not (rows.duration_ns >= SHORT_NS).any():
        return
    types = rows.input_types.dropna().str.findall("INT64|DOUBLE|COMPLEX\\d+").explode().dropna()
    lead = (
        f"{case.times(len(rows), 'kernel', 'run')} on the AI CPU, the longest for {longest(rows)}."
    )
    if len(types):
        lead += f" Their inputs include {' and '.join(sorted(set(types)))}."
    yield blame(
        case,
        rows,
        rows.duration_ns,
        labels=rows.type,
        title="Kernels fall back to the NPU's slow AI CPU",
        lead=lead,
        fix="Cast int64 and float64 inputs to int32 and float32, or rewrite the operator with one "
        "that AI Core has, such as a multiplication by a mask in place of an indexed assignment.",
        saving_ns=case.covered_ns(rows),
    )


def layout_conversion(case: Case) -> Iterator[Finding]:
    tasks = case.need_tasks()
    op = tasks.op.to_numpy("int64")
    if case.backend == "npu":
        converts = tasks.operation.isin(LAYOUT_CHANGES).to_numpy()
    else:
        converts = np.append(case.owner(case.named(_CONVERTING_OP)), -1)[op] >= 0
        converts |= coded.where(tasks["name"], _cuda_converts)
        if case.data.on_cpu:
            converts |= tasks.operation.isin(["cast"]).to_numpy()
            converts &= case.owner(case.named(LOADER))[op] < 0
    rows = tasks[converts]
    share = rows.duration_ns.sum() / max(tasks.duration_ns.sum(), 1)
    if share < _LEAST_CONVERSION_SHARE:
        return
    commonest = rows.duration_ns.groupby(rows.type).agg(["size", "sum"]).nlargest(1, "sum")
    name, count, total_ns = next(commonest.itertuples())
    lead = f"Conversions take {format_share(share)} of compute time"
    if case.backend == "npu":
        lead += f"; {name} alone takes {format_share(total_ns / tasks.duration_ns.sum())} in "
        lead += case.times(count, "call")
    fixes = {
        "transdata": "Set torch_npu.npu.config.allow_internal_format = False, so that tensors stay "
        "in one layout, or keep neighbouring layers in the private one with npu_format_cast.",
        "transpose": "Order dimensions so that no permute or transpose must be made contiguous.",
        "cast": "Keep tensors in one dtype, and cast weights and constants once, outside the step.",
    }
    by_operation = rows.duration_ns.groupby(rows.operation, observed=True).sum().nlargest(2)
    if case.backend == "npu":
        fix = " ".join(fixes[word] for word in by_operation.index)
    else:
        fix = f"{fixes['cast']} {fixes['transpose']} For convolutions, try torch.channels_last."
    yield blame(
        case,
        rows,
        rows.duration_ns,
        labels=rows.type if case.backend != "cuda" else _cuda_labels(case, rows),
        title="Time goes into converting layouts and types",
        lead=f"{lead}.",
        fix=fix,
        saving_ns=case.covered_ns(rows),
    )


def _cuda_labels(case: Case, rows: pd.DataFrame) -> pd.Series:
    by_op = case.of_op("name", rows.op).fillna(rows["name"])
    return by_op.mask(coded.where(rows["name"], _cuda_converts), rows["name"])


def precision(case: Case) -> Iterator[Finding]:
    if case.data.on_cpu:
        return
    tasks = case.need_tasks()
    products = tasks[tasks.operation.isin(PRODUCTS)]
    types = products.input_types.fillna(case.of_op("input_types", products.op))
    single = coded.where(types, _computes_in_float32)
    if case.backend == "cuda":
        single |= types.isna().to_numpy() & coded.where(products["name"], _cuda_is_single)
    if len(products) and types.isna().all() and not single.any():
        raise case.lacks("input types", case.choose("types", "shapes"))
    rows = products[single]
    if rows.empty:
        return
    saved = 1 - 1 / _HALF_PRECISION_GAIN[case.backend]
    unit = case.choose("cube unit", "GPU")
    yield blame(
        case,
        rows,
        rows.duration_ns * saved,
        labels=rows.type
        if case.backend == "npu"
        else case.of_op("name", rows.op).fillna(rows.type),
        title=f"Matrix products and convolutions run in float32 on the {unit}",
        lead=f"{case.times(len(rows), 'kernel', 'use')} float32 inputs, for "
        f"{case.per_step(rows.duration_ns.sum())}; 16-bit inputs can save "
        f"{format_share(saved)} of that.",
        fix=_narrower_types(case),
        saving_ns=case.covered_ns(rows) * saved,
    )


def _narrower_types(case: Case) -> str:
    autocast = f'Run the forward pass under torch.autocast("{case.backend}", dtype='
    if _has_only_float16(case.data.info["chip"] or ""):
        return f"{autocast}torch.float16), with a GradScaler in training."
    switch = case.choose("torch_npu.npu.matmul.allow_hf32", "torch.backends.cuda.matmul.allow_tf32")
    return (
        f"{autocast}torch.bfloat16), or float16 with a GradScaler. If you need float32's range, "
        f"set {switch} = True."
    )


def _computes_in_float32(types: str) -> bool:
    """The first floating-point input decides: a bias or a scale may be float32 beside halves."""
    known = (element_type(name) for name in types.split(";"))
    return next((name for name in known if name not in (None, "int32", "int64")), None) == "float32"
