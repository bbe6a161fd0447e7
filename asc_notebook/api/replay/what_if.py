"""The WhatIf class, which a Profile and a Cluster both give."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_ns
from asc_notebook.tables.prediction import Prediction
from asc_notebook.views.compare.signs import signed
from asc_notebook.views.core.view import parts_text, report_bundle
from asc_notebook.views.replay.pieces import shares
from asc_notebook.views.replay.what_if import verdict, what_if_report


class WhatIf:
    """The mean step as a replay predicts it after a change. It is a best case.

    Get one from `Profile.what_if` or `Cluster.what_if`. Where no replay is possible, its figures
    are NaN and `problems` says why.

    Example:
        >>> faster = prof.what_if(2)
        >>> faster.change <= 0
        True
    """

    def __init__(
        self,
        changes: Sequence[Any],
        predict: Callable[[Sequence[Any]], Prediction],
        ask: Callable[..., "WhatIf"],
    ) -> None:
        # Only `predict` looks into a change. `ask` is the method that gave this result.
        self._changes, self._predict, self._ask = tuple(changes), predict, ask

    @cached_property
    def _prediction(self) -> Prediction:
        return self._predict(self._changes)

    @property
    def step_us(self) -> float:
        """The replayed step, with the change."""
        return float(self._prediction.step_ns / 1000)

    @property
    def change(self) -> float:
        """The change against the replay of the unchanged step: -0.05 is 5% less."""
        return self._prediction.change

    @property
    def replay_error(self) -> float:
        """How far the replay of the unchanged step is from the recording: 0.01 is 1% longer."""
        return self._prediction.error

    @property
    def bound(self) -> str | None:
        """The largest part of the path afterwards: `host`, `launch`, `kernel`, `communication`."""
        after = self._prediction.after
        return next(iter(shares(after.kinds_ns)), None) if after else None

    @property
    def problems(self) -> pd.DataFrame:
        """What was assumed or inferred, and any reason to doubt the prediction, gravest first."""
        return self._prediction.problems

    def what_if(self, speedup: float, **work: Any) -> "WhatIf":
        """Add another change to this one, which stays as it is.

        Args:
            speedup: How many times as fast that work gets. Speedups of the same work multiply.
            work: Which work, in the keywords of the `what_if` that gave this result.

        Returns:
            A WhatIf of all the changes together.

        Example:
            >>> both = prof.what_if(2).what_if(2, host=True)
        """
        later = self._ask(speedup, **work)
        return WhatIf(self._changes + later._changes, self._predict, self._ask)

    def __repr__(self) -> str:
        if not self._prediction.after:
            return "<WhatIf: {}>".format(tr("no prediction; see .problems"))
        figures = tr("at best {time} per step, {change}")
        if self._prediction.is_awaited:
            figures = tr("{time} per step, {change}, if the other ranks stay as they are")
        said = figures.format(time=format_ns(self._prediction.step_ns), change=signed(self.change))
        if count := int((self.problems.severity != "info").sum()):
            warnings = counted(count, "warning", "warnings")
            said = tr("{figures}; {warnings} in .problems").format(figures=said, warnings=warnings)
        return f"<WhatIf: {said}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        top, tables = what_if_report(self._prediction)
        return report_bundle(top.heading, top.verdict, top.notices, tables)


def what_if_text(result: WhatIf) -> str:
    return parts_text(*what_if_report(result._prediction))


def what_if_document(result: WhatIf) -> dict[str, Any]:
    prediction = result._prediction
    changed = [
        {"what": what, "speedup": speedup, "calls": calls, "time_us": time_ns / 1000}
        for what, speedup, calls, time_ns in prediction.changed
    ]
    return {
        "verdict": verdict(prediction),
        **{name: getattr(result, name) for name in ("step_us", "change", "replay_error", "bound")},
        "recorded_us": prediction.recorded_ns / 1000,
        "unchanged_us": prediction.unchanged_ns / 1000,
        "every_rank_us": prediction.every_rank_ns / 1000,
        "kind": prediction.kind,
        # JSON has no infinity.
        "changed": [row | {"removed": row["speedup"] == float("inf")} for row in changed],
        "problems": result.problems.to_dict("records"),
    }
