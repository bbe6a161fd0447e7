"""Takes home folders, user and host names and source text out of a profile."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from asc_notebook.tables import coded, schema
from asc_notebook.tables.data import ProfileData

_NAME = r"""[^/\\\s:;,'"()]+"""
# Also mounted homes such as /data/home/NAME, and Windows', whose names may have spaces.
_HOME = re.compile(
    rf"(?:[A-Za-z]:[/\\]+Users[/\\]+(?P<windows>[^/\\\n]+(?=[/\\])|{_NAME})"
    rf"|(?:/[\w.-]+)*?/(?:home\d*|Users)/(?P<unix>{_NAME})|(?<![\w.])/root(?![\w.-]))"
)
_RECORDER = re.compile(
    rf"({_NAME})_\d+_\d{{14,17}}_ascend_pt|({_NAME}?)(?:_\d+)?\.\d+\.pt\.trace\.json"
)
_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?![\d.])")
_OPERATOR = re.compile(r"[\w.]+::[\w:]+")
_PERSONAL_KEY = re.compile(r"(?:^|_)(?:host(?:_?name)?|user(?:_?name)?|logname|master_addr)$", re.I)
# These name nobody, and are parts of paths and of operators' names.
_IMPERSONAL = frozenset(
    {"root", "user", "host", "localhost", "npu", "cpu", "cuda", "torch", "python"}
)
_SHORTEST_NAME = 3
_TABLES = (*schema.TABLES, schema.API_TOTALS)
# A kernel's type, core, shapes and the like come from the vendor, and name nobody.
_FREE_TEXT = ("name", "module", "file", "stack", "message", "group", "process", "thread")


class Redactor:
    """`home` and `names` are this machine's; the others are found in the texts that it learns."""

    def __init__(self, home: str, names: Iterable[str], texts: Iterable[str]) -> None:
        found = set(names)
        for text in texts:
            found.update(home["windows"] or home["unix"] for home in _HOME.finditer(text))
            found.update(run[1] or run[2] for run in _RECORDER.finditer(text))
        words = {
            n for n in found if n and len(n) >= _SHORTEST_NAME and n.lower() not in _IMPERSONAL
        }
        choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        self._names = re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])" if words else r"(?!)")
        self._home = re.compile(re.escape(home) + r"(?![\w.-])" if len(home) > 1 else r"(?!)")
        self._addresses: dict[str, int] = {}

    def text(self, text: str) -> str:
        if _OPERATOR.fullmatch(text):
            return text
        text = _HOME.sub("~", self._home.sub("~", text))
        return _ADDRESS.sub(self._numbered, self._names.sub("redacted", text))

    def plain(self, value: Any) -> Any:
        """Any nest of dicts and lists."""
        if isinstance(value, dict):
            return {
                self.plain(key): None if _PERSONAL_KEY.search(str(key)) else self.plain(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def table(self, frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
        present = [column for column in columns if column in frame]
        changed = {column: coded.rewrite(frame[column], self.text) for column in present}
        return frame.assign(
            **{
                column: values if frame[column].dtype == "category" else schema.as_text(values)
                for column, values in changed.items()
            }
        )

    def _numbered(self, address: re.Match[str]) -> str:
        """Communication groups are named after an address, and must stay apart."""
        return f"address{self._addresses.setdefault(address[0], len(self._addresses))}"


def redacted(data: ProfileData, home: str, names: Iterable[str]) -> ProfileData:
    info = data.info
    redactor = Redactor(home, [*names, *_personal_values(info["metadata"])], _texts(data))
    tables = {t.name: redactor.table(getattr(data, t.name), _FREE_TEXT) for t in _TABLES}
    return replace(
        data,
        # A version such as 8.0.0.1 would pass for an address.
        info=info
        | {"source": None, "metadata": redactor.plain(info["metadata"]), "redacted": True},
        sources={},
        module_parents={redactor.text(k): redactor.text(v) for k, v in data.module_parents.items()},
        **tables,
    )


def _texts(data: ProfileData) -> Iterator[str]:
    yield from (data.info["source"] or "", str(data.info["metadata"]), *data.sources)
    for table in _TABLES:
        frame = getattr(data, table.name)
        for column in (column for column in _FREE_TEXT if column in frame):
            yield from frame[column].dropna().unique()


def _personal_values(value: Any) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ():
        if _PERSONAL_KEY.search(str(key)) and isinstance(item, str):
            yield item
        yield from _personal_values(item)
