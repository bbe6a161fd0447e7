"""A fix, and the platforms that it can be for."""

from asc_notebook.analysis.rules.fixes.conditions import Condition, Proviso, chip
from asc_notebook.analysis.rules.fixes.setup import Setup

NPU, CUDA, CPU = ("npu",), ("cuda",), ("cpu",)
TORCH = NPU + CUDA + CPU
A2_OR_LATER = chip("A2", "A3", "950")


class Fix:
    """Whole sentences on what to change, for these platforms and where all conditions may hold."""

    def __init__(self, platforms: tuple[str, ...], text: str, *conditions: Condition) -> None:
        self.platforms, self.text, self.conditions = platforms, text, conditions

    def provisos(self, setup: Setup) -> list[Proviso] | None:
        """What the user has to check, or None if the fix does not apply."""
        if setup.platform not in self.platforms:
            return None
        outcomes = [condition(setup) for condition in self.conditions]
        return None if False in outcomes else [o for o in outcomes if isinstance(o, Proviso)]
