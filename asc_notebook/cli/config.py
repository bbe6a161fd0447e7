"""The YAML file that `run` and `bench` take with `--config`."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal

import click
import msgspec
import yaml

from asc_notebook.common.messages import tr
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.reading import Reading

_Positive = Annotated[int, msgspec.Meta(ge=1)]
_Text = Annotated[str, msgspec.Meta(min_length=1)]
_SOME = msgspec.Meta(min_length=1)


class Profiling(msgspec.Struct):
    model: _Text | Annotated[list[_Text], _SOME] | None = None
    batch_size: _Positive | Annotated[list[_Positive], _SOME] | None = None
    num_iterations: _Positive | None = None
    warmup_iterations: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Output(msgspec.Struct):
    format: Literal["html", "json", "csv"] | None = None
    path: _Text | None = None


class Visualization(msgspec.Struct):
    plot_compute_graph: bool = True
    plot_memory: bool = True
    plot_npu_utilization: bool = True


class Config(msgspec.Struct):
    profiling: Profiling = msgspec.field(default_factory=Profiling)
    output: Output = msgspec.field(default_factory=Output)
    visualization: Visualization = msgspec.field(default_factory=Visualization)


_KEYS = {field.name: field.type.__struct_fields__ for field in msgspec.structs.fields(Config)}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would let the last of two equal keys win."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = tr("{value} is given twice").format(value=key.value)
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: Any) -> int:
        """YAML 1.1 would read 032 as 26."""
        return int(node.value) if node.value.isdecimal() else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def read_config(file: Path) -> Config:
    try:
        is_empty = file.is_file() and not file.read_bytes().strip()
        text = "" if is_empty else b"".join(text_blocks(file, Reading())).decode()
        document = yaml.load(text, _Loader)
    except OSError as error:
        raise click.UsageError(
            tr("{file} cannot be read: {strerror}.").format(file=file, strerror=error.strerror)
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise click.UsageError(
            tr("{file}{where} is not valid YAML: {cause}.").format(
                file=file, where=where, cause=cause
            )
        ) from None
    if isinstance(document, dict):
        _check_keys(file, document)
        document = {name: section for name, section in document.items() if section is not None}
    try:
        return msgspec.convert({} if document is None else document, Config)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).replace("`", "").partition(" - at $.")
        cause = cause.replace(" | null", "").replace("object", "keys with values")
        choices = tr(" Choose html, json or csv.") if key == "output.format" else ""
        raise click.UsageError(
            tr("{file}: {key} is wrong. {cause}.{choices}").format(
                file=file, key=key or "its content", cause=cause, choices=choices
            )
        ) from None


def _check_keys(file: Path, document: dict[Any, Any]) -> None:
    known = [f"{name}.{key}" for name, keys in _KEYS.items() for key in keys]
    for name, section in document.items():
        keys = section if isinstance(section, dict) else ()
        unknown = [f"{name}.{key}" for key in keys if f"{name}.{key}" not in known]
        if name not in _KEYS or unknown:
            key = unknown[0] if name in _KEYS else str(name)
            close = difflib.get_close_matches(key.lower(), [*_KEYS, *known], 1, 0.8)
            close += [other for other in known if other.endswith(f".{key.rpartition('.')[2]}")]
            choices = ", ".join(_KEYS.get(name, _KEYS))
            advice = (
                tr("Did you mean {close}?").format(close=close[-1])
                if close
                else tr("The keys there are {choices}.").format(choices=choices)
            )
            raise click.UsageError(
                tr("{file} has the unknown key {key}. {advice}").format(
                    file=file, key=key, advice=advice
                )
            )
