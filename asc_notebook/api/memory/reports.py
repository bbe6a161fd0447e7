"""The results of `%npumem`, `%%npumem` and `Profile.memory_report`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory import lifetimes
from asc_notebook.analysis.memory.failures import failures_table
from asc_notebook.analysis.memory.rules import advise_memory
from asc_notebook.api.advice import Advice
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.exporting import Exportable
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_bytes
from asc_notebook.tables.findings import MEMORY_FINDINGS
from asc_notebook.tables.memory.failure import Failure
from asc_notebook.tables.memory.use import AllocatorState, MemoryUse
from asc_notebook.tables.profile_data import device_label


class _MemoryAdvice(Advice):
    """Findings, largest saving first. `attrs["unchecked"]` lists rules without data."""

    _needed = tuple(MEMORY_FINDINGS.column_names)


@checked
class MemoryReport:
    """The peak of some code, what was alive then, and what it left behind. It holds no tensor.

    Example:
        >>> kept = []
        >>> %%npumem report -q --repeat 5
        ... kept.append(torch.ones(1024))
        >>> report.leaks.bytes_per_repeat.tolist()
        [4096]
    """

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
        """What was already allocated at the start."""
        return self._memory.baseline_bytes

    @property
    def allocated_bytes(self) -> int | None:
        """All that the code allocated, whether or not it freed it again."""
        return lifetimes.totals(self._memory).get("allocated")

    @property
    def left_bytes(self) -> int | None:
        """The part of `allocated_bytes` that was still alive at the end."""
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

    @property
    def out_of_memory(self) -> pd.DataFrame:
        """The request that failed, if one did, with its cause and the remedy."""
        return failures_table(filter(None, [self._memory.failure]))

    def at_peak(self, by: str = "line") -> pd.DataFrame:
        """Say what was alive at the peak, or when memory ran out.

        Args:
            by: `line`, `kind`, `module` or `op`.

        Returns:
            A row per group, largest `size_bytes` first.

        Raises:
            ValueError: `by` is none of these.

        Example:
            >>> kinds = report.at_peak(by="kind")
        """
        return lifetimes.at_peak(self._memory, by)

    def advice(self) -> Advice:
        """Say what to change first to lower the peak.

        Returns:
            A DataFrame of findings: `rule`, `title`, `saving_bytes`, `share`, `evidence`, `fix` and
            `lines`. `saving_bytes` is what the peak would lose by that change alone, and the
            largest comes first. `attrs["unchecked"]` says why a rule could not be checked.

        Example:
            >>> findings = report.advice()[["title", "saving_bytes", "fix"]]
        """
        heading = tr("Memory advice for {device}").format(device=device_label(self.info))
        return _MemoryAdvice(advise_memory(self._memory), heading)

    def lifetimes(self) -> pd.DataFrame:
        """Say how long the memory of each line lived.

        Returns:
            A row per line: how much it allocated, how much is left, and the median and longest life
            of its blocks.

        Example:
            >>> left = report.lifetimes().left_bytes.sum()
        """
        return lifetimes.lifetimes(self._memory)

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the report to a file.

        Args:
            path: The file: `.html` for an offline report, or `.csv` for the blocks.
            redact: Leave out home folders, user and host names, and source text.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = report.export("blocks.csv")
        """
        shown = MemoryReport(replace(self._memory, sources={})) if redact else self
        forms = Exportable(shown, self.blocks, sources=[self.info["source"]], known=[self.info])
        return forms.write(path, redact, overwrite)

    def __repr__(self) -> str:
        peak = format_bytes(float("nan") if self.peak_bytes is None else self.peak_bytes)
        return tr("<MemoryReport of {device}: peak {peak}>").format(
            device=device_label(self.info), peak=peak
        )

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.live.channel import linked_memory
        from asc_notebook.views.memory.report import memory_bundle

        return memory_bundle(self._memory, linked_memory(self._memory))


@checked
class MemoryState:
    """The result of `%npumem`: memory at one moment. A figure that the allocator lacks is None.

    Attributes:
        holders: A row for each holder of tensors, with what to type to free it.
        tensor_bytes: The size of the tensors that were found, each storage once.
        allocated_bytes: What the allocator has handed out.
        reserved_bytes: What the allocator has taken from the device.
        peak_bytes: The most that was allocated since the allocator's counter was reset.
        fragmentation: The share of reserved memory that is free inside segments in use.
        info: What was measured: `backend`, `device`, `chip` and more.
        problems: Doubts and hints, gravest first.

    Example:
        >>> %npumem -q
        >>> _npumem.tensor_bytes > 0
        True
    """

    def __init__(
        self,
        info: dict[str, Any],
        allocator: AllocatorState,
        holders: pd.DataFrame,
        problems: pd.DataFrame,
        failure: Failure | None = None,
    ) -> None:
        self._failure = failure
        self.info, self.holders, self.problems = info, holders, problems
        self._allocator = allocator
        self.tensor_bytes = int(holders.size_bytes.sum())
        self.allocated_bytes, self.reserved_bytes, self.peak_bytes = allocator[:3]
        self.fragmentation = allocator.fragmentation

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the state to a file.

        Args:
            path: The file: `.html` for an offline report, or `.csv` for the holders.
            redact: Leave out home folders, and user and host names.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = _npumem.export("holders.csv")
        """
        return Exportable(self, self.holders, known=[self.info]).write(path, redact, overwrite)

    def __repr__(self) -> str:
        holders = counted(len(self.holders), "holder", "holders")
        return tr("<MemoryState of {device}: {size} in {holders}>").format(
            device=device_label(self.info), size=format_bytes(self.tensor_bytes), holders=holders
        )

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.memory.holders import state_bundle

        return state_bundle(self.info, self._allocator, self.holders, self.problems, self._failure)
