"""Prints the help and the refusals of the commands and the magics, in the chosen language.

`python -m tests.language.spoken` reads a list of lines as JSON. A magic's line starts with %.
"""

import argparse
import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout

import click
from IPython.core.interactiveshell import InteractiveShell


def users_own():
    """What the user's own parsers print, and what a launched program inherits."""
    command = click.Command("own")
    helps = command.get_help(click.Context(command)), argparse.ArgumentParser("own").format_help()
    return [*helps, click.NoSuchOption("--x").format_message(), dict(os.environ)]


def said(line, shell):
    """The exit status, and all that was printed."""
    from asc_notebook.cli import main

    status, text = None, io.StringIO()
    with redirect_stdout(text), redirect_stderr(text):
        if line.endswith("?"):
            print(shell.object_inspect(line[:-1])["docstring"])
        elif line.startswith("%"):
            shell.run_cell(line)
        else:
            sys.argv[1:] = line.split()
            try:
                main()
            except SystemExit as ended:
                status = ended.code
    return status, text.getvalue().strip()


if __name__ == "__main__":
    shell = InteractiveShell.instance()
    before = users_own()
    from asc_notebook.magics import register

    register(shell)
    spoken = {line: said(line, shell) for line in json.load(sys.stdin)}
    after = users_own()
    print(json.dumps(spoken | {"own": [before, after]}))
