"""Finds steps in the calls of outermost modules: one for each call of the main model."""

import weakref
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any, NamedTuple

from asc_notebook.record.lines.module_names import plain_model
from asc_notebook.record.torch_import import import_torch


@dataclass(eq=False)
class CalledModel:
    reference: weakref.ref[Any]
    name: str
    # How many other modules were called before this one first was.
    order: int
    first_call_ns: int
    calls: int = 0
    # Counted only once some module is called again, so that a single pass pays nothing.
    parameters: int = 0

    @property
    def work(self) -> int:
        return self.calls * self.parameters


class ModelSteps(NamedTuple):
    model: str
    # The mark at which each step but the first begins, or None if no profiler ran.
    starts: list[str | None]
    # When any model was first called, on the clock of the marks.
    first_call_ns: int


class ModelCalls:
    """The calls so far. It keeps no module alive.

    A module without parameters, such as a loss or a transform, is no model. The main model is the
    one with the most work, taken as parameters times calls. So a small module that every layer
    shares makes no steps, and nor does an encoder that runs once.
    """

    def __init__(self) -> None:
        self._by_id: dict[int, CalledModel] = {}
        self._models: list[CalledModel] = []
        self._uncounted: list[CalledModel] = []
        self._calls: list[CalledModel] = []
        self._marks: dict[int, str | None] = {}

    def add(self, module: Any) -> CalledModel | None:
        """Note a call. Return its model if the call may begin a step, as no first call does."""
        module = plain_model(module)
        model = self._by_id.get(id(module))
        if model is None or model.reference() is not module:
            name, order = type(module).__name__, len(self._models)
            model = CalledModel(weakref.ref(module), name, order, perf_counter_ns())
            self._by_id[id(module)] = model
            self._models.append(model)
            self._uncounted.append(model)
        model.calls += 1
        if model.calls > 1:
            self._count_parameters()
            if not model.parameters:
                return None
        self._calls.append(model)
        return model if model.calls > 1 else None

    def has_model(self) -> bool:
        """Any thread may ask."""
        return any(m.parameters or parameter_count(m.reference()) for m in list(self._models))

    def mark_latest(self, mark: str | None) -> None:
        self._marks[len(self._calls) - 1] = mark

    def most_steps_before(self, latest: CalledModel) -> int:
        """How many steps may have ended if the latest call, which is this model's, begins one."""
        later = self._models[latest.order + 1 :]
        return max([latest.calls - 1, *(model.calls for model in later if model.parameters)])

    def steps(self) -> ModelSteps | None:
        """Return None where the calls make a single step, or where there is doubt."""
        if not self._marks:
            return None
        self._count_parameters()
        main = max(self._models, key=lambda model: model.work)
        starts: list[str | None] = []
        steps_of: dict[CalledModel, set[int]] = {}
        # What ran before the main model, as an encoder or a teacher does, opens later steps too.
        opening, calls = None, 0
        for index, model in enumerate(self._calls):
            if not model.parameters:
                continue
            steps_of.setdefault(model, set()).add(calls)
            if model.order > main.order:
                opening = None
            elif opening is None:
                opening = index
            if model is main:
                if calls and opening is not None:
                    starts.append(self._marks.get(opening))
                opening, calls = None, calls + 1
        # Another model's own loop, before or after, would pass for one very slow step.
        has_rival = any(
            model.calls > 1 and len(steps) == 1 and model.work > main.parameters
            for model, steps in steps_of.items()
        )
        if has_rival or not starts:
            return None
        return ModelSteps(main.name, starts, min(model.first_call_ns for model in steps_of))

    def _count_parameters(self) -> None:
        while self._uncounted:
            model = self._uncounted.pop()
            model.parameters = parameter_count(model.reference())


def parameter_count(module: Any) -> int:
    try:
        with import_torch()._C.DisableTorchFunction():
            # A parameter that is sharded or offloaded may be empty between calls.
            return sum(parameter.numel() or 1 for parameter in module.parameters())
    except Exception:
        # The module is gone, or overrides `parameters`. The user's code must not fail.
        return 0
