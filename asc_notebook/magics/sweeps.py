"""`--sweep NAME=A,B,C`: its values, and the user's variables while they are swept."""

import ast
import keyword
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from numbers import Real
from typing import Any, Literal, NamedTuple

from asc_notebook.common.errors import OptionError
from asc_notebook.common.messages import tr

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
_DOTTED_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


class Choice(NamedTuple):
    # What the table shows: a number or text as it is, anything else as it was typed.
    label: Any
    value: Any
    # A `word` is unquoted text, which may be a mistyped name.
    kind: Literal["literal", "object", "word"] = "literal"


def parse_sweeps(sweeps: Iterable[str], names: Mapping[str, Any]) -> dict[str, list[Choice]]:
    """Return the choices of each swept variable. `names` are the user's variables."""
    choices: dict[str, list[Choice]] = {}
    for sweep in sweeps:
        name, _, values = (part.strip() for part in sweep.partition("="))
        if not name.isidentifier() or keyword.iskeyword(name):
            message = tr("--sweep takes VARIABLE=A,B,C, and {name!r} is not a variable")
            raise OptionError(message.format(name=name))
        if name in choices:
            raise OptionError(tr("{name} is swept twice").format(name=name))
        texts = _split(values)
        # `--sweep n={sizes}` arrives as one list in brackets.
        if len(texts) == 1 and values.startswith("[") and values.endswith("]"):
            texts = _split(values[1:-1])
        if not all(texts):
            message = tr("--sweep {sweep} has an empty value; leave no space after a comma")
            raise OptionError(message.format(sweep=sweep))
        choices[name] = [_choice(text, names) for text in texts]
    return choices


def likely_typos(choices: Mapping[str, list[Choice]]) -> Iterator[str]:
    """Yield a warning for each bare word that is swept among the user's objects."""
    for name, values in choices.items():
        if any(choice.kind == "object" for choice in values):
            for word in (choice.label for choice in values if choice.kind == "word"):
                yield tr(
                    "There is no variable {word}, so {name} is set to the text {word!r}."
                ).format(word=word, name=name)


def amounts(chosen: Mapping[str, Choice], choices: Mapping[str, list[Choice]]) -> dict[str, object]:
    """Return the values that may say how much work a call does. Only 0 and 1 make a switch."""
    return {
        name: _amount(choice.value)
        for name, choice in chosen.items()
        if not all(other.label in (0, 1) for other in choices[name])
    }


def _amount(value: object) -> object:
    """Return a number, a tensor's shape, a list of those, or None."""
    if isinstance(value, Real):
        return value
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [_amount(part) for part in value]
    shape = getattr(value, "shape", None)
    return tuple(shape) if isinstance(shape, tuple) else None


@contextmanager
def restored(namespace: dict[str, Any], names: Iterable[str]) -> Iterator[None]:
    """Give these variables their earlier values back afterwards, or delete them."""
    swept = list(names)
    before = {name: namespace[name] for name in swept if name in namespace}
    try:
        yield
    finally:
        for name in set(swept) - set(before):
            namespace.pop(name, None)
        namespace.update(before)


def _split(values: str) -> list[str]:
    """Split at the commas outside quotes and brackets."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(values):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        message = tr("a bracket is not closed in {values}; leave no space inside one")
        raise OptionError(message.format(values=values))
    return [part.strip() for part in parts]


def _choice(text: str, names: Mapping[str, Any]) -> Choice:
    try:
        value = ast.literal_eval(text)
        return Choice(value if isinstance(value, int | float | str) else text, value)
    except (ValueError, SyntaxError, TypeError):
        if text.isdecimal():
            return Choice(int(text), int(text))
    first, *attributes = text.split(".")
    if _DOTTED_NAME.fullmatch(text) and first in names:
        try:
            return Choice(text, reduce(getattr, attributes, names[first]), "object")
        except AttributeError as error:
            message = tr("{text} cannot be swept: {error}")
            raise OptionError(message.format(text=text, error=error)) from None
    if re.search(r"[(\[]", text):
        message = tr("{text} cannot be swept: assign it to a variable, or quote it as text")
        raise OptionError(message.format(text=text))
    return Choice(text, text, "word")
