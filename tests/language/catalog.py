"""The Chinese catalogue, which serves the Python, its templates and the TypeScript.

`make catalog` brings the .po file up to date with the source, and compiles it for both sides.
"""

import copy
import io
import json
import sys
from functools import cache
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

import asc_notebook as an

ROOT = Path(__file__).parents[2]
PO = ROOT / "asc_notebook/common/locale/zh_CN/LC_MESSAGES/asc_notebook.po"
MO = PO.with_suffix(".mo")
JSON = ROOT / "labextension/src/core/zh-CN.json"
# Which arguments of each function are messages. `c` marks a context.
KEYWORDS = {
    "tr": None,
    "tr_count": (1, 2),
    "trCount": (1, 2),
    "tr_in": ((1, "c"), 2),
    "trIn": ((1, "c"), 2),
    "counted": (2, 3),
}
SOURCES = {
    "asc_notebook/**/*.py": ("python", {}),
    "asc_notebook/**/*.html": ("jinja2.ext:babel_extract", {"silent": "false"}),
    "labextension/src/**/*.ts": ("javascript", {"jsx": False, "parse_template_string": True}),
}


@cache
def used_messages():
    """Each use of a message, as its file, its line, its text or pair of texts, and its context."""
    return [
        (file.relative_to(ROOT).as_posix(), line, text, context)
        for pattern, (method, options) in SOURCES.items()
        for file in sorted(ROOT.glob(pattern))
        for line, text, _, context in extract_from_file(method, file, KEYWORDS, options=options)
    ]


def saved_catalog():
    with PO.open("rb") as file:
        return read_po(file, abort_invalid=True)


def updated(saved):
    """The messages that the source uses, in its order, with the translations that `saved` has."""
    catalog = Catalog(
        "zh_CN",
        header_comment=saved.header_comment,
        project="asc_notebook",
        version=an.__version__,
        creation_date=saved.creation_date,
        revision_date=saved.revision_date,
        msgid_bugs_address="none",
        last_translator="a language model",
        language_team="none",
        fuzzy=False,
    )
    for file, _, text, context in used_messages():
        old = saved.get(text, context)
        # Without line numbers, an edit of the source changes only the entries that it concerns.
        blank = ("",) if isinstance(text, tuple) else ""
        message = catalog.add(text, blank, [(file, None)], context=context)
        # Only braces are filled in, whatever Babel makes of a percent sign.
        message.flags = old.flags & {"fuzzy"} if old else set()
        if old and old.id == message.id:
            message.string, message.user_comments = old.string, old.user_comments
    return catalog


def translation(message):
    """Chinese has one form for every count."""
    return message.string[0] if message.pluralizable else message.string


def english(message):
    return message.id if message.pluralizable else (message.id,)


def entries(catalog):
    return [message for message in catalog if message.id]


def _with_plurals(catalog):
    """Python's gettext forgets each English plural, and `retold` has to recognise them."""
    catalog = copy.deepcopy(catalog)
    for message in entries(catalog):
        if message.pluralizable:
            catalog.add(message.id[1], translation(message), context="plural")
    return catalog


def generated_files(catalog):
    po, mo = io.BytesIO(), io.BytesIO()
    write_po(po, catalog, width=None)
    write_mo(mo, _with_plurals(catalog))
    words = {
        "\x04".join(filter(None, [message.context, english(message)[0]])): translation(message)
        for message in entries(catalog)
        if any(file.endswith(".ts") for file, _ in message.locations) and translation(message)
    }
    text = json.dumps(words, ensure_ascii=False, indent=2, sort_keys=True) + "\n"
    return {PO: po.getvalue().rstrip() + b"\n", MO: mo.getvalue(), JSON: text.encode()}


def write(catalog):
    for file, content in generated_files(catalog).items():
        file.write_bytes(content)


if __name__ == "__main__":
    saved = saved_catalog()
    current = updated(saved)
    write(current)
    for message in entries(saved):
        if not current.get(message.id, message.context):
            print(f"No longer used: {english(message)[0]!r}, which was {translation(message)!r}")
    missing = [message for message in entries(current) if not translation(message)]
    for message in missing:
        print(f"To translate: {english(message)[0]!r}")
    sys.exit(f"Translate these in {PO.relative_to(ROOT)}, and run this again." if missing else 0)
