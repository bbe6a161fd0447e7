"""Names each module by its attribute path in the largest model that holds it."""

import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class ModuleName(NamedTuple):
    # Which model, its variable or else its class, its class, and the path inside it.
    root: int
    variable: str
    root_class: str
    path: str


# The name of a module whose work counts as that of its caller.
HELPER = ModuleName(0, "", "", "")


class ModuleNames:
    """Holds no module alive."""

    def __init__(self, module_class: type) -> None:
        self._module_class = module_class
        self._known: dict[int, tuple[weakref.ref[Any], ModuleName]] = {}
        self._root_count = 0

    def learn(self, namespaces: Iterable[Mapping[str, Any]]) -> None:
        # type() and not isinstance(), which would wake lazy objects.
        models = [
            (variable, value)
            for namespace in namespaces
            for variable, value in list(namespace.items())
            if issubclass(type(value), self._module_class) and not self.known(value)
        ]
        models.sort(
            key=lambda named: (-len(_members(named[1])), named[0].startswith(("_", "self")))
        )
        for variable, model in models:
            self.add(model, None if variable == "self" else variable)

    def known(self, module: Any) -> ModuleName | None:
        reference, name = self._known.get(id(module), (None, None))
        return name if reference and reference() is module else None

    def add(self, model: Any, variable: str | None = None) -> ModuleName:
        name = self.known(model)
        if name is None and (plain := _plain(model)) is not model:
            name = self.add(plain, variable)
        elif name is None:
            self._root_count += 1
            root_class = type(model).__name__
            name = ModuleName(self._root_count, variable or root_class, root_class, "")
            for path, module in _members(model):
                if not self.known(module):
                    self._known[id(module)] = weakref.ref(module), name._replace(path=path)
        self._known[id(model)] = weakref.ref(model), name
        return name

    def add_inner(self, module: Any) -> ModuleName:
        """For one that another module calls. If no model holds it, it may be a mere function."""
        if self.known(module) or vars(module).get("_parameters") or vars(module).get("_modules"):
            return self.add(module)
        self._known[id(module)] = weakref.ref(module), HELPER
        return HELPER


def _members(model: Any) -> list[tuple[str, Any]]:
    try:
        return list(_plain(model).named_modules())
    except Exception:
        # A module that is half built, or overrides this. Naming it must not fail the user's code.
        return []


def _plain(model: Any) -> Any:
    """The model inside what `torch.compile` returns."""
    return model._orig_mod if type(model).__name__ == "OptimizedModule" else model


def labels(names: set[ModuleName]) -> dict[ModuleName, str]:
    """A model itself goes by its class. Where two models share a label, theirs get a prefix."""
    plain = {name: name.path or name.root_class for name in names}
    models = {(label, name.variable) for name, label in plain.items()}
    uses = Counter(label for label, _ in models)
    ambiguous = {variable for label, variable in models if uses[label] > 1}
    return {
        name: f"{name.variable}.{name.path}".rstrip(".") if name.variable in ambiguous else label
        for name, label in plain.items()
    }
