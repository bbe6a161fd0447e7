"""Fixes that compile a model or replay it as a graph."""

from asc_notebook.analysis.rules.fixes.conditions import (
    Condition,
    Proviso,
    chip,
    fact,
    may_be_inference,
    torch_version,
    triton,
    wheel_for_cann,
)
from asc_notebook.analysis.rules.fixes.fix import A2_OR_LATER, CPU, CUDA, NPU, TORCH, Fix
from asc_notebook.analysis.rules.fixes.setup import Setup
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.structure import DECODE, PREFILL

_NO_GRAPH = fact("replays_graph", False, tr("The run may replay a graph already."))
_STOP_RECOMPILING = tr(
    "Find out why it recompiles with TORCH_LOGS=recompiles, then pad the shapes, pass "
    "dynamic=True, or make the Python values that change into tensors."
)
_RUNS_EAGERLY = tr("Compiled code is running eagerly, as it does past the limit on recompiles.")
# Compiled code that keeps recompiling has to be mended before anything else is tried.
_IF_RECOMPILING = (
    Fix(TORCH, prose(_RUNS_EAGERLY, _STOP_RECOMPILING), fact("misses_compiled", True)),
    Fix(TORCH, prose(tr("The model is compiled."), _STOP_RECOMPILING), fact("recompiles", True)),
)


_VLLM, _SGLANG, _SOME_SERVER = (fact("server", name) for name in ("vllm", "sglang", "unknown"))
_NO_SERVER = fact("server", None)
_REPLAYS = fact("replays_graph", True)
_IN_DECODE = fact("kind", DECODE)


def in_server(vllm: str, sglang: str, other: str, *conditions: Condition) -> tuple[Fix, ...]:
    """A fix for each serving engine. The last is for one that the capture does not name."""
    texts = ((vllm, _VLLM), (sglang, _SGLANG), (other, _SOME_SERVER))
    return tuple(Fix(TORCH, text, server, *conditions) for text, server in texts)


def _has_graphs(setup: Setup) -> bool | Proviso:
    """A prefill is too large for the graphs that engines capture."""
    if setup.kind == PREFILL:
        return False
    return A2_OR_LATER(setup) if setup.platform == "npu" else setup.platform == "cuda"


_FULL_GRAPH = """--compilation-config '{"cudagraph_mode": "FULL_DECODE_ONLY"}'"""
# What to do about launches in a run that replays a graph, or whose engine can capture one.
_GRAPH_AT_HAND = (
    Fix(
        NPU + CUDA,
        tr("Attention is left outside the graphs. In vLLM, {option} takes it in.").format(
            option=_FULL_GRAPH
        ),
        lambda setup: setup.server in ("vllm", "unknown"),
        fact("launches_attention", True),
        _IN_DECODE,
    ),
    *in_server(
        tr(
            "Let vLLM replay graphs: leave out --enforce-eager, and have cudagraph_capture_sizes "
            "cover the batch."
        ),
        tr(
            "Let SGLang replay graphs: leave out --disable-cuda-graph, and have "
            "--cuda-graph-max-bs cover the batch."
        ),
        tr("Let the serving engine replay graphs. In vLLM, leave out --enforce-eager."),
        _NO_GRAPH,
        _has_graphs,
    ),
    Fix(
        NPU + CUDA,
        tr(
            "The run replays a graph already, so shorten what is left outside it, or move that "
            "into the captured code."
        ),
        _REPLAYS,
        _NO_SERVER,
    ),
)


def _by_hand(*fixes: Fix) -> tuple[Fix, ...]:
    """These fixes, but only for a run that neither replays a graph nor leaves that to an engine."""

    def is_free(setup: Setup) -> bool:
        return not setup.replays_graph and not setup.server

    return tuple(Fix(fix.platforms, fix.text, *fix.conditions, is_free) for fix in fixes)


def _compile(with_triton: str, with_torchair: str) -> tuple[Fix, ...]:
    breaks = tr(
        "The run is compiled already, so look for graph breaks with TORCH_LOGS=graph_breaks."
    )
    runs_triton = torch_version(lambda v: v in {(2, 7, 1), (2, 9, 0)}, tr("torch 2.7.1 or 2.9.0"))
    return (
        *_IF_RECOMPILING,
        Fix(TORCH, breaks, fact("compiles", True), _NO_SERVER),
        *_by_hand(
            Fix(CUDA + CPU, with_triton, fact("gpu_is_old", False)),
            Fix(NPU, with_triton, runs_triton, triton, A2_OR_LATER),
            Fix(NPU, with_torchair, chip("310P", "A2", "A3"), may_be_inference),
        ),
    )


COMPILE_CODE = _compile(
    tr("Compile that code with torch.compile."),
    tr('For inference, compile that code through torchair, with torch.compile(backend="npu").'),
)
COMPILE_MODEL = _compile(
    tr("Compile the model with torch.compile."),
    tr('For inference, compile the model through torchair, with torch.compile(backend="npu").'),
)


# A graph saves launches, but leaves each kernel's traffic as it is.
FUSE_CODE = (
    *COMPILE_CODE,
    Fix(TORCH, tr("Replace that code with one fused kernel."), _REPLAYS, _NO_SERVER),
    Fix(
        TORCH,
        tr("That code is the serving engine's, so look for a release or a model that fuses it."),
        lambda setup: bool(setup.server),
    ),
)


# The keys are purposes, as in the catalog.
GRAPH_FIXES: dict[str, tuple[Fix, ...]] = {
    "compile": FUSE_CODE,
    "fewer-launches": (*_IF_RECOMPILING, *_GRAPH_AT_HAND, *COMPILE_CODE),
    "stop-recompiling": (Fix(TORCH, _STOP_RECOMPILING),),
    "replay": (
        *_IF_RECOMPILING,
        *_GRAPH_AT_HAND,
        Fix(
            NPU,
            tr(
                "For inference with fixed shapes, replay with torch.npu.NPUGraph, which refuses "
                "TASK_QUEUE_ENABLE=2."
            ),
            A2_OR_LATER,
            wheel_for_cann("8.1"),
            may_be_inference,
            _NO_GRAPH,
            _NO_SERVER,
        ),
        Fix(
            CUDA,
            tr("Replay a step of fixed shapes with torch.cuda.CUDAGraph."),
            _NO_GRAPH,
            _NO_SERVER,
        ),
        *COMPILE_MODEL,
    ),
}
