"""What Click and argparse say in the commands' and the magics' help and refusals.

Click and argparse have no Chinese, and their gettext is the whole process's. So their finished
texts are translated here, and the user's own parsers are left as they are.
"""

import re

from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import prose, tr

# Each text as the supported versions word it. `cause` and `hint` may be such texts in turn.
_TEXTS = {
    "Usage:": tr("Usage:"),
    "[Oo]ptions:": tr("Options:"),
    "Commands:": tr("Commands:"),
    r"Show this message and exit\.": tr("Show this message and exit."),
    r"Show the version and exit\.": tr("Show the version and exit."),
    r"(?P<help>.*)\[default: (?P<value>.+)\]": tr("{help}[default: {value}]"),
    r"(?P<help>.*)\[required\]": tr("{help}[required]"),
    r"Missing command\.": tr("Missing command."),
    r"Missing argument (?P<name>\S+)\.": tr("Missing argument {name}."),
    r"Missing option (?P<name>\S+)\.": tr("Missing option {name}."),
    r"No such command (?P<name>.+?)\.(?: (?P<hint>\(?Did .+))?": tr("No such command {name}."),
    r"No such option:? (?P<name>.+?)\.?(?: (?P<hint>\(?(?:Did|Possible) .+))?": tr(
        "No such option {name}."
    ),
    r"\(?(?:Did you mean(?: one of:)?|Possible options:) (?P<names>.+?)\??\)?": tr(
        "Did you mean {names}?"
    ),
    r"Got unexpected extra arguments? \((?P<words>.*)\)": tr("unrecognized arguments: {words}"),
    r"unrecognized arguments: (?P<words>.*)": tr("unrecognized arguments: {words}"),
    r"Option (?P<name>\S+) does not take a value\.": tr("Option {name} does not take a value."),
    r"Option (?P<name>\S+) requires an argument\.": tr("Option {name} requires an argument."),
    r"Invalid value for (?P<name>.+?): (?P<cause>.+)": tr("Invalid value for {name}: {cause}"),
    r"(?P<value>.+) is not a valid integer(?: range)?\.": tr("{value} is not a whole number."),
    r"(?P<value>.+) is not a valid float\.": tr("{value} is not a number."),
    r"(?P<value>\S+) is not in the range (?P<range>\S+)\.": tr(
        "{value} is not in the range {range}."
    ),
    r"(?P<value>.+) is not one of (?P<choices>.+)\.": tr("{value} is not one of {choices}."),
    r"argument (?P<name>\S+): (?P<cause>.+)": tr("argument {name}: {cause}"),
    "expected one argument": tr("expected one argument"),
    "expected at least one argument": tr("expected at least one argument"),
    "invalid int value: (?P<value>.+)": tr("invalid int value: {value}"),
    "invalid float value: (?P<value>.+)": tr("invalid float value: {value}"),
    "not allowed with argument (?P<name>.+)": tr("not allowed with argument {name}"),
    "ignored explicit argument (?P<value>.+)": tr("ignored explicit argument {value}"),
}


def translated(text: str) -> str:
    """A text of Click or argparse in the reader's language. One that is not known stays."""
    if LANGUAGE == "en":
        return text
    for pattern, message in _TEXTS.items():
        if found := re.fullmatch(pattern, text, re.DOTALL):
            parts = found.groupdict("")
            cause, hint = (translated(parts.pop(name, "")) for name in ("cause", "hint"))
            return prose(message.format(cause=cause, **parts), hint)
    return text
