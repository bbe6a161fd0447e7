"""`asc-notebook info`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from asc_notebook.api.machine.devices import survey
from asc_notebook.api.machine.self_test import SelfTest, self_test
from asc_notebook.cli.options import as_json, print_json
from asc_notebook.common.messages import tr
from asc_notebook.hardware.survey import Survey
from asc_notebook.views.machine.report import survey_text

SELF_TEST_FAILED = 1


@click.command()
@click.option(
    "--self-test",
    "tested",
    is_flag=False,
    flag_value="npu",
    metavar="[npu:N]",
    help=tr(
        "Also profile a small known workload on the NPU and check the result. The exit status is 1 "
        "if a check fails."
    ),
)
@as_json
def info(tested: str | None, as_json: bool) -> int:
    """Print the NPUs, the versions, and any fault in the set-up with its fix."""
    found = survey()
    if not as_json:
        click.echo(survey_text(found))
    outcome = None
    if tested is not None:
        with redirect_stdout(sys.stderr):
            outcome = self_test(tested)
    if as_json:
        print_json(_document(found, outcome))
    elif outcome:
        click.echo(f"\n{outcome.text()}")
    return SELF_TEST_FAILED if outcome and not outcome.passed else 0


def _document(found: Survey, outcome: SelfTest | None) -> dict[str, Any]:
    document = {
        "verdict": found.verdict,
        "backend": found.backend,
        "versions": found.versions,
        "faults": [fault._asdict() for fault in found.faults],
        "chips": found.chips.to_dict("records"),
        "topology": found.topology,
        "unread_output": found.unread_output or None,
    }
    if outcome:
        document["self_test"] = {
            "device": outcome.device,
            "passed": outcome.passed,
            "checks": [check._asdict() for check in outcome.checks],
            "problems": [problem._asdict() for problem in outcome.problems],
        }
    return document
