"""Every fix that depends on the chip, the versions or what the run already does.

Rules name no API of torch_npu themselves. They ask for a purpose, and get what applies.
"""

from collections.abc import Iterator
from itertools import chain, islice

from asc_notebook.analysis.rules.fixes.conditions import (
    Condition,
    Need,
    Proviso,
    allocator_lacks,
    chip,
    fact,
    joined,
    known,
    may_be_inference,
    torch_since,
    wheel_for_cann,
    with_proviso,
)
from asc_notebook.analysis.rules.fixes.fix import A2_OR_LATER, CPU, CUDA, NPU, TORCH, Fix
from asc_notebook.analysis.rules.fixes.graphs import (
    COMPILE_MODEL,
    FUSE_CODE,
    GRAPH_FIXES,
)
from asc_notebook.analysis.rules.fixes.language import LANGUAGE_FIXES
from asc_notebook.analysis.rules.fixes.setup import Setup
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware.chips import WITH_BFLOAT16, WITH_HF32

# The first finding has to fit on the card.
_MOST_CHOICES = 2
_ALREADY = tr("It may be set already.")
_HAS_NPU_OPERATORS = chip("310P", "910A", "A2", "A3")
_RECENT_GPU = fact("gpu_is_recent", True, tr("It does not work on NVIDIA GPUs before Ampere."))
_UNPINNED = fact("pins_memory", False, _ALREADY)
_PIN = tr("Set pin_memory=True on the DataLoader.")
_PINS_BY_ITSELF = torch_since(2, 7)
_EXPANDABLE = allocator_lacks(r"expandable_segments: *True", _ALREADY)
_DATA_PARALLEL = fact("data_parallel", True, tr("This is only for data-parallel training."))
_FUSED_ON_NPU = (A2_OR_LATER, wheel_for_cann("8.0"), fact("scales_gradients", False))
# The NPU's fused kernel is handed the scale and the overflow flag, and ignores both.
_NO_SCALER = tr("Never do so with a GradScaler, whose scale it ignores on the NPU.")
_PASS_FUSED = tr("Pass fused=True to torch.optim.{optimizer}.")
_ADAMW_FOR_ADAM = tr("Without weight decay, use torch.optim.AdamW(weight_decay=0, fused=True).")
_PASS_FOREACH = tr("Pass foreach=True to the optimizer.")
_NO_INTERNAL_FORMAT = Fix(
    NPU,
    tr("Set torch_npu.npu.config.allow_internal_format = False before building the model."),
    chip("A2", "A3"),
    fact("internal_format", True, tr("It may be off already, which is now the default.")),
)


def _16_bit_weights(device: str, has_bfloat16: Condition) -> tuple[Fix, ...]:
    text = tr("Load the model's weights in {dtype}.")
    return (
        Fix((device,), text.format(dtype="torch.bfloat16"), has_bfloat16),
        Fix((device,), text.format(dtype="torch.float16")),
    )


def _autocast(device: str, has_bfloat16: Condition) -> tuple[Fix, ...]:
    bfloat16 = f'torch.autocast("{device}", dtype=torch.bfloat16)'
    float16 = f'torch.autocast("{device}", dtype=torch.float16)'
    plain = tr("Run the forward pass under {autocast}.")
    scaled = tr("Run the forward pass under {autocast}, with a GradScaler in training.")
    return (
        Fix((device,), plain.format(autocast=bfloat16), has_bfloat16),
        Fix((device,), plain.format(autocast=float16), fact("trains", False)),
        Fix((device,), scaled.format(autocast=float16)),
    )


def _fused(optimizer: str, *on_cuda: Condition) -> tuple[Fix, ...]:
    text = _PASS_FUSED.format(optimizer=optimizer)
    return Fix(CUDA, text, *on_cuda), Fix(CPU, text, torch_since(2, 4))


