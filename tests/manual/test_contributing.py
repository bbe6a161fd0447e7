"""The worked examples of CONTRIBUTING.md, followed in a copy of the checkout."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.requirements import ROOT

# A path on a line of its own, and then the file or a change to it.
EDIT = re.compile(r"^`([\w/.]+)`\n\n```(python|diff)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def changed(text, diff):
    for hunk in diff.split("@@\n"):
        before, after = (
            "\n".join(line[1:] for line in hunk.splitlines() if not line.startswith(other))
            for other in "+-"
        )
        assert text.count(before) == 1, before
        text = text.replace(before, after)
    return text


def follow_examples(checkout):
    """Returns the paths of the new tests."""
    edits = EDIT.findall((ROOT / "CONTRIBUTING.md").read_text())
    for path, kind, block in edits:
        file = checkout / path
        assert file.exists() == (kind == "diff"), path
        file.write_text(changed(file.read_text(), block) if kind == "diff" else block)
    return [path for path, _, _ in edits if path.startswith("tests/")]


@pytest.mark.slow
def test_the_examples_pass_their_own_tests(tmp_path):
    for folder in ("asc_notebook", "docs", "tests/support"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for folder in ("analysis/rules", "read", "views"):
        (tmp_path / "tests" / folder).mkdir(parents=True)
    tests = follow_examples(tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", *tests]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in finished.stdout, finished.stdout
