"""The ranges in which serving frameworks name their steps."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.analysis.structure.sequence import CallSequence
from asc_notebook.tables.structure import DECODE, MIXED, PREFILL

# After each number of requests come their tokens, as `(32)` or as `(sq32sk55086…)`.
_VLLM = re.compile(
    r"execute_(?:(?P<all>\d{1,9})_)?context_(?P<prefills>\d{1,9})\((?:sq)?(?P<prompt>\d{1,9})[^)]*\)"
    r"_generation_(?P<decodes>\d{1,9})\((?:sq)?(?P<new>\d{1,9})[^)]*\)"
)
_SGLANG = re.compile(r"step\[(?P<mode>[A-Z_]+) bs=(?P<batch>\d{1,9})(?: toks=(?P<all>\d{1,9}))?")
_SGLANG_KINDS = {"DECODE": DECODE, "TARGET_VERIFY": DECODE, "EXTEND": PREFILL, "MIXED": MIXED}
# These begin a step of vllm-ascend and of vLLM, but say nothing more of it.
_OPENINGS = ("prepare input", "gpu_model_runner: preprocess")


class Named(NamedTuple):
    kind: str | None = None
    tokens: int | None = None


def _step_named(name: str) -> Named | None:
    if found := _VLLM.match(name):
        prefills, decodes = int(found["prefills"]), int(found["decodes"])
        kind = MIXED if prefills and decodes else PREFILL if prefills else DECODE
        tokens = int(found["all"] or int(found["prompt"]) + int(found["new"]))
        # An idle engine goes on running empty steps.
        return Named(kind, tokens) if tokens else None
    if (found := _SGLANG.match(name)) and found["mode"] in _SGLANG_KINDS:
        count = found["all"] or (found["batch"] if found["mode"] == "DECODE" else None)
        return Named(_SGLANG_KINDS[found["mode"]], int(count) if count else None)
    return None


def framework_ranges(calls: CallSequence) -> pd.DataFrame:
    """`op`, `start_ns`, `kind` and `tokens` of the range with which each step begins, in order."""
    ops = calls.ops
    named = [_step_named(name) for name in ops.names]
    if all(one is None for one in named):
        named = [Named() if name in _OPENINGS else None for name in ops.names]
    op = np.flatnonzero(np.array([*(one is not None for one in named), False])[ops.name])
    rows = pd.DataFrame([named[code] for code in ops.name[op]], columns=Named._fields, dtype=object)
    rows = rows.assign(op=op, start_ns=calls.data.ops.start_ns.iloc[op].array)
    return rows.dropna(subset="start_ns").astype({"start_ns": "int64"}).sort_values("start_ns")
