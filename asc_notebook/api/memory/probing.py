"""Takes live memory from the probes, through the analyses, to a result."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from asc_notebook.analysis.memory.cell_memory import cell_memory
from asc_notebook.analysis.memory.holders import holders_table
from asc_notebook.analysis.memory.row_names import CODE_VALUE
from asc_notebook.api.memory.reports import MemoryReport, MemoryState
from asc_notebook.common.gc_pause import collector_paused
from asc_notebook.common.interrupts import breakable, pass_on
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes
from asc_notebook.probe.memory.post_mortem import live_failure
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.target import choose_target
from asc_notebook.tables.memory.use import Form, Holder
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import new_info

# A few constants on another device are not worth a notice.
_NOTABLE_BYTES = 2**16


class MemoryProbe:
    """The work of `%npumem`. Creating one checks the device before any code runs."""

    def __init__(
        self, options: RecordOptions, shell: Any, local_names: Mapping[str, Any] | None
    ) -> None:
        self._problems, self._repeats = Problems(), options.repeat or 1
        self._target = choose_target(options.device, self._problems)
        self._info = new_info(**self._target.described(), live=True)
        if options.repeat == 1:
            message = tr("One repeat shows no growth. For a leak verdict, use --repeat 5.")
            self._problems.info(message)
        self.result: MemoryReport | None = None
        from asc_notebook.probe.memory.holders.roots import Scope

        self._scope = Scope(shell, local_names)

    def state(self) -> MemoryState:
        with collector_paused():
            return breakable(self._state)()

    def _state(self) -> MemoryState:
        from asc_notebook.probe.memory.allocator import allocator_state
        from asc_notebook.probe.memory.holders.census import take_census

        device = str(self._target)
        allocator = allocator_state(self._target)
        census = take_census(self._scope, device)
        blocks = census.blocks.values()
        if census.hollow:
            message = tr("Fake and meta tensors take no memory, and are not counted: {count:,}.")
            self._problems.info(message.format(count=census.hollow))
        elsewhere: Counter[str] = Counter()
        for block in blocks:
            if block.device != device:
                elsewhere[block.device] += block.size_bytes
        for other, size in elsewhere.items():
            if size >= _NOTABLE_BYTES:
                message = tr(
                    "Another {size} of tensors is on {device}; `%npumem --device {device}` lists "
                    "them."
                )
                self._problems.info(message.format(size=format_bytes(size), device=other))
        holders = holders_table(block for block in blocks if block.device == device)
        failure = live_failure(getattr(sys, "last_value", None))
        return MemoryState(self._info, allocator, holders, self._problems.table(), failure)

    def run(self, code: Callable[[], Any], text: str, keeps_value: bool, is_output: bool) -> Any:
        """Run the code as often as asked, set `result`, and return the code's last value.

        `text` is the running cell as typed. `keeps_value` is false where a semicolon drops the
        value, and `is_output` says that the value will go to `Out`.
        """
        __tracebackhide__ = True
        from asc_notebook.probe.memory.memory_watch import MemoryWatch

        watch = MemoryWatch(self._target, self._scope)
        # An empty report must not take the place of the last one.
        pass_on()
        try:
            with watch.running():
                for repeat in range(1, self._repeats + 1):
                    watch.begin_repeat(repeat)
                    value = code()
                    if repeat < self._repeats or not keeps_value:
                        value = None
                    watch.end_repeat()
        except BaseException as error:
            message = tr("The code ended early with {type}; the report is partial.")
            self._problems.warning(message.format(type=type(error).__name__))
            try:
                self._report(watch, text, is_output, error, value=None)
            except Exception as failure:
                message = tr("The memory report is lost: {failure}")
                print(message.format(failure=failure), file=sys.stderr)
            raise
        self._report(watch, text, is_output, error=None, value=value)
        return value

    def _report(
        self, watch: Any, text: str, is_output: bool, error: BaseException | None, value: Any
    ) -> None:
        typed = self._scope.shell.history_manager.input_hist_raw
        count = len(typed) - 1
        output = Holder(f"Out[{count}]", Form.OUTPUT, f"%xdel _{count}")
        unnamed = Holder(CODE_VALUE, Form.OUTPUT, "", is_label=True)
        holder = output if is_output else unnamed
        # This comes first, since finishing collects garbage.
        failure = live_failure(error)
        run = watch.finish(error, None if value is None else (value, holder))
        if size := sum(block.size_bytes for block in run.blocks if block.holder == output):
            message = tr(
                "{name} keeps the value of this cell, {size}, and each run of the cell keeps "
                "another. End the last line with `;` to keep none."
            )
            self._problems.warning(message.format(name=output.name, size=format_bytes(size)))
        earlier = {f"In [{at}]": cell for at, cell in enumerate(typed[:-1])}
        cells: list[Mapping[str, str]] = [{f"In [{count}]": text}, earlier]
        memory = cell_memory(run, self._info, self._problems, cells, is_whole=error is None)
        if failure and run.exhaustion and (site := run.exhaustion.site).file:
            # Unlike a traceback, the probe knows the line of an operator in any thread.
            failure = replace(failure, file=site.file, line=site.line)
        self.result = MemoryReport(replace(memory, failure=failure))
