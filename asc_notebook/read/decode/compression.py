"""A file's bytes, whether it is stored plainly or compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import lzma
import re
import shlex
import zlib
from collections.abc import Callable, Generator, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.reading import Reading

# Small enough to stay in the processor's cache together with what it decodes to.
BLOCK_BYTES = 2**20
MAGIC_BYTES = 10
DAMAGE = (OSError, zlib.error, lzma.LZMAError)


class Codec(NamedTuple):
    name: str
    suffix: str
    magic: bytes
    open: Callable[[Any], BufferedIOBase]


_CODECS = (
    Codec("gzip", ".gz", rb"\x1f\x8b", gzip.open),
    Codec("bzip2", ".bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    Codec("xz", ".xz", rb"\xfd7zXZ\x00", lzma.open),
)
# By their first bytes, the formats that the standard library cannot read, and their commands.
_FOREIGN = {
    rb"7z\xbc\xaf\x27\x1c": ("a 7z archive", "7z x"),
    rb"Rar!\x1a\x07": ("a RAR archive", "unrar x"),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": (tr("compressed with Zstandard"), "zstd -d"),
    rb"\x04\x22\x4d\x18": ("compressed with LZ4", "lz4 -d -m"),
}
_SUFFIX = re.compile("|".join(rf"\{codec.suffix}$" for codec in _CODECS), re.IGNORECASE)


def plain_name(name: str) -> str:
    """The name that a file had before it was compressed."""
    return _SUFFIX.sub("", name)


def codec_of(start: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if re.match(codec.magic, start)), None)


def unpacking_hint(file: Path, start: bytes) -> str | None:
    """What to tell the user, if the file is packed in a way that cannot be read here."""
    for magic, (kind, command) in _FOREIGN.items():
        if re.match(magic, start):
            if command.startswith("zstd") and file.name.lower().endswith((".tar.zst", ".tzst")):
                command = "tar --zstd -xf"
            return tr(
                "{file} is {kind}, which asc_notebook does not open. Unpack it first: {command} "
                "{quote}"
            ).format(file=file, kind=kind, command=command, quote=shlex.quote(str(file)))
    return None


def stored_blocks(file: Path, reading: Reading) -> Generator[bytes, None, None]:
    """What the file holds, in blocks of about BLOCK_BYTES. A cut costs only what follows it."""
    try:
        with file.open("rb") as stored:
            start = stored.peek(MAGIC_BYTES)
            if hint := unpacking_hint(file, start):
                raise CaptureError(hint)
            codec, position = codec_of(start), 0
            blocks = (
                _unpacked(codec, stored, file, reading)
                if codec
                else iter(lambda: stored.read(BLOCK_BYTES), b"")
            )
            for block in blocks:
                reading.advance(stored.tell() - position)
                position = stored.tell()
                yield block
    except OSError as error:
        raise CaptureError(
            tr("{file} cannot be read: {strerror}.").format(
                file=file, strerror=error.strerror or error
            )
        ) from None


def unpack_to(target: Path, file: Path, reading: Reading) -> None:
    with target.open("wb") as plain:
        plain.writelines(stored_blocks(file, reading))


def _unpacked(
    codec: Codec, stored: BufferedIOBase, file: Path, reading: Reading
) -> Iterator[bytes]:
    stream, stored_bytes = codec.open(stored), file.stat().st_size
    block, total = bytearray(), 0
    try:
        # read() would discard what it had gathered on meeting a cut.
        while piece := stream.read1(BLOCK_BYTES):
            block += piece
            total += len(piece)
            reading.limits.check("decompressed_bytes", total, file)
            reading.limits.check_growth(total, file, stored_bytes)
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except EOFError:
        if not total:
            raise CaptureError(
                tr("{file} is a {name} file that was cut short. Copy it again.").format(
                    file=file, name=codec.name
                )
            ) from None
        reading.problems.warning(tr("The compressed file was cut short; its end is lost."), file)
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise CaptureError(
            tr("{file} is a corrupt {name} file ({error}). Copy it again.").format(
                file=file, name=codec.name, error=error
            )
        ) from None
    if block:
        yield bytes(block)
