"""A launch's operations against its bytes and the peaks of the cores that it used."""

import math

import pandas as pd

from asc_notebook.analysis.kernel.launch import Launch
from asc_notebook.analysis.kernel.memory_limits import shared_memory
from asc_notebook.analysis.kernel.schedule import chip_cores
from asc_notebook.common.messages import prose, tr
from asc_notebook.hardware.chips import CUBE_FLOPS_PER_CYCLE, model_of
from asc_notebook.tables.kernel import ROOFS

# A vector core works on 256 bytes in a cycle. Both rates are those of 16-bit numbers.
_FLOPS_PER_CYCLE = {"cube": CUBE_FLOPS_PER_CYCLE, "vector": 128}
_PATHS = {
    "cube": {"read": "gm_to_l1", "write": "l0c_to_gm"},
    "vector": {"read": "gm_to_ub", "write": "ub_to_gm"},
}
_WITH_HITS, _MISSES = "GM with L2 hits", "GM, L2 misses only"
# What a reader sees for those values of the `memory` column.
MEMORY_NAMES = {_WITH_HITS: tr("GM with L2 hits"), _MISSES: tr("GM, L2 misses only")}
# A cube that does this many times its 16-bit rate works on 8-bit numbers.
_EIGHT_BIT = 1.1
# Peaks are measured and rounded, so a point may lie this far above its roof.
_TOLERANCE = 1.02


def roofline(launch: Launch) -> pd.DataFrame:
    """A ROOFS table. `attrs["note"]` says where its figures came from, or why it is empty."""
    recorded = launch.data.roofs
    roofs = recorded[(recorded.launch == launch.number) & (recorded.tflop_per_s > 0)]
    if len(roofs):
        roofs = roofs.reset_index(drop=True)
        note = tr(
            "The points and peaks are those that msprof op recorded. Its peaks are the whole "
            "chip's, however few cores the kernel used."
        )
    else:
        points = [point for unit in _PATHS for point in _points(launch, unit)]
        roofs = ROOFS.conform(pd.DataFrame(points)) if points else ROOFS.empty()
        note = _sources(launch, roofs) if points else _why_empty(launch)
    roofs.attrs["note"] = prose(note, _doubt(roofs))
    return roofs


def _points(launch: Launch, unit: str) -> list[dict[str, object]]:
    flops = launch.column(f"{unit}_flops")
    moved = _moved(launch, unit)[flops.notna()].dropna()
    if not (flops[moved.index].sum() > 0 and launch.duration_ns > 0):
        return []
    cores = _cores_used(launch, unit)
    through_paths = cores * _core_gb_per_s(launch, unit, moved.sum())
    model = model_of(launch.data.info["chip"])
    through_l2 = (model and model.l2_gb_per_s) or math.inf
    # Each peak is unknown if the first of its two limits is, since `min` then keeps the NaN.
    memories = {_WITH_HITS: (moved, min(through_paths, through_l2))}
    missed = moved * _miss_rates(launch).loc[moved.index]
    if missed.notna().all(axis=None):
        memories[_MISSES] = missed, min(shared_memory(launch).gb_per_s, through_paths)
    return [
        {
            "unit": unit,
            "memory": memory,
            "flops_per_byte": flops[moved.index].sum() / size,
            "tflop_per_s": flops.sum() / launch.duration_ns / 1000,
            "peak_tflop_per_s": cores * launch.clock_mhz * _flops_per_cycle(launch, unit) / 1e6,
            "peak_gb_per_s": peak,
            "launch": launch.number,
        }
        for memory, (sizes, peak) in memories.items()
        if (size := sizes.to_numpy().sum()) > 0
    ]


def _moved(launch: Launch, unit: str) -> pd.DataFrame:
    """Each core's bytes from and to global memory, L2 hits included."""
    return pd.DataFrame(
        {
            way: launch.column(f"{way}_bytes").fillna(launch.column(f"{path}_bytes"))
            for way, path in _PATHS[unit].items()
        }
    )


def _miss_rates(launch: Launch) -> pd.DataFrame:
    overall = launch.column("l2_hit_rate")
    rates = {way: launch.column(f"l2_{way}_hit_rate").fillna(overall) for way in ("read", "write")}
    # A core without requests has no rate, and missed nothing.
    asked = launch.column("l2_reads") + launch.column("l2_writes")
    return (1 - pd.DataFrame(rates)).mask(asked == 0, 0, axis=0)


