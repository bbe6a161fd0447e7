"""Babel reads TypeScript as JavaScript, and passes over what it misreads without a word."""

import re
from collections import Counter

from tests.language.catalog import ROOT, used_messages

CALL = re.compile(r"\b(?:tr|trIn|trCount|counted)\(")


def test_every_message_of_the_typescript_is_extracted():
    calls = Counter(
        file.relative_to(ROOT).as_posix()
        for file in ROOT.glob("labextension/src/**/*.ts")
        for _ in CALL.finditer(file.read_text(encoding="utf-8"))
    )
    assert calls
    assert Counter(file for file, *_ in used_messages() if file.endswith(".ts")) == calls
