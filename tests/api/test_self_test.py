"""The self-test's checks and report. tests/npu runs the test itself."""

import asc_notebook as an
from asc_notebook.api.machine.self_test import SelfTest, check_profile
from asc_notebook.tables.problems import Problem
from tests.release.synthetic import synthetic_capture


def test_another_workload_fails_with_what_was_found(tmp_path):
    checks = list(check_profile(an.load(synthetic_capture(tmp_path))))
    outcome = SelfTest("npu:0", checks, [Problem("warning", None, "It is synthetic.")])
    found = {
        check["name"]: (check["result"], check["found"]) for check in outcome.document()["checks"]
    }
    assert found["steps"] == ("ok", "3 of 3 with device time")
    assert found["counters"] == ("FAILED", "3 matmuls with a busy cube unit")
    assert found["mstx"] == ("absent", "0 ranges")
    assert outcome.text().splitlines()[-2:] == [
        "Warning: It is synthetic.",
        "The self-test FAILED. Please paste all of this into a bug report.",
    ]
    assert SelfTest("npu:0", [], []).text().endswith("The self-test passed.")
