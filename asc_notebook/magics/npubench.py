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

from asc_notebook.api.compare.benchmark import Benchmark
from asc_notebook.api.compare.sweeping import DEFAULT_WARMUP, Setting, Sweep, SweepOptions
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.common.progress import CellLine
from asc_notebook.magics.arguments import BRACES, Parser
from asc_notebook.magics.invocation import Invocation
from asc_notebook.magics.sweeps import Choice, amounts, likely_typos, parse_sweeps, restored
from asc_notebook.record.options import OptionError

_QUOTED_SWEEP = re.compile(r"""(--sweep=)?\w+=[^$]*["']""")


class _BenchParser(Parser):
    def __init__(self) -> None:
        super().__init__("npubench")
        self.add_argument("--sweep", action="extend", nargs="+", default=[])
        self.add_argument("--items")
        self.add_argument("--device", default="auto")
        self.add_argument("--repeat", type=int)
        self.add_argument("--warmup", type=int, default=DEFAULT_WARMUP)
        self.add_argument("--no-profile", dest="profiled", action="store_false")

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


@magics_class
class BenchMagics(Magics):
    @no_var_expand
    @cell_magic
    @uninterrupted
    def npubench(self, line: str, cell: str) -> None:
        """Time PyTorch code without a profiler, once or over a sweep of settings.

        Usage::

            %%npubench [NAME] [OPTIONS]
            CODE

        For each setting the code runs many times: a first call, which is timed apart, the
        warm-up, the timed calls, and a profiled pass. Each timed call waits for the device. The
        result goes to the variable NAME and to ``_npubench``; its ``table`` has a row per setting.
        A setting that runs out of memory is a row too. After any other error, the result has the
        settings that were finished.

        Options:

        --sweep VAR=A,B,C  Set VAR to each value in turn, and restore it afterwards. A value is a
                           number, the name of one of your objects, or text; quote text that is
                           also a name. With several variables, every combination runs.
        --items EXPR       The items that one call handles, such as 64, batch or len(x). The best
                           setting is then the one with most items a second. Without it, the
                           quickest is the best only if the settings do the same work.
        --repeat N         Timed calls. The default is as many as fit a second, from 5 to 1,000.
        --warmup N         Untimed calls after the first. The default is 2.
        --device DEVICE    What to wait for and measure: auto, npu[:N], cuda[:N] or cpu. Tensors
                           are never moved.
        --no-profile       Leave out the profiled passes, which give utilization on an accelerator,
                           peak memory on the CPU, and the shapes that show whether work differs.
        -q, --quiet        Display nothing.

        Examples::

            %%npubench sizes --sweep batch=32,64,128 --items batch
            model(data[:batch])

            %%npubench --sweep net=model,compiled dtype=torch.float16,torch.bfloat16
            with torch.autocast("npu", dtype):
                net(x)

            sizes.export("sizes.html")
        """
        __tracebackhide__ = True
        use = Invocation(self.shell, _BenchParser(), line, cell)
        code, names = use.compiled("time"), use.shell.user_ns
        sweeps, items = use.options.pop("sweep"), use.options.pop("items")
        with use.preparing():
            choices = parse_sweeps(sweeps, names)
            if use.name in choices:
                raise OptionError(
                    tr("{name} cannot both be swept and receive the result").format(name=use.name)
                )
            count_items = None if items is None else _counter(items, names)
            sweep = Sweep(SweepOptions(**use.options))
        for doubt in likely_typos(choices):
            print(doubt, file=sys.stderr)

        def prepare(chosen: dict[str, Choice]) -> Callable[[], object]:
            values = {variable: choice.value for variable, choice in chosen.items()}

            def call() -> object:
                __tracebackhide__ = True
                try:
                    return code.run()
                finally:
                    # The cell may assign to them, as in `x = x.half()`.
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
            raise UsageError(f"{error}.") from None
        finally:
            progress.write("")
            use.deliver(Benchmark(sweep.data) if sweep.data.trials else None)


def _counter(expression: str, names: dict[str, Any]) -> Callable[[], object]:
    try:
        code = compile(expression.strip(), "<items>", "eval")
    except SyntaxError:
        raise OptionError(
            tr("--items takes a number or an expression, not {expression!r}").format(
                expression=expression
            )
        ) from None

    def count() -> object:
        try:
            return eval(code, names)
        except Exception as error:
            raise OptionError(
                tr("--items {expression} cannot be worked out: {error}").format(
                    expression=expression, error=error
                )
            ) from None

    return count
