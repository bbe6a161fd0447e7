"""A magic's line: its options, and in the line form the code that follows them."""

import argparse
import keyword
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

from IPython.core.error import UsageError

from asc_notebook.api.recording.options import magic_flag
from asc_notebook.common.help_text import translated
from asc_notebook.common.messages import tr
from asc_notebook.magics.manual import Manual, OptionsLayout

# An expression may hold sets, dictionaries and f-strings, nested up to five deep.
_INSIDE = r"(?:[^{}]|\{" * 5 + r"[^{}]" + r"*\})" * 5
BRACES = rf"\{{{_INSIDE}*\}}"
# Backslashes are ordinary characters, as in a Windows path.
_WORD = re.compile(rf"""\s*((?:"[^"]*"|'[^']*'|{BRACES}|[^\s"'])+)""")
_PART = re.compile(rf"""'(?P<literal>[^']*)'|"(?P<quoted>[^"]*)"|(?P<bare>(?:{BRACES}|[^"'])+)""")
_VARIABLE = re.compile(
    r"\$\$|\{\{|\}\}|\$(?P<name>[^\W\d]\w*)|" + rf"\$?\{{(?P<expression>{_INSIDE}+)\}}"
)


_Magic = TypeVar("_Magic", bound=Callable[..., Any])


class Parser(argparse.ArgumentParser):
    def __init__(self, magic: str, has_cell_form: bool = True) -> None:
        self._typed = f"%%{magic}" if has_cell_form else f"%{magic}"
        super().__init__(
            magic,
            argparse.SUPPRESS,
            formatter_class=OptionsLayout,
            add_help=False,
            allow_abbrev=False,
        )

    def add_recording_option(self, name: str, **changes: Any) -> None:
        """Add an option that `record/options.py` declares, perhaps with another help or default."""
        flag, keywords = magic_flag(name)
        self.add_argument(flag, **keywords | changes)

    def add_quiet(self) -> None:
        self.add_argument("-q", "--quiet", action="store_true", help=tr("Display nothing."))

    def documenting(self, manual: Manual) -> Callable[[_Magic], _Magic]:
        """Decorate a magic: its docstring becomes this manual, with the help of these options."""

        def documented(magic: _Magic) -> _Magic:
            magic.__doc__ = manual.text(self.format_help())
            return magic

        return documented

    def error(self, message: str) -> NoReturn:
        refusal = tr("{cause}. The code was not run; {magic}? lists the options.")
        raise UsageError(refusal.format(cause=translated(message), magic=self._typed))

    def split(self, line: str, variables: Mapping[str, Any]) -> list[str]:
        """Return the words up to a comment, filled in and without their quotes."""
        words, position = [], 0
        while (word := _WORD.match(line, position)) and not word[1].startswith("#"):
            words.append(self._expanded(word[1], variables))
            position = word.end()
        if (rest := line[position:].strip()) and not rest.startswith("#"):
            self.error(tr("a quote is not closed in {rest}").format(rest=rest))
        return words

    def parse_cell_line(self, line: str, variables: Mapping[str, Any]) -> argparse.Namespace:
        """Return the options, with `name`: the variable that receives the result, or None."""
        options, others = self.parse_known_args(self.split(line, variables))
        if len(others) > 1 or any(word.startswith("-") for word in others):
            unknown = [word for word in others if word.startswith("-")] or others[1:]
            self.error(tr("unrecognized arguments: {words}").format(words=" ".join(unknown)))
        options.name = next(iter(others), None)
        if others and (not options.name.isidentifier() or keyword.iskeyword(options.name)):
            self.error(tr("{name!r} cannot be the name of a variable").format(name=options.name))
        return options

    def parse_code_line(
        self, line: str, variables: Mapping[str, Any]
    ) -> tuple[argparse.Namespace, str]:
        """Return the options and the code, which is left exactly as typed."""
        words, position, awaits_value = [], 0, False
        while (word := _WORD.match(line, position)) and (awaits_value or word[1].startswith("-")):
            position = word.end()
            if word[1] == "--":
                break
            words.append(self._expanded(word[1], variables))
            option = None if awaits_value else self._option_string_actions.get(word[1])
            awaits_value = option is not None and option.nargs != 0
        options = self.parse_args(words)
        options.name = None
        return options, line[position:].strip()

    def unused_flags(self, options: str) -> list[str]:
        """Return every spelling of the options that this part of a line does not give."""
        actions = self._option_string_actions
        given = [actions.get(word.partition("=")[0]) for word in _WORD.findall(options)]
        return [flag for flag, action in actions.items() if action not in given]

    def _expanded(self, word: str, variables: Mapping[str, Any]) -> str:
        """Fill in `$name` and `{expression}` after splitting, so that a value stays one word."""

        def value(found: re.Match[str]) -> str:
            text = found["name"] or found["expression"]
            if text is None:
                return found[0][0]
            try:
                # The variables are passed as globals, the only names that a lambda sees.
                return str(eval(text, {**os.environ, **variables}))
            except Exception as error:
                message = tr("{text} cannot be filled in ({error}); 'single quotes' keep it as is")
                self.error(message.format(text=found[0], error=error))

        return "".join(
            part["literal"] or _VARIABLE.sub(value, part["quoted"] or part["bare"] or "")
            for part in _PART.finditer(word)
        )
