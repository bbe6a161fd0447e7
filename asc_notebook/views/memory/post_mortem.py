"""Why memory ran out: the words, the remedy and the picture that a report adds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from asc_notebook.common.messages import prose, tr, tr_in
from asc_notebook.common.units import format_bytes
from asc_notebook.hardware.memory_shortage import blame
from asc_notebook.tables.memory.failure import CAPACITY, FRAGMENTATION, OTHER_PROCESSES, Failure
from asc_notebook.tables.memory.use import place_text
from asc_notebook.tables.profile_data import device_label
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.core.overview import ShownFinding
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.memory.segments import segments_view

_CAUSES = {
    CAPACITY: tr_in("cause", "capacity"),
    FRAGMENTATION: tr_in("cause", "fragmentation"),
    OTHER_PROCESSES: tr_in("cause", "other processes"),
}


class PostMortem(NamedTuple):
    """The pieces of a report on a failure. They are empty where its cause is not known."""

    # The sentence that names the cause.
    cause: str
    findings: list[ShownFinding]
    parts: list[TextTable | View]


def post_mortem(failure: Failure | None) -> PostMortem:
    if failure is None or (found := blame(failure)) is None:
        return PostMortem("", [], [])
    doubt = tr("The history has a gap, so these figures may be wrong.")
    title = tr("Out of memory: {cause}").format(cause=_CAUSES[found.cause])
    evidence = prose(found.evidence, doubt if failure.is_doubtful else "")
    finding = ShownFinding(title, tr("inferred") if found.is_inferred else "", evidence, found.fix)
    parts: list[TextTable | View] = [_figures(failure)]
    if failure.layout and len(failure.layout.segments):
        late = tr("They were read after the error, when {size} had been freed again.")
        since = failure.freed_since_bytes
        remark = late.format(size=format_bytes(since)) if since else ""
        sizes = failure.requested_bytes, failure.free_bytes
        parts.append(segments_view(failure.layout, tr("Segments and holes"), remark, *sizes))
    return PostMortem(found.verdict, [finding], parts)


def request_sentence(failure: Failure) -> str:
    """Say where memory ran out, and how much was asked for."""
    message = tr("Out of memory, asking for {size}.")
    if failure.order is not None:
        message = tr("Out of memory at event {order:,}, asking for {size}.")
    place = short_place(place_text(failure.file, failure.line))
    if place:
        message = tr("Out of memory at {place}, asking for {size}.")
    size = format_bytes(
        float("nan") if failure.requested_bytes is None else failure.requested_bytes
    )
    return message.format(place=place, order=failure.order, size=size)


def failure_bundle(failure: Failure) -> dict[str, Any]:
    """The report on a failure alone."""
    cause, findings, parts = post_mortem(failure)
    heading = device_label({"backend": failure.backend, "device": failure.device, "chip": None})
    return report_bundle(heading, prose(request_sentence(failure), cause), (), parts, findings)


def _figures(failure: Failure) -> TextTable:
    sizes: Mapping[str, int | None] = {
        tr("Asked for"): failure.requested_bytes,
        tr("Free on the device"): failure.free_bytes,
        tr("Cached"): failure.cached_bytes,
        tr("Largest free block"): failure.largest_free_bytes,
        tr("In use"): failure.allocated_bytes,
        tr("Allowed"): failure.allowed_bytes,
        tr_in("memory", "Total"): failure.total_bytes,
    }
    cells = {name: "" if size is None else format_bytes(size) for name, size in sizes.items()}
    if failure.layout and failure.freed_since_bytes:
        # Freeing only widens the holes.
        bound = min(failure.layout.largest_free_bytes, failure.cached_bytes or 0)
        cells[tr("Largest free block")] = tr("at most {size}").format(size=format_bytes(bound))
    columns = {name: [cell] for name, cell in cells.items() if cell}
    return TextTable.of({"": [tr("At the failure")], **columns})
