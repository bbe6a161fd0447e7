"""A text file as blocks of valid UTF-8, whether it was compressed or saved in another encoding."""

import codecs
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.decode.compression import stored_blocks
from asc_notebook.read.decode.encodings import TextDecoder, encoding_of, report_encoding
from asc_notebook.read.reading import Reading

_PICKLES = (b"\x80\x04\x95", b"\x80\x05\x95")
_NAMES_OF_BINARIES = {
    b"PK\x03\x04": tr("a zip file or a workbook"),
    b"\xd0\xcf\x11\xe0": "a workbook",
}
_START_BYTES = 4096
# In UTF-8 and in GBK, any other byte is a whole character.
_WITHIN_CHARACTERS = bytes([*b"0123456789", *range(0x40, 0x100)])


def text_blocks(file: Path, reading: Reading) -> Generator[bytes, None, None]:
    with closing(stored_blocks(file, reading)) as stored:
        first = next(stored, b"").removeprefix(codecs.BOM_UTF8)
        start, blocks = first[:_START_BYTES], chain([first], stored)
        # One zero is a stray byte, and zeros at the end are what an interrupted write leaves.
        if start.rstrip(b"\0").count(0) > 1 or start.startswith(b"\0"):
            texts = codecs.iterdecode(blocks, _codec_despite_zeros(start, file, reading), "replace")
            recoded: Iterator[bytes] = map(str.encode, texts)
        else:
            recoded = _recoded(blocks, TextDecoder(file, reading))
        first = next(recoded, b"")
        if not first.strip():
            raise CaptureError(
                tr(
                    "{file} is empty. Its export or copy did not finish; export or copy it again."
                ).format(file=file)
            )
        yield first
        yield from recoded


def _codec_despite_zeros(start: bytes, file: Path, reading: Reading) -> str:
    if start.startswith(_PICKLES):
        raise CaptureError(
            tr("{file} is a pickle. A memory snapshot opens with load_snapshot().").format(
                file=file
            )
        )
    kind = _NAMES_OF_BINARIES.get(start[:4])
    if kind is None and (codec := encoding_of(start) or "").startswith(("utf-16", "utf-32")):
        report_encoding(codec, file, reading)
        return codec
    raise CaptureError(
        tr("{file} is {kind}, not the text that the profiler writes.").format(
            file=file, kind=kind or "binary data"
        )
    )


def _recoded(blocks: Iterable[bytes], decoder: TextDecoder) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        if not rest and block.isascii():
            yield block
        else:
            block = rest + block
            whole = block.rstrip(_WITHIN_CHARACTERS) or block
            rest = block[len(whole) :]
            yield decoder.text(whole).encode()
    if rest:
        yield decoder.text(rest).encode()
