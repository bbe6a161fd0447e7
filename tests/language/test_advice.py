"""What a program selects by in a profile's results is the same in Chinese as in English."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.requirements import ROOT
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend

RESULTS = """
import json, sys
import asc_notebook as an
from asc_notebook.analysis.profile.outside_operators import python_at
from asc_notebook.analysis.profile.top import GROUPINGS

data, evidence = [], []
for profile in map(an.load, sys.argv[1:]):
    advice, graph = profile.advice(), profile.graph()
    tables = [advice.drop(columns=["title", "evidence", "fix"]), profile.gaps(), profile.summary()]
    tables += [profile.top(by) for by in GROUPINGS]
    data += [table.to_csv() for table in tables]
    data += [str(graph.nodes(data=True)), str(graph.edges(data=True))]
    data.append(python_at(profile._data, "train.py:7"))
    evidence += list(advice.evidence)
print(json.dumps([data, " ".join(evidence)]))
"""


def results(language, *captures):
    command = [sys.executable, "-c", RESULTS, *captures]
    environment = os.environ | {"ASC_NOTEBOOK_LANG": language}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


@pytest.mark.slow
def test_only_the_sentences_of_advice_change_with_the_language(tmp_path):
    ascend.torch_npu_tables(tmp_path, paper_job())
    captures = ROOT / "tests/analysis/rules/cases/all-to-all", tmp_path

    (english, _), (chinese, evidence) = results("en", *captures), results("zh", *captures)

    assert chinese == english
    for label in ("Python between operators", "before "):
        assert any(f"'{label}" in table for table in chinese)
        assert label not in evidence
