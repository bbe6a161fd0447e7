"""No figure, rule or choice of what to show depends on the English of a message."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.requirements import ROOT
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend, kineto

WRITERS = {
    "text": ascend.torch_npu_text,
    "tables": ascend.torch_npu_tables,
    "cpu": kineto.cpu_trace,
    "cuda": kineto.cuda_trace,
}


def findings(*arguments):
    command = [sys.executable, "-m", "tests.language.translated", *arguments]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@pytest.mark.slow
def test_garbling_every_message_changes_only_words(tmp_path):
    for name, write in WRITERS.items():
        (tmp_path / "profiles" / name).mkdir(parents=True)
        write(tmp_path / "profiles" / name, paper_job())
    for case in ("cpu-fallback", "hip-blocking-copy", "all-to-all"):
        shutil.copytree(ROOT / "tests/analysis/rules/cases" / case, tmp_path / "profiles" / case)
    for rank in (0, 1):
        (tmp_path / "job" / str(rank)).mkdir(parents=True)
        ascend.torch_npu_text(tmp_path / "job" / str(rank), paper_job(rank))

    english, garbled = findings(tmp_path), findings(tmp_path, "garbled")

    assert english.pop("words").startswith("Timeline")
    assert garbled.pop("words").startswith("Gvzryvar")
    assert garbled == english
