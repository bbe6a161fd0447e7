"""Fixes for communication, by the parallelism that it serves and the framework that runs it."""

from asc_notebook.analysis.rules.fixes.conditions import with_proviso
from asc_notebook.analysis.rules.fixes.setup import Setup
from asc_notebook.analysis.structure.parallelism import is_data_parallel
from asc_notebook.common.messages import prose, tr
from asc_notebook.tables.structure import SERVING

_ONE_HOST = tr("Keep the group within one host.")
_SERVING = {
    "tp": tr(
        "A model that is split over ranks exchanges each token's values in every layer. Split it "
        "over fewer ranks if it fits, and run more copies of it. Keep the group within one host."
    ),
    "ep": tr(
        "Each token travels to its experts and back in every layer. Spread the experts over fewer "
        "ranks if they fit, and balance the tokens among the ranks."
    ),
    "dp": tr("The copies of the model take each step together, so spread requests evenly."),
    "cp": tr("Split the context over fewer ranks, unless the prompts are very long."),
}
_ANY_TRAINING = {
    "pp": tr("Start each receive early, so that it runs during the pass before it."),
    "tp": tr(
        "Tensor parallelism exchanges activations in every layer. Split tensors over fewer ranks "
        "if the model fits, and keep the group within one host."
    ),
    "ep": tr(
        "In a mixture of experts, balance the tokens among the ranks, keep the group within one "
        "host, and overlap the exchange with other compute."
    ),
    "cp": tr(
        "Split the context over fewer ranks if it fits, so that each one's attention lasts long "
        "enough to hide the exchange."
    ),
    "embd": tr(
        "The first and last stage sum the gradients of the embedding that they share, once per "
        "step. More micro-batches in a step make that a smaller share of it."
    ),
}
_DDP = tr(
    "For gradients, use smaller DDP buckets that start earlier, send 16-bit values, or accumulate "
    "under no_sync()."
)
_FSDP = tr(
    "Shard each layer as a unit of its own, so that FSDP gathers the next while one computes, and "
    "send 16-bit values with its mixed precision. If memory allows, keep the parameters gathered "
    "after the forward pass."
)


def serves(setup: Setup) -> bool:
    return setup.kind in SERVING or bool(setup.server and not setup.trains)


def overlap_fix(setup: Setup, parallelism: str | None) -> str:
    """How to hide or shorten the collectives of this parallelism."""
    way = "dp" if is_data_parallel(parallelism) else parallelism or ""
    if serves(setup):
        return bubble_fix(setup) if way == "pp" else _SERVING.get(way) or _for_any_call(setup)
    if setup.trainer == "megatron" and (fix := _in_megatron(setup, way)):
        return fix
    if way == "dp":
        return gradients_fix(setup) or _for_any_call(setup)
    return _ANY_TRAINING.get(way) or _for_any_call(setup)


def gradients_fix(setup: Setup) -> str:
    """How to hide the sum of the gradients. It is empty if the run has none."""
    if setup.platform == "mindspore" or setup.trains is False:
        return ""
    if setup.trainer == "megatron":
        return _megatron_gradients(setup)
    if setup.trainer:
        return _FSDP if setup.trainer == "fsdp" else _DDP
    if setup.data_parallel is None:
        return tr("{fix} (This is only for data-parallel training.)").format(fix=_DDP)
    return _DDP if setup.data_parallel else ""


def bubble_fix(setup: Setup) -> str:
    """How to keep the stages of a pipeline busy."""
    if serves(setup):
        return tr(
            "Keep at least as many batches of requests in flight as there are stages, or use "
            "fewer stages if the model fits."
        )
    if setup.trainer == "megatron":
        return tr(
            "Use more micro-batches: raise --global-batch-size, or lower --micro-batch-size. If "
            "the schedule is not interleaved yet, set --num-layers-per-virtual-pipeline-stage."
        )
    return tr("Use more micro-batches, or an interleaved schedule if this is none yet.")


def _for_any_call(setup: Setup) -> str:
    if serves(setup):
        return tr("Split the model over fewer ranks if it fits, and keep them within one host.")
    if setup.trainer == "megatron":
        return tr(
            "Megatron makes such calls itself, as for the gradients' norm and for logging. More "
            "micro-batches in a step make those that run once in it a smaller share."
        )
    return tr("Overlap it with compute, by starting it early with async_op=True.")


def _in_megatron(setup: Setup, way: str) -> str:
    """MindSpeed runs Megatron on the NPU, and has options of its own for some of its overlaps."""
    if way == "dp":
        return _megatron_gradients(setup)
    if way in setup.overlapped:
        return ""
    on_npu = setup.platform == "npu"
    if way == "pp":
        return tr(
            "Megatron overlaps these transfers only in its interleaved schedule: set "
            "--num-layers-per-virtual-pipeline-stage, without --no-overlap-p2p-communication."
        )
    if way == "tp":
        return prose(_megatron_tensors(setup), _ONE_HOST)
    if way == "ep" and on_npu:
        return tr(
            "In MindSpeed, with the alltoall dispatcher and --moe-grouped-gemm, pass "
            "--moe-alltoall-overlap-comm. Keep the group within one host."
        )
    if way == "ep":
        return tr(
            "In a recent Megatron, with the alltoall or flex dispatcher, pass "
            "--overlap-moe-expert-parallel-comm. It needs an interleaved schedule in a pipeline, "
            "and rules out full recomputation. Keep the group within one host."
        )
    if way == "cp" and on_npu:
        ring = tr("With MindSpeed's ring attention, pass --use-cp-send-recv-overlap.")
        return prose(ring, _ANY_TRAINING["cp"])
    return ""


def _megatron_tensors(setup: Setup) -> str:
    flags = "" if setup.sequence_parallel else "--sequence-parallel "
    if setup.platform != "npu":
        text = tr("With Transformer Engine's layers, pass {flags} to Megatron.")
        return text.format(flags=flags + "--tp-comm-overlap")
    if setup.fuses_exchanges or not setup.series & {"A2", "A3", "950"}:
        return tr("Lower --tensor-model-parallel-size if the model fits.")
    text = tr(
        "Pass {flags} to MindSpeed, which fuses these collectives with the matrix products. It "
        "does not work for a mixture of experts."
    )
    return text.format(flags=flags + "--use-ascend-mc2")


def _megatron_gradients(setup: Setup) -> str:
    sums, gathers = "gradients" in setup.overlapped, "parameters" in setup.overlapped
    steps = []
    if not sums:
        steps.append(
            tr("Pass Megatron's --overlap-grad-reduce, to sum gradients during the backward pass.")
        )
    if setup.gathers_parameters is not False and not gathers:
        text = tr("Add --overlap-param-gather, to gather parameters during the forward pass.")
        needs = tr("It needs --use-distributed-optimizer.")
        steps.append(text if setup.gathers_parameters else with_proviso(text, needs))
    if not steps:
        return tr(
            "Megatron overlaps these already. Less is left over with a smaller --ddp-bucket-size, "
            "and more micro-batches in a step make it a smaller share."
        )
    return prose(*steps, None if setup.shows_overlap else tr("That may be set already."))
