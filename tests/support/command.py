"""The command line, as a user runs it."""

import subprocess
import sys


def asc_notebook(*arguments, **options):
    command = [sys.executable, "-m", "asc_notebook", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
