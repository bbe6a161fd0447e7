"""Every message has its Chinese, and the compiled catalogues are those of the .po file."""

import gettext
import io
import re
import string
from collections import defaultdict

import pytest
from babel.messages.catalog import Message

from tests.language import catalog
from tests.language.catalog import english, entries, translation

REMEDY = "Run `make catalog`, and translate what it lists."
WIDE = r"[\u4e00-\u9fff]"
PERSONAL = r"\{\w*(?:path|file|folder|name|user)\w*(?:![rs])?\}"
# The tests share one process, and so one reading of the source.
pytestmark = pytest.mark.xdist_group("catalog")


@pytest.fixture(scope="module")
def saved():
    return catalog.saved_catalog()


def placeholders(text):
    return {field[1:] for field in string.Formatter().parse(text) if field[1] is not None}


def verbatim(text):
    """Code and options, which the reader may have to type."""
    return {*re.findall(r"`+([^`]+)`+", text), *re.findall(r"(?<![\w-])--[a-z][\w-]*", text, re.A)}


def faults(message):
    chinese = translation(message)
    if not chinese or message.fuzzy:
        yield "untranslated"
    elif placeholders(chinese) != set().union(*map(placeholders, english(message))):
        yield "other placeholders"
    elif not verbatim(english(message)[-1]) <= verbatim(chinese):
        yield "other code"
    elif re.search(f"{WIDE}{PERSONAL}|{PERSONAL}{WIDE}", chinese):
        # Redaction finds a name only as a word of its own.
        yield "a name without space around it"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (Message("{path} has {n:,} rows.", "{path} 有 {n:,} 行。"), []),
        (Message(("One row.", "{n} rows."), ("{n} 行。",)), []),
        (Message("Rows", ""), ["untranslated"]),
        (Message("Rows", "行", flags=["fuzzy"]), ["untranslated"]),
        (Message("{n} rows", "{count} 行"), ["other placeholders"]),
        (Message("{n:,} rows", "{n} 行"), ["other placeholders"]),
        (Message("Use --force.", "请强制覆盖。"), ["other code"]),
        (Message("See `problems`.", "见 `问题`。"), ["other code"]),
        (Message("Open {path}.", "打开{path}。"), ["a name without space around it"]),
    ],
)
def test_each_kind_of_fault_is_noticed(message, expected):
    assert list(faults(message)) == expected


def test_every_translation_fits_its_message(saved):
    assert [
        (message.id, *found) for message in entries(saved) if (found := [*faults(message)])
    ] == []


def test_the_catalogue_has_every_message_of_the_source_and_no_other(saved):
    used = catalog.used_messages()
    assert {file.rpartition(".")[2] for file, *_ in used} == {"py", "html", "ts"}
    wanted = {(text, context) for _, _, text, context in used}
    assert wanted ^ {(message.id, message.context) for message in entries(saved)} == set(), REMEDY


def test_a_counted_word_is_no_other_message():
    """gettext would give both one translation, and only the counted one needs a measure word."""
    forms = defaultdict(set)
    for _, _, text, context in catalog.used_messages():
        forms[text if isinstance(text, str) else text[0], context].add(text)
    assert [texts for texts in forms.values() if len(texts) > 1] == [], "Use `tr_in` for one."


def test_the_compiled_catalogues_are_current(saved):
    def words(content):
        compiled = vars(gettext.GNUTranslations(io.BytesIO(content)))["_catalog"]
        # The header names Babel's version.
        return compiled | {"": ""}

    generated = catalog.generated_files(catalog.updated(saved))
    assert words(generated[catalog.MO]) == words(catalog.MO.read_bytes()), REMEDY
    assert generated[catalog.JSON] == catalog.JSON.read_bytes(), REMEDY
