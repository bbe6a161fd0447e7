"""Unpacks an archive into a temporary folder, and points out the archives that lie in a folder."""

import io
import os
import re
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import printable, tr
from asc_notebook.common.progress import progress_bar
from asc_notebook.common.units import listed
from asc_notebook.read.decode import compression, sqlite
from asc_notebook.read.decode.compression import MAGIC_BYTES, unpacking_hint
from asc_notebook.read.reading import Reading
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, *compression.DAMAGE)
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_HEADER_BYTES = 512
_BLOCK_BYTES = 2**20
_MOST_MEMBERS = 200_000
_MOST_HINTS = 3
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
# Keeps a mistaken path such as a home folder from being searched for minutes.
_MOST_ENTRIES = 5000
_CAPTURE_NAME = re.compile(r"\.(json|csv|db|npuprof)\.\w+$|_ascend_(pt|ms)|^PROF_|^rank[-_]?\d")


@dataclass
class Source:
    path: Path
    archive: Path | None = None
    folder: Path | None = None
    problems: Problems = field(default_factory=Problems)

    def reworded(self, text: str) -> str:
        """Speak of the archive, not of the temporary folder."""
        text = printable(text)
        return (
            text.replace(printable(self.folder), printable(self.archive)) if self.archive else text
        )

    def credited(self, data: ProfileData) -> ProfileData:
        if self.archive is None and not any(self.problems):
            return data
        self.problems.extend_from(
            data.problems.assign(message=data.problems.message.map(self.reworded))
        )
        info = data.info
        if self.archive:
            info = info | {"source": self.reworded(info["source"] or str(self.archive))}
        return replace(data, info=info, problems=self.problems.table())


@contextmanager
def unpacked(path: Path, limits: Limits, keep_packed: Callable[[Path], bool]) -> Iterator[Source]:
    """Anything but an archive is passed through. An archive inside an archive is not opened."""
    kind = None if keep_packed(path) else _kind(path)
    if kind is None:
        with _naming_archives(Source(path)) as source:
            yield source
        return
    with tempfile.TemporaryDirectory(prefix="asc_notebook_") as temporary:
        folder = Path(temporary) / path.name
        folder.mkdir()
        source = Source(folder, path, folder)
        files = _Unpacker(path, folder, limits, source.problems).unpack(kind)
        if len(files) == 1:
            source.path = files[0]
        try:
            if not keep_packed(source.path) and _kind(source.path):
                raise CaptureError(
                    tr("{path} holds only another archive. Unpack it first.").format(path=path)
                )
            with _naming_archives(source):
                yield source
        except CaptureError as error:
            causes = [row.message for row in source.problems if row.message not in str(error)]
            raise CaptureError(source.reworded(" ".join([str(error), *causes]))) from None


@contextmanager
def _naming_archives(source: Source) -> Iterator[Source]:
    """An archive in a folder may hold the part of the capture that seems to be missing."""
    for file, hint in packed_in(source.path, only_captures=True):
        # A zip or tar file is often kept beside what was unpacked from it.
        is_ordinary = file.name.lower().endswith(ARCHIVE_SUFFIXES)
        report = source.problems.info if is_ordinary else source.problems.warning
        report(source.reworded(hint), file)
    try:
        yield source
    except CaptureError as error:
        # Its subclasses have a cause that no archive explains.
        hints = packed_in(source.path, only_captures=False) if type(error) is CaptureError else ()
        if new := [hint for _, hint in hints if hint not in str(error)][:_MOST_HINTS]:
            raise CaptureError("\n".join([str(error), *new])) from None
        raise


def _kind(path: Path) -> str | None:
    start = start_of(path, _TAR_HEADER_BYTES)
    if hint := compression.unpacking_hint(path, start):
        raise CaptureError(hint)
    if not start:
        return None
    if codec := compression.codec_of(start):
        try:
            with codec.open(path) as content:
                start = content.read(_TAR_HEADER_BYTES)
        except _DAMAGE:
            start = b""
        if start.startswith((sqlite.MAGIC, *_ZIP_MAGIC)):
            return "file"
    elif start.startswith(_ZIP_MAGIC) and path.suffix.lower() != ".xlsx":
        return "zip"
    if start[257:262] == b"ustar":
        return "tar"
    if path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return "zip" if path.suffix.lower() == ".zip" else "tar"
    return None


