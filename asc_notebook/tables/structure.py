"""The words for a model's structure: categories of work, phases, and kinds of step."""

from enum import IntEnum
from typing import Any


class Code(IntEnum):
    """A category of work, as its position in CATEGORIES."""

    ATTENTION, MATMUL, CONVOLUTION, MOE, NORM, ACTIVATION, EMBEDDING = range(7)
    LOSS, SAMPLING, OPTIMIZER, LAYOUT, COMMUNICATION, OTHER = range(7, 13)


# The values of `kernels.category` and `ops.category`.
CATEGORIES = tuple(code.name.lower() for code in Code)
PHASES = ("forward", "backward", "optimizer")
# The values of `steps.kind`.
KINDS = TRAIN, PREFILL, DECODE, MIXED = "train", "prefill", "decode", "mixed"
SERVING = (PREFILL, DECODE, MIXED)
# This stands for the steps whose `kind` is NA, wherever steps are taken kind by kind.
UNKNOWN_KIND = "other"


class StepsFrom:
    """Values of `info["steps_from"]`."""

    MARKERS = "markers"
    # The whole capture, or the whole cell, is one step.
    CAPTURE, CELL = "capture", "cell"
    # A live recording's own.
    REPEAT, CALLS_OF_STEP, OPTIMIZER, MODEL_CALLS = "repeat", "step()", "optimizer", "model calls"
    FRAMEWORK, REPETITION, STEP_AT = "framework ranges", "repetition", "step_at"

    WHOLE = (CAPTURE, CELL)
    # Release 0.1.0 made one step of what these cut into several.
    INFERRED = (MODEL_CALLS, FRAMEWORK, REPETITION, STEP_AT)


def has_inferred_steps(info: dict[str, Any]) -> bool:
    return info.get("steps_from") in StepsFrom.INFERRED
