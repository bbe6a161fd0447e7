"""Where the first NaN or Inf arose."""

from typing import Any

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted
from asc_notebook.tables.memory.use import place_text, shape_text
from asc_notebook.tables.numerics import (
    INF,
    NAN,
    BadNumber,
    CheckedNumbers,
    Findings,
    Values,
    Written,
)
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import report_bundle
from asc_notebook.views.core.wording import cells_of, line_text, notices_of, tensor_text

_MOST_INPUTS = 12
_NOUNS = {NAN: tr("a NaN"), INF: tr("an Inf")}
_NO_NAN = tr("No NaN followed. An Inf is harmless only if the code discards or clamps it later.")


def check_bundle(checked: CheckedNumbers) -> dict[str, Any]:
    devices = [device.upper().replace(":", " ") for device in checked.devices]
    operators = counted(checked.operator_count, "operator checked", "operators checked")
    findings, sources = checked.findings, checked.sources
    found, written = findings.found, findings.written
    hints = [_hint(number, findings) for number in found]
    tables = []
    if found:
        verdict = tr("The first {kind} comes from {operator}.")
        verdict = verdict.format(kind=found[0].kind, operator=_operator(found[0]))
        verdict = prose(verdict, _arrival(findings) if findings.arrivals else "")
        tables = [_table(found[0], sources), *map(_later_table, found[1:])]
        if all(number.kind == INF for number in found):
            hints.append(_NO_NAN)
    elif findings.arrivals:
        verdict = _arrival(findings)
        if reader := findings.arrivals[0].reader:
            tables = [_table(reader, sources, shows_result=False)]
    elif written and written.spoilt:
        verdict = _spoilt(written, written.spoilt)
        tables = [_table(written.spoilt, sources)]
    elif findings.outcome and not findings.is_outcome_masked:
        verdict = tr("No operator made a NaN or an Inf, but the cell's value is not finite.")
        if written:
            verdict = prose(verdict, _on_purpose(written), tr("It reached the cell's value."))
    elif checked.operator_count:
        verdict = tr("No operator made a NaN or an Inf.")
        if written and findings.outcome:
            hints.append(prose(_on_purpose(written), tr("The cell's value holds it.")))
        elif written:
            hints.append(prose(_on_purpose(written), tr("It reached no loss or sum.")))
    else:
        verdict = tr(
            "Nothing was checked: no floating-point operator ran on this thread and device."
        )
    notices = [Notice("info", hint) for hint in dict.fromkeys(hints) if hint]
    notices += notices_of(checked.problems)
    return report_bundle(" · ".join([*devices, operators]), verdict, notices, tables)


def _arrival(findings: Findings) -> str:
    """The sentences on the first tensor that was bad before any checked operator touched it."""
    arrival = findings.arrivals[0]
    if findings.found and arrival.reader:
        where = tr("But {value} was already in the inputs of {operator}.")
    elif findings.found:
        where = tr("But {value} was already in the cell's value.")
    elif arrival.reader:
        where = tr(
            "No operator made a NaN or an Inf, but {value} was already in the inputs of {operator}."
        )
    else:
        where = tr("No operator made a NaN or an Inf, but {value} was already in the cell's value.")
    operator = arrival.reader and _operator(arrival.reader)
    name = tr("It came in with `{name}`.").format(name=arrival.values.name)
    where = where.format(value=_NOUNS[arrival.kind], operator=operator)
    return prose(where, name) if arrival.is_named else where


def _spoilt(written: Written, spoilt: BadNumber) -> str:
    """The verdict when a value that is there on purpose has got into a result such as a loss."""
    if written.name:
        verdict = tr(
            "No operator made a NaN or an Inf, but {value} that came in with `{name}` reached "
            "{spoilt}."
        )
    else:
        verdict = tr(
            "No operator made a NaN or an Inf, but {value} that the code put into {operator} "
            "reached {spoilt}."
        )
    return verdict.format(spoilt=_operator(spoilt), **_placeholders(written))


def _on_purpose(written: Written) -> str:
    if written.name:
        return tr("There was {value} that came in with `{name}`.").format(**_placeholders(written))
    sentence = tr("There was {value} that the code put into {operator}.")
    return sentence.format(**_placeholders(written))


def _placeholders(written: Written) -> dict[str, str | None]:
    value = tr("a minus infinity") if written.is_mask else _NOUNS[written.first.kind]
    return {"value": value, "name": written.name, "operator": _operator(written.first)}


def _operator(number: BadNumber) -> str:
    """The name of an operator's call, such as `aten::mm in module head at train.py:7`."""
    if number.node and number.module:
        label = tr("{op} in the backward pass ({node}) of module {module}")
    elif number.node:
        label = tr("{op} in the backward pass ({node})")
    else:
        label = tr("{op} in module {module}") if number.module else "{op}"
    name = label.format(op=number.op, node=number.node, module=number.module)
    place = place_text(number.file, number.line)
    return tr("{operator} at {place}").format(operator=name, place=place) if place else name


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


def _table(number: BadNumber, sources: dict[str, str], shows_result: bool = True) -> TextTable:
    """The range of each input of an operator and of its result, under the line that calls it."""
    results = [number.output] if shows_result else []
    rows = [_row(values) for values in (*number.inputs[:_MOST_INPUTS], *results)]
    columns = [tr("Argument"), tr("Tensor"), tr("Min"), tr("Max"), NAN, INF]
    title = line_text(sources, number.file, number.line) or number.op
    return TextTable(columns, rows, tr("The ranges are those of the finite values."), title)


def _later_table(number: BadNumber) -> TextTable:
    title = tr("Later, the first NaN comes from {operator}")
    if number.kind == INF:
        title = tr("Later, another Inf comes from {operator}")
    table = _table(number, {})
    return TextTable(table.columns, table.rows, title=title.format(operator=_operator(number)))


def _row(values: Values) -> list[str]:
    tensor = "" if values.shape is None else tensor_text(shape_text(values.shape), values.dtype)
    ends = cells_of((values.min, values.max), "{:.5g}")
    return [values.name, tensor, *ends, *cells_of((values.nans, values.infs), "{:,}")]
