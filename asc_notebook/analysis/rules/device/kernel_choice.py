"""Kernels that need not run, or that run on the wrong unit or in the wrong type."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.profile.operation_names import EXCHANGE, LAYOUT_CHANGES, PRODUCTS
from asc_notebook.analysis.profile.workload import LOADER, Mask
from asc_notebook.analysis.roofline import SHORT_NS
from asc_notebook.analysis.roofline.tensors import element_type, parse_tensors
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, longest
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_share
from asc_notebook.hardware.chips import WITH_HF32
from asc_notebook.tables.findings import Finding

_MOST_DIMENSIONS = 8
_OFF_THE_AI_CPU = {
    "viewcopy": tr(
        "Write into contiguous tensors: build the result with torch.cat or torch.where in place of "
        "an assignment to a strided slice."
    ),
    "indexput": tr("Multiply by a mask, or use torch.where, in place of an indexed assignment."),
    "getnext": tr("Speed up the input pipeline, since GetNext waits for its next batch."),
}
_LEAST_CONVERSION_SHARE = 0.01
_CONVERTING_OP = r"aten::(_to_copy|contiguous|reshape|flatten)$"
_cuda_converts = re.compile(r"nchwToNhwc|nhwcToNchw|tensorTransform", re.IGNORECASE).search
_cuda_is_single = re.compile(r"sgemm|scudnn|tf32|f32f32_f32f32|_s1688gemm_\d").search
_cuda_uses_tf32 = re.compile(r"tf32|_s1688gemm_\d").search
# How much faster the matrix units are with 16-bit inputs, at best: than with float32, and than with
# the HF32 or TF32 that they can round it to.
_HALF_PRECISION_GAIN, _GAIN_OVER_ROUNDED = {"npu": 4, "cuda": 8}, 2


def ai_cpu(case: Case) -> Iterator[Finding]:
    if case.backend != "npu":
        return
    tasks = case.need_tasks()
    if len(tasks) and tasks.core.isna().all():
        raise case.lacks("kernel types", "types")
    rows = tasks[tasks.core.isin(["AI_CPU"]) & ~tasks.operation.isin([EXCHANGE])]
    if not (rows.duration_ns >= SHORT_NS).any():
        return
    inputs = rows[["input_shapes", "input_types"]].dropna(subset="input_types").drop_duplicates()
    wide = sorted({name for call in inputs.itertuples(index=False) for name in _wide_data(*call)})
    lead = tr("{kernels} on the AI CPU, the longest for {longest}.").format(
        kernels=case.times(len(rows), "kernel", "run"), longest=longest(rows)
    )
    worst = rows.duration_ns.groupby(rows.operation, observed=True).sum().idxmax()
    fix = _OFF_THE_AI_CPU.get(worst, "Rewrite the operator with others that AI Core has.")
    if wide:
        lead += tr(" Their inputs include {wide}.").format(wide=" and ".join(wide))
    if {"INT64", "DOUBLE"} & set(wide):
        fix = tr("Cast int64 and float64 inputs to int32 and float32, or {fix}{fix2}").format(
            fix=fix[0].lower(), fix2=fix[1:]
        )
    elif rows.input_types.isna().any():
        fix += tr(" If it has 64-bit inputs, casting them to 32 bits may be enough.")
    yield blame(
        case,
        rows,
        rows.duration_ns,
        labels=rows.type,
        title=tr("Kernels fall back to the NPU's slow AI CPU"),
        lead=lead,
        fix=fix,
        saving_ns=case.covered_ns(rows),
    )


def _wide_data(shapes: object, types: str) -> list[str]:
    """After the first input, a short vector of INT64 holds sizes, strides or axes, and no data."""
    names = types.split(";")
    tensors = parse_tensors(shapes if isinstance(shapes, str) else "", types)
    return [
        found[0]
        for at, (name, tensor) in enumerate(zip(names, tensors, strict=False))
        if (found := re.search(r"INT64|DOUBLE|COMPLEX\d+", name))
        and not (at and found[0] == "INT64" and _describes_a_tensor(tensor.shape))
    ]


def _describes_a_tensor(shape: tuple[int, ...]) -> bool:
    return len(shape) <= 1 and sum(shape) <= _MOST_DIMENSIONS


def layout_conversion(case: Case) -> Iterator[Finding]:
    tasks = case.need_tasks()
    op = tasks.op.to_numpy("int64")
    if case.backend == "npu":
        converts = tasks.operation.isin(LAYOUT_CHANGES).to_numpy()
    else:
        converts = np.append(case.owner(case.named(_CONVERTING_OP)), -1)[op] >= 0
        converts |= categoricals.where(tasks["name"], _cuda_converts)
        if case.data.on_cpu:
            converts |= tasks.operation.isin(["cast"]).to_numpy()
            converts &= case.owner(case.named(LOADER))[op] < 0
    rows = tasks[converts]
    share = rows.duration_ns.sum() / max(tasks.duration_ns.sum(), 1)
    if share < _LEAST_CONVERSION_SHARE:
        return
    commonest = rows.duration_ns.groupby(rows.type).agg(["size", "sum"]).nlargest(1, "sum")
    name, count, total_ns = next(commonest.itertuples())
    lead = tr("Conversions take {share} of compute time").format(share=format_share(share))
    if case.backend == "npu":
        lead += tr("; {name} alone takes {share} in ").format(
            name=name, share=format_share(total_ns / tasks.duration_ns.sum())
        )
        lead += case.times(count, "call")
    fixes = {
        "transdata": case.fix("one layout")
        or tr(
            "TransData converts to and from the private layouts that some kernels need, such as "
            "those of convolutions. Only smaller tensors or narrower types shorten it."
        ),
        "transpose": tr(
            "Order dimensions so that no permute or transpose must be made contiguous."
        ),
        "cast": tr(
            "Keep tensors in one dtype, and cast weights and constants once, outside the step."
        ),
    }
    by_operation = rows.duration_ns.groupby(rows.operation, observed=True).sum().nlargest(2)
    if case.backend == "npu":
        fix = " ".join(fixes[word] for word in by_operation.index)
    else:
        convolves = tasks.operation.isin(["conv"]).any()
        first = f"{fixes['cast']} {fixes['transpose']}"
        fix = case.fix("channels last", first=first) if convolves else first
    yield blame(
        case,
        rows,
        rows.duration_ns,
        labels=rows.type if case.backend != "cuda" else _cuda_labels(case, rows),
        title=tr("Time goes into converting layouts and types"),
        lead=f"{lead}.",
        fix=fix,
        saving_ns=case.covered_ns(rows),
    )


def _cuda_labels(case: Case, rows: pd.DataFrame) -> pd.Series:
    by_op = case.of_op("name", rows.op).fillna(rows["name"])
    return by_op.mask(categoricals.where(rows["name"], _cuda_converts), rows["name"])


def precision(case: Case) -> Iterator[Finding]:
    if case.data.on_cpu:
        return
    tasks = case.need_tasks()
    products = tasks[tasks.operation.isin(PRODUCTS)]
    types = products.input_types.fillna(case.of_op("input_types", products.op))
    single = categoricals.where(types, _computes_in_float32)
    if case.backend == "cuda":
        single |= types.isna().to_numpy() & categoricals.where(products["name"], _cuda_is_single)
    if len(products) and types.isna().all() and not single.any():
        raise case.lacks("input types", case.choose("types", "shapes"))
    rows = products[single]
    if rows.empty:
        return
    rounded = _is_rounded(case, rows)
    gain = np.where(rounded, _GAIN_OVER_ROUNDED, _HALF_PRECISION_GAIN[case.backend])
    cost = rows.duration_ns * (1 - 1 / gain)
    saved = cost.sum() / max(rows.duration_ns.sum(), 1)
    lead = tr("{kernels} float32 inputs, for ").format(
        kernels=case.times(len(rows), "kernel", "use")
    )
    lead += tr("{time}; 16-bit inputs can save up to ").format(
        time=case.per_step(rows.duration_ns.sum())
    )
    lead += tr("{share} of that.").format(share=format_share(saved))
    if rounded.any():
        lead += tr(" {time} of it already runs as ").format(
            time=case.per_step(rows.duration_ns[rounded].sum())
        )
        lead += tr("{choose}, where the saving is half.").format(choose=case.choose("HF32", "TF32"))
    if _may_hide_hf32(case, rows):
        lead += tr(" The capture does not say whether its convolutions run as HF32, as they do by ")
        lead += tr("default; if so, the saving on those is half.")
    halves_ns = products.duration_ns[categoricals.where(types, _computes_in_16_bits)].sum()
    unit = case.choose("cube unit", "GPU")
    yield blame(
        case,
        rows,
        cost,
        labels=rows.type
        if case.backend == "npu"
        else case.of_op("name", rows.op).fillna(rows.type),
        title=tr("Matrix products and convolutions run in float32 on the {unit}").format(unit=unit),
        lead=lead,
        fix=_narrower_types(case, rows[~rounded], is_mixed=halves_ns > rows.duration_ns.sum()),
        saving_ns=case.covered_ns(rows) * saved,
    )


def _is_rounded(case: Case, rows: pd.DataFrame) -> Mask:
    if case.backend == "npu":
        by_setting = rows.operation.isin(["matmul"]) & bool(case.setup.matmul_hf32)
        return rows.hf32.fillna(by_setting).to_numpy(bool)
    return categoricals.where(rows["name"], _cuda_uses_tf32)


def _may_hide_hf32(case: Case, rows: pd.DataFrame) -> bool:
    unknown = rows.hf32.isna() & rows.operation.isin(["conv", "convgrad"])
    return case.backend == "npu" and bool(unknown.any() and case.setup.series & WITH_HF32)


def _narrower_types(case: Case, exact: pd.DataFrame, is_mixed: bool) -> str:
    """`exact` are the products whose inputs are not known to be rounded."""
    rounding = ["shorter float32"] if exact.operation.isin(["matmul"]).any() else []
    if is_mixed:
        first = tr("Most products already have 16-bit inputs. Cast these too, if accuracy allows.")
        return case.fix(*rounding, first=first)
    return case.fix("16-bit types", *rounding) or tr("Use mixed precision.")


def _computing_type(types: str) -> str | None:
    """The first floating-point input decides: a bias or a scale may be float32 beside halves."""
    known = (element_type(name) for name in types.split(";"))
    return next((name for name in known if name not in (None, "int32", "int64")), None)


def _computes_in_float32(types: str) -> bool:
    return _computing_type(types) == "float32"


def _computes_in_16_bits(types: str) -> bool:
    return _computing_type(types) in ("float16", "bfloat16")
