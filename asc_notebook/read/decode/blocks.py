"""A text file as blocks of UTF-8, whether it was compressed or saved in another encoding."""

import codecs
import gzip
import zlib
from collections.abc import Generator, Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

from asc_notebook.read.context import Reading
from asc_notebook.tables.errors import CaptureError

# Small enough to stay in the processor's cache together with what it decodes to.
BLOCK_BYTES = 2**20
GZIP_MAGIC = b"\x1f\x8b"
_PICKLES = (b"\x80\x04\x95", b"\x80\x05\x95")
_NAMES_OF_BINARIES = {b"PK\x03\x04": "a zip file or a workbook", b"\xd0\xcf\x11\xe0": "a workbook"}


def text_blocks(file: Path, reading: Reading) -> Generator[bytes, None, None]:
    blocks = _raw_blocks(file, reading)
    first = next(blocks, b"")
    if encoding := _wide_encoding(first):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        blocks = (decoder.decode(block).encode() for block in chain([first], blocks))
        first = next(blocks)
    first = first.removeprefix(codecs.BOM_UTF8)
    if not first.strip():
        raise CaptureError(
            f"{file} is empty. Its export or copy did not finish; export or copy it again."
        )
    # Zeros at the end are what an interrupted write leaves, not a sign of a binary file.
    if b"\0" in first[:4096].rstrip(b"\0") or first[0] == 0:
        if first.startswith(_PICKLES):
            raise CaptureError(f"{file} is a pickle. A memory snapshot opens with load_snapshot().")
        kind = _NAMES_OF_BINARIES.get(first[:4], "binary data")
        raise CaptureError(f"{file} is {kind}, not the text that the profiler writes.")
    yield first
    yield from blocks


def to_text(data: bytes) -> str:
    """Decode UTF-8, else what Chinese Windows saves, else what Western Windows does."""
    for encoding in ("utf-8", "gb18030"):
        try:
            # Not final: the data may be cut inside its last character.
            return codecs.getincrementaldecoder(encoding)().decode(data)
        except UnicodeDecodeError:
            continue
    return data.decode("cp1252", "replace")


def _wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[0:16:2], start[1:16:2]
    if len(odd) == 8 and all(even) and not any(odd):
        return "utf-16-le"
    if len(odd) == 8 and all(odd) and not any(even):
        return "utf-16-be"
    return None


def _raw_blocks(file: Path, reading: Reading) -> Iterator[bytes]:
    try:
        with file.open("rb") as stored:
            compressed = stored.peek(2)[:2] == GZIP_MAGIC
            position = 0
            blocks = (
                _unpacked(gzip.GzipFile(fileobj=stored), file, reading)
                if compressed
                else iter(lambda: stored.read(BLOCK_BYTES), b"")
            )
            for block in blocks:
                reading.advance(stored.tell() - position)
                position = stored.tell()
                yield block
    except (gzip.BadGzipFile, zlib.error) as error:
        raise CaptureError(f"{file} is a corrupt gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise CaptureError(f"{file} cannot be read: {error.strerror or error}.") from None


def _unpacked(stream: BufferedIOBase, file: Path, reading: Reading) -> Iterator[bytes]:
    block, total = bytearray(), 0
    try:
        # read() would discard what it had gathered on meeting a cut.
        while piece := stream.read1(BLOCK_BYTES):
            block += piece
            total += len(piece)
            reading.limits.check("decompressed_bytes", total, file)
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except EOFError:
        reading.problems.warning("The compressed file was cut short; its end is lost.", file)
    if block:
        yield bytes(block)
