"""The `asc-notebook` command."""

import sys

import click

from asc_notebook.cli.chinese_help import lay_out_in_chinese
from asc_notebook.cli.commands.cluster import cluster
from asc_notebook.cli.commands.compare import compare
from asc_notebook.cli.commands.info import info
from asc_notebook.cli.commands.profile import advise, export, summary, top
from asc_notebook.cli.commands.replay import critical_path, what_if
from asc_notebook.cli.commands.run import bench, run
from asc_notebook.cli.failures import ReportingGroup, report
from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import tr


@click.group(
    cls=ReportingGroup,
    help=tr("Analyse profiles of PyTorch on Ascend NPUs, CUDA and the CPU."),
    commands=[
        summary,
        top,
        advise,
        critical_path,
        what_if,
        export,
        compare,
        cluster,
        run,
        bench,
        info,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="asc_notebook")
def command() -> None:
    """Click runs this before any subcommand."""


if LANGUAGE == "zh":
    lay_out_in_chinese(command)


def main() -> None:
    try:
        for stream in (sys.stdout, sys.stderr):
            # A terminal in the C locale cannot show µ or a Chinese name.
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")
        status = command(prog_name="asc-notebook", standalone_mode=False)
    except Exception as error:
        status = report(error)
    sys.exit(status)
