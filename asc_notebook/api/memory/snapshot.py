"""`load_snapshot` and its result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory import lifetimes
from asc_notebook.analysis.memory.failures import failures_table
from asc_notebook.analysis.memory.snapshot_study import SnapshotStudy
from asc_notebook.analysis.memory.snapshots import live_by_stack, with_curves
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.exporting import Exportable
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import tr
from asc_notebook.common.plain_values import with_none
from asc_notebook.common.units import counted, listed
from asc_notebook.read.archives import unpacked
from asc_notebook.read.capture_reading import require_path
from asc_notebook.read.memory_snapshot import read_snapshot
from asc_notebook.tables.memory.snapshot import SnapshotData


@checked
class Snapshot:
    """The state and the history of a caching allocator. Every table has a `device` column.

    Example:
        >>> snapshot = an.load_snapshot("snapshot.pickle")
        >>> snapshot.segments.reserved_bytes.tolist()
        [512]
    """

    def __init__(self, data: SnapshotData) -> None:
        self._data, self._study = data, SnapshotStudy(data)

    @property
    def segments(self) -> pd.DataFrame:
        """What the allocator got from the device, with the use and fragmentation of each part."""
        return self._data.segments

    @property
    def blocks(self) -> pd.DataFrame:
        """The live and free blocks of the segments."""
        return self._data.blocks

    @property
    def events(self) -> pd.DataFrame:
        """The history in order, with the bytes requested and reserved after each event."""
        return self._data.events

    @property
    def problems(self) -> pd.DataFrame:
        """Doubts about the file."""
        return self._data.problems

    @property
    def out_of_memory(self) -> pd.DataFrame:
        """Each request that failed, with the allocator's state then, the cause and the remedy."""
        return failures_table(self._study.failures)

    def at_peak(self, by: str = "line") -> pd.DataFrame:
        """Say what was alive at the peak of the history, or without one, at the end.

        Sizes are those asked for, without padding. Of several devices, this takes the one that the
        report shows; `load_snapshot(path, device=N)` chooses another.

        Args:
            by: `line`, `kind`, `module` or `op`. Kinds and modules are inferred from the stacks,
                and no operator is recorded.

        Returns:
            A row per group, largest `size_bytes` first, with its `device`.

        Raises:
            ValueError: `by` is none of these.

        Example:
            >>> int(snapshot.at_peak().size_bytes.sum()) > 0
            True
        """
        return lifetimes.at_peak(self._study.memory, by).assign(device=self._study.device)

    def by_stack(self) -> pd.DataFrame:
        """Group the live blocks by the stack that allocated them.

        Returns:
            A row per stack, largest `size_bytes` first.

        Example:
            >>> largest = snapshot.by_stack().head(3)
        """
        return live_by_stack(self.blocks)

    def export(self, path: FilePath, *, redact: bool = False, overwrite: bool = False) -> Path:
        """Write the snapshot's report to a file.

        Args:
            path: The file: `.html` for an offline report, `.csv` for the blocks, or `.json` for a
                summary.
            redact: Leave out home folders, and user and host names.
            overwrite: Replace a file even if no earlier run of the same export wrote it.

        Returns:
            The path that was written.

        Raises:
            ValueError: The suffix names no format.
            FileExistsError: The file holds other work, and `overwrite` is not set.

        Example:
            >>> path = snapshot.export("snapshot.html")
        """
        # The report leaves out the frames' folders, from which redaction learns the users' names.
        stacks = [table["stack"].dropna().unique().tolist() for table in (self.blocks, self.events)]
        forms = Exportable(self, self.blocks, self._document, [self._data.file], stacks)
        return forms.write(path, redact, overwrite)

    def _document(self) -> dict[str, Any]:
        """The figures of the report's device, and the failures of all devices."""
        study = self._study
        segments = self.segments[self.segments.device == study.device]
        tables = {
            "at_peak": self.at_peak()[["name", "size_bytes", "share", "blocks", "file", "line"]],
            "out_of_memory": self.out_of_memory,
            "problems": self.problems,
        }
        return {
            "format": "asc_notebook snapshot",
            "version": 1,
            "source": str(self._data.file),
            "backend": self._data.backend,
            "device": study.device if self._data.devices else None,
            "devices": self._data.devices,
            "allocated_bytes": segments.allocated_bytes.sum(),
            "reserved_bytes": segments.reserved_bytes.sum(),
            "largest_free_bytes": max(segments.largest_free_bytes, default=0),
            "peak_requested_bytes": study.memory.peak_bytes if study.has_history else None,
            **{name: with_none(table).to_dict("records") for name, table in tables.items()},
        }

    def __repr__(self) -> str:
        segments = counted(len(self.segments), "segment", "segments")
        blocks = counted(len(self.blocks), "block", "blocks")
        return f"<Snapshot: {segments}, {blocks}, {counted(len(self.events), 'event', 'events')}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.live.channel import linked_memory
        from asc_notebook.views.memory.snapshot import snapshot_bundle

        return snapshot_bundle(self._study, linked_memory(self._study.shown_memory))


@checked
def load_snapshot(
    path: FilePath, *, device: int | None = None, limits: Limits | None = None
) -> Snapshot:
    """Open a pickled snapshot of torch_npu's or CUDA's allocator.

    Only plain data is unpickled, and no code in the file runs.

    Args:
        path: The file. It may be compressed, or alone in an archive.
        device: The number of the one device to keep. By default, all are kept.
        limits: Bounds on what is read, as a `Limits` or a dict. Raise one if a sound file is
            refused.

    Returns:
        The Snapshot.

    Raises:
        CaptureError: The file is no snapshot, holds more than plain data, or lacks the device.

    Example:
        >>> len(an.load_snapshot("snapshot.pickle", device=0).blocks)
        1
    """
    file, limits = Path(path).expanduser(), limits or Limits()
    require_path(file)
    if file.is_dir():
        message = tr("{file} is a folder. Give the path of one snapshot, such as a .pickle file.")
        raise CaptureError(message.format(file=file))
    with unpacked(file, limits, keep_packed=Path.is_dir) as source:
        if source.path.is_dir():
            message = tr("{file} is an archive, but not of one snapshot. Unpack it first.")
            raise CaptureError(message.format(file=file))
        data = with_curves(replace(read_snapshot(source.path, limits), file=file))
    if device is None:
        return Snapshot(data)
    if device not in data.devices:
        message = tr("{file} has no device {device!r}. It has: {devices}.")
        devices = listed([*data.devices]) or tr("none")
        raise CaptureError(message.format(file=data.file, device=device, devices=devices))
    segments, blocks, events = (
        table[table.device == device] for table in (data.segments, data.blocks, data.events)
    )
    return Snapshot(replace(data, segments=segments, blocks=blocks, events=events))
