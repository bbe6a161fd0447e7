"""The survey of a machine, as text and as HTML that needs no script."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import jinja2
import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import UNKNOWN, format_bytes
from asc_notebook.hardware.survey import Survey
from asc_notebook.views.core.plain_text import aligned

_VERSION_LABELS = {"cann": "CANN", "npu_smi": "npu-smi"}
_HEADINGS = (
    "Device",
    "NPU",
    "Chip",
    "Name",
    "Health",
    "Power",
    "Temp.",
    "AI Core",
    "Memory",
    "Idle",
)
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
    faults = [f"{fault.severity.capitalize()}: {fault}" for fault in survey.faults]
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
    known = [f"{_VERSION_LABELS.get(k, k)} {v}" for k, v in survey.versions.items() if v]
    missing = [_VERSION_LABELS.get(k, k) for k, v in survey.versions.items() if not v]
    parts = [
        ", ".join(known),
        tr("not found: {missing}").format(missing=", ".join(missing)) if missing else "",
    ]
    return "; ".join(filter(None, parts))


def _chips(survey: Survey) -> list[Sequence[str]]:
    rows = [
        (
            _shown(chip.device, "npu:{}"),
            *map(str, (chip.npu, chip.chip, chip.name, chip.health)),
            _shown(chip.power_w, "{:.0f} W"),
            _shown(chip.temperature_c, "{:.0f} °C"),
            _shown(chip.utilization, "{:.0%}"),
            f"{format_bytes(chip.memory_used_bytes)} of {format_bytes(chip.memory_total_bytes)}",
            UNKNOWN if pd.isna(chip.idle) else "yes" if chip.idle else "no",
        )
        for chip in survey.chips.itertuples()
    ]
    return [_HEADINGS, *rows] if rows else []


def _details(survey: Survey) -> list[tuple[str, list[Sequence[str]]]]:
    details: list[tuple[str, list[Sequence[str]]]] = []
    processes = [
        (*map(str, (chip.npu, chip.chip, p["pid"], p["name"])), format_bytes(p["memory_bytes"]))
        for chip in survey.chips.itertuples()
        for p in chip.processes or ()
    ]
    if processes:
        headings = ("NPU", "Chip", "PID", "Process", "Memory")
        details.append((f"Processes ({len(processes)})", [headings, *processes]))
    if topology := survey.topology:
        links = [(name, *row) for name, row in topology.rows.items()]
        details.append(("Topology", [("", *topology.columns), *links]))
    return details


def _shown(value: Any, pattern: str) -> str:
    return UNKNOWN if pd.isna(value) else pattern.format(value)
