"""The magics: each parses its options, calls one function and shows the result."""

from IPython.core.interactiveshell import InteractiveShell

from asc_notebook.magics.npubench import BenchMagics
from asc_notebook.magics.npuinfo import InfoMagics
from asc_notebook.magics.npuprof import ProfileMagics
from asc_notebook.magics.npurun import RunMagics
from asc_notebook.magics.probes import ProbeMagics


def register(shell: InteractiveShell) -> None:
    shell.register_magics(ProfileMagics, RunMagics, BenchMagics, ProbeMagics, InfoMagics)
