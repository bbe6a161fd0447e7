"""The YAML file that `run` and `bench` take with `--config`. msgspec checks its keys and values."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import click
import msgspec
import yaml

from asc_notebook.api.loading import read_text
from asc_notebook.api.recording.options import CONFIG_OPTIONS, value_type
from asc_notebook.common.messages import tr

_NOT_EMPTY = msgspec.Meta(min_length=1)
_Positive = Annotated[int, msgspec.Meta(ge=1)]
_Text = Annotated[str, _NOT_EMPTY]
_Format = Literal["html", "json", "csv"]
FORMATS = get_args(_Format)


class _ConfigSection(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Workload(_ConfigSection):
    model: _Text | Annotated[list[_Text], _NOT_EMPTY] | None = None
    batch_size: _Positive | Annotated[list[_Positive], _NOT_EMPTY] | None = None


_RECORDING_KEYS: list[Any] = [
    (key, Annotated[value_type(option), msgspec.Meta(ge=option.least)] | None, None)
    for key, option in CONFIG_OPTIONS.items()
]
Profiling: Any = msgspec.defstruct("Profiling", _RECORDING_KEYS, bases=(_Workload,))


class Output(_ConfigSection):
    format: _Format | None = None
    path: _Text | None = None


class Visualization(_ConfigSection):
    plot_compute_graph: bool = True
    plot_memory: bool = True
    plot_npu_utilization: bool = True


class Config(_ConfigSection):
    profiling: Profiling = msgspec.field(default_factory=Profiling)
    output: Output = msgspec.field(default_factory=Output)
    visualization: Visualization = msgspec.field(default_factory=Visualization)

    def as_flags(self) -> dict[str, Any]:
        """Return what `profiling` and `visualization` set, by the names of the flags."""
        values = msgspec.structs.asdict(self.profiling) | msgspec.structs.asdict(self.visualization)
        renamed = {key: option.name for key, option in CONFIG_OPTIONS.items()}
        return {renamed.get(key, key): value for key, value in values.items() if value is not None}


class _Loader(yaml.SafeLoader):
    """Mends two silent misreadings of PyYAML, which happen before msgspec sees the values."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would let the last of two equal keys win."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = tr("{key} is given twice").format(key=key.value)
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: Any) -> int:
        """YAML 1.1 would read 032 as 26."""
        return int(node.value) if node.value.isdecimal() else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def read_config(file: Path) -> Config:
    try:
        document = yaml.load(read_text(file), _Loader)
    except OSError as error:
        message = tr("{file} cannot be read: {cause}.")
        raise click.UsageError(message.format(file=file, cause=error.strerror)) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = tr("{file}, line {line}").format(file=file, line=mark.line + 1) if mark else file
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        message = tr("{place} is not valid YAML: {cause}.")
        raise click.UsageError(message.format(place=place, cause=cause)) from None
    sections = {field.name: field.type for field in msgspec.structs.fields(Config)}
    if isinstance(document, dict):
        # A section whose keys are all commented out reads as None.
        document |= {name: {} for name in sections if document.get(name) is None}
    try:
        return msgspec.convert({} if document is None else document, Config)
    except msgspec.ValidationError as error:
        keys = (
            f"{name}.{key}" for name, kind in sections.items() for key in kind.__struct_fields__
        )
        message = tr("{file}: {cause}. The keys are {keys}. The formats are {formats}.").format(
            file=file, cause=error, keys=", ".join(keys), formats=", ".join(FORMATS)
        )
        raise click.UsageError(message) from None
