"""`%%npucheck` and `%npucheck`."""

from typing import Any

from IPython.core.magic import Magics, magics_class

from asc_notebook.api.numerics.number_check import NumberProbe
from asc_notebook.api.recording.options import recording_options
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.invocation import Invocation, code_magic

_DEVICE_HELP = tr(
    "Check only the results on npu[:N], cuda[:N] or cpu. The default, auto, checks every device. "
    "Tensors are never moved."
)
_PARSER = Parser("npucheck")
_PARSER.add_recording_option("device", help=_DEVICE_HELP)
_PARSER.add_quiet()


@magics_class
class CheckMagics(Magics):
    @code_magic
    @uninterrupted
    @_PARSER.documenting
    def npucheck(
        self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None
    ) -> Any:
        """Find the first operator that makes a NaN or an Inf, forward or backward.

        Usage::

            %%npucheck [NAME] [OPTIONS]
            CODE

            %npucheck [OPTIONS] CODE

        It reports the first operator that makes a NaN from inputs without one, or an Inf from
        finite inputs, with its module, line, shapes and input ranges. Deliberate infinities, as in
        an attention mask, and the contents of ``empty`` tensors raise no alarm.

        The code runs once and to its end, but slower: the device is waited for after every
        operator. The result goes to the variable NAME and to ``_npucheck``; its ``first`` is None
        if all is well.

        {options}

        Examples::

            %%npucheck check
            loss_fn(model(batch), labels).backward()

            check.first.module, check.first.line
        """
        __tracebackhide__ = True
        use = Invocation(self.shell, _PARSER, line, cell, local_ns)
        code = use.compiled(tr("there is no code to check"))
        with use.preparing():
            probe = NumberProbe(recording_options(use.options))
        try:
            return probe.run(code.run, [*use.variables.maps])
        finally:
            use.deliver(probe.result)
