"""The magics: each parses its options, calls one function and shows the result."""

from IPython.core.interactiveshell import InteractiveShell

from asc_notebook.magics.npubench import BenchMagics
from asc_notebook.magics.npucheck import CheckMagics
from asc_notebook.magics.npuinfo import InfoMagics
from asc_notebook.magics.npumem import MemoryMagics
from asc_notebook.magics.npuprof import ProfileMagics

MAGICS = (ProfileMagics, BenchMagics, MemoryMagics, CheckMagics, InfoMagics)


def register(shell: InteractiveShell) -> None:
    shell.register_magics(*MAGICS)
