"""Takes people, machines, the capture's path and source text out of a profile."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.analysis.redaction import identities
from asc_notebook.analysis.redaction.identities import Names
from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import chinese_messages, printable
from asc_notebook.tables import schema
from asc_notebook.tables.profile_data import PLACES, TYPE_TOTALS, VISITS, ProfileData

_STAND_IN, _FOLDERS = "redacted", "…"
_OPERATOR = re.compile(r"(?P<namespace>[\w.]+)::[\w:]+")
_IN_PATH = r"""[^\s:;,'"()：；，。、]"""
_ANY_FOLDER = rf"(?<![\w.:/\\~…-])(?:~|[A-Za-z]:)?[/\\][^\s/\\:;,'\"()]+(?=[/\\]{_IN_PATH})"
# Chinese characters and punctuation.
_WIDE, _WIDE_MARKS = r"\u3000-\u9fff\uff00-\uffef", r"\u3000-\u303f\uff00-\uffef"
# A message has a space, or else the punctuation of a script that needs no spaces.
_SENTENCE = re.compile("[ 。，：]")
_CODE = re.compile(r"\.py\b")
_TABLES = (*schema.TABLES, schema.API_TOTALS, TYPE_TOTALS, PLACES, VISITS)
# The columns to redact. A kernel's core, shapes and the like are the vendor's, and name nobody.
_FREE_TEXT = ("name", "module", "file", "stack", "message", "group", "process", "thread")
# A version such as 8.0.0.1 would pass for an address.
_IMPERSONAL_INFO = ("backend", "chip", "versions")


class Redactor:
    """Rewrites texts so that they name nobody.

    `home` and `names` are known beforehand; more are learnt from `texts` and `paths`.
    `paths` lead to the captures. They are taken out too, unless they lead on to code.
    """

    def __init__(
        self,
        home: str,
        names: Iterable[str],
        texts: Iterable[str],
        paths: Iterable[str | Path | None] = (),
    ) -> None:
        places = {PurePath(printable(path)) for path in paths if path}
        found = set(names)
        for text in (*texts, *map(str, places)):
            found.update(identities.names_in(text))
        self._names = Names(found)
        self._home = re.compile(re.escape(home) + r"(?![\w.-])" if len(home) > 1 else r"(?!)")
        self._addresses: dict[str, int] = {}
        folders = {name for place in places for name in _folder_names(place)}
        self._odd_folders = Names(name for name in folders if not name.isalpha())
        # A folder called `data` or `run` cannot be told from the word among other Latin words.
        # It can at the start of a text, or set off from Chinese words, unless we use it there too.
        plain = "|".join(name for name in folders - _our_words() if name.isalpha()) or "(?!)"
        before = f"^|[{_WIDE}] |[{_WIDE_MARKS}]"
        self._plain_folders = re.compile(rf"({before})(?:{plain})(?![^ {_WIDE_MARKS}])")
        spellings = sorted({tail for place in places for tail in _tails(place)}, key=len)
        known = rf"(?<![\w-])(?:{'|'.join(map(re.escape, spellings[::-1])) or '(?!)'})(?![\w-])"
        self._known_path = re.compile(rf"{known}({_IN_PATH}*)")
        self._any_path = re.compile(rf"{_ANY_FOLDER}({_IN_PATH}*)")

    def name(self, text: str) -> str:
        """Redact the name of an operator, a range, a module or a file of code."""
        return self._anonymous(self._known_path.sub(_without_folders, text))

    def sentence(self, text: str) -> str:
        """Redact a message or a setting, in which any path may lead to a capture."""
        for path in (self._known_path, self._any_path):
            text = path.sub(_without_folders, text)
        text = self._plain_folders.sub(rf"\1{_STAND_IN}", text)
        return self._anonymous(self._odd_folders.replaced(text, _STAND_IN))

    def text(self, text: str) -> str:
        """Redact a text that may be a name or a message."""
        return self.sentence(text) if _SENTENCE.search(text) else self.name(text)

    def plain(self, value: Any) -> Any:
        """Redact every text in a nest of dicts and lists, and blank personal keys' values."""
        if isinstance(value, dict):
            return {
                self.name(key) if isinstance(key, str) else key: (
                    None if identities.PERSONAL_KEY.search(str(key)) else self.plain(item)
                )
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if not isinstance(value, str):
            return value
        return self.sentence(value) if re.search(r"[/\\]", value) else self.text(value)

    def _anonymous(self, text: str) -> str:
        text = identities.with_addresses(text, self._numbered)
        # A user called `add` is not meant in `aten::add`.
        operator = _OPERATOR.fullmatch(text)
        if operator and self._names.replaced(operator[1], "") == operator[1]:
            return text
        text = identities.without_homes(self._home.sub("~", text))
        return self._names.replaced(text, _STAND_IN)

    def _numbered(self, address: str) -> str:
        """A stand-in for an address. Groups of ranks are named after one, and must stay apart."""
        return f"address{self._addresses.setdefault(address, len(self._addresses))}"


@cache
def _our_words() -> set[str]:
    """The Latin words that Chinese messages keep, such as `trace` and `kernel`."""
    texts = chinese_messages().values() if LANGUAGE == "zh" else ()
    return set(re.findall(r"(?<![{\w])[A-Za-z]+", " ".join(texts)))


def _folder_names(place: PurePath) -> list[str]:
    is_file = re.fullmatch(r"\.(json|csv|db|npuprof|gz|xz|bz2)", place.suffix.lower())
    return list((place.parent if is_file else place).parts[bool(place.anchor) :])


def _tails(place: PurePath) -> Iterator[str]:
    """Each way to write the path or its folder with two names or more, as a relative path has."""
    for path in (place, place.parent):
        least = 2 + bool(path.anchor)
        for start in range(len(path.parts) - 1) if len(path.parts) >= least else ():
            yield str(PurePath(*path.parts[start:]))


def _without_folders(path: re.Match[str]) -> str:
    """Keep only the last part of a path, unless the path leads to code."""
    rest = path[1]
    if _CODE.search(rest):
        return path[0]
    return _FOLDERS + rest[max(rest.rfind("/"), rest.rfind("\\"), 0) :]


def redacted(data: ProfileData, home: str, names: Iterable[str]) -> ProfileData:
    info = data.info
    known = [*names, *identities.names_by_key(info["metadata"])]
    redactor = Redactor(home, known, _texts(data), [info["source"], data.opened_from])
    tables = {table.name: _table(redactor, data, table) for table in _TABLES}
    personal = {key: value for key, value in info.items() if key not in _IMPERSONAL_INFO}
    return replace(
        data,
        info=info | redactor.plain(personal) | {"source": None, "redacted": True},
        sources={},
        module_parents={redactor.name(k): redactor.name(v) for k, v in data.module_parents.items()},
        **tables,
    )


def _table(redactor: Redactor, data: ProfileData, table: schema.Table) -> pd.DataFrame:
    frame: pd.DataFrame = getattr(data, table.name)
    change = redactor.sentence if table is schema.PROBLEMS else redactor.name
    changed = {}
    for name in (name for name in _FREE_TEXT if name in frame):
        values = categoricals.rewrite(frame[name], change)
        changed[name] = values if frame[name].dtype == "category" else schema.as_text(values)
    return frame.assign(**changed)


def _texts(data: ProfileData) -> Iterator[str]:
    yield from (str(data.info), *data.sources)
    for table in _TABLES:
        frame = getattr(data, table.name)
        for column in (column for column in _FREE_TEXT if column in frame):
            yield from frame[column].dropna().unique()
