"""What a device's caching allocator says about itself. The CPU's says nothing."""

from asc_notebook.record.target import Target
from asc_notebook.tables.memory.use import AllocatorState

# The keys of the allocator's statistics, in the order of the fields of AllocatorState.
_FIGURES = (
    ("allocated_bytes", "current"),
    ("reserved_bytes", "current"),
    ("allocated_bytes", "peak"),
    ("inactive_split_bytes", "current"),
)


def allocator_state(target: Target) -> AllocatorState:
    if target.index is None:
        return AllocatorState()
    # `memory_stats` would sort a hundred keys, and this function runs after every operator.
    stats = target.runtime.memory_stats_as_nested_dict(target.index)
    return AllocatorState(*(stats.get(name, {}).get("all", {}).get(at) for name, at in _FIGURES))


def reset_peak(target: Target) -> None:
    if allocator_state(target).peak:
        target.runtime.reset_peak_memory_stats(target.index)
