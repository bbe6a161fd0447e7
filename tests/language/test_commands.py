"""The commands and the magics in Chinese, with what Click and argparse say for them."""

import json
import os
import re
import subprocess
import sys

import pytest

from asc_notebook import cli
from asc_notebook.common.typography import width_of, wrapped
from asc_notebook.magics import BenchMagics, InfoMagics, ProbeMagics, ProfileMagics, RunMagics
from tests.support.command import runner
from tests.support.requirements import ROOT

COMMAND_HELPS = ["--help", *(f"{name} --help" for name in cli.command.commands)]
MANUALS = {
    "%%npuprof?": ProfileMagics.npuprof,
    "%npurun?": RunMagics.npurun,
    "%%npubench?": BenchMagics.npubench,
    "%%npumem?": ProbeMagics.npumem,
    "%%npucheck?": ProbeMagics.npucheck,
    "%npuinfo?": InfoMagics.npuinfo,
}
# Versions of Click differ in quotes, which are left out here.
REFUSALS = {
    "--": "缺少命令。",
    "zzz": "没有命令 zzz。",
    "top": "缺少参数 PATH。命令格式：asc-notebook top [OPTIONS] PATH",
    "top a b c": "无法识别的参数：b c",
    "top a --zzzzzz": "没有选项 --zzzzzz。",
    "info --jso": "没有选项 --jso。是否想输入 --json？",
    "what-if a --rankz": "没有选项 --rankz。是否想输入 --rank, --ranks？",
    "top a --json=1": "选项 --json 不接受值。",
    "top a --rank": "选项 --rank 需要一个值。",
    "top a --rank x": "--rank 的值无效：x 不是整数。",
    "top a --step x": "--step 的值无效：x 不是整数。",
    "top a -n 0": "-n 的值无效：0 不在 x>=1 的范围内。",
    "top a --device {x}": "--device 的值无效：应写设备编号，如 0 或 npu:0，而不是 {x}",
    "what-if a": "缺少选项 --speedup。"
    "例如：asc-notebook what-if PATH --speedup 2 --category attention",
    "what-if a --speedup x": "--speedup 的值无效：x 不是数字。",
    "run --format x": "--format 的值无效：x 不是 html, json, csv 之一。",
    "run --kernel k": "--kernel 需要配合 --msprof-op 使用。",
}
MAGIC_REFUSALS = {
    "%npuprof --zzz 1": "无法识别的参数：--zzz",
    "%npuprof --steps": "选项 --steps：需要一个值",
    "%npuprof --steps x 1": "选项 --steps：'x' 不是整数",
    "%npuprof --gc=1 1": "选项 --gc：不接受值，却传入了 '1'",
    "%%npubench --sweep\n1": "选项 --sweep：至少需要一个值",
    "%npuinfo --live x": "选项 --live：'x' 不是数字",
    "%npuinfo --live 1 --self-test": "选项 --self-test：不能与 --live 同时使用",
}
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*", re.ASCII)
CHINESE = re.compile("[\u4e00-\u9fff]")


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    """The language is chosen at import, so one other process says everything."""
    settings = {"ASC_NOTEBOOK_LANG": "zh", "COLUMNS": "80"}
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.language.spoken"],
        input=json.dumps([*COMMAND_HELPS, *MANUALS, *REFUSALS, *MAGIC_REFUSALS]).encode(),
        env=os.environ | settings | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython"))},
        cwd=ROOT,
    )
    return json.loads(output)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    return runner(tmp_path, monkeypatch, capfd)


def words_of(text):
    """The lines of a help, without its usage and examples."""
    text = re.sub(r"(?m)^.*::\n(\n| {4}.*\n?)+", "", text)
    return [line for line in text.splitlines() if not line.startswith("  asc-notebook ")]


@pytest.mark.parametrize("line", [*COMMAND_HELPS, *MANUALS])
def test_help_has_no_english_sentence_and_fits_80_columns(chinese, line):
    lines = words_of(chinese[line][1])
    text = re.sub(r"`+[^`]+`+", "", "\n".join(lines))
    assert "选项：" in lines
    assert re.findall(r"(?:\b[A-Za-z][a-z]* ){2}[a-z]+\b|[a-z]\.$|\[(?:def|req)", text, re.M) == []
    assert [line for line in lines if width_of(line) > 80 and CHINESE.search(line)] == []
    assert [line for line in lines if re.match(r" *[，。、：；）]", line)] == []


def test_both_languages_have_the_same_options_and_examples(chinese, command):
    english = {line: command(*line.split()).out for line in COMMAND_HELPS}
    for line, text in (english | {line: magic.__doc__ for line, magic in MANUALS.items()}).items():
        assert set(OPTION.findall(chinese[line][1])) == set(OPTION.findall(text)), line
        code = set(text.splitlines()) - {*words_of(text), "Usage::", "Examples::"}
        assert code <= set(chinese[line][1].splitlines()), line


def test_each_command_is_listed_with_one_whole_sentence(chinese):
    listing = chinese["--help"][1].partition("命令：\n")[2]
    rows = re.sub(r"\n {3,}", "", listing).splitlines()
    assert [row.split()[0] for row in rows] == sorted(cli.command.commands)
    assert all(re.fullmatch(r"  [a-z -]{15}\S[^。]+。", row) for row in rows)


def test_a_table_in_the_help_keeps_its_lines(chinese):
    assert "\n\n  .html        离线报告\n  .ipynb       " in chinese["export --help"][1]


@pytest.mark.parametrize(("line", "message"), REFUSALS.items(), ids=list(REFUSALS))
def test_a_usage_error_is_chinese_and_keeps_its_status(chinese, command, line, message):
    status, text = chinese[line]
    assert text.replace("'", "") == f"asc-notebook: {message}"
    assert status == command(*line.split()).status == 2


@pytest.mark.parametrize(("line", "cause"), MAGIC_REFUSALS.items(), ids=list(MAGIC_REFUSALS))
def test_a_magic_refuses_in_chinese(chinese, line, cause):
    assert chinese[line][1].startswith(f"UsageError: {cause}。")


def test_the_users_own_parsers_and_the_environment_are_untouched(chinese):
    before, after = chinese["own"]
    assert after == before


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("一二三四五。六", ["一二三四", "五。六"]),
        ("一二三四（五）", ["一二三四", "（五）"]),
        ("请用 --keep-raw 保留", ["请用", "--keep-raw", "保留"]),
        ("运行 `a b c d`。", ["运行", "`a b c d`。"]),
    ],
)
def test_lines_break_between_characters_but_not_at_punctuation_or_in_code(text, lines):
    assert wrapped(text, 10) == lines
