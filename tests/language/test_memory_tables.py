"""The tables of memory hold the same names in Chinese as in English."""

import os
import subprocess
import sys

import pytest

from asc_notebook.analysis.memory import row_names
from tests.support.requirements import ROOT

TABLES = '''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
shell.run_line_magic("load_ext", "asc_notebook")
shell.run_cell("""
import functools, torch
net, x = torch.nn.Linear(64, 64), torch.ones(64, 64)
table = functools.lru_cache(None)(lambda key: torch.ones(256, 256))
""").raise_error()
step = "net(x).sum().backward(); table(object());"
shell.run_cell_magic("npumem", "report -q --repeat 5", step)
report = shell.user_ns["report"]
for by in ("line", "kind", "module", "op"):
    print(sorted(report.at_peak(by).name))
print(sorted(report.holders.holder), sorted(report.leaks.holder))
'''


def printed(language, code):
    settings = os.environ | {"ASC_NOTEBOOK_LANG": language, "PYTHONUTF8": "1"}
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT, env=settings, encoding="utf-8"
    )


@pytest.mark.slow
def test_rows_and_holders_keep_their_names():
    pytest.importorskip("torch")
    english, chinese = (printed(language, TABLES) for language in ("en", "zh"))

    assert chinese == english
    for name in ("x (there at the start)", "net (gradients)", "table (cache)"):
        assert repr(name) in english


def test_a_name_is_shown_in_the_language_of_the_reader():
    names = ["net (gradients) (there at the start)", "(gradients, outside any module)", "gradients"]
    code = f"from {row_names.__name__} import shown_name; print(*map(shown_name, {names}), sep='|')"

    assert printed("en", code).strip().split("|") == names
    assert (
        printed("zh", code).strip()
        == "net（梯度）（开始时已存在）|（梯度，不在任何模块内）|gradients"
    )
