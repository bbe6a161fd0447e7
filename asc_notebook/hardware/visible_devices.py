"""ASCEND_RT_VISIBLE_DEVICES, read as CANN's runtime reads it.

A process numbers its visible devices from 0, as in `npu:0`. The variable and CANN's captures use
the host's numbers.
"""

import ctypes
import os
import sys
from itertools import takewhile

from asc_notebook.common.messages import tr

VARIABLE = "ASCEND_RT_VISIBLE_DEVICES"


def listed_devices() -> list[int] | None:
    """The variable's numbers up to its first entry that is not one, or None if it is not set."""
    listing = os.environ.get(VARIABLE)
    if listing is None:
        return None
    return [int(word) for word in takewhile(str.isdecimal, listing.split(","))]


def visible_devices(chip_count: int | None = None) -> list[int] | None:
    """The host's numbers of the devices that the variable leaves visible, or None if it is not set.

    CANN ends the list at a number past the last chip, and hides all unless the numbers ascend.
    """
    numbers = listed_devices()
    if numbers is None:
        return None
    if chip_count:
        numbers = list(takewhile(lambda number: number < chip_count, numbers))
    return numbers if numbers == sorted(set(numbers)) else []


def devices_in_use() -> list[int] | None:
    """The host's numbers of the devices that CANN took when it started, or None if unknown.

    Asking would start CANN, after which the variable has no effect. So only a running one is asked.
    """
    npu = sys.modules.get("torch_npu.npu")
    if npu is None or not npu.is_initialized():
        return None
    try:
        translate = ctypes.CDLL("libruntime.so").rtGetVisibleDeviceIdByLogicDeviceId
    except (OSError, AttributeError):
        return None
    numbers = [ctypes.c_int32() for _ in range(npu.device_count())]
    if any(translate(index, ctypes.byref(number)) for index, number in enumerate(numbers)):
        return None
    return [number.value for number in numbers]


def host_number(index: int) -> int:
    """The host's number for `npu:index`. An index past the visible devices stays as it is."""
    numbers = devices_in_use() or listed_devices() or []
    return numbers[index] if index < len(numbers) else index


def both_names(index: int) -> str | None:
    """A sentence that gives the host's number for `npu:index`, or None if the two are the same."""
    number = host_number(index)
    sentence = tr("npu:{index} is NPU {number} of this host, through ASCEND_RT_VISIBLE_DEVICES.")
    return None if number == index else sentence.format(index=index, number=number)
