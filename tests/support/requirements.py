"""Things outside the repository that some tests need."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_NAMED = os.environ.get("ASC_NOTEBOOK_CAPTURES")
# The folder of real captures that docs/real-captures.md describes, if there is one.
CAPTURES = Path(_NAMED).expanduser().absolute() if _NAMED else None


def require(present, what):
    """Skip without it, except under .ci/run, where that would hide a broken set-up."""
    if present:
        return
    if os.environ.get("ASC_NOTEBOOK_REQUIRE_ALL"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")
