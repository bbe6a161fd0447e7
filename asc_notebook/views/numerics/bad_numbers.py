"""Where the first NaN or Inf arose."""

from typing import Any

from asc_notebook.common.messages import tr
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
_NONE_MADE = tr("No operator made a NaN or an Inf")
_NO_NAN = tr("No NaN followed. An Inf is harmless only if the code discards or clamps it later.")


def check_bundle(checked: CheckedNumbers) -> dict[str, Any]:
    devices = [device.upper().replace(":", " ") for device in checked.devices]
    heading = " · ".join(
        [*devices, f"{counted(checked.operator_count, 'operator', 'operators')} checked"]
    )
    findings = checked.findings
    found, written = findings.found, findings.written
    hints = [_hint(number, findings) for number in found]
    tables = [_table(number, checked, at > 0) for at, number in enumerate(found)]
    if found:
        verdict = tr("The first {kind} comes from {origin}.").format(
            kind=found[0].kind, origin=_origin(found[0])
        )
        if findings.arrivals:
            verdict += tr(" But {arrived}.").format(arrived=_arrived(findings.arrivals[0]))
        if all(number.kind == INF for number in found):
            hints.append(_NO_NAN)
    elif findings.arrivals:
        arrival = findings.arrivals[0]
        verdict = tr("{none_made}, but {arrived}.").format(
            none_made=_NONE_MADE, arrived=_arrived(arrival)
        )
        if arrival.reader:
            tables = [_table(arrival.reader, checked, False, shows_result=False)]
    elif written and written.spoilt:
        verdict = tr("{none_made}, but {source} reached {origin}.").format(
            none_made=_NONE_MADE, source=_source(written), origin=_origin(written.spoilt)
        )
        tables = [_table(written.spoilt, checked, False)]
    elif findings.outcome and not findings.is_outcome_masked:
        verdict = tr("{none_made}, but the cell's value is not finite").format(none_made=_NONE_MADE)
        verdict += tr(": {source} reached it.").format(source=_source(written)) if written else "."
    elif checked.operator_count:
        verdict = f"{_NONE_MADE}."
        if written:
            end = (
                tr("The cell's value holds it")
                if findings.outcome
                else tr("It reached no loss or sum")
            )
            hints.append(tr("There was {source}. {end}.").format(source=_source(written), end=end))
    else:
        verdict = tr(
            "Nothing was checked: no floating-point operator ran on this thread and device."
        )
    notices = [Notice("info", hint) for hint in dict.fromkeys(hints) if hint]
    return report_bundle(heading, verdict, [*notices, *notices_of(checked.problems)], tables)


def _arrived(arrival: Arrival) -> str:
    where = (
        tr("the inputs of {origin}").format(origin=_origin(arrival.reader))
        if arrival.reader
        else tr("the cell's value")
    )
    name = (
        tr(": it came in with `{name}`").format(name=arrival.values.name)
        if arrival.is_named
        else ""
    )
    return tr("{one} was already in {where}{name}").format(
        one=_ONE[arrival.kind], where=where, name=name
    )


def _source(written: Written) -> str:
    what = "a minus infinity" if written.is_mask else _ONE[written.first.kind]
    if written.name:
        return tr("{what} that came in with `{name}`").format(what=what, name=written.name)
    return tr("{what} that the code put into {origin}").format(
        what=what, origin=_origin(written.first)
    )


def _origin(number: BadNumber) -> str:
    words = [number.op]
    if number.node:
        words.append(tr("in the backward pass ({node})").format(node=number.node))
    if number.module:
        words.append(f"{'of' if number.node else 'in'} module {number.module}")
    if number.file:
        words.append(f"at {place_text(number.file, number.line)}")
    return " ".join(words)


def _hint(number: BadNumber, findings: Findings) -> str | None:
    if number.kind == NAN and findings.is_nan_masked:
        return tr(
            "The softmax of a row that is masked throughout is NaN. Leave one position unmasked, "
            "or mask with `torch.finfo(dtype).min`."
        )
    if "softmax" in number.op and not number.node and number.inputs and number.inputs[0].infs:
        return tr(
            "The softmax of a row is NaN if it holds plus infinity, or nothing but minus infinity. "
            "Mend the Inf in its input."
        )
    if number.kind == INF and number.output.dtype == "float16":
        return tr(
            "float16 ends at 65,504. If {op} overflows, use float32 for it, or bfloat16 where the "
            "chip has that."
        ).format(op=number.op)
    return None


def _table(
    number: BadNumber, checked: CheckedNumbers, is_later: bool, shows_result: bool = True
) -> TextTable:
    results = [number.output] if shows_result else []
    rows = [_row(values) for values in (*number.inputs[:_MOST_INPUTS], *results)]
    title = line_text(checked.sources, number.file, number.line) or number.op
    note = tr("The ranges are those of the finite values.")
    if is_later:
        which = "another Inf" if number.kind == INF else "the first NaN"
        title, note = (
            tr("Later, {which} comes from {origin}").format(which=which, origin=_origin(number)),
            "",
        )
    return TextTable(["Argument", "Tensor", "Min", "Max", "NaN", "Inf"], rows, note, title)


def _row(values: Values) -> list[str]:
    tensor = "" if values.shape is None else tensor_text(shape_text(values.shape), values.dtype)
    ends = ("n/a" if end is None else f"{end:.5g}" for end in (values.min, values.max))
    counts = ("n/a" if count is None else f"{count:,}" for count in (values.nans, values.infs))
    return [values.name, tensor, *ends, *counts]
