"""Comparisons and critical paths hold the same data in either language."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.requirements import ROOT
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend

SAVE = """
import sys, asc_notebook as an
folder, language = sys.argv[1:]
profile = an.load(f"{folder}/job/0")
profile.export(f"{folder}/{language}.json")
profile.save(f"{folder}/{language}.npuprof")
an.load_cluster(f"{folder}/job").export(f"{folder}/{language}-job.json")
"""
COMPARE = """
import json, sys, asc_notebook as an
folder, language = sys.argv[1:]
profile, job = an.load(f"{folder}/job/1"), an.load_cluster(f"{folder}/job")
found = [profile.critical_path().to_csv(), profile.roofline().to_csv()]
for ending, current in ((".json", profile), (".npuprof", profile), ("-job.json", job)):
    result = an.compare(f"{folder}/{language}{ending}", current)
    groupings = ("op", "type", "line", "module", "shape", "category", "phase", "parallelism")
    found += [result.verdict, result.problems.severity.tolist(), result.table.to_csv()]
    found += [result.top(by=by).to_csv() for by in groupings]
print(json.dumps(found))
"""


def run(code, language, *arguments):
    environment = os.environ | {"ASC_NOTEBOOK_LANG": language}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=environment)


@pytest.mark.slow
def test_a_baseline_saved_in_one_language_compares_alike_in_the_other(tmp_path):
    for rank in (0, 1):
        (tmp_path / "job" / str(rank)).mkdir(parents=True)
        ascend.torch_npu_text(tmp_path / "job" / str(rank), paper_job(rank))
    for language in ("en", "zh"):
        run(SAVE, language, tmp_path, language)

    english, *crossed = (
        json.loads(run(COMPARE, reader, tmp_path, writer))
        for reader, writer in (("en", "en"), ("en", "zh"), ("zh", "en"))
    )

    assert "Time outside operators" in english[0]
    assert crossed == [english, english]
