"""Where the first NaN or Inf arose."""

from typing import Any

from asc_notebook.common.units import counted
from asc_notebook.tables.memory.use import place_text, shape_text
from asc_notebook.tables.numerics import (
    INF,
    NAN,
    Arrival,
    BadNumber,
    CheckedNumbers,
    Findings,
    Values,
    Written,
)
from asc_notebook.views.core.overview import Notice, TextTable
from asc_notebook.views.core.report import report_bundle
from asc_notebook.views.core.wording import line_text, notices_of, tensor_text

_MOST_INPUTS = 12
_ONE = {NAN: "a NaN", INF: "an Inf"}
_NONE_MADE = "No operator made a NaN or an Inf"
_NO_NAN = "No NaN followed. An Inf is harmless only if the code discards or clamps it later."


def check_bundle(checked: CheckedNumbers) -> dict[str, Any]:
    devices = [device.upper().replace(":", " ") for device in checked.devices]
    heading = " · ".join([*devices, f"{counted(checked.operator_count, 'operator')} checked"])
    findings = checked.findings
    found, written = findings.found, findings.written
    hints = [_hint(number, findings) for number in found]
    tables = [_table(number, checked, at > 0) for at, number in enumerate(found)]
    if found:
        verdict = f"The first {found[0].kind} comes from {_origin(found[0])}."
        if findings.arrivals:
            verdict += f" But {_arrived(findings.arrivals[0])}."
        if all(number.kind == INF for number in found):
            hints.append(_NO_NAN)
    elif findings.arrivals:
        arrival = findings.arrivals[0]
        verdict = f"{_NONE_MADE}, but {_arrived(arrival)}."
        if arrival.reader:
            tables = [_table(arrival.reader, checked, False, shows_result=False)]
    elif written and written.spoilt:
        verdict = f"{_NONE_MADE}, but {_source(written)} reached {_origin(written.spoilt)}."
        tables = [_table(written.spoilt, checked, False)]
    elif findings.outcome and not findings.is_outcome_masked:
        verdict = f"{_NONE_MADE}, but the cell's value is not finite"
        verdict += f": {_source(written)} reached it." if written else "."
    elif checked.operator_count:
        verdict = f"{_NONE_MADE}."
        if written:
            end = "The cell's value holds it" if findings.outcome else "It reached no loss or sum"
            hints.append(f"There was {_source(written)}. {end}.")
    else:
        verdict = "Nothing was checked: no floating-point operator ran on this thread and device."
    notices = [Notice("info", hint) for hint in dict.fromkeys(hints) if hint]
    return report_bundle(heading, verdict, [*notices, *notices_of(checked.problems)], tables)


def _arrived(arrival: Arrival) -> str:
    where = f"the inputs of {_origin(arrival.reader)}" if arrival.reader else "the cell's value"
    name = f": it came in with `{arrival.values.name}`" if arrival.is_named else ""
    return f"{_ONE[arrival.kind]} was already in {where}{name}"


def _source(written: Written) -> str:
    what = "a minus infinity" if written.is_mask else _ONE[written.first.kind]
    if written.name:
        return f"{what} that came in with `{written.name}`"
    return f"{what} that the code put into {_origin(written.first)}"


def _origin(number: BadNumber) -> str:
    words = [number.op]
    if number.node:
        words.append(f"in the backward pass ({number.node})")
    if number.module:
        words.append(f"{'of' if number.node else 'in'} module {number.module}")
    if number.file:
        words.append(f"at {place_text(number.file, number.line)}")
    return " ".join(words)


def _hint(number: BadNumber, findings: Findings) -> str | None:
    if number.kind == NAN and findings.is_nan_masked:
        return (
            "The softmax of a row that is masked throughout is NaN. Leave one position unmasked, "
            "or mask with `torch.finfo(dtype).min`."
        )
    if "softmax" in number.op and not number.node and number.inputs and number.inputs[0].infs:
        return (
            "The softmax of a row is NaN if it holds plus infinity, or nothing but minus "
            "infinity. Mend the Inf in its input."
        )
    if number.kind == INF and number.output.dtype == "float16":
        return (
            f"float16 ends at 65,504. If {number.op} overflows, use float32 for it, or bfloat16 "
            "where the chip has that."
        )
    return None


def _table(
    number: BadNumber, checked: CheckedNumbers, is_later: bool, shows_result: bool = True
) -> TextTable:
    results = [number.output] if shows_result else []
    rows = [_row(values) for values in (*number.inputs[:_MOST_INPUTS], *results)]
    title = line_text(checked.sources, number.file, number.line) or number.op
    note = "The ranges are those of the finite values."
    if is_later:
        which = "another Inf" if number.kind == INF else "the first NaN"
        title, note = f"Later, {which} comes from {_origin(number)}", ""
    return TextTable(["Argument", "Tensor", "Min", "Max", "NaN", "Inf"], rows, note, title)


def _row(values: Values) -> list[str]:
    tensor = "" if values.shape is None else tensor_text(shape_text(values.shape), values.dtype)
    ends = ("n/a" if end is None else f"{end:.5g}" for end in (values.min, values.max))
    counts = ("n/a" if count is None else f"{count:,}" for count in (values.nans, values.infs))
    return [values.name, tensor, *ends, *counts]
