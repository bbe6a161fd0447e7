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

from asc_notebook.common.errors import CaptureError, unreadable
from asc_notebook.common.messages import prose, tr
from asc_notebook.read.reading import Reading

# A block is small enough to stay in the processor's cache together with what it decodes to.
BLOCK_BYTES = 2**20
MAGIC_BYTES = 10
DAMAGE = (OSError, zlib.error, lzma.LZMAError)


class Codec(NamedTuple):
    name: str
    suffix: str
    # A regular expression for the first bytes of such a file.
    magic: bytes
    open: Callable[[Any], BufferedIOBase]


_CODECS = (
    Codec("gzip", ".gz", rb"\x1f\x8b", gzip.open),
    Codec("bzip2", ".bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    Codec("xz", ".xz", rb"\xfd7zXZ\x00", lzma.open),
)
_ARCHIVE = tr("{file} is a {name} archive, which asc_notebook does not open.")
_COMPRESSED = tr("{file} is compressed with {name}, which asc_notebook does not open.")
# The standard library cannot read these. By its first bytes, each has a message, name and command.
_FOREIGN = {
    rb"7z\xbc\xaf\x27\x1c": (_ARCHIVE, "7z", "7z x"),
    rb"Rar!\x1a\x07": (_ARCHIVE, "RAR", "unrar x"),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": (_COMPRESSED, "Zstandard", "zstd -d"),
    rb"\x04\x22\x4d\x18": (_COMPRESSED, "LZ4", "lz4 -d -m"),
}
_SUFFIX = re.compile("|".join(rf"\{codec.suffix}$" for codec in _CODECS), re.IGNORECASE)


def plain_name(name: str) -> str:
    """Return the name that a file had before it was compressed."""
    return _SUFFIX.sub("", name)


def codec_of(start: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if re.match(codec.magic, start)), None)


def unpacking_hint(file: Path, start: bytes) -> str | None:
    """Return what to tell the user, if the file is packed in a way that cannot be read here."""
    for magic, (fault, name, command) in _FOREIGN.items():
        if re.match(magic, start):
            if command.startswith("zstd") and file.name.lower().endswith((".tar.zst", ".tzst")):
                command = "tar --zstd -xf"
            command += f" {shlex.quote(str(file))}"
            remedy = tr("Unpack it first: {command}").format(command=command)
            return prose(fault.format(file=file, name=name), remedy)
    return None


def stored_blocks(file: Path, reading: Reading) -> Generator[bytes, None, None]:
    """Yield what the file holds, in blocks of about BLOCK_BYTES. A cut costs only what follows."""
    try:
        with file.open("rb") as stored:
            start = stored.peek(MAGIC_BYTES)
            if hint := unpacking_hint(file, start):
                raise CaptureError(hint)
            codec, position = codec_of(start), 0
            plain = iter(lambda: stored.read(BLOCK_BYTES), b"")
            for block in _unpacked(codec, stored, file, reading) if codec else plain:
                reading.advance(stored.tell() - position)
                position = stored.tell()
                yield block
    except OSError as error:
        raise unreadable(file, error) from None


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
            reading.limits.check_unpacked(total, file, stored_bytes)
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except EOFError:
        if not total:
            message = tr("{file} is a {name} file that was cut short. Copy it again.")
            raise CaptureError(message.format(file=file, name=codec.name)) from None
        reading.problems.warning(tr("The compressed file was cut short; its end is lost."), file)
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise
        message = tr("{file} is a corrupt {name} file ({error}). Copy it again.")
        raise CaptureError(message.format(file=file, name=codec.name, error=error)) from None
    if block:
        yield bytes(block)