class _Unpacker:
    def __init__(self, archive: Path, folder: Path, limits: Limits, problems: Problems) -> None:
        self._archive, self._folder, self._limits, self._problems = (
            archive,
            folder,
            limits,
            problems,
        )
        self._files: list[Path] = []
        self._refused: list[object] = []
        self._total, self._stored_bytes = 0, archive.stat().st_size

    def unpack(self, kind: str) -> list[Path]:
        steps = {"zip": self._unpack_zip, "tar": self._unpack_tar, "file": self._unpack_file}
        with progress_bar(f"Unpacking {self._archive.name}") as self._bar:
            try:
                steps[kind]()
            except (*_DAMAGE, ValueError, RuntimeError) as error:
                self._report(error)
        if self._refused:
            self._problems.warning(
                tr("Left out members that are links or lead outside it: {refused}.").format(
                    refused=listed(self._refused, 3)
                ),
                self._archive,
            )
        return self._files

    def _report(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno:
            raise CaptureError(
                tr(
                    "{archive} cannot be unpacked into {parent}: {strerror}. Set TMPDIR to a "
                    "folder with room, or unpack it yourself."
                ).format(archive=self._archive, parent=self._folder.parent, strerror=error.strerror)
            ) from None
        # A tar file that is merely cut short has sound members up to the cut.
        is_cut = isinstance(error, EOFError) or "end of data" in str(error)
        if not (is_cut and self._files):
            raise CaptureError(
                tr("{archive} is corrupt, cut short or encrypted ({error}). Copy it again.").format(
                    archive=self._archive, error=error
                )
            ) from None
        self._problems.warning(
            tr("The archive was cut short at {name}; whatever followed is missing.").format(
                name=self._files[-1].name
            ),
            self._archive,
        )

    def _unpack_zip(self) -> None:
        with zipfile.ZipFile(self._archive) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            self._count(sum(member.file_size for member in members))
            for member in members:
                is_file = not stat.S_ISLNK(member.external_attr >> 16)
                if target := self._target(member.filename, is_file):
                    with archive.open(member) as content:
                        self._write(content, target)

    def _unpack_tar(self) -> None:
        with tarfile.open(self._archive) as archive:
            for member in archive:
                self._count(_TAR_HEADER_BYTES + member.size)
                if not member.isdir() and (target := self._target(member.name, member.isfile())):
                    content = archive.extractfile(member)
                    assert content is not None
                    self._write(content, target)
            # A compressed stream checks its sum only on reaching its end.
            stream = archive.fileobj
            while not isinstance(stream, io.BufferedReader) and stream.read(_BLOCK_BYTES):
                self._count(_BLOCK_BYTES)

    def _unpack_file(self) -> None:
        self._files.append(self._folder / compression.plain_name(self._archive.name))
        reading = Reading(self._limits, problems=self._problems, advance=self._bar.update)
        compression.unpack_to(self._files[0], self._archive, reading)

    def _count(self, size: int) -> None:
        self._total += size
        self._limits.check("decompressed_bytes", self._total, self._archive)
        self._limits.check_growth(self._total, self._archive, self._stored_bytes)

    def _target(self, name: str, is_file: bool) -> Path | None:
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
        self._limits.check("nesting", len(parts), self._archive)
        if len(self._files) + len(self._refused) > _MOST_MEMBERS:
            raise CaptureError(
                tr("{archive} has over {most_members:,} members. Unpack it first.").format(
                    archive=self._archive, most_members=_MOST_MEMBERS
                )
            )
        if not is_file or not parts or ".." in parts or ":" in parts[0] or "\0" in name:
            self._refused.append(name)
            return None
        if parts[0] == "__MACOSX" or parts[-1].startswith("._"):
            return None
        return self._folder.joinpath(*parts)

    def _write(self, content: IO[bytes], target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        self._files.append(target)
        with target.open("wb") as file:
            while block := content.read(_BLOCK_BYTES):
                file.write(block)
                self._bar.update(len(block))


def packed_in(folder: Path, only_captures: bool) -> Iterator[tuple[Path, str]]:
    """Each archive that has not been unpacked beside itself, with what to do about it."""
    for file in islice(_entries(folder), _MOST_ENTRIES):
        if only_captures and not _CAPTURE_NAME.search(file.name):
            continue
        hint = unpacking_hint(file, start := start_of(file, MAGIC_BYTES))
        if start and not hint and file.name.lower().endswith(ARCHIVE_SUFFIXES):
            hint = tr(
                "{file} is an archive, which opens only by its own path or once it is unpacked."
            ).format(file=file)
        unpacked = re.sub(r"(\.tar)?\.\w+$", "", file.name)
        if hint and (unpacked == file.name or not (file.parent / unpacked).exists()):
            yield file, hint


def start_of(file: Path, size: int) -> bytes:
    """Empty for whatever is not a readable file."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as content:
            return content.read(size)
    except OSError:
        return b""


def _entries(folder: Path) -> Iterator[Path]:
    """The nearest first."""
    pending = [folder]
    for inner in pending:
        try:
            with os.scandir(inner) as listing:
                entries = sorted(islice(listing, _MOST_ENTRIES), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if not entry.name.startswith("."):
                yield Path(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry.path))
