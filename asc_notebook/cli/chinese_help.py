"""The layout of `--help` in Chinese, which Click can neither measure nor break into lines."""

from collections.abc import Iterable

import click

from asc_notebook.common.help_text import translated
from asc_notebook.common.typography import wrapped

# Click leaves a paragraph that starts so unwrapped.
_AS_IT_IS = "\b\n"


class _ChineseFormatter(click.HelpFormatter):
    def write_usage(self, prog: str, args: str = "", prefix: str | None = None) -> None:
        super().write_usage(prog, args, prefix or translated("Usage:"))

    def write_heading(self, heading: str) -> None:
        self.write(translated(f"{heading}:") + "\n")

    def write_text(self, text: str) -> None:
        super().write_text(_paragraphs(text, self.width - self.current_indent))

    def write_dl(
        self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2
    ) -> None:
        texts = dict(rows)
        taken = self.current_indent + min(max(map(len, texts)), col_max) + col_spacing
        width = self.width - taken
        rows = [(term, _paragraphs(translated(text), width)) for term, text in texts.items()]
        super().write_dl(rows, col_max, col_spacing)


class _ChineseContext(click.Context):
    formatter_class = _ChineseFormatter


def _paragraphs(text: str, width: int) -> str:
    return "\n\n".join(
        part if part.startswith(_AS_IT_IS) else _AS_IT_IS + "\n".join(wrapped(part, width))
        for part in text.split("\n\n")
    )


def lay_out_in_chinese(group: click.Group) -> None:
    for command in (group, *group.commands.values()):
        command.context_class = _ChineseContext
        # Click would cut the help at a space, and knows no Chinese full stop.
        command.short_help = "".join((command.help or "").partition("。")[:2])
