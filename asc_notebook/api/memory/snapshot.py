"""`load_snapshot` and its result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory.snapshots import live_by_stack, with_curves
from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.exporting import Exportable
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, listed
from asc_notebook.read.archives import unpacked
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
        self._data = data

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
            path: The file: `.html` for an offline report, or `.csv` for the blocks.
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
        forms = Exportable(self, self.blocks, sources=[self._data.file], known=stacks)
        return forms.write(path, redact, overwrite)

    def __repr__(self) -> str:
        segments = counted(len(self.segments), "segment", "segments")
        blocks = counted(len(self.blocks), "block", "blocks")
        return f"<Snapshot: {segments}, {blocks}, {counted(len(self.events), 'event', 'events')}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from asc_notebook.views.memory.snapshot import snapshot_bundle

        return snapshot_bundle(self._data)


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
    with unpacked(file, limits, keep_packed=Path.is_dir) as source:
        if source.archive and source.path.is_dir():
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
