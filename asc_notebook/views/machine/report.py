"""The survey of a machine, as text and as HTML that needs no script."""

import unicodedata
from collections.abc import Sequence

import jinja2

from asc_notebook.common.messages import tr, tr_in
from asc_notebook.common.typography import COLON, LIST_COMMA, SEMICOLON
from asc_notebook.common.units import format_bytes
from asc_notebook.hardware.survey import Survey
from asc_notebook.views.core.overview import SEVERITY_LABELS
from asc_notebook.views.core.plain_text import aligned
from asc_notebook.views.core.wording import cells_of

_VERSION_LABELS = {"cann": "CANN", "npu_smi": "npu-smi", "driver": tr("driver")}
_PAGE = jinja2.Environment(autoescape=True, trim_blocks=True).from_string("""\
{% macro table(rows) %}
<table style="margin:8px 0;table-layout:auto">
<thead><tr>{% for cell in rows[0] %}<th style="text-align:left">{{ cell }}</th>{% endfor %}
</tr></thead>
<tbody>{% for row in rows[1:] %}
<tr>{% for cell in row %}<td style="text-align:left">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</tbody></table>
{% endmacro %}
<div class="asc-npuinfo tex2jax_ignore mathjax_ignore" style="box-sizing:border-box;width:100%;
padding:12px 14px;border:1px solid rgba(128,138,150,.22);border-radius:6px;font-size:12px">
<div style="font-size:11px;opacity:.7">{{ versions }}</div>
<div style="font-size:14px;font-weight:600">{{ survey.verdict }}</div>
{% for fault in survey.faults %}
<div style="margin:6px 0;padding:2px 8px;border-left:3px solid
{{- ' #e53935' if fault.severity == 'error' else ' #f59e0b' }}">{{ fault.cause }}<br>
{% for part in fault.fix.split("`") %}
{% if loop.index is even %}<code>{{ part }}</code>{% else %}<span>{{ part }}</span>{% endif %}
{% endfor %}</div>
{% endfor %}
{% if chips %}{{ table(chips) }}{% endif %}
{% for title, rows in details %}
<details{{ " open" if rows | length <= 9 and loop.first }}><summary>{{ title }}</summary>
{{ table(rows) }}</details>
{% endfor %}
{% if survey.unread_output %}
<pre style="margin:8px 0;white-space:pre;overflow-x:auto">{{ survey.unread_output }}</pre>
{% endif %}
</div>""")


def survey_bundle(survey: Survey) -> dict[str, str]:
    html = _PAGE.render(
        survey=survey, versions=_versions(survey), chips=_chips(survey), details=_details(survey)
    )
    return {"text/html": html, "text/plain": survey_text(survey)}


def survey_text(survey: Survey) -> str:
    faults = [f"{SEVERITY_LABELS[fault.severity]}{COLON}{fault}" for fault in survey.faults]
    parts = [
        "\n".join([survey.verdict, _versions(survey), *faults]),
        aligned(_chips(survey)),
        *(f"{title}\n{aligned(rows)}" for title, rows in _details(survey)),
        survey.unread_output.rstrip(),
    ]
    text = "\n\n".join(filter(None, parts))
    # Other users name their processes, and must not be able to steer this terminal.
    return "".join(c if c in "\n\t" or unicodedata.category(c) != "Cc" else "?" for c in text)


def _versions(survey: Survey) -> str:
    versions = {_VERSION_LABELS.get(key, key): version for key, version in survey.versions.items()}
    known = LIST_COMMA.join(f"{name} {version}" for name, version in versions.items() if version)
    missing = LIST_COMMA.join(name for name, version in versions.items() if not version)
    not_found = tr("not found: {names}").format(names=missing) if missing else ""
    return SEMICOLON.join(filter(None, [known, not_found]))


def _chips(survey: Survey) -> list[Sequence[str]]:
    """The headings and a row for each chip, or nothing if there is no chip."""
    chips = survey.chips
    columns = {
        tr("Device"): cells_of(chips.device, "npu:{}"),
        "NPU": cells_of(chips.npu),
        tr("Chip"): cells_of(chips.chip),
        tr("Name"): cells_of(chips["name"]),
        tr("Health"): cells_of(chips.health),
        tr("Power"): cells_of(chips.power_w, "{:.0f} W"),
        tr("Temp."): cells_of(chips.temperature_c, "{:.0f} °C"),
        "AI Core": cells_of(chips.utilization, "{:.0%}"),
        tr_in("device", "Memory"): map(
            memory_text, chips.memory_used_bytes, chips.memory_total_bytes
        ),
        tr("Idle"): cells_of(chips.idle.map({True: tr("yes"), False: tr("no")})),
    }
    return [list(columns), *zip(*columns.values(), strict=True)] if len(chips) else []


def _details(survey: Survey) -> list[tuple[str, list[Sequence[str]]]]:
    """The title and the rows of each table that can be folded away."""
    details: list[tuple[str, list[Sequence[str]]]] = []
    processes = [
        (*map(str, (chip.npu, chip.chip, p["pid"], p["name"])), format_bytes(p["memory_bytes"]))
        for chip in survey.chips.itertuples()
        for p in chip.processes or ()
    ]
    if processes:
        headings = ("NPU", tr("Chip"), "PID", tr("Process"), tr_in("device", "Memory"))
        title = tr("Processes ({count})").format(count=len(processes))
        details.append((title, [headings, *processes]))
    if topology := survey.topology:
        links = [(name, *row) for name, row in topology.rows.items()]
        details.append((tr("Topology"), [("", *topology.columns), *links]))
    return details


def memory_text(used: int, total: int) -> str:
    return tr("{used} of {total}").format(used=format_bytes(used), total=format_bytes(total))
