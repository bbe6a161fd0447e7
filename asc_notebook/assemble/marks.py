"""Takes a live recording's marks out of its spans, and puts the user's range names back."""

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.assemble.attribution.threads import without_idle_ends
from asc_notebook.tables.capture import STEP_RANGES, Capture
from asc_notebook.tables.recording_notes import MARK, RecordingNotes


def apply_notes(capture: Capture, notes: RecordingNotes) -> pd.DataFrame:
    """Merge the notes into the capture. Return the marks' spans, named by their numbers."""
    for key, value in notes.info.items():
        known = capture.info.get(key)
        if isinstance(value, dict) and isinstance(known, dict):
            capture.info[key] = known | value
        # The runtime names the chip's model, where the profiler's files name only its family.
        elif key in ("backend", "live") or known is None or (key == "chip" and value):
            capture.info[key] = value
    capture.problems.extend(notes.problems)
    is_mark = categoricals.where(capture.spans.name, lambda name: name.startswith(MARK))
    marks = capture.spans[is_mark].copy()
    marks["name"] = categoricals.rewrite(marks.name, lambda name: name.removeprefix(MARK))
    capture.keep_spans(~is_mark)
    capture.step_ranges = _step_ranges(marks, notes)
    if notes.steps_elsewhere:
        capture.step_ranges = without_idle_ends(capture.step_ranges, capture.spans)
    capture.spans["name"] = categoricals.rewrite(
        capture.spans.name, lambda name: notes.aliases.get(name, name)
    )
    if len(capture.allocations) and notes.aliases:
        capture.allocations["name"] = capture.allocations.name.replace(notes.aliases)
    return marks


def _step_ranges(marks: pd.DataFrame, notes: RecordingNotes) -> pd.DataFrame:
    wanted = {name for step in notes.steps for name in (step.start, step.end)}
    marks = marks[marks.name.isin(wanted)].drop_duplicates("name")
    time = dict(zip(marks.name, marks.start_ns, strict=True))
    rows = [
        (step.step, time[step.start], time[step.end] - time[step.start])
        for step in notes.steps
        if step.start in time and step.end in time
    ]
    return pd.DataFrame(rows, columns=STEP_RANGES.column_names, dtype="int64")