def _cores_used(launch: Launch, unit: str) -> float:
    cores = launch.cores[launch.column(f"{unit}_flops").notna()]
    # A 310P has one row for all its cores, each of which holds both units.
    if cores[["cube_flops", "vector_flops"]].notna().all(axis=None) and len(launch.cores) == 1:
        rated = chip_cores(launch.data.info["chip"], "cube") or math.nan
        blocks = launch.figure("blocks")
        return 1 if blocks == 1 else math.nan if math.isnan(blocks) else min(rated, blocks)
    return launch.schedule.slots.get(unit, math.nan)


def _core_gb_per_s(launch: Launch, unit: str, moved: pd.Series) -> float:
    """One core's peak for this mixture of reads and writes, which run side by side."""
    times = pd.Series(
        [
            moved[way] / launch.peak_gb_per_s(path)
            for way, path in _PATHS[unit].items()
            if moved[way]
        ]
    )
    return moved.sum() / times.max(skipna=False) if len(times) else math.nan


def _flops_per_cycle(launch: Launch, unit: str) -> int:
    busy_cycles = launch.column("cube_ns").sum() * launch.clock_mhz / 1000
    # Where one row stands for all cores, its time is one core's but its operations are all.
    busy_cycles *= max(_cores_used(launch, unit) / len(launch.cores), 1)
    sixteen_bit = _EIGHT_BIT * busy_cycles * CUBE_FLOPS_PER_CYCLE
    is_doubled = unit == "cube" and 0 < sixteen_bit < launch.column("cube_flops").sum()
    return _FLOPS_PER_CYCLE[unit] * (2 if is_doubled else 1)


def _sources(launch: Launch, roofs: pd.DataFrame) -> str:
    sentences = [tr("Operations and bytes are worked out from the cores' counters.")]
    messages = {
        "cube": tr("The cube's peak is that of the cores in use: {cores:.0f} at {mhz:,.0f} MHz."),
        "vector": tr(
            "The vector peak is that of the cores in use: {cores:.0f} at {mhz:,.0f} MHz, on 16-bit "
            "numbers. With 32-bit ones it is half as much."
        ),
    }
    for unit in roofs.dropna(subset="peak_tflop_per_s").unit.unique():
        sentences += [messages[unit].format(cores=_cores_used(launch, unit), mhz=launch.clock_mhz)]
    known = set(roofs.dropna(subset="peak_gb_per_s").memory)
    if _WITH_HITS in known:
        sentences += [tr("With L2 hits, the bandwidth is what those cores' paths and L2 allow.")]
    if _MISSES in known:
        model, rated = model_of(launch.data.info["chip"]), shared_memory(launch).gb_per_s
        message = tr(
            "The bytes of misses are estimated from the hit rates, and move at most at the "
            "{peak:,.0f} GB/s that the vendor lists for global memory."
        )
        inferred = tr("The chip is inferred from the peaks of its paths.")
        sentences += [message.format(peak=rated), model.bandwidth_doubt if model else inferred]
    if roofs[["peak_tflop_per_s", "peak_gb_per_s"]].isna().any(axis=None):
        sentences += [tr("A peak that neither the capture nor its chip gives is left out.")]
    return prose(*sentences)


def _doubt(roofs: pd.DataFrame) -> str:
    by_memory = roofs.flops_per_byte * roofs.peak_gb_per_s / 1000
    reached = roofs.tflop_per_s / _TOLERANCE
    if not ((reached > by_memory) | (reached > roofs.peak_tflop_per_s)).any():
        return ""
    return tr("A point lies above its roof, so its operations, its bytes or that peak is wrong.")


def _why_empty(launch: Launch) -> str:
    if launch.data.info["simulated"]:
        return tr("The simulator counts neither operations nor bytes, so there is no roofline.")
    flops = launch.cores[["cube_flops", "vector_flops"]]
    known = flops.notna().any(axis=1)
    if len(flops) and known.all() and not flops.sum().sum():
        return tr("The kernel did no arithmetic that was counted, so there is no roofline.")
    return tr(
        "A roofline needs the kernel's time, operations and bytes, and this capture lacks some. "
        "Record with --aic-metrics=Roofline."
    )
