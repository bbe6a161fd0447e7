"""What a capture tells of the framework that trains across ranks, and of what it overlaps."""

import re

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.profile.workload import Mask, Workload
from asc_notebook.analysis.structure.parallelism import DDP, FSDP, WAYS, is_data_parallel
from asc_notebook.analysis.structure.process_groups import is_megatron
from asc_notebook.tables.knowledge import knowledge_in

# Collectives count as overlapped if compute hides this share of their time.
_LEAST_HIDDEN = 0.05
# A step table's two sums of the same intervals may differ by this factor.
_ROUNDED = 0.999
_in_megatron = re.compile(r"(^|/)(megatron/core|mindspeed)/").search
# These are the autograd functions of Megatron's parallel layers.
_MEGATRON_OPERATORS = r"LinearWithGradAccumulationAndAsyncCommunication|_VocabParallelCrossEntropy"
_gathers = re.compile(r"all_?gather", re.IGNORECASE).search


def trainer_of(work: Workload) -> str | None:
    """`ddp`, `fsdp` or `megatron`: whichever sums the gradients, if the capture shows it."""
    if work.named(FSDP).any():
        return "fsdp"
    if work.named(DDP).any():
        return "ddp"
    data = work.data
    texts = (data.events["name"].cat.categories, data.ops["stack"].cat.categories)
    if is_megatron(data.info) or work.named(_MEGATRON_OPERATORS).any():
        return "megatron"
    if len(work.collectives) and any(_in_megatron(text) for some in texts for text in some):
        return "megatron"
    job = knowledge_in(data.info)
    return job.trainer if job else None


def overlapped(work: Workload) -> frozenset[str]:
    """The parallelisms that compute partly hides. `dp` is told as `gradients` and `parameters`."""
    calls = work.collectives
    if calls.empty:
        return frozenset()
    is_dp, gathers = _data_parallel(calls), categoricals.where(calls["name"], _gathers)
    what = calls.parallelism.where(calls.parallelism.isin(WAYS))
    what = what.mask(is_dp, "gradients").mask(is_dp & gathers, "parameters")
    hidden_ns = pd.Series(work.computing.during(calls), calls.index).groupby(what).sum()
    is_hidden = hidden_ns > _LEAST_HIDDEN * calls.duration_ns.astype("int64").groupby(what).sum()
    return frozenset(hidden_ns.index[is_hidden])


def shows_overlap(work: Workload) -> bool:
    """Without kernels, a step table can still show that nothing at all is hidden."""
    steps = work.steps[["communication_ns", "exposed_communication_ns"]].astype("float64")
    hides_nothing = steps.exposed_communication_ns >= _ROUNDED * steps.communication_ns
    return bool(len(work.tasks) or (len(steps) and hides_nothing.all()))


def gathers_parameters(work: Workload) -> bool | None:
    """Whether the optimizer is sharded, so that the ranks gather its results."""
    names = work.collectives["name"][_data_parallel(work.collectives)]
    return bool(categoricals.where(names, _gathers).any()) if len(names) else None


def _data_parallel(calls: pd.DataFrame) -> Mask:
    return categoricals.where(calls.parallelism, is_data_parallel)
