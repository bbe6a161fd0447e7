"""Puts a finished text into the other language, by finding the catalogue's messages in it.

It is for text that cannot be worded again: what a file saved in the other language says, and the
labels of a picture that has no font for them. Whatever is no message stays as it is.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import chinese_catalog, prose

CHINESE = re.compile(r"[\u3000-\u303f\u3400-\u9fff\uff00-\uffef]")
_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)[^{}]*\}")
_SENTENCE_END = re.compile(r"(?<=\.) |(?<=。)(?=.)")
_COUNTED = re.compile(r"([\d,]+) (.+)")
# Labels are put together with these, the loosest first.
_JOINTS = {" · ": " · ", "：": ": ", ": ": ": ", "，": ", ", "、": ", ", " (": " (", " ": " "}
_LONGEST_TEXT, _MOST_SENTENCES = 3000, 6
# Shorter English, such as "{a} of {b}", turns up in names and in other programs' errors too.
_FEWEST_TELLING_LETTERS = 12


class _Phrase(NamedTuple):
    """A message, cut at its placeholders, and the same message in the other language."""

    literals: list[str]
    names: list[str]
    other: str

    def fills(self, text: str) -> dict[str, str] | None:
        """What stands for each placeholder, if the text is this message."""
        first, *later = self.literals
        if not later or not text.startswith(first) or not text.endswith(later[-1]):
            return {} if text == first and not later else None
        rest, values = text[len(first) : len(text) - len(later[-1])], []
        for literal in later[:-1]:
            value, found, rest = rest.partition(literal or "\0")
            if not found:
                return None
            values.append(value)
        values.append(rest)
        if not all(values) or any(map(_SENTENCE_END.search, values)):
            return None
        return dict(zip(self.names, values, strict=True))


def _pairs() -> Iterator[tuple[str, str]]:
    """English and Chinese. gettext has no public way to list them."""
    for key, chinese in vars(chinese_catalog())["_catalog"].items():
        if english := (key if isinstance(key, str) else key[0]).rpartition("\x04")[2]:
            yield english, chinese


@cache
def _phrases(into: str) -> list[_Phrase]:
    """The most telling come first."""
    phrases = []
    for pair in _pairs():
        source, other = pair if into == "zh" else pair[::-1]
        parts = _PLACEHOLDER.split(source)
        literals = [part.replace("{{", "{").replace("}}", "}") for part in parts[::2]]
        phrase = _Phrase(literals, parts[1::2], other)
        letters = "".join(phrase.literals)
        is_plain = not phrase.names or len(letters) >= _FEWEST_TELLING_LETTERS
        has_all_values = set(_PLACEHOLDER.findall(other)) <= set(phrase.names)
        if has_all_values and (is_plain if into == "zh" else CHINESE.search(letters)):
            phrases.append(phrase)
    return sorted(phrases, key=lambda phrase: -sum(map(len, phrase.literals)))


def _message(text: str, into: str, depth: int = 0) -> str | None:
    """The text in that language, if it is one message, or a count with its noun."""
    # A lone English word may be a name.
    if depth > 2 or not (" " in text if into == "zh" else CHINESE.search(text)):
        return None
    for phrase in _phrases(into):
        if (fills := phrase.fills(text)) is not None:
            told = {name: _message(fill, into, depth + 1) or fill for name, fill in fills.items()}
            # The values have been formatted already.
            return (
                _PLACEHOLDER.sub(r"{\1}", phrase.other).format_map(told) if told else phrase.other
            )
    if counted := _COUNTED.fullmatch(text):
        nouns = (phrase.other for phrase in _phrases(into) if phrase.literals == [counted[2]])
        return next((f"{counted[1]} {noun}" for noun in nouns), None)
    return None


@lru_cache(1024)
def retold(text: str, into: str = LANGUAGE) -> str:
    """Sentences in the reader's language, whichever language they were written in."""
    if len(text) > _LONGEST_TEXT or (into == "en" and not CHINESE.search(text)):
        return text
    sentences, told = _SENTENCE_END.split(text), []
    while sentences:
        # One message may have several sentences.
        for count in range(min(len(sentences), _MOST_SENTENCES), 0, -1):
            if message := _message(prose(*sentences[:count]), into):
                break
        told.append(message or sentences[0])
        del sentences[:count]
    return prose(*told)


def with_doubts_retold(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved document, with its `problems` and its `doubts` in the reader's language."""

    def told(value: Any) -> Any:
        return retold(value) if isinstance(value, str) else value

    def part(key: str, value: Any) -> Any:
        match key, value:
            case "doubts", dict():
                return {subject: told(reason) for subject, reason in value.items()}
            case "problems", list():
                return [part("problem", row) for row in value]
            case "problem", {"message": message}:
                return value | {"message": told(message)}
            case "problem", [severity, file, message]:
                return [severity, file, told(message)]
            case "info" | "digest", dict():
                return with_doubts_retold(value)
        return value

    return {key: part(key, value) for key, value in saved.items()}


@lru_cache(4096)
def label_in_english(label: str) -> str:
    """A label in English, piece by piece if it is not one message."""
    if not CHINESE.search(label):
        return label
    whole = _message(label, "en") or label
    joint = next((joint for joint in _JOINTS if joint in label), None)
    if not joint or not CHINESE.search(whole):
        return whole
    pieced = _JOINTS[joint].join(map(label_in_english, label.split(joint)))
    return min(whole, pieced, key=lambda text: len(CHINESE.findall(text)))
