"""The KernelProfile class."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.kernel.launch import Launch
from asc_notebook.analysis.kernel.rules import advise_kernel
from asc_notebook.analysis.kernel.summary import kernel_summary
from asc_notebook.api.advice import Advice
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.kernel.output import export_kernel
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_ns
from asc_notebook.tables.kernel import KernelData


@checked
class KernelProfile:
    """One kernel as `msprof op` measured it. Get one from `load_kernel`.

    Of several launches, all but `launches` is about the one of median duration.

    Example:
        >>> kernel = an.load_kernel("kernel")
        >>> len(kernel.launches)
        1
    """

    def __init__(self, data: KernelData) -> None:
        self._data = data

    @cached_property
    def _launch(self) -> Launch:
        return Launch(self._data, self._data.info.get("launch"))

    @property
    def info(self) -> dict[str, Any]:
        """`kernel`, `type`, `chip`, `device`, `simulated`, `source`, and the `launch` shown."""
        return self._data.info | {"launch": self._launch.number}

    @property
    def problems(self) -> pd.DataFrame:
        """Whatever was repaired, skipped, inferred or missing, gravest first."""
        return self._data.problems

    @property
    def launches(self) -> pd.DataFrame:
        """A row per launch, in the order of their numbers."""
        return self._data.launches

    @property
    def cores(self) -> pd.DataFrame:
        """A row per core: its time in all and by pipe, its bytes, hit rates and conflicts."""
        return self._launch.cores.copy()

    @property
    def instructions(self) -> pd.DataFrame:
        """From the simulator, a row per core and instruction address."""
        return self._data.instructions

    @property
    def lines(self) -> pd.DataFrame:
        """From the simulator, a row per core and source line. Only `self_cycles` adds up."""
        return self._data.lines

    def summary(self) -> pd.Series:
        """Sum the kernel up.

        Returns:
            A Series with `duration_us`, `bound`, and the pipes' shares and the paths' rates, in
            which each core counts by its time.

        Example:
            >>> duration_us = kernel.summary().duration_us
        """
        return kernel_summary(self._launch)

    def advice(self) -> Advice:
        """Say what to change first.

        Returns:
            A DataFrame of findings, largest possible saving per launch first.

        Example:
            >>> findings = kernel.advice()[["rule", "saving_us", "fix"]]
        """
        from asc_notebook.views.kernel.text import heading

        return Advice(advise_kernel(self._launch), heading(self._launch))

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the result to a file.

        Args:
            path: The file: `.html` for an offline report, `.csv` for the cores, or `.json` for
                all tables.
            redact: Leave out home folders, user and host names, and the capture's path.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = kernel.export("kernel.html")
        """
        return export_kernel(self._launch, path, redact, overwrite)

    def __repr__(self) -> str:
        name, time = self._data.info["kernel"] or "?", format_ns(self._launch.duration_ns)
        launches = counted(len(self.launches), "launch", "launches")
        return tr("<KernelProfile of {name}: {time}, {launches}>").format(
            name=name, time=time, launches=launches
        )

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.live.channel import linked_instructions
        from asc_notebook.views.kernel.card import KernelCard

        launch = self._launch
        indexes = linked_instructions(launch) if len(self._data.runs) else None
        return KernelCard(launch, advise_kernel(launch), indexes).bundle()
