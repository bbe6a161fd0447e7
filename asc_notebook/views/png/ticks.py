"""Round values along an axis of a picture, written as the interactive plots write them."""

import numpy as np

# The sizes and names of each quantity's units, from the largest down.
_UNITS = {
    "ns": ((1e9, " s"), (1e6, " ms"), (1e3, " µs"), (1, " ns")),
    "bytes": ((2**40, " TiB"), (2**30, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B")),
    "share": ((0.01, "%"),),
    "count": ((1, ""),),
}

Ticks = list[tuple[float, str]]


def linear_ticks(low: float, high: float, most: float, unit: str) -> Ticks:
    rough = (high - low) / max(most, 2) or 1
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = 2 ** np.ceil(np.log2(rough)) if unit == "bytes" else steps[steps >= rough][0]
    values = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
    reach = np.abs(values).max(initial=0)
    size, name = next((found for found in _UNITS[unit] if reach >= found[0]), _UNITS[unit][-1])
    return [(value, f"{value / size:,.10g}{name}") for value in values.tolist()]


def log_ticks(low_power: float, high_power: float, most: float) -> Ticks:
    step = max(1, np.ceil((high_power - low_power) / max(most, 2)))
    powers = np.arange(np.ceil(low_power / step), np.floor(high_power / step) + 1) * step
    return [(value, f"{value:,g}") for value in (10**powers).tolist()]
