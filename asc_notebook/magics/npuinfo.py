"""`%npuinfo`."""

import math
from typing import NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from asc_notebook.api.machine.devices import LivePlots, MachineReport
from asc_notebook.api.machine.self_test import self_test
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.help_text import translated
from asc_notebook.common.messages import tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.cell import LocalNames
from asc_notebook.magics.manual import Manual

_WATCH_S = 600.0


class _InfoParser(Parser):
    def __init__(self) -> None:
        super().__init__("npuinfo")
        mode = self.add_mutually_exclusive_group()
        live = tr(
            "Plot utilization and memory while other cells run, for 600 seconds by default. The "
            "Stop button or another --live ends it sooner."
        )
        mode.add_argument(
            "--live", type=float, nargs="?", const=_WATCH_S, metavar="SECONDS", help=live
        )
        test = tr(
            "Profile a small known workload on the current NPU, or on npu:N, and check kernels, "
            "links, memory and counters."
        )
        mode.add_argument("--self-test", nargs="?", const="npu", metavar="DEVICE", help=test)

    def error(self, message: str) -> NoReturn:
        refusal = tr("{cause}. %npuinfo? lists the options.")
        raise UsageError(refusal.format(cause=translated(message)))


_PARSER = _InfoParser()

_MANUAL = Manual(
    summary=tr(
        "Show the NPUs, their processes and topology, the versions, and any fault in the set-up."
    ),
    usage="""
        %npuinfo [--live [SECONDS] | --self-test [DEVICE]]
    """,
    about=[
        tr(
            "Only the self-test opens a device. ``asc_notebook.devices()`` gives the table of "
            "chips as a DataFrame."
        )
    ],
    examples="""
        %npuinfo
        %npuinfo --live 60
        %npuinfo --self-test npu:1
    """,
)


@magics_class
class InfoMagics(Magics):
    _plots = LivePlots()

    @no_var_expand
    @needs_local_scope
    @line_magic
    @_PARSER.documenting(_MANUAL)
    def npuinfo(self, line: str, local_ns: LocalNames = None) -> None:
        assert self.shell is not None
        options = _PARSER.parse_cell_line(line, self.shell.user_ns | dict(local_ns or {}))
        if options.name:
            _PARSER.error(tr("unrecognized arguments: {words}").format(words=options.name))
        if options.live is not None:
            if not 0 < options.live < math.inf:
                message = tr("--live takes a positive number of seconds, not {seconds:g}")
                _PARSER.error(message.format(seconds=options.live))
            if self._plots.start(options.live):
                return
            print(tr("There is nothing to plot, since npu-smi lists no chip."))
        display(MachineReport().bundle(), raw=True)
        if options.self_test is not None:
            try:
                print(self_test(options.self_test).text())
            except RecordingError as error:
                raise UsageError(str(error)) from None
