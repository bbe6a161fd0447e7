"""Turns the arguments of `Cluster.what_if` into its result."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from asc_notebook.analysis.cluster.replay import ReplayedRanks
from asc_notebook.analysis.cluster.replay.predicting import JobChange, predict
from asc_notebook.analysis.replay.choosing import check_speedup
from asc_notebook.api.cluster.captures import Captures
from asc_notebook.api.replay.what_if import WhatIf
from asc_notebook.common.typography import COMMA
from asc_notebook.tables.cluster import rank_ranges
from asc_notebook.tables.prediction import Prediction


def job_what_if(
    captures: Captures,
    speedup: float,
    ranks: list[int],
    given: dict[str, Any],
    ask: Callable[..., WhatIf],
) -> WhatIf:
    selectors = {key: _sendable(value) for key, value in given.items() if value is not None}
    selectors = {} if selectors == {"host": False} else selectors
    change = JobChange(check_speedup(speedup), tuple(ranks), selectors)
    job = captures.job
    heading = job.device_label + COMMA + rank_ranges(job.ranks)

    def predicted(changes: Sequence[JobChange]) -> Prediction:
        if alone and len(changes) == 1:
            return alone
        return predict(ReplayedRanks(job), captures.each, heading, changes)

    # Only the captures tell whether the selectors match, and a wrong one is refused at once.
    alone = predict(ReplayedRanks(job), captures.each, heading, [change]) if selectors else None
    return WhatIf([change], predicted, ask)


def _sendable(value: Any) -> Any:
    """A generator can be neither sent to a worker nor read twice."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
