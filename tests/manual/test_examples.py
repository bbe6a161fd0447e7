"""The manual's examples run, and print what the pages show."""

import re

import pytest

from tests.manual.examples import run_examples


def without_cell_numbers(text):
    return re.sub(r" +", " ", re.sub(r"(In |Out)\[\d+\]", r"\1[]", text))


@pytest.mark.kernel
def test_every_example_prints_what_its_page_shows(tmp_path):
    examples = list(run_examples(tmp_path))
    assert len({example.page for example in examples}) >= 10
    assert [example.page.name for example in examples if not example.present.strip()] == []
    for example in examples:
        if not example.varies:
            present, shown = map(without_cell_numbers, (example.present, example.shown))
            assert present == shown, f"{example.page.name} is stale. Run `make manual`."
