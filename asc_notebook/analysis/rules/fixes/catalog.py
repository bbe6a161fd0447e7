"""Every fix that depends on the chip, the versions or what the run already does.

Rules name no API of torch_npu themselves. They ask for a purpose, and get what applies.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from asc_notebook.analysis.rules.fixes.conditions import (
    Condition,
    Proviso,
    allocator_lacks,
    chip,
    fact,
    joined,
    known,
    may_be_inference,
    torch_since,
    torch_version,
    triton,
    wheel_for_cann,
)
from asc_notebook.analysis.rules.fixes.setup import Setup
from asc_notebook.common.messages import tr
from asc_notebook.hardware.chips import WITH_BFLOAT16, WITH_HF32

NPU, CUDA, CPU = ("npu",), ("cuda",), ("cpu",)
TORCH = NPU + CUDA + CPU
# The first finding has to fit on the card.
_MOST_CHOICES = 2


class Fix(NamedTuple):
    platforms: tuple[str, ...]
    # A sentence, without its capital and its full stop.
    text: str
    conditions: tuple[Condition, ...] = ()

    def provisos(self, setup: Setup) -> list[Proviso] | None:
        """What the user has to check, or None if the fix does not apply."""
        if setup.platform not in self.platforms:
            return None
        outcomes = [condition(setup) for condition in self.conditions]
        return None if False in outcomes else [o for o in outcomes if isinstance(o, Proviso)]


def _fix(platforms: tuple[str, ...], text: str, *conditions: Condition) -> Fix:
    return Fix(platforms, text, conditions)


_ALREADY = tr("unless it is set already")
_A2_OR_LATER = chip("A2", "A3", "950")
_RECENT_GPU = fact("gpu_is_recent", True, tr("not on NVIDIA GPUs before Ampere"))
_NO_GRAPH = fact("replays_graph", False, tr("unless the run replays a graph already"))
_UNPINNED = fact("pins_memory", False, _ALREADY)
_PIN, _PIN_DEVICE = tr("set pin_memory=True on the DataLoader"), 'pin_memory_device="npu"'
_PINS_BY_ITSELF = torch_since(2, 7)
_PINS_ONLY_IF_TOLD = torch_version(lambda torch: torch < (2, 7), tr("torch 2.6 or earlier"))
_EXPANDABLE = allocator_lacks(r"expandable_segments: *True", _ALREADY)
_NO_SPLIT_LIMIT = "max_split_size_mb|garbage_collection_threshold"
_SDPA = "torch.nn.functional.scaled_dot_product_attention"
_FLOAT16 = "torch.float16)"
_SCALED_FLOAT16 = tr("{float16}, with a GradScaler in training").format(float16=_FLOAT16)
_FORWARD_ONLY = fact("trains", False)
_DATA_PARALLEL = fact("data_parallel", True, tr("only in data-parallel training"))
_BFLOAT16 = "torch.bfloat16)"
_FUSED_ON_NPU = (_A2_OR_LATER, wheel_for_cann("8.0"), fact("scales_gradients", False))
# The kernel is handed the scale and the overflow flag, and ignores both.
_NO_SCALER = tr("but never with a GradScaler, whose scale it ignores on the NPU")
_NO_INTERNAL_FORMAT = _fix(
    NPU,
    tr("set torch_npu.npu.config.allow_internal_format = False before building the model"),
    chip("A2", "A3"),
    fact("internal_format", True, tr("unless it is off already, which is now the default")),
)


_WHY_IT_RECOMPILES = tr(
    "find out why it recompiles with TORCH_LOGS=recompiles, then pad the shapes, pass "
    "dynamic=True, or make the Python values that change into tensors"
)
_UNSTABLE = (
    _fix(
        TORCH,
        tr("compiled code is running eagerly, as it does past the limit on recompiles: ")
        + _WHY_IT_RECOMPILES,
        fact("misses_compiled", True),
    ),
    _fix(
        TORCH,
        tr("the model is compiled: {why_it_recompiles}").format(
            why_it_recompiles=_WHY_IT_RECOMPILES
        ),
        fact("recompiles", True),
    ),
)


def _compile(what: str) -> tuple[Fix, ...]:
    return (
        *_UNSTABLE,
        _fix(
            TORCH,
            tr(
                "the run is compiled already, so look for graph breaks with TORCH_LOGS=graph_breaks"
            ),
            fact("compiles", True),
        ),
        _fix(
            CUDA + CPU,
            tr("compile {what} with torch.compile").format(what=what),
            lambda setup: not setup.gpu_is_old,
        ),
        _fix(
            NPU,
            tr("compile {what} with torch.compile").format(what=what),
            torch_version(lambda torch: torch in {(2, 7, 1), (2, 9, 0)}, "torch 2.7.1 or 2.9.0"),
            triton,
            _A2_OR_LATER,
        ),
        _fix(
            NPU,
            tr(
                'for inference, compile {what} through torchair, with torch.compile(backend="npu")'
            ).format(what=what),
            chip("310P", "A2", "A3"),
            may_be_inference,
        ),
    )


def _autocast(device: str, dtype: str, *conditions: Condition) -> Fix:
    text = tr('run the forward pass under torch.autocast("{device}", dtype={dtype}').format(
        device=device, dtype=dtype
    )
    return _fix((device,), text, *conditions)


def _fused(optimizer: str, on_cuda: tuple[int, int] | None = None) -> tuple[Fix, ...]:
    text = tr("pass fused=True to torch.optim.{optimizer}").format(optimizer=optimizer)
    return (
        _fix(CUDA, text, *([torch_since(*on_cuda)] if on_cuda else [])),
        _fix(CPU, text, torch_since(2, 4)),
    )


# For each purpose, the best fix comes first. Later ones are offered until one is sure to apply.
FIXES: dict[str, tuple[Fix, ...]] = {
    "compile": _compile("that code"),
    "stop recompiling": (_fix(TORCH, _WHY_IT_RECOMPILES),),
    "replay": (
        *_UNSTABLE,
        _fix(
            NPU,
            tr(
                "for inference with fixed shapes, replay with torch.npu.NPUGraph, which refuses "
                "TASK_QUEUE_ENABLE=2"
            ),
            *(_A2_OR_LATER, wheel_for_cann("8.1"), may_be_inference, _NO_GRAPH),
        ),
        _fix(CUDA, tr("replay a step of fixed shapes with torch.cuda.CUDAGraph"), _NO_GRAPH),
        *_compile("the model"),
    ),
    "leave the notebook": (
        _fix(
            NPU,
            tr("run it as a script, since torch_npu turns its task queue off in notebooks"),
            fact("in_notebook", True),
        ),
    ),
    "task queue": (
        _fix(
            NPU,
            tr("start the script with TASK_QUEUE_ENABLE=2, which can raise peak memory"),
            wheel_for_cann("8.0"),
            fact("queue_at_level_2", False, _ALREADY),
            fact("replays_graph", False, tr("not if the run captures a graph")),
        ),
    ),
    "bind cores": (
        _fix(
            NPU,
            tr("try starting with CPU_AFFINITY_CONF=2, which binds threads to cores"),
            chip("910A", "A2", "A3", "950"),
            wheel_for_cann("8.0"),
            fact("binds_cores", False, _ALREADY),
        ),
    ),
    "pin memory": (
        _fix(CUDA, _PIN, _UNPINNED),
        _fix(NPU, _PIN, known(_PINS_BY_ITSELF), _UNPINNED),
        _fix(NPU, f"{_PIN}, with {_PIN_DEVICE}", known(_PINS_ONLY_IF_TOLD), _UNPINNED),
        _fix(
            NPU,
            tr("{pin}, with {pin_device} before torch 2.7").format(
                pin=_PIN, pin_device=_PIN_DEVICE
            ),
            lambda setup: isinstance(_PINS_BY_ITSELF(setup), Proviso),
            _UNPINNED,
        ),
    ),
    "expandable segments": (
        _fix(CUDA, "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", _EXPANDABLE),
        _fix(
            NPU,
            "set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True",
            _EXPANDABLE,
            allocator_lacks(_NO_SPLIT_LIMIT),
        ),
        _fix(
            NPU,
            tr(
                "set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True in place of max_split_size_mb "
                "and garbage_collection_threshold, which torch_npu refuses beside it"
            ),
            _EXPANDABLE,
            lambda setup: setup.allocator is not None,
        ),
    ),
    "prebuilt kernels": (
        _fix(
            NPU,
            tr("use the prebuilt kernels, with torch_npu.npu.set_compile_mode(jit_compile=False)"),
            fact("jit_compile", True, _ALREADY),
        ),
        _fix(CUDA, tr("load kernels at start-up, with CUDA_MODULE_LOADING=EAGER")),
    ),
    "public layouts": (_NO_INTERNAL_FORMAT,),
    "one layout": (
        _NO_INTERNAL_FORMAT,
        _fix(
            NPU,
            tr("convert weights to the private layout once, with torch_npu.npu_format_cast"),
            chip("310P", "910A"),
        ),
    ),
    "channels last": (_fix(CUDA + CPU, tr("for convolutions, try torch.channels_last")),),
    "16-bit types": (
        _autocast("npu", _BFLOAT16, chip(*WITH_BFLOAT16)),
        _autocast("npu", _FLOAT16, _FORWARD_ONLY),
        _autocast("npu", _SCALED_FLOAT16),
        _autocast("cuda", _BFLOAT16, _RECENT_GPU),
        _autocast("cuda", _FLOAT16, _FORWARD_ONLY),
        _autocast("cuda", _SCALED_FLOAT16),
    ),
    "shorter float32": (
        _fix(
            NPU,
            tr(
                "to stay in float32, set torch_npu.npu.matmul.allow_hf32 = True, which rounds the "
                "inputs of matmuls"
            ),
            chip(*WITH_HF32),
            lambda setup: not setup.matmul_hf32,
        ),
        _fix(
            CUDA,
            tr(
                "to stay in float32, set torch.backends.cuda.matmul.allow_tf32 = True, which "
                "rounds the inputs of matmuls"
            ),
            _RECENT_GPU,
        ),
    ),
    "attention": (
        _fix(
            NPU,
            tr("use {sdpa}, or torch_npu.npu_fusion_attention").format(sdpa=_SDPA),
            _A2_OR_LATER,
        ),
        _fix(
            NPU,
            tr("for inference, use torch_npu.npu_prompt_flash_attention"),
            chip("310P"),
            may_be_inference,
        ),
        _fix(CUDA + CPU, f"use {_SDPA}"),
    ),
    "rms norm": (
        _fix(
            NPU,
            tr("use torch_npu.npu_rms_norm(x, weight, epsilon)[0]"),
            chip("310P", "910A", "A2", "A3"),
        ),
        _fix(CUDA + CPU, "use torch.nn.functional.rms_norm", torch_since(2, 4)),
        *_compile("that code"),
    ),
    "rotary": (
        _fix(
            NPU, tr("use torch_npu.npu_rotary_mul(x, cos, sin)"), chip("310P", "910A", "A2", "A3")
        ),
        *_compile("that code"),
    ),
    "gelu": (_fix(TORCH, tr('use torch.nn.functional.gelu(x, approximate="tanh")')),),
    "swiglu": (
        _fix(
            NPU,
            tr(
                "compute the gate and up projections with one Linear, and pass its output to "
                "torch_npu.npu_swiglu"
            ),
            chip("A2", "A3"),
        ),
        *_compile("that code"),
    ),
    "fold the norm": (
        _fix(
            TORCH,
            tr(
                "for inference, fold the norm into the weights with "
                "torch.nn.utils.fuse_conv_bn_eval"
            ),
            may_be_inference,
        ),
        *_compile("the model"),
    ),
    "fused AdamW": (
        _fix(
            NPU,
            tr("pass fused=True to torch.optim.AdamW, {no_scaler}").format(no_scaler=_NO_SCALER),
            *_FUSED_ON_NPU,
        ),
        *_fused("AdamW"),
    ),
    "fused Adam": (
        _fix(
            NPU,
            tr("without weight decay, use torch.optim.AdamW(weight_decay=0, fused=True), ")
            + _NO_SCALER,
            *_FUSED_ON_NPU,
        ),
        *_fused("Adam"),
    ),
    "fused SGD": _fused("SGD", on_cuda=(2, 3)),
    "foreach": (
        _fix(NPU, tr("pass foreach=True to the optimizer"), _A2_OR_LATER),
        _fix(CUDA, tr("pass foreach=True to the optimizer")),
    ),
    "fewer gradients": (
        _fix(
            TORCH,
            tr(
                "for gradients, use smaller DDP buckets that start earlier, send 16-bit values, or "
                "accumulate under no_sync()"
            ),
            _DATA_PARALLEL,
        ),
    ),
    "larger buckets": (
        _fix(
            TORCH,
            tr("raise bucket_cap_mb in DDP, wrap larger units in FSDP, and avoid SyncBatchNorm"),
            _DATA_PARALLEL,
        ),
    ),
    "read less often": (
        _fix(
            TORCH,
            tr("accumulate loss.detach() and read it every few hundred steps"),
            fact("trains", True),
        ),
    ),
    "pin tensors": (
        _fix(
            NPU + CUDA,
            tr("pin the tensors on the host with .pin_memory()"),
            fact("pins_memory", False, tr("unless they are pinned already")),
        ),
    ),
}


def offered(setup: Setup, *purposes: str) -> str:
    """Sentences for each purpose in turn. Empty if nothing applies."""
    choices = (islice(_sentences(setup, purpose), _MOST_CHOICES) for purpose in purposes)
    return " ".join(chain.from_iterable(choices))


def _sentences(setup: Setup, purpose: str) -> Iterator[str]:
    opening = ""
    for fix in FIXES[purpose]:
        if (provisos := fix.provisos(setup)) is None:
            continue
        text = opening + fix.text
        yield f"{text[0].upper()}{text[1:]}{_in_brackets(provisos)}."
        if not provisos:
            return
        opening = "or "


def _in_brackets(provisos: list[Proviso]) -> str:
    needs = [proviso.words for proviso in provisos if proviso.is_need]
    clauses = [f"needs {joined(needs, 'and')}"] if needs else []
    clauses += [proviso.words for proviso in provisos if not proviso.is_need]
    return f" ({'; '.join(clauses)})" if clauses else ""
