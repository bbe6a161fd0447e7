"""The magics that run code under a probe: `%%npumem` and `%%npucheck`, and their line forms."""

from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.magic import Magics, magics_class

from asc_notebook.api.memory.probing import MemoryProbe
from asc_notebook.api.numerics import NumberProbe
from asc_notebook.api.recording.options import recording_options
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.cell import LocalNames
from asc_notebook.magics.invocation import Invocation, code_magic
from asc_notebook.magics.manual import Manual

_REPEAT_HELP = tr(
    "Run the code N times, and say whether it leaks: the line, the shape, the bytes per repeat, "
    "the holder and the fix. Use 5 or more, and more than any cache needs to fill."
)
_NPUMEM = Parser("npumem")
_NPUMEM.add_recording_option("repeat", help=_REPEAT_HELP)
_NPUMEM.add_recording_option("device")
_NPUMEM.add_quiet()

_DEVICE_HELP = tr(
    "Check only the results on npu[:N], cuda[:N] or cpu. The default, auto, checks every device. "
    "Tensors are never moved."
)
_NPUCHECK = Parser("npucheck")
_NPUCHECK.add_recording_option("device", help=_DEVICE_HELP)
_NPUCHECK.add_quiet()

_NPUMEM_MANUAL = Manual(
    summary=tr("Show who holds memory now, or the peak and the leaks of some code."),
    usage="""
        %npumem [OPTIONS]

        %%npumem [NAME] [OPTIONS]
        CODE

        %npumem [OPTIONS] CODE
    """,
    about=[
        tr(
            "Without code, it shows the allocator's figures and the live tensors by holder, each "
            "storage once, with what to type to free them. It frees nothing itself."
        ),
        tr(
            "With code, it shows the curve, what was alive at the peak by line and by kind, and "
            "what the code left behind. If memory runs out, it shows what filled it and whether "
            "capacity, fragmentation or other processes are to blame, and the error propagates; "
            "``%npumem`` says the same of the last error. It collects garbage before and after, "
            "and resets the\nallocator's peak counter."
        ),
        tr("The result goes to the variable NAME and to ``_npumem``."),
    ],
    examples="""
        %npumem

        %%npumem report --repeat 5
        total += loss_fn(model(batch), labels)

        report.leaks
        report.at_peak(by="kind")
    """,
)
_NPUCHECK_MANUAL = Manual(
    summary=tr("Find the first operator that makes a NaN or an Inf, forward or backward."),
    usage="""
        %%npucheck [NAME] [OPTIONS]
        CODE

        %npucheck [OPTIONS] CODE
    """,
    about=[
        tr(
            "It reports the first operator that makes a NaN from inputs without one, or an Inf "
            "from finite inputs, with its module, line, shapes and input ranges. Deliberate "
            "infinities, as in an attention mask, and the contents of ``empty`` tensors raise no "
            "alarm."
        ),
        tr(
            "The code runs once and to its end, but slower: the device is waited for after every "
            "operator. The result goes to the variable NAME and to ``_npucheck``; its ``first`` is "
            "None if all is well."
        ),
    ],
    examples="""
        %%npucheck check
        loss_fn(model(batch), labels).backward()

        check.first.module, check.first.line
    """,
)


@magics_class
class ProbeMagics(Magics):
    @code_magic
    @uninterrupted
    @_NPUMEM.documenting(_NPUMEM_MANUAL)
    def npumem(self, line: str, cell: str | None = None, local_ns: LocalNames = None) -> Any:
        __tracebackhide__ = True
        use = Invocation(self.shell, _NPUMEM, line, cell, local_ns)
        asks_for_state = cell is None and not use.has_code and use.options["repeat"] is None
        code = None if asks_for_state else use.compiled(tr("there is no code to measure"))
        with use.preparing():
            probe = MemoryProbe(recording_options(use.options), use.shell, local_ns)
        if code is None:
            return use.deliver(probe.state())
        assert use.shell.history_manager is not None
        typed = use.shell.history_manager.input_hist_raw[-1]
        text = typed if cell is None else f"\n{cell}"
        is_output = cell is not None or typed.rstrip().rpartition("\n")[2].startswith("%npumem")
        keeps_value = not DisplayHook.semicolon_at_end_of_expression(use.code)
        try:
            return probe.run(code.run, text, keeps_value, is_output)
        finally:
            use.deliver(probe.result)

    @code_magic
    @uninterrupted
    @_NPUCHECK.documenting(_NPUCHECK_MANUAL)
    def npucheck(self, line: str, cell: str | None = None, local_ns: LocalNames = None) -> Any:
        __tracebackhide__ = True
        use = Invocation(self.shell, _NPUCHECK, line, cell, local_ns)
        code = use.compiled(tr("there is no code to check"))
        with use.preparing():
            probe = NumberProbe(recording_options(use.options))
        with use.explaining_memory():
            try:
                return probe.run(code.run, [*use.variables.maps])
            finally:
                use.deliver(probe.result)
