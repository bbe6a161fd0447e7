"""A text file as blocks of valid UTF-8, whether it was compressed or saved in another encoding."""

import codecs
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.decode.compression import stored_blocks
from asc_notebook.read.reading import Reading

_PICKLES = (b"\x80\x04\x95", b"\x80\x05\x95")
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_START_BYTES = 4096
# In UTF-8 and in GBK, only these bytes can be part of a longer character.
_WITHIN_CHARACTERS = bytes([*b"0123456789", *range(0x40, 0x100)])
_NAMES = {"utf-8": "UTF-8", "gb18030": "GBK", "cp1252": "Windows-1252 (cp1252)"}
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# This finds a word that is not ASCII, from the letter before its first such byte.
_WORD = re.compile(rb"[A-Za-z]?[\x80-\xff][\x80-\xffA-Za-z]*")
_WORDS_SAMPLED = 100
_ASCII = bytes(range(128))
_LOST = "\ufffd"


def text_blocks(file: Path, reading: Reading) -> Generator[bytes, None, None]:
    """Yield the text in blocks, none of which ends inside a character. Raises CaptureError."""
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
            message = tr(
                "{file} is empty. Its export or copy did not finish; export or copy it again."
            )
            raise CaptureError(message.format(file=file))
        yield first
        yield from recoded


def _codec_despite_zeros(start: bytes, file: Path, reading: Reading) -> str:
    """Return the encoding of a file with zero bytes. Raises CaptureError if it is no text."""
    if start.startswith(_PICKLES):
        message = tr("{file} is a pickle. A memory snapshot opens with load_snapshot().")
    elif start.startswith(_ZIP):
        message = tr("{file} is a zip file or a workbook, not the text that the profiler writes.")
    elif start.startswith(_OLD_WORKBOOK):
        message = tr("{file} is a workbook, not the text that the profiler writes.")
    elif (codec := _encoding_of(start) or "").startswith(("utf-16", "utf-32")):
        _report_encoding(codec, file, reading)
        return codec
    else:
        message = tr("{file} is binary data, not the text that the profiler writes.")
    raise CaptureError(message.format(file=file))


def _recoded(blocks: Iterable[bytes], decoder: "TextDecoder") -> Iterator[bytes]:
    """Yield the blocks as UTF-8. A character that a block may have cut waits for the next."""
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


def _encoding_of(sample: bytes) -> str | None:
    """Return the name of the codec that chardet finds, or None for binary data."""
    # Most captures are ASCII, and load sooner than chardet imports.
    import chardet

    found = chardet.detect(sample, include_encodings=[*_NAMES, *_WIDE])["encoding"]
    return found and codecs.lookup(found).name


def _report_encoding(codec: str, file: Path, reading: Reading) -> None:
    message = tr(
        "The text is not UTF-8, and was read as {encoding}. If names look wrong, save it as UTF-8."
    )
    if codec != "utf-8":
        reading.problems.info(message.format(encoding=_NAMES.get(codec, codec.upper())), file)


class TextDecoder:
    """Decodes the pieces of one file, whose names are a few words among many figures.

    chardet is shown the file's most telling word: in a whole table, one stray byte would rule
    out the true encoding.
    """

    def __init__(self, file: Path, reading: Reading) -> None:
        self._file, self._reading = file, reading
        self._words: Counter[bytes] = Counter()
        self._codec = "utf-8"

    def text(self, piece: bytes) -> str:
        """Decode one piece, which must not end inside a character."""
        if piece.isascii():
            return piece.decode()
        if room := _WORDS_SAMPLED - self._words.total():
            self._words.update(word[0] for word in islice(_WORD.finditer(piece), room))
            self._codec = _encoding_of(max(self._words, key=self._weight)) or self._codec
            _report_encoding(self._codec, self._file, self._reading)
        text = piece.decode(self._codec, "replace")
        if _LOST in text and _LOST.encode() not in piece:
            message = tr("Some bytes are not valid {encoding}, and stand as {mark} in the text.")
            name = _NAMES.get(self._codec, self._codec.upper())
            self._reading.problems.warning(message.format(encoding=name, mark=_LOST), self._file)
        return text

    def _weight(self, word: bytes) -> tuple[bool, int]:
        """Rank a word as evidence: one that recurs is no accident, and a longer one says more."""
        other_bytes = len(word.translate(None, _ASCII))
        return other_bytes > 1 and self._words[word] > 1, other_bytes
