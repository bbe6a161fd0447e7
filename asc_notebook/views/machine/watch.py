"""Each chip's utilization and memory over time, drawn as plain SVG while a Watch samples them."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import jinja2
from IPython.display import display

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import UNKNOWN
from asc_notebook.hardware.smi_text import Chip
from asc_notebook.hardware.watch import Sample, Watch
from asc_notebook.views.core import palette
from asc_notebook.views.machine.report import memory_text

_WIDTH, _HEIGHT, _SHORTEST_AXIS_S = 200, 72, 30
_PAGE = jinja2.Environment(autoescape=True, trim_blocks=True).from_string("""\
<div class="asc-npuwatch" style="line-height:1.4;font-size:12px">
<div style="margin-bottom:6px">{{ status }}</div>
<div style="display:flex;flex-wrap:wrap;gap:10px 16px">
{% for panel in panels %}
<div style="width:{{ width + 34 }}px"><b>{{ panel.title }}</b><br>
<span style="color:{{ colors[0] }}">AI Core {{ panel.utilization }}</span> ·
<span style="color:{{ colors[1] }}">{{ panel.memory }}</span>
<svg role="img" aria-label="{{ panel.title }}" viewBox="-32 -6 {{ width + 34 }} {{ height + 20 }}"
 width="{{ width + 34 }}" height="{{ height + 20 }}" font-size="10" fill="currentColor">
<rect width="{{ width }}" height="{{ height }}" opacity=".06"/>
<g opacity=".7"><text y="{{ height + 12 }}">{{ first_s }} s</text><g text-anchor="end">
<text x="-4" y="5">100%</text><text x="-4" y="{{ height }}">0</text>
<text x="{{ width }}" y="{{ height + 12 }}">{{ last_s }} s</text></g></g>
{% for path in panel.paths %}
<path d="{{ path }}" fill="none" stroke="{{ colors[loop.index0] }}" stroke-width="1.5"
 stroke-linecap="round" stroke-linejoin="round"/>
{% endfor %}
</svg></div>
{% endfor %}
</div></div>""")


def show_watch(watch: Watch) -> None:
    """Start the watch, and show its plots as they grow. This returns at once.

    At the end a still picture replaces the widget, so that the notebook can save it.
    """

    def running() -> str:
        status = tr("Sampling npu-smi for {seconds:g} s.").format(seconds=watch.duration_s)
        return watch_html(list(watch.samples), prose(status, watch.failure))

    def end() -> None:
        status = tr("Sampled for {seconds:.0f} s. %npuinfo --live starts again.")
        status = status.format(seconds=watch.samples[-1].elapsed_s)
        html = watch_html(list(watch.samples), status)
        handle.update({"text/html": html, "text/plain": status}, raw=True)
        for widget in (box, plots, button):
            widget.close()

    plots, button = ipywidgets.HTML(running()), ipywidgets.Button(description=tr("Stop"))
    button.on_click(lambda _: watch.stop())
    box = ipywidgets.VBox([plots, button])
    handle = display(box, display_id=True)
    watch.start(lambda: setattr(plots, "value", running()), end)


def watch_html(samples: list[Sample], status: str) -> str:
    first_s = samples[0].elapsed_s
    last_s = max(samples[-1].elapsed_s, first_s + _SHORTEST_AXIS_S)
    x = [(sample.elapsed_s - first_s) / (last_s - first_s) * _WIDTH for sample in samples]
    readings = [{(chip.npu, chip.chip): chip for chip in sample.chips} for sample in samples]
    latest = {place: chip for reading in readings for place, chip in reading.items()}
    panels = [_panel(chip, x, [r.get(place) for r in readings]) for place, chip in latest.items()]
    return _PAGE.render(
        status=status,
        panels=panels,
        first_s=round(first_s),
        last_s=round(last_s),
        width=_WIDTH,
        height=_HEIGHT,
        colors=(palette.COMPUTE, palette.COMMUNICATION),
    )


def _panel(chip: Chip, x: list[float], history: list[Chip | None]) -> dict[str, Any]:
    used, total = chip.memory_used_bytes, chip.memory_total_bytes
    memory = memory_text(used, total) if used is not None and total else tr("memory n/a")
    title = tr("NPU {npu} chip {chip} ({name})")
    return {
        "title": title.format(npu=chip.npu, chip=chip.chip, name=chip.name),
        "utilization": UNKNOWN if chip.utilization is None else f"{chip.utilization:.0%}",
        "memory": memory,
        "paths": [_path(x, history, share) for share in (lambda c: c.utilization, _memory_share)],
    }


def _memory_share(chip: Chip) -> float | None:
    used, total = chip.memory_used_bytes, chip.memory_total_bytes
    return used / total if used is not None and total else None


def _path(x: list[float], history: list[Chip | None], share: Callable[[Chip], float | None]) -> str:
    """An SVG path of one share over time, with a gap for each failed reading."""
    commands, is_drawing = [], False
    for position, chip in zip(x, history, strict=True):
        value = None if chip is None else share(chip)
        if value is not None:
            point = f"{position:.1f},{(1 - min(value, 1)) * _HEIGHT:.1f}"
            # `h0` is a line of no length, which makes a lone point visible.
            commands.append(f"L{point}" if is_drawing else f"M{point}h0")
        is_drawing = value is not None
    return "".join(commands)
