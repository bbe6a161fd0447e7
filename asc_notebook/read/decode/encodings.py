"""Bytes to text. chardet says which encoding they are in."""

import codecs
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.read.reading import Reading

_NAMES = {"utf-8": "UTF-8", "gb18030": "GBK", "cp1252": "Windows-1252 (cp1252)"}
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A word that is not ASCII, with the letter before its first other byte.
_WORD = re.compile(rb"[A-Za-z]?[\x80-\xff][\x80-\xffA-Za-z]*")
_WORDS_SAMPLED = 100
_ASCII = bytes(range(128))
_LOST = "\ufffd"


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
