"""`%npuinfo`."""

import math
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from asc_notebook.api.machine.devices import survey
from asc_notebook.api.machine.self_test import self_test
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.hardware.smi import read_chips
from asc_notebook.hardware.watch import Watch
from asc_notebook.magics.arguments import Parser
from asc_notebook.views.machine.report import survey_bundle

_WATCH_S = 600.0


class _LineParser(Parser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(tr("{message}. %npuinfo? lists the options.").format(message=message))


def _parser() -> Parser:
    parser = _LineParser("npuinfo")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--live", type=float, nargs="?", const=_WATCH_S)
    mode.add_argument("--self-test", nargs="?", const="npu")
    return parser


@magics_class
class InfoMagics(Magics):
    _watch: Watch | None = None

    @no_var_expand
    @needs_local_scope
    @line_magic
    def npuinfo(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        """Show the NPUs, their processes and topology, the versions, and any fault in the set-up.

        Usage::

            %npuinfo [--live [SECONDS] | --self-test [DEVICE]]

        Only the self-test opens a device. ``asc_notebook.devices()`` gives the table of chips as a
        DataFrame.

        Options:

        --live [SECONDS]      Plot utilization and memory while other cells run, for 600 seconds
                              by default. The Stop button or another ``--live`` ends it sooner.
        --self-test [DEVICE]  Profile a small known workload on the current NPU, or on npu:N, and
                              check kernels, links, memory and counters.

        Examples::

            %npuinfo
            %npuinfo --live 60
            %npuinfo --self-test npu:1
        """
        assert self.shell is not None
        parser = _parser()
        options = parser.parse_cell_line(line, self.shell.user_ns | dict(local_ns or {}))
        if options.name or options.quiet:
            parser.error(
                tr("unrecognized arguments: {name}").format(name=options.name or "--quiet")
            )
        if options.live is not None:
            if not 0 < options.live < math.inf:
                parser.error(
                    tr("--live takes a positive number of seconds, not {live:g}").format(
                        live=options.live
                    )
                )
            if self._start_watch(options.live):
                return
            print(tr("There is nothing to plot, since npu-smi lists no chip."))
        display(survey_bundle(survey()), raw=True)
        if options.self_test is not None:
            try:
                print(self_test(options.self_test).text())
            except RecordingError as error:
                raise UsageError(str(error)) from None

    def _start_watch(self, duration_s: float) -> bool:
        # ipywidgets is slow to import, and most sessions never need it here.
        from asc_notebook.views.machine.watch import show_watch

        chips = read_chips().rows
        if not chips:
            return False
        if self._watch:
            self._watch.stop()
        self._watch = Watch(chips, duration_s)
        show_watch(self._watch)
        return True
