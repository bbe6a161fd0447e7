"""Fixes for language models and the engines that serve them."""

from asc_notebook.analysis.rules.fixes.conditions import (
    chip,
    fact,
    wheel_for_cann,
)
from asc_notebook.analysis.rules.fixes.fix import CUDA, NPU, TORCH, Fix
from asc_notebook.analysis.rules.fixes.graphs import COMPILE_CODE, in_server
from asc_notebook.common.messages import tr

_OVERLAP_SCHEDULING = in_server(
    tr(
        "Have vLLM prepare the next step while this one runs, with --async-scheduling, unless it "
        "is on already."
    ),
    tr(
        "Have SGLang prepare the next step while this one runs: do not pass "
        "--disable-overlap-schedule."
    ),
    tr(
        "Have the serving engine prepare the next step while this one runs. In vLLM, that is "
        "--async-scheduling."
    ),
)

# The keys are purposes, as in the catalog.
LANGUAGE_FIXES: dict[str, tuple[Fix, ...]] = {
    "overlap-scheduling": _OVERLAP_SCHEDULING,
    "read-tokens-later": (
        *_OVERLAP_SCHEDULING,
        Fix(
            TORCH,
            tr(
                "Keep the tokens on the device, and test for the end of the text or read them only "
                "every few steps. transformers' generate tests after each token, so this takes a "
                "loop of your own."
            ),
        ),
    ),
    "kv-cache": (
        Fix(TORCH, tr("Keep a KV cache: with transformers, pass use_cache=True to generate.")),
    ),
    "static-cache": (
        Fix(
            TORCH,
            tr(
                "Allocate the KV cache once and write into it: with transformers, pass "
                'cache_implementation="static" to generate.'
            ),
        ),
    ),
    "no-sorting": (
        Fix(
            TORCH,
            tr(
                "Filters such as top_p sort the whole vocabulary. Send requests without top_p and "
                "top_k, which the model's generation_config.json may set, or with temperature=0."
            ),
            lambda setup: bool(setup.server),
        ),
        Fix(
            TORCH,
            tr(
                "Take the top k logits first, and sort only those. With transformers, whose top_p "
                "sorts them all, pass top_p=1.0 and a top_k to generate."
            ),
        ),
    ),
    "cheaper-sampling": (
        Fix(
            TORCH,
            tr("Where greedy decoding will do, send requests with temperature=0 and no logprobs."),
            lambda setup: bool(setup.server),
        ),
        Fix(
            TORCH,
            tr(
                "Draw from the top k logits only or, where greedy decoding will do, take their "
                "argmax: with transformers, pass do_sample=False and num_beams=1 to generate."
            ),
        ),
    ),
    "cross-entropy": (
        Fix(
            NPU,
            tr(
                "Use the fused torch_npu.npu_cross_entropy_loss(logits, labels)[0], which takes "
                "16-bit logits of tokens by vocabulary."
            ),
            chip("A2", "A3"),
            wheel_for_cann("8.1"),
            fact(
                "splits_vocabulary",
                False,
                tr("It does not work if tensor parallelism splits the vocabulary."),
            ),
        ),
        Fix(
            CUDA,
            tr(
                "Use a fused cross-entropy, such as Liger Kernel's: with transformers' Trainer, "
                "set use_liger_kernel=True."
            ),
            fact("gpu_is_old", False),
            lambda setup: not setup.splits_vocabulary,
        ),
        *COMPILE_CODE,
    ),
}
