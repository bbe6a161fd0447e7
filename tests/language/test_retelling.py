"""Finished text in the other language, and files that cross from one language to the other."""

import json
import os
import re
import subprocess
import sys

import pytest

import asc_notebook as an
from asc_notebook.common.retelling import CHINESE, label_in_english, retold
from tests.language.catalog import english, entries, saved_catalog, translation
from tests.support.requirements import ROOT
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend

PLACEHOLDER = re.compile(r"\{(\w+)[^{}]*\}")
UNREADABLE = "{path} cannot be read: {cause}."
IN_CHINESE = """
import json, sys
import asc_notebook as an

capture, saved, target = sys.argv[1:]
an.load(capture).save(target)
print(json.dumps([an.load(path).problems.message.tolist() for path in (capture, saved)]))
"""


@pytest.fixture(scope="module")
def chinese_of():
    return {english(message)[-1]: translation(message) for message in entries(saved_catalog())}


def test_no_sentence_is_mistaken_for_another(chinese_of):
    def filled(text):
        return PLACEHOLDER.sub(r"x_\1", text)

    pairs = [
        (filled(text), filled(chinese))
        for text, chinese in chinese_of.items()
        if text.endswith(".") and "{{" not in text and "\n" not in text
    ]
    told = [(retold(text, "zh"), text, chinese) for text, chinese in pairs]
    assert [text for found, text, chinese in told if found not in (text, chinese)] == []
    assert sum(found == chinese for found, _, chinese in told) > 0.99 * len(pairs) > 2000


def test_what_is_no_message_stays_beside_what_is_one(chinese_of):
    values = {"path": "a.csv", "cause": "Permission denied"}
    told = retold(f"Odd words. {UNREADABLE.format(**values)} More odd words.", "zh")
    assert told == f"Odd words. {chinese_of[UNREADABLE].format(**values)}More odd words."


def test_a_name_that_reads_like_a_message_stays(chinese_of):
    values = {"path": "通信未掩盖", "cause": "{x}"}
    assert retold(chinese_of[UNREADABLE].format(**values), "en") == UNREADABLE.format(**values)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("峰值 · 1.16 GiB", "Peak · 1.16 GiB"),
        ("3 个 step", "3 steps"),
        ("参数", "parameters"),
        ("Cube：GM（含 L2 命中）", "Cube: GM with L2 hits"),
        ("张三 · 梯度", "张三 · gradients"),
    ],
)
def test_a_label_is_put_into_english_piece_by_piece(label, expected):
    assert label_in_english(label) == expected


@pytest.mark.slow
def test_saved_problems_are_shown_in_the_language_that_opens_them(tmp_path):
    capture = ascend.torch_npu_tables(tmp_path, paper_job())
    profile = an.load(capture)
    files = profile.save(tmp_path / "en.npuprof"), tmp_path / "zh.npuprof"

    command = [sys.executable, "-c", IN_CHINESE, capture, *files]
    settings = os.environ | {"ASC_NOTEBOOK_LANG": "zh"}
    fresh, reopened = json.loads(subprocess.check_output(command, cwd=ROOT, env=settings))

    assert fresh and all(map(CHINESE.search, fresh))
    assert reopened == fresh
    assert an.load(files[1]).problems.message.tolist() == profile.problems.message.tolist()
