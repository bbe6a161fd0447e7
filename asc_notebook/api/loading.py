"""Opens captures and saved profiles. A capture of raw data is parsed first."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from asc_notebook.analysis.profile.call_tree_checks import (
    check_links,
    check_spans,
    with_lost_links_reported,
)
from asc_notebook.analysis.profile.selection import select
from asc_notebook.api.arguments import checked
from asc_notebook.api.profile import Profile
from asc_notebook.assemble import assemble
from asc_notebook.assemble.attribution import with_lines
from asc_notebook.common.errors import CaptureError, RawCaptureError, RecordingError, RefusalError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import printable, tr
from asc_notebook.read import read_capture
from asc_notebook.read.archives import unpacked
from asc_notebook.record.ascend.raw_capture import can_parse, parsed_copy
from asc_notebook.record.ascend.vendor_errors import sentences
from asc_notebook.record.options import check_count, package_names
from asc_notebook.store.npuprof import is_saved_profile, open_saved
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import ProfileData


@checked
def load(
    path: str | os.PathLike[str],
    *,
    rank: int | None = None,
    device: int | None = None,
    include: str | Iterable[str] = (),
    limits: Limits | None = None,
) -> Profile:
    """Open a capture of torch_npu, msprof or torch.profiler, or a saved `.npuprof` file.

    `path` is a folder, a single file or an archive. `rank` and `device` pick one where there are
    several; of several runs the newest is opened. `include` names installed packages whose lines
    count as your own. Raw data is parsed as a temporary copy, where torch_npu or msprof is
    installed. Nothing is written beside the source. Raises CaptureError if it is unusable.
    """
    check_count("rank", rank, 0)
    check_count("device", device, 0)
    rank, device = (None if number is None else int(number) for number in (rank, device))
    packages, limits = package_names(include), limits or Limits()
    with unpacked(Path(path).expanduser(), limits, keep_packed=is_saved_profile) as source:
        if is_saved_profile(source.path):
            data = _reopened(source.path, rank, device, packages, limits)
        else:
            data = _read(source.path, rank, device, packages, limits)
        opened_from = (source.archive or source.path).resolve()
        return Profile(replace(source.credited(data), opened_from=opened_from))


def _read(
    path: Path, rank: int | None, device: int | None, include: tuple[str, ...], limits: Limits
) -> ProfileData:
    capture = read_any_capture(path, rank=rank, device=device, limits=limits)
    # Refusing our own recording would lose the user's work.
    if capture.notes is None:
        check_spans(capture.spans, limits, path)
    data = assemble(capture, include)
    if capture.notes and capture.notes.trim_to_steps:
        asked = {marks.step for marks in capture.notes.steps}
        data = select(data, step=asked.intersection(data.steps.step))
    return data


def _reopened(
    path: Path, rank: int | None, device: int | None, include: tuple[str, ...], limits: Limits
) -> ProfileData:
    data = open_saved(path, limits)
    check_links(data, limits, path)
    data = with_lost_links_reported(data, path)
    for key, asked in (("rank", rank), ("device", device)):
        if asked is not None and asked != (data.info[key] or 0):
            raise CaptureError(
                tr("{path} has no {key} {asked}; its {key} is {info}.").format(
                    path=path, key=key, asked=asked, info=data.info[key]
                )
            )
    if include and not data.info["live"]:
        data = replace(data, ops=with_lines(data.ops, include))
    return data


def read_any_capture(
    path: Path, *, rank: int | None, device: int | None, limits: Limits
) -> Capture:
    try:
        return read_capture(path, rank=rank, device=device, limits=limits)
    except RawCaptureError as error:
        if error.folder is None or not can_parse(error.folder):
            raise
        folder, advice = error.folder, str(error)

    def unparsed(*reasons: str) -> CaptureError:
        return RawCaptureError(sentences(advice, tr("\nParsing it here failed."), *reasons), folder)

    try:
        with parsed_copy(folder) as (copy, said):
            try:
                capture = read_capture(copy, rank=None, device=device, limits=limits)
            except RefusalError as error:
                raise RefusalError(str(error).replace(printable(copy), str(folder))) from None
            except CaptureError:
                raise unparsed(said) from None
    except (RecordingError, OSError) as error:
        raise unparsed(str(error)) from None
    capture.info["source"] = printable(folder)
    capture.problems = Problems(
        row._replace(message=row.message.replace(printable(copy), str(folder)))
        for row in capture.problems
    )
    if said:
        capture.problems.warning(
            tr("Part of the raw data may not have been parsed. {said}").format(said=said)
        )
    capture.problems.info(
        tr(
            "{name} holds raw data only, so a temporary copy was parsed. Save this profile to open "
            "it faster."
        ).format(name=folder.name)
    )
    return capture
