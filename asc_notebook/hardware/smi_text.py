"""Reads the tables that `npu-smi` prints. Columns are found by their headings."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_MIB = 2**20
_MATRIX_LABEL = re.compile(r"(NPU|Phy-ID)\d+")


class UnknownLayoutError(ValueError):
    """npu-smi's table is not laid out as expected. Guessing could give wrong figures."""


class Process(NamedTuple):
    pid: int
    name: str
    memory_bytes: int | None


@dataclass
class Chip:
    npu: int
    chip: int
    name: str
    health: str
    power_w: float | None
    temperature_c: float | None
    utilization: float | None
    memory_used_bytes: int | None
    memory_total_bytes: int | None
    bus_id: str | None
    # None where this npu-smi lists no processes at all.
    processes: list[Process] | None = None


@dataclass
class Topology:
    """A row for each chip: how it reaches each other one, and which CPU cores are near it."""

    columns: list[str]
    rows: dict[str, list[str]] = field(default_factory=dict)


def read_version(text: str) -> str | None:
    found = re.search(r"Version:\s*([^\s|]+)", text)
    return found[1] if found else None


def read_chips(text: str) -> list[Chip]:
    """Read `npu-smi info`: two rows of headings, two rows for each chip, and any processes."""
    rows = [
        [cell.strip() for cell in line.strip().strip("|").split("|")]
        for line in text.splitlines()
        if line.lstrip().startswith("|")
    ]
    rows = [row for row in rows if len(row) > 1]
    end = next((i for i, row in enumerate(rows) if "Process id" in row), len(rows))
    if end < 2 or end % 2 or "Health" not in rows[0]:
        raise UnknownLayoutError
    try:
        chips = [
            _chip(_by_heading(rows[0], rows[i]) | _by_heading(rows[1], rows[i + 1]))
            for i in range(2, end, 2)
        ]
        if end < len(rows):
            _add_processes(chips, rows[end], rows[end + 1 :])
    except (KeyError, ValueError):
        raise UnknownLayoutError from None
    return chips


def read_logical_ids(text: str) -> dict[tuple[int, int], int]:
    """Read `npu-smi info -m`: CANN's number for each (npu, chip). Controller chips have none."""
    if re.search(r"NPU ID\s+Slot ID\s+Chip ID\s+Chip Phy-ID", text):
        # The 950 lists physical ids only, and CANN counts the chips that it sees in that order.
        rows = re.findall(r"(?m)^\s*(\d{1,9})[ \t]+\S+[ \t]+(\d{1,9})[ \t]+(\d{1,9})\s", text)
        rows.sort(key=lambda row: int(row[2]))
        return {(int(npu), int(chip)): at for at, (npu, chip, _) in enumerate(rows)}
    if not re.search(r"NPU ID\s+Chip ID\s+Chip Logic ID", text):
        return {}
    rows = re.findall(r"(?m)^\s*(\d{1,9})[ \t]+(\d{1,9})[ \t]+(\d{1,9})\s", text)
    return {(int(npu), int(chip)): int(logical) for npu, chip, logical in rows}


def read_topology(text: str) -> Topology | None:
    """Read `npu-smi info -t topo`. Many products do not support it, and then this gives None."""
    lines = [line.replace("CPU Affinity", "CPUs").replace(", ", ",") for line in text.splitlines()]
    rows = [row for row in map(str.split, lines) if row and _MATRIX_LABEL.fullmatch(row[0])]
    if len(rows) < 2 or any(len(row) != len(rows[0]) + 1 for row in rows[1:]):
        return None
    return Topology(rows[0], {row[0]: row[1:] for row in rows[1:]})


def _by_heading(headings: list[str], cells: list[str]) -> dict[str, str]:
    """Each value of a row under its heading. One cell holds several, with spaces between."""
    values: dict[str, str] = {}
    for heading, cell in zip(headings, cells, strict=True):
        keys = heading.replace("NPU ID", "NPU").replace("NPU Util(%)", "AICore(%)").split()
        # Only a name, which ends its cell, can hold spaces.
        most_splits = len(keys) - 1 if keys[-1:] == ["Name"] else -1
        words = re.sub(r"\s*/\s*", "/", cell).split(maxsplit=most_splits)
        values.update(zip(keys, words, strict=True))
    return values


def _chip(values: dict[str, str]) -> Chip:
    # Chips with HBM keep tensors there, and some also list the memory of their control CPU.
    used, total = _usage(values.get("HBM-Usage(MB)", "0/0"))
    if total == 0:
        used, total = _usage(values["Memory-Usage(MB)"])
    percent = _number(values["AICore(%)"])
    return Chip(
        npu=int(values["NPU"]),
        # The 950 has one chip to an NPU, and no column for it.
        chip=int(values.get("Chip", 0)),
        name=values["Name"],
        health=values["Health"],
        power_w=_number(values["Power(W)"]),
        temperature_c=_number(values["Temp(C)"]),
        utilization=None if percent is None else percent / 100,
        memory_used_bytes=used if total else None,
        memory_total_bytes=total or None,
        bus_id=values["Bus-Id"] if ":" in values.get("Bus-Id", "") else None,
    )


def _add_processes(chips: list[Chip], headings: list[str], rows: list[list[str]]) -> None:
    by_place: dict[tuple[int, int], list[Process]] = {}
    for chip in chips:
        chip.processes = by_place[chip.npu, chip.chip] = []
    for row in rows:
        # A process's name may contain bars, which split it over several cells.
        name = slice(at := headings.index("Process name"), at + 1 + len(row) - len(headings))
        cells = [*row[: name.start], "|".join(row[name]), *row[name.stop :]]
        values = dict(zip(headings, cells, strict=True))
        # Inside a container, `ps` and `kill` know only the container's id for the process.
        pid = values.get("Process id in container", "")
        place = _by_heading(headings[:1], row[:1])
        by_place[int(place["NPU"]), int(place.get("Chip", 0))].append(
            Process(
                int(pid if pid.isdecimal() else values["Process id"]),
                values["Process name"],
                _bytes(values["Process memory(MB)"]),
            )
        )


def _usage(text: str) -> tuple[int | None, int | None]:
    used, _, total = text.partition("/")
    return _bytes(used), _bytes(total)


def _bytes(megabytes: str) -> int | None:
    return int(megabytes) * _MIB if re.fullmatch(r"\d{1,9}", megabytes) else None


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else None