# The keys are ids of purposes. For each, the best fix comes first, and later ones are offered until
# one is sure to apply.
FIXES: dict[str, tuple[Fix, ...]] = {
    **GRAPH_FIXES,
    **LANGUAGE_FIXES,
    "leave-notebook": (
        Fix(
            NPU,
            tr(
                "Run it as a script, with %npurun, for true host timings: torch_npu turns its task "
                "queue off in notebooks."
            ),
            fact("in_notebook", True),
        ),
    ),
    "task-queue": (
        Fix(
            NPU,
            tr("Start the script with TASK_QUEUE_ENABLE=2, which can raise peak memory."),
            wheel_for_cann("8.0"),
            fact("queue_at_level_2", False, _ALREADY),
            fact("replays_graph", False, tr("It does not work if the run captures a graph.")),
        ),
    ),
    "bind-cores": (
        Fix(
            NPU,
            tr("Try starting with CPU_AFFINITY_CONF=2, which binds threads to cores."),
            chip("910A", "A2", "A3", "950"),
            wheel_for_cann("8.0"),
            fact("binds_cores", False, _ALREADY),
        ),
    ),
    "pin-memory": (
        Fix(CUDA, _PIN, _UNPINNED),
        Fix(NPU, _PIN, known(_PINS_BY_ITSELF), _UNPINNED),
        Fix(
            NPU,
            tr('Set pin_memory=True on the DataLoader, with pin_memory_device="npu".'),
            lambda setup: _PINS_BY_ITSELF(setup) is False,
            _UNPINNED,
        ),
        Fix(
            NPU,
            tr(
                'Set pin_memory=True on the DataLoader, with pin_memory_device="npu" before torch '
                "2.7."
            ),
            lambda setup: isinstance(_PINS_BY_ITSELF(setup), Need),
            _UNPINNED,
        ),
    ),
    "expandable-segments": (
        Fix(CUDA, tr("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."), _EXPANDABLE),
        Fix(
            NPU,
            tr("Set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True."),
            _EXPANDABLE,
            allocator_lacks("max_split_size_mb|garbage_collection_threshold"),
        ),
        Fix(
            NPU,
            tr(
                "Set PYTORCH_NPU_ALLOC_CONF=expandable_segments:True in place of max_split_size_mb "
                "and garbage_collection_threshold, which torch_npu refuses beside it."
            ),
            known(_EXPANDABLE),
        ),
    ),
    "prebuilt-kernels": (
        Fix(
            NPU,
            tr("Use the prebuilt kernels, with torch_npu.npu.set_compile_mode(jit_compile=False)."),
            fact("jit_compile", True, _ALREADY),
        ),
        Fix(CUDA, tr("Load kernels at start-up, with CUDA_MODULE_LOADING=EAGER.")),
    ),
    "public-layouts": (_NO_INTERNAL_FORMAT,),
    "one-layout": (
        _NO_INTERNAL_FORMAT,
        Fix(
            NPU,
            tr("Convert weights to the private layout once, with torch_npu.npu_format_cast."),
            chip("310P", "910A"),
        ),
    ),
    "channels-last": (Fix(CUDA + CPU, tr("For convolutions, try torch.channels_last.")),),
    "16-bit-types": _autocast("npu", chip(*WITH_BFLOAT16)) + _autocast("cuda", _RECENT_GPU),
    "16-bit-weights": (
        *_16_bit_weights("npu", chip(*WITH_BFLOAT16)),
        *_16_bit_weights("cuda", _RECENT_GPU),
    ),
    "shorter-float32": (
        Fix(
            NPU,
            tr(
                "To stay in float32, set torch_npu.npu.matmul.allow_hf32 = True, which rounds the "
                "inputs of matmuls."
            ),
            chip(*WITH_HF32),
            lambda setup: not setup.matmul_hf32,
        ),
        Fix(
            CUDA,
            tr(
                "To stay in float32, set torch.backends.cuda.matmul.allow_tf32 = True, which "
                "rounds the inputs of matmuls."
            ),
            _RECENT_GPU,
        ),
    ),
    "attention": (
        Fix(
            NPU,
            tr(
                "Use torch.nn.functional.scaled_dot_product_attention, or "
                "torch_npu.npu_fusion_attention."
            ),
            A2_OR_LATER,
        ),
        Fix(
            NPU,
            tr("For inference, use torch_npu.npu_prompt_flash_attention."),
            chip("310P"),
            may_be_inference,
        ),
        Fix(CUDA + CPU, tr("Use torch.nn.functional.scaled_dot_product_attention.")),
    ),
    "rms-norm": (
        Fix(NPU, tr("Use torch_npu.npu_rms_norm(x, weight, epsilon)[0]."), _HAS_NPU_OPERATORS),
        Fix(CUDA + CPU, tr("Use torch.nn.functional.rms_norm."), torch_since(2, 4)),
        *FUSE_CODE,
    ),
    "rotary": (
        Fix(NPU, tr("Use torch_npu.npu_rotary_mul(x, cos, sin)."), _HAS_NPU_OPERATORS),
        *FUSE_CODE,
    ),
    "gelu": (Fix(TORCH, tr('Use torch.nn.functional.gelu(x, approximate="tanh").')),),
    "swiglu": (
        Fix(
            NPU,
            tr(
                "Compute the gate and up projections with one Linear, and pass its output to "
                "torch_npu.npu_swiglu."
            ),
            chip("A2", "A3"),
        ),
        *FUSE_CODE,
    ),
    "fold-norm": (
        Fix(
            TORCH,
            tr(
                "For inference, fold the norm into the weights with "
                "torch.nn.utils.fuse_conv_bn_eval."
            ),
            may_be_inference,
        ),
        *COMPILE_MODEL,
    ),
    "fused-AdamW": (
        Fix(NPU, prose(_PASS_FUSED.format(optimizer="AdamW"), _NO_SCALER), *_FUSED_ON_NPU),
        *_fused("AdamW"),
    ),
    "fused-Adam": (Fix(NPU, prose(_ADAMW_FOR_ADAM, _NO_SCALER), *_FUSED_ON_NPU), *_fused("Adam")),
    "fused-SGD": _fused("SGD", torch_since(2, 3)),
    "foreach": (Fix(NPU, _PASS_FOREACH, A2_OR_LATER), Fix(CUDA, _PASS_FOREACH)),
    "larger-buckets": (
        Fix(
            TORCH,
            tr("Raise bucket_cap_mb in DDP, and avoid SyncBatchNorm."),
            fact("trainer", "ddp"),
        ),
        Fix(TORCH, tr("Shard larger units in FSDP."), fact("trainer", "fsdp")),
        Fix(
            TORCH,
            tr("Raise bucket_cap_mb in DDP, wrap larger units in FSDP, and avoid SyncBatchNorm."),
            _DATA_PARALLEL,
        ),
    ),
    "read-less-often": (
        Fix(
            TORCH,
            tr("Accumulate loss.detach() and read it every few hundred steps."),
            fact("trains", True),
        ),
    ),
    "pin-tensors": (
        Fix(
            NPU + CUDA,
            tr("Pin the tensors on the host with .pin_memory()."),
            fact("pins_memory", False, tr("They may be pinned already.")),
        ),
    ),
}


def offered(setup: Setup, *purposes: str) -> str:
    """Return the fixes for each purpose in turn, or an empty string if none applies."""
    choices = (islice(_choices(setup, purpose), _MOST_CHOICES) for purpose in purposes)
    return prose(*chain.from_iterable(choices))


def _choices(setup: Setup, purpose: str) -> Iterator[str]:
    is_first = True
    for fix in FIXES[purpose]:
        if (provisos := fix.provisos(setup)) is None:
            continue
        text = fix.text if is_first else tr("Alternatively: {fix}").format(fix=fix.text)
        yield with_proviso(text, _spelled_out(provisos)) if provisos else text
        if not provisos:
            return
        is_first = False


def _spelled_out(provisos: list[Proviso]) -> str:
    """One sentence lists all that is needed, and the other provisos follow it."""
    sentences = [proviso for proviso in provisos if isinstance(proviso, str)]
    if needs := [proviso.name for proviso in provisos if isinstance(proviso, Need)]:
        sentences.insert(0, tr("It needs {needs}.").format(needs=joined(needs)))
    return prose(*sentences)
