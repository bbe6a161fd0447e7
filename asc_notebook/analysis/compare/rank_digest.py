"""One rank's part of a later comparison, made in the worker that has its whole profile.

Which rank will matter is not known yet, and its capture may be gone by then, so every rank keeps
its rankings. They are packed, which leaves some kilobytes a rank.
"""

import zlib
from collections.abc import Callable
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.compare.breakdown import MOST_SHAPES_OF_PART, breakdown
from asc_notebook.analysis.compare.digest import step_counters, updates_weights
from asc_notebook.analysis.profile.kind_words import ADJECTIVES
from asc_notebook.analysis.profile.step_kinds import measured_steps, steps_by_kind
from asc_notebook.analysis.profile.summary import peak_allocated_bytes
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.analysis.structure.cutting import as_one_step
from asc_notebook.common.messages import tr
from asc_notebook.common.plain_values import plain_value, with_none
from asc_notebook.tables.job_digest import RankDigest, Rows
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.structure import has_inferred_steps

_INFO = ("backend", "chip", "versions", "options", "doubts", "steps_from")


def only_main_kind(kind: str) -> str:
    """A cluster's warning, which does not hold for a comparison, since that judges every kind."""
    message = tr("Its steps are of several kinds, and only its {kind} steps are compared.")
    return message.format(kind=ADJECTIVES[kind])


def packed_digest(data: ProfileData, split_on_cpu: Callable[[Workload], pd.DataFrame]) -> bytes:
    """`split_on_cpu` gives a CPU's steps the columns that those of a device have."""
    kinds, peak = steps_by_kind(data), peak_allocated_bytes(data)

    def records(part: ProfileData, kind: str | None = None) -> list[dict[str, Any]]:
        steps = split_on_cpu(Workload(part, kind)) if part.on_cpu else measured_steps(part, kind)
        return with_none(steps).to_dict("records")

    content = {
        "info": {key: data.info[key] for key in _INFO if key in data.info},
        "peak_allocated_bytes": None if pd.isna(peak) else peak,
        "updates_weights": updates_weights(data.ops),
        "kinds": {
            kind: Rows(breakdown(data, steps, MOST_SHAPES_OF_PART), step_counters(data, steps))
            for kind, steps in kinds.items()
        },
        "other_steps": [row for kind in list(kinds)[1:] for row in records(data, kind)],
        "whole": records(as_one_step(data)) if has_inferred_steps(data.info) else [],
    }
    return zlib.compress(msgspec.json.encode(content, enc_hook=plain_value))


def unpacked_digest(packed: bytes) -> RankDigest:
    return msgspec.json.decode(zlib.decompress(packed), type=RankDigest)
