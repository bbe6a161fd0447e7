"""The results of `%npumem`, `%%npumem` and `Profile.memory_report`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory import lifetimes
from asc_notebook.api.arguments import checked
from asc_notebook.common.units import counted, format_bytes
from asc_notebook.tables.memory.use import AllocatorState, MemoryUse
from asc_notebook.tables.profile_data import device_label


@checked
class MemoryReport:
    """The peak of some code, what was alive then, and what it left behind. It holds no tensor."""

    def __init__(self, memory: MemoryUse) -> None:
        self._memory = memory

    @property
    def info(self) -> dict[str, Any]:
        """What was measured: `backend`, `device`, `chip` and more."""
        return self._memory.info

    @property
    def peak_bytes(self) -> int | None:
        """The most that was allocated at once, the baseline included."""
        return self._memory.peak_bytes

    @property
    def baseline_bytes(self) -> int | None:
        """Allocated at the start."""
        return self._memory.baseline_bytes

    @property
    def allocated_bytes(self) -> int | None:
        """All that the code allocated, whether or not it freed it again."""
        return lifetimes.totals(self._memory).get("allocated")

    @property
    def left_bytes(self) -> int | None:
        """The part of that which was still alive at the end."""
        return lifetimes.totals(self._memory).get("left")

    @property
    def freed_bytes(self) -> int | None:
        """The part of the baseline that the code freed."""
        return lifetimes.totals(self._memory).get("freed")

    @property
    def leaks(self) -> pd.DataFrame:
        """Each line whose tensors pile up in a holder, largest first. It needs `--repeat`."""
        return self._memory.leaks

    @property
    def holders(self) -> pd.DataFrame:
        """Who holds what a cell left behind, and what to type to free it."""
        return self._memory.holders

    @property
    def blocks(self) -> pd.DataFrame:
        """The life of each block, with its line and kind."""
        return self._memory.blocks

    @property
    def curve(self) -> pd.DataFrame:
        """Allocated and reserved bytes over time, for one component."""
        return self._memory.curve

    @property
    def problems(self) -> pd.DataFrame:
        """Doubts and hints, gravest first."""
        return self._memory.problems

    def at_peak(self, by: str = "line") -> pd.DataFrame:
        """What was alive at the peak, or when memory ran out: by `line`, `kind`, `module`, `op`."""
        return lifetimes.at_peak(self._memory, by)

    def lifetimes(self) -> pd.DataFrame:
        """For each line: how much it allocated, how long that lived, and how much is left."""
        return lifetimes.lifetimes(self._memory)

    def export(
        self, path: str | os.PathLike[str], *, redact: bool = False, overwrite: bool = False
    ) -> Path:
        """Write this report as offline `.html`, or its blocks as `.csv`.

        `redact` removes home folders, user and host names, and source text.
        `overwrite` replaces a file that asc_notebook did not write.
        """
        from asc_notebook.api.exporting import export_result

        shown = MemoryReport(replace(self._memory, sources={})) if redact else self
        return export_result(
            shown,
            path,
            redact,
            table=self.blocks,
            sources=[self.info["source"]],
            overwrite=overwrite,
            known=[self.info],
        )

    def __repr__(self) -> str:
        peak = format_bytes(float("nan") if self.peak_bytes is None else self.peak_bytes)
        return f"<MemoryReport of {device_label(self.info)}: peak {peak}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.memory.report import memory_bundle

        return memory_bundle(self._memory)


class MemoryState:
    """Memory at one moment, and who holds it. A figure that the allocator lacks is None."""

    def __init__(
        self,
        info: dict[str, Any],
        allocator: AllocatorState,
        holders: pd.DataFrame,
        problems: pd.DataFrame,
    ) -> None:
        self.info, self.holders, self.problems = info, holders, problems
        self._allocator = allocator
        self.tensor_bytes = int(holders.size_bytes.sum())
        self.allocated_bytes, self.reserved_bytes, self.peak_bytes = allocator[:3]
        self.fragmentation = allocator.fragmentation

    def __repr__(self) -> str:
        holders = counted(len(self.holders), "holder", "holders")
        held = f"{format_bytes(self.tensor_bytes)} in {holders}"
        return f"<MemoryState of {device_label(self.info)}: {held}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.memory.holders import state_bundle

        return state_bundle(self.info, self._allocator, self.holders, self.problems)
