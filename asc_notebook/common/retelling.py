"""Puts a finished text into the other language, by finding the catalogue's messages in it.

It is for text that cannot be worded again: what a file saved in the other language says, and the
labels of a picture that has no font for them. Whatever is no message stays as it is.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import chinese_messages, prose

CHINESE = re.compile(r"[\u3000-\u303f\u3400-\u9fff\uff00-\uffef]")
_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)[^{}]*\}")
_SENTENCE_END = re.compile(r"(?<=\.) |(?<=。)(?=.)")
_COUNTED = re.compile(r"([\d,.]+) (.+)")
# What stands for these placeholders is never a message, whatever it reads like.
_OF_THE_USER = re.compile("path|file|folder|name|user|module|place")
# Labels are put together with these, the loosest first.
_JOINTS = {" · ": " · ", "：": ": ", ": ": ": ", "，": ", ", "、": ", ", " (": " (", " ": " "}
# Each sentence is tried against the whole catalogue, so what no real file reaches stays as it is.
_MOST_PROBLEMS, _MOST_SENTENCES = 100, 20
_SENTENCES_OF_A_MESSAGE, _MOST_READINGS, _DEEPEST = 6, 4, 2
# Shorter English, such as "{a} of {b}", turns up in names and in other programs' errors too.
_FEWEST_LETTERS, _FEWEST_IN_A_SENTENCE = 12, 8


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


def _pairs(into: str, *, only_counted: bool = False) -> Iterator[tuple[str, str]]:
    """Each message, or each counted one, and what it is in that language."""
    for key, chinese in chinese_messages().items():
        context, _, english = (key if isinstance(key, str) else key[0]).rpartition("\x04")
        if not only_counted or context == "plural" or not isinstance(key, str):
            yield (english, chinese) if into == "zh" else (chinese, english)


@cache
def _nouns(into: str) -> dict[str, str]:
    return dict(_pairs(into, only_counted=True))


@cache
def _phrases(into: str) -> list[_Phrase]:
    """The most telling come first."""
    phrases = []
    for source, other in _pairs(into):
        parts = _PLACEHOLDER.split(source)
        literals = [part.replace("{{", "{").replace("}}", "}") for part in parts[::2]]
        phrase, letters = _Phrase(literals, parts[1::2], other), "".join(literals)
        fewest = _FEWEST_IN_A_SENTENCE if source.endswith(".") else _FEWEST_LETTERS
        is_telling = not phrase.names or len(letters) >= fewest
        has_all_values = set(_PLACEHOLDER.findall(other)) <= set(phrase.names)
        if has_all_values and (is_telling if into == "zh" else CHINESE.search(letters)):
            phrases.append(phrase)
    return sorted(phrases, key=lambda phrase: -sum(map(len, phrase.literals)))


def _readings(text: str, into: str, tell: Callable[[str, str], str]) -> Iterator[str]:
    """The text as each message that it may be. `tell` gives a placeholder's value, by its name."""
    if (amount := _COUNTED.fullmatch(text)) and amount[2] in _nouns(into):
        yield f"{amount[1]} {_nouns(into)[amount[2]]}"
    for phrase in _phrases(into):
        if (fills := phrase.fills(text)) is not None:
            told = {name: tell(name, fill) for name, fill in fills.items()}
            # The values have been formatted already.
            yield _PLACEHOLDER.sub(r"{\1}", phrase.other).format_map(told) if told else phrase.other


def _message(text: str, into: str, depth: int = 0) -> str | None:
    """The text in that language, if it is one message, or a count with its noun."""

    def tell(name: str, fill: str) -> str:
        # A lone English word may be a name too.
        is_words = " " in fill if into == "zh" else CHINESE.search(fill)
        is_ours = is_words and depth < _DEEPEST and not _OF_THE_USER.search(name)
        return (is_ours and _message(fill, into, depth + 1)) or fill

    return next(_readings(text, into, tell), None)


@lru_cache(1024)
def retold(text: str, into: str = LANGUAGE) -> str:
    """Sentences in the reader's language, whichever language they were written in."""
    sentences, told = _SENTENCE_END.split(text), []
    if len(sentences) > _MOST_SENTENCES or (into == "en" and not CHINESE.search(text)):
        return text
    while sentences:
        # One message may have several sentences.
        for count in range(min(len(sentences), _SENTENCES_OF_A_MESSAGE), 0, -1):
            if message := _message(prose(*sentences[:count]), into):
                break
        told.append(message or sentences[0])
        del sentences[:count]
    return text if told == _SENTENCE_END.split(text) else prose(*told)


def with_doubts_retold(saved: dict[str, Any]) -> dict[str, Any]:
    """A saved document, with its `problems` and its `doubts` in the reader's language."""

    def told(value: Any) -> Any:
        return retold(value) if isinstance(value, str) else value

    def part(key: str, value: Any) -> Any:
        match key, value:
            case "doubts", dict() if len(value) <= _MOST_PROBLEMS:
                return {subject: told(reason) for subject, reason in value.items()}
            case "problems", list():
                first = [part("problem", row) for row in value[:_MOST_PROBLEMS]]
                return first + value[_MOST_PROBLEMS:]
            case "problem", {"message": message}:
                return value | {"message": told(message)}
            case "problem", str():
                return retold(value)
            case "problem", [severity, file, message]:
                return [severity, file, told(message)]
            case "info" | "digest", dict():
                return with_doubts_retold(value)
        return value

    return {key: part(key, value) for key, value in saved.items()}


@lru_cache(4096)
def label_in_english(label: str, depth: int = 0) -> str:
    """The reading of a label that leaves the least Chinese, as one message or piece by piece."""
    if depth > 2 * _DEEPEST or not CHINESE.search(label):
        return label

    def tell(_: str, part: str) -> str:
        return label_in_english(part, depth + 1)

    readings = [*islice(_readings(label, "en", tell), _MOST_READINGS), label]
    for joint in islice((joint for joint in _JOINTS if joint in label), 1):
        readings.append(_JOINTS[joint].join(tell("", part) for part in label.split(joint)))
    return min(readings, key=lambda text: len(CHINESE.findall(text)))
