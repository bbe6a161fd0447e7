"""Runs a magic's code as IPython would have run it without the magic."""

import ast
import inspect
import re
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from asc_notebook.common.interrupts import users_code
from asc_notebook.common.messages import tr

# The variables of the scope that calls a magic. None stands for those of the notebook.
LocalNames = dict[str, Any] | None
_EXECUTION_COUNT = re.compile(r"In\[(\d+)\]")


class Cell:
    """A magic's code. It is compiled on creation, so that compiling is not measured."""

    def __init__(
        self, shell: InteractiveShell, code: str, local_names: LocalNames, magic_line: str | None
    ) -> None:
        __tracebackhide__ = True
        self._shell = shell
        self._locals = shell.user_ns if local_names is None else local_names
        count, line = _calling_cell(shell)
        heading = "\n" * (line - 1)
        if magic_line is not None:
            count, heading = _typed_heading(shell, code) or (count, f"#{magic_line}\n")
        source = heading + _leading_blanks(code) + shell.transform_cell(code)
        self._filename = shell.compile.cache(source, count, raw_code=f"{heading}{code}#{count}")
        tree = shell.transform_ast(shell.compile.ast_parse(source, filename=self._filename))
        self._statements, self._last_value = self._compile(tree.body)

    @property
    def statements(self) -> list[CodeType]:
        return [*self._statements, *filter(None, [self._last_value])]

    @users_code
    def run(self) -> Any:
        """Return the value that the cell would have shown, or None."""
        __tracebackhide__ = True
        names = self._shell.user_global_ns, self._locals
        if self._locals is not self._shell.user_ns:
            # In a function, a comprehension sees the local variables only if they are globals too.
            names = {**names[0], **self._locals}, self._locals
        for statement in self._statements:
            exec(statement, *names)
        return eval(self._last_value, *names) if self._last_value else None

    def _compile(self, body: list[ast.stmt]) -> tuple[list[CodeType], CodeType | None]:
        """Return the statements, and the last expression if the shell would show its value."""
        __tracebackhide__ = True
        shown = self._shell.ast_node_interactivity
        last = body[-1] if body else None
        if shown == "last_expr_or_assign" and (target := _assigned_name(last)):
            name = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            body = [*body, last := ast.copy_location(ast.Expr(name), target)]
        has_value = isinstance(last, ast.Expr) and shown != "none"
        # Statements are compiled singly, as in IPython, so that `__future__` imports take effect.
        statements = [
            self._code(ast.Interactive([node]), "single")
            if shown == "all"
            else self._code(ast.Module([node], []), "exec")
            for node in (body[:-1] if has_value else body)
        ]
        if has_value and isinstance(last, ast.Expr):
            return statements, self._code(ast.Expression(last.value), "eval")
        return statements, None

    def _code(self, tree: Any, mode: str) -> CodeType:
        __tracebackhide__ = True
        with self._shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            code = self._shell.compile(tree, self._filename, mode)
        if code.co_flags & inspect.CO_COROUTINE:
            message = tr(
                "A magic cannot run top-level `await`. The code was not run; put it inside `with "
                "asc_notebook.profile() as run:` instead."
            )
            raise UsageError(message)
        return code


def _calling_cell(shell: InteractiveShell) -> tuple[int, int]:
    """The execution count of the cell that called the magic, and the line of the call."""
    frame: Any = inspect.currentframe()
    while frame is not None:
        label = shell.compile.format_code_name(frame.f_code.co_filename)
        if label and (count := _EXECUTION_COUNT.search(label[1])):
            return int(count[1]), frame.f_lineno
        frame = frame.f_back
    return shell.execution_count, 1


def _typed_heading(shell: InteractiveShell, code: str) -> tuple[int, str] | None:
    """Return the running cell's count, and its magics as comments. Ours may not be the first."""
    history = shell.history_manager.input_hist_raw if shell.history_manager else [""]
    typed, code = history[-1].strip(), code.rstrip()
    if not (typed.startswith("%%") and typed.endswith(f"\n{code}")):
        return None
    magic_lines = typed[: -len(code) - 1].split("\n")
    return len(history) - 1, "".join(f"#{line}\n" for line in magic_lines)


def _leading_blanks(code: str) -> str:
    """IPython drops blank lines at the start, which would shift every line number."""
    return "\n" * code[: len(code) - len(code.lstrip())].count("\n")


def _assigned_name(node: ast.stmt | None) -> ast.Name | None:
    target = None
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        target = node.targets[0]
    elif isinstance(node, ast.AugAssign | ast.AnnAssign):
        target = node.target
    return target if isinstance(target, ast.Name) else None
