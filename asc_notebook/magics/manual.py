"""The help that `%%npuprof?` and its like show, in the reader's language."""

import argparse
import inspect
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from asc_notebook.common.help_text import translated
from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import tr
from asc_notebook.common.typography import wrapped

_TEXT_WIDTH, _OPTIONS_WIDTH = (80, 80) if LANGUAGE == "zh" else (92, 96)
_lines = wrapped if LANGUAGE == "zh" else textwrap.wrap


class OptionsLayout(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=_OPTIONS_WIDTH)

    def _split_lines(self, text: str, width: int) -> list[str]:
        return _lines(text, width)


@dataclass(frozen=True, kw_only=True)
class Manual:
    """`usage` and `examples` are code. The paragraphs of `notes` follow the options."""

    summary: str
    usage: str
    about: Sequence[str]
    notes: Sequence[str] = ()
    examples: str

    def text(self, options: str) -> str:
        """`options` is argparse's help."""
        heading, _, rows = options.strip().partition("\n")
        blocks = (
            _filled(self.summary),
            tr("Usage::"),
            _indented(self.usage),
            *map(_filled, self.about),
            f"{translated(heading)}\n{rows}",
            *map(_filled, self.notes),
            tr("Examples::"),
            _indented(self.examples),
        )
        return "\n\n".join(blocks)


def _filled(paragraph: str) -> str:
    return "\n".join(line for part in paragraph.splitlines() for line in _lines(part, _TEXT_WIDTH))


def _indented(code: str) -> str:
    return textwrap.indent(inspect.cleandoc(code).rstrip(), "    ")
