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
_NAMES_OF_BINARIES = {
    b"PK\x03\x04": tr("a zip file or a workbook"),
    b"\xd0\xcf\x11\xe0": "a workbook",
}
_START_BYTES = 4096
# In UTF-8 and in GBK, any other byte is a whole character.
_WITHIN_CHARACTERS = bytes([*b"0123456789", *range(0x40, 0x100)])
_NAMES = {"utf-8": "UTF-8", "gb18030": "GBK", "cp1252": "Windows-1252 (cp1252)"}
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A word that is not ASCII, with the letter before its first other byte.
_WORD = re.compile(rb"[A-Za-z]?[\x80-\xff][\x80-\xffA-Za-z]*")
_WORDS_SAMPLED = 100
_ASCII = bytes(range(128))
_LOST = "\ufffd"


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


def _recoded(blocks: Iterable[bytes], decoder: "TextDecoder") -> Iterator[bytes]:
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


def encoding_of(sample: bytes) -> str | None:
    """The name of a codec, or None for binary data."""
    # Most captures are ASCII, and load sooner than chardet imports.
    import chardet

    found = chardet.detect(sample, include_encodings=[*_NAMES, *_WIDE])["encoding"]
    return found and codecs.lookup(found).name


def report_encoding(codec: str, file: Path, reading: Reading) -> None:
    if codec != "utf-8":
        reading.problems.info(
            tr(
                "The text is not UTF-8, and was read as {name}. If names look wrong, save it as "
                "UTF-8."
            ).format(name=_name(codec)),
            file,
        )


def _name(codec: str) -> str:
    return _NAMES.get(codec, codec.upper())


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
        """The piece must not end inside a character."""
        if piece.isascii():
            return piece.decode()
        if room := _WORDS_SAMPLED - self._words.total():
            self._words.update(word[0] for word in islice(_WORD.finditer(piece), room))
            self._codec = encoding_of(max(self._words, key=self._weight)) or self._codec
            report_encoding(self._codec, self._file, self._reading)
        text = piece.decode(self._codec, "replace")
        if _LOST in text and _LOST.encode() not in piece:
            self._reading.problems.warning(
                tr("Some bytes are not valid {name}, and stand as {lost} in the text.").format(
                    name=_name(self._codec), lost=_LOST
                ),
                self._file,
            )
        return text

    def _weight(self, word: bytes) -> tuple[bool, int]:
        """A word that recurs is no accident, and a longer one says more."""
        other_bytes = len(word.translate(None, _ASCII))
        return other_bytes > 1 and self._words[word] > 1, other_bytes
