"""Prints the oldest release that pyproject.toml admits of each dependency, as pins for pip."""

import sys
from pathlib import Path

from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Not `torch` and `npu`: the Makefile chooses those, and `make test-npu` covers older torch-npu.
EXTRAS = ("lab", "models", "dask")


def oldest_pins():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    optional = [text for extra in EXTRAS for text in project["optional-dependencies"][extra]]
    # An extra comes later, so its bound replaces a lower one.
    pins = {}
    for requirement in map(Requirement, [*project["dependencies"], *optional]):
        bounds = [clause.version for clause in requirement.specifier if clause.operator == ">="]
        for bound in bounds:
            pins[requirement.name] = f"{requirement.name}=={bound}"
    return list(pins.values())


if __name__ == "__main__":
    print(*oldest_pins(), sep="\n")
