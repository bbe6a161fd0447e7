"""`%%npubench`."""

import argparse
import itertools
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

from asc_notebook.api.compare.sweeping import DEFAULT_WARMUP, Setting, Sweep
from asc_notebook.api.recording.options import recording_options
from asc_notebook.common.errors import OptionError
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.common.progress import CellLine
from asc_notebook.magics.arguments import BRACES, Parser
from asc_notebook.magics.invocation import Invocation
from asc_notebook.magics.manual import Manual
from asc_notebook.magics.slips import plain_syntax_errors
from asc_notebook.magics.sweeps import Choice, amounts, likely_typos, parse_sweeps, restored

_QUOTED_SWEEP = re.compile(r"""(--sweep=)?\w+=[^$]*["']""")


class _BenchParser(Parser):
    def __init__(self) -> None:
        super().__init__("npubench")
        sweep = tr(
            "Set VAR to each value in turn, and restore it afterwards. A value is a number, the "
            "name of one of your objects, or text; quote text that is also a name. With several "
            "variables, every combination runs."
        )
        self.add_argument(
            "--sweep", action="extend", nargs="+", default=[], metavar="VAR=A,B,C", help=sweep
        )
        items = tr(
            "The items that one call handles, such as 64, batch or len(x). The best setting is "
            "then the one with most items a second. Without it, the quickest is the best only if "
            "the settings do the same work."
        )
        self.add_argument("--items", metavar="EXPR", help=items)
        repeat = tr("Timed calls. The default is as many as fit a second, from 5 to 1,000.")
        self.add_recording_option("repeat", help=repeat)
        warmup = tr("Untimed calls after the first. The default is 2.")
        self.add_recording_option("warmup", default=DEFAULT_WARMUP, help=warmup)
        self.add_recording_option("device")
        no_profile = tr(
            "Leave out the profiled passes, which give utilization on an accelerator, peak memory "
            "on the CPU, and the shapes that show whether work differs."
        )
        self.add_argument("--no-profile", dest="profiled", action="store_false", help=no_profile)
        self.add_quiet()

    def parse_cell_line(self, line: str, variables: Mapping[str, Any]) -> argparse.Namespace:
        options = super().parse_cell_line(line, variables)
        # The result's name may follow the sweeps.
        *earlier, last = options.sweep or [""]
        if earlier and last.isidentifier() and not options.name and earlier[-1][-1:] != ",":
            options.name = super().parse_cell_line(options.sweep.pop(), variables).name
        return options

    def _expanded(self, word: str, variables: Mapping[str, Any]) -> str:
        """In a sweep, quotes tell text from a variable's name, so they stay."""
        is_quoted = _QUOTED_SWEEP.match(re.sub(BRACES, "", word))
        return word if is_quoted else super()._expanded(word, variables)


_PARSER = _BenchParser()

_MANUAL = Manual(
    summary=tr("Time PyTorch code without a profiler, once or over a sweep of settings."),
    usage="""
        %%npubench [NAME] [OPTIONS]
        CODE
    """,
    about=[
        tr(
            "For each setting the code runs many times: a first call, which is timed apart, the\n"
            "warm-up, the timed calls, and a profiled pass. Each timed call waits for the device. "
            "The result goes to the variable NAME and to ``_npubench``; its ``table`` has a row "
            "per setting.\nA setting that runs out of memory is a row too. After any other error, "
            "the result has the settings that were finished."
        )
    ],
    examples="""
        %%npubench sizes --sweep batch=32,64,128 --items batch
        model(data[:batch])

        %%npubench --sweep net=model,compiled dtype=torch.float16,torch.bfloat16
        with torch.autocast("npu", dtype):
            net(x)

        sizes.export("sizes.html")
    """,
)


@magics_class
class BenchMagics(Magics):
    @no_var_expand
    @cell_magic
    @plain_syntax_errors
    @uninterrupted
    @_PARSER.documenting(_MANUAL)
    def npubench(self, line: str, cell: str) -> None:
        __tracebackhide__ = True
        use = Invocation(self.shell, _PARSER, line, cell)
        code, names = use.compiled(tr("there is no code to time")), use.shell.user_ns
        sweeps, items = use.options["sweep"], use.options["items"]
        with use.preparing():
            choices = parse_sweeps(sweeps, names)
            if use.name in choices:
                message = tr("{name} cannot both be swept and receive the result")
                raise OptionError(message.format(name=use.name))
            count_items = None if items is None else _counter(items, names)
            sweep = Sweep(recording_options(use.options), use.options["profiled"])
        for doubt in likely_typos(choices):
            print(doubt, file=sys.stderr)

        def prepare(chosen: dict[str, Choice]) -> Callable[[], object]:
            values = {variable: choice.value for variable, choice in chosen.items()}

            def call() -> object:
                __tracebackhide__ = True
                try:
                    return code.run()
                finally:
                    # The cell may assign to a swept variable, as in `x = x.half()`.
                    names.update(values)

            names.update(values)
            return call

        settings = []
        for combination in itertools.product(*choices.values()):
            chosen = dict(zip(choices, combination, strict=True))
            labels = {variable: choice.label for variable, choice in chosen.items()}
            sizes = amounts(chosen, choices)
            settings.append(Setting(labels, partial(prepare, chosen), count_items, sizes))
        progress = CellLine()
        try:
            with restored(names, choices):
                sweep.run(settings, (lambda _: None) if use.quiet else progress.write)
        except OptionError as error:
            raise UsageError(tr("{cause}.").format(cause=error)) from None
        finally:
            progress.write("")
            use.deliver(sweep.result())


def _counter(expression: str, names: dict[str, Any]) -> Callable[[], object]:
    """Compile `--items` now, and return a function that works it out for each setting."""
    try:
        code = compile(expression.strip(), "<items>", "eval")
    except SyntaxError:
        message = tr("--items takes a number or an expression, not {expression!r}")
        raise OptionError(message.format(expression=expression)) from None

    def count() -> object:
        try:
            return eval(code, names)
        except Exception as error:
            message = tr("--items {expression} cannot be worked out: {error}")
            raise OptionError(message.format(expression=expression, error=error)) from None

    return count
