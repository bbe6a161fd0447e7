"""The short figures beside the split's legend. Each appears only where the capture tells it."""

from collections.abc import Iterator

import pandas as pd

from asc_notebook.analysis.profile import graph_mode, kv_cache, slow_layers
from asc_notebook.analysis.profile.kind_words import ADJECTIVES
from asc_notebook.analysis.profile.step_kinds import steps_by_kind, tokens_per_s
from asc_notebook.analysis.profile.summary import peak_allocated_bytes
from asc_notebook.analysis.roofline import flops
from asc_notebook.analysis.rules.case import Case
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.structure import DECODE


def facts(case: Case) -> list[str]:
    data = case.data
    if data.doubt("time"):
        return [*_memory(data)]
    of_step = [*flops.facts(case, case.peaks), *graph_mode.facts(case), *_cache(case)]
    if len(steps_by_kind(data)) > 1 and case.time_use.parts:
        of_step.insert(0, tr("(of the mean {kind} step)").format(kind=ADJECTIVES[case.kind]))
    return [*of_step, *_token_rates(data), *slow_layers.facts(data), *_memory(data)]


def _memory(data: ProfileData) -> Iterator[str]:
    if data.doubt("memory"):
        yield tr("Peak allocated unknown, since the memory figures are in doubt")
    elif pd.notna(peak := peak_allocated_bytes(data)):
        fact = tr("Peak allocated while recording {size}")
        yield (fact if data.on_cpu else tr("Peak allocated {size}")).format(size=format_bytes(peak))


def _token_rates(data: ProfileData) -> Iterator[str]:
    kinds = steps_by_kind(data)
    fact = tr("{rate} tokens/s in {kind} steps") if len(kinds) > 1 else tr("{rate} tokens/s")
    for kind, steps in kinds.items():
        if rate := tokens_per_s(steps):
            digits = f"{rate:,.0f}" if rate >= 99.95 else f"{rate:.3g}"
            yield fact.format(rate=digits, kind=ADJECTIVES[kind])


def _cache(case: Case) -> Iterator[str]:
    if case.kind == DECODE and (growth := kv_cache.growth_bytes(case)):
        yield tr("The KV cache grows by {size} a decode").format(size=format_bytes(growth))
