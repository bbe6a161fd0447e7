"""What every magic that measures code does before and after its own work."""

import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core import magic
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from asc_notebook.api.memory.post_mortem import failure_report
from asc_notebook.common.errors import OptionError, RecordingError
from asc_notebook.common.interrupts import breakable
from asc_notebook.common.messages import prose, tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.cell import Cell, LocalNames
from asc_notebook.magics.slips import misplaced, plain_syntax_errors

_HIDES_LINES = re.compile(r"\s*(%%(time|timeit|prun))\b")


def code_magic(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a method a line and cell magic whose code runs as typed, in the caller's scope."""
    method = magic.output_can_be_silenced(magic.line_cell_magic(plain_syntax_errors(method)))
    return magic.no_var_expand(magic.needs_local_scope(method))


class Invocation:
    """One use of a magic. `cell` is None in the line form, where the code follows the options."""

    def __init__(
        self,
        shell: InteractiveShell | None,
        parser: Parser,
        line: str,
        cell: str | None,
        local_names: LocalNames = None,
    ) -> None:
        assert shell is not None
        self.shell, self.parser, self._local_names = shell, parser, local_names
        self.variables = ChainMap(local_names or {}, shell.user_ns, shell.user_global_ns)
        if cell is None:
            arguments, self.code = parser.parse_code_line(line, self.variables)
        else:
            arguments, self.code = parser.parse_cell_line(line, self.variables), cell
        self.options = vars(arguments)
        self.name: str | None = self.options.pop("name")
        self.quiet: bool = self.options.pop("quiet")
        self._magic_line = None if cell is None else f"%%{parser.prog} {line}"
        if self.name and (loss := self._loss_in(self.name)):
            advice = tr(
                "The first word names a variable for the result: choose another, or leave it out"
            )
            parser.error(prose(loss.format(name=self.name), advice))

    def _loss_in(self, name: str) -> str | None:
        """`%%npucheck model` reads like "check my model", whose weights may exist nowhere else."""
        classes = type(self.shell.user_ns.get(name)).__mro__
        of_torch = {kind.__name__ for kind in classes if kind.__module__.split(".")[0] == "torch"}
        if "Tensor" in of_torch and re.search(rf"\b{name}\b", self.code):
            return tr("{name} holds a tensor of this code, which the result would replace.")
        if "Module" in of_torch:
            return tr("{name} holds a model, which the result would replace.")
        if "Optimizer" in of_torch:
            return tr("{name} holds an optimizer, which the result would replace.")
        return None

    @property
    def has_code(self) -> bool:
        is_comment = self._magic_line is None and self.code.startswith("#")
        return bool(self.code.strip()) and not is_comment

    def compiled(self, no_code: str) -> Cell:
        """`no_code` is the message for a magic that was given none."""
        __tracebackhide__ = True
        if not self.has_code:
            self.parser.error(no_code)
        if self._magic_line is None:
            flags = self.parser.unused_flags("")
            if slip := misplaced(self.code, flags, self.variables, self.shell.transform_cell):
                self.parser.error(slip)
        if inner := _HIDES_LINES.match(self.code):
            message = tr(
                "{inner} hides the lines of the code, so all work goes to its own line. Put it "
                "above %%{magic}."
            )
            print(message.format(inner=inner[1], magic=self.parser.prog), file=sys.stderr)
        return Cell(self.shell, self.code, self._local_names, magic_line=self._magic_line)

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """A refusal before the code runs is one line, without a traceback."""
        try:
            yield
        except OptionError as error:
            self.parser.error(str(error))
        except RecordingError as error:
            not_run = tr("The code was not run.") if self.has_code else None
            raise UsageError(prose(str(error), not_run)) from None

    @contextmanager
    def explaining_memory(self) -> Iterator[None]:
        """If the code runs out of device memory, show why. The error propagates."""
        __tracebackhide__ = True
        try:
            yield
        except RuntimeError as error:
            if not self.quiet and (report := failure_report(error)):
                display(report)
            raise

    def store(self, result: object) -> None:
        names = filter(None, (f"_{self.parser.prog}", self.name))
        self.shell.user_ns.update(dict.fromkeys(names, result))

    def show(self, result: object) -> None:
        try:
            if not self.quiet:
                breakable(display)(result)
        except KeyboardInterrupt:
            name = self.name or f"_{self.parser.prog}"
            print(tr("The result is kept in {name}.").format(name=name), file=sys.stderr)
            raise

    def deliver(self, result: object) -> None:
        if result is not None:
            self.store(result)
            self.show(result)
