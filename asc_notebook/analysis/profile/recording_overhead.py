"""Says where recording changed what it measured, and by about how much."""

import pandas as pd

from asc_notebook.algorithms.intervals import timed
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, format_ns, format_share
from asc_notebook.tables.profile_data import DEVICE_NOUNS, ProfileData
from asc_notebook.tables.recording_notes import Tracing
from asc_notebook.tables.schema import TENSOR_COMPONENTS

# Overhead is reported from this share of the measured time, and from this duration.
_NOTABLE_SHARE, _NOTABLE_NS = 0.25, 2e6
# Beyond this share, a small error in the estimate is a large one in the factor.
_SUREST_SHARE = 0.8
# An option is worth naming if it avoids this share of the overhead.
_WORTH_AN_OPTION = 0.1
# What recording adds, in units of one tiny addition: to an operator call, for its shapes, to an
# allocation or a release, to a traced line, and to a Python call. `make bench` checks them.
_CALL, _SHAPES, _BLOCK, _LINE, _PYTHON_CALL = 0.25, 0.2, 0.05, 0.5, 0.85
# A loop over a few operators stays in the processor's caches. A model does not, and pays more.
_CACHED_OPERATORS, _MOST_UNCACHED = 5, 2.2
_NOTABLE_MEMORY_SHARE, _NOTABLE_BYTES = 0.1, 2**20
# Each pair has the message for a factor that can be estimated, and that for a larger one.
_ON_CPU = (
    tr(
        "Recording made this code about {factor:.1f} times slower: by estimate, about {share:.0%} "
        "of the {measured} measured is its own overhead."
    ),
    tr(
        "Recording made this code 5 or more times slower: by estimate, most of the {measured} "
        "measured is its own overhead."
    ),
)
_ON_DEVICE = (
    tr(
        "Recording may have made this code about {factor:.1f} times slower: by estimate, its "
        "overhead on the host is about {share:.0%} of the {measured} measured, so the {device} "
        "looks idler than it is."
    ),
    tr(
        "Recording may have made this code 5 or more times slower: by estimate, its overhead on "
        "the host is most of the {measured} measured, so the {device} looks idler than it is."
    ),
)


def slowdown(data: ProfileData, tracing: Tracing, addition_ns: float) -> str | None:
    """A warning if recording slowed the code notably.

    `addition_ns` is what a tiny addition took on the recording machine, unrecorded.
    """
    steps = timed(data.steps)
    measured_ns = float(steps.duration_ns.sum())
    # The host's delays cost nothing while the device has work queued.
    busy_ns = steps.compute_ns.sum() + steps.exposed_communication_ns.sum()
    most_ns = measured_ns - (0 if data.on_cpu else float(busy_ns))
    parts = _overhead(data, steps, tracing)
    whole = sum(parts.values())
    added_ns = min(whole * addition_ns, most_ns)
    if added_ns < max(_NOTABLE_SHARE * measured_ns, _NOTABLE_NS):
        return None
    share = added_ns / measured_ns
    estimated, large = _ON_CPU if data.on_cpu else _ON_DEVICE
    facts = {"measured": format_ns(measured_ns), "device": DEVICE_NOUNS[data.info["backend"]]}
    if share < _SUREST_SHARE:
        effect = estimated.format(factor=1 / (1 - share), share=share, **facts)
    else:
        effect = large.format(**facts)
    flags = [flag for flag, part in parts.items() if flag and part > _WORTH_AN_OPTION * whole]
    if not flags:
        return prose(effect, tr("%%npubench times code without a profiler."))
    avoided = round(sum(parts[flag] for flag in flags) / whole, 1)
    advice = tr(
        "Record with {options} to avoid about {share:.0%} of that, or time it with %%npubench."
    )
    return prose(effect, advice.format(options=" ".join(flags), share=avoided))


def _overhead(data: ProfileData, steps: pd.DataFrame, tracing: Tracing) -> dict[str, float]:
    """The overhead in tiny additions, by the option that avoids it, or by "" if none does."""
    if steps.empty:
        return {}
    start, end = steps.start_ns.min(), (steps.start_ns + steps.duration_ns).max()
    names = data.ops.name[data.ops.start_ns.between(start, end).fillna(False)]
    blocks = int(_samples(data).time_ns.between(start, end).sum())
    uncached = min(max(names.nunique() / _CACHED_OPERATORS, 1), _MOST_UNCACHED)
    traced = tracing.lines * _LINE + tracing.calls * _PYTHON_CALL * uncached
    return {
        "": len(names) * _CALL * uncached,
        "--no-lines": traced * min((end - start) / max(tracing.elapsed_ns, 1), 1),
        "--no-shapes": len(names) * _SHAPES * uncached * bool(data.info["options"].get("shapes")),
        "--no-memory": blocks * _BLOCK * uncached,
    }


def inflated_peak(data: ProfileData, held_bytes: int) -> str | None:
    """A warning if recording raised the memory peak notably.

    `held_bytes` were freed only when the profiler let go of its events.
    """
    samples = _samples(data).dropna(subset="allocated_bytes")
    if samples.empty:
        return None
    peak, blocks = samples.loc[samples.allocated_bytes.idxmax()], data.allocations
    lasting = blocks.size_bytes[blocks.end_ns.isna() & (blocks.start_ns <= peak.time_ns)]
    excess = min(held_bytes, int(lasting.sum()), peak.allocated_bytes)
    if excess < max(_NOTABLE_MEMORY_SHARE * peak.allocated_bytes, _NOTABLE_BYTES):
        return None
    return tr(
        "Recording shapes kept tensors alive that the code had dropped, as it does under "
        "torch.func: they are up to {size} ({share}) of the {peak} peak, so record with "
        "--no-shapes to measure memory."
    ).format(
        size=format_bytes(excess),
        share=format_share(excess / peak.allocated_bytes),
        peak=format_bytes(peak.allocated_bytes),
    )


def _samples(data: ProfileData) -> pd.DataFrame:
    return data.memory[data.memory.component.isin(TENSOR_COMPONENTS)]
