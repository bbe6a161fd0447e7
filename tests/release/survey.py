"""Finds the public interface by using the package. It yields pairs of a heading and an entry."""

import argparse
import dataclasses
import inspect
import json
import re
from unittest import mock

import click
import msgspec
import networkx as nx
import pandas as pd
from click.testing import CliRunner
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import asc_notebook as an
from asc_notebook import cli
from asc_notebook.analysis import rules
from asc_notebook.analysis.cluster import rules as cluster_rules
from asc_notebook.analysis.compare import changes
from asc_notebook.analysis.kernel import rules as kernel_rules
from asc_notebook.analysis.memory import lifetimes
from asc_notebook.analysis.memory import rules as memory_rules
from asc_notebook.analysis.profile import top
from asc_notebook.analysis.replay import path_totals
from asc_notebook.cli import config
from asc_notebook.common import language
from asc_notebook.export.formats import PROFILE_SUFFIXES
from asc_notebook.magics.arguments import Parser
from asc_notebook.record.ascend.parser_process import LIMIT_VARIABLE
from asc_notebook.views.core.view import MIME_TYPE
from tests.release.results import function_results, magic_results
from tests.support.requirements import ROOT

_PROTOCOLS = ("__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
# The other members of these serve the package itself.
_ONLY = {
    "DrillDown": ["selection"],
    "Limits": [field.name for field in dataclasses.fields(an.Limits)],
    "View": ["figure", "note", "title"],
}
_CHOICES = {
    "Profile.top(by)": top.GROUPINGS,
    "CriticalPath.top(by)": path_totals.GROUPINGS,
    "Comparison.top(by)": changes.GROUPINGS,
    "MemoryReport.at_peak(by)": lifetimes.GROUPINGS,
    "Profile.export(path)": PROFILE_SUFFIXES,
    "Profile.advice().rule": rules.RULES,
    "Cluster.advice().rule": cluster_rules.RULES,
    "MemoryReport.advice().rule": memory_rules.RULES,
    "KernelProfile.advice().rule": kernel_rules.RULES,
}


def survey(folder):
    """It starts the process-wide IPython shell, so give it a process of its own."""
    settings = Config({"HistoryManager": {"hist_file": ":memory:"}})
    shell = InteractiveShell.instance(config=settings, ipython_dir=str(folder))
    shell.extension_manager.load_extension("asc_notebook")
    bound = magic_results(shell)
    results = [*function_results(shell, folder), *bound.values()]
    yield from _exports()
    seen = set()
    for result in results:
        yield from _members(result, seen)
    yield from _contents("devices()", an.devices(), seen)
    yield from _contents("Profile.graph()", bound["%%npuprof", "_npuprof"].graph(), seen)
    for heading, choices in _CHOICES.items():
        yield from ((f"{heading} values", choice) for choice in choices)
    yield from _magics(shell)
    for (magic, variable), result in bound.items():
        yield "Variables that magics bind", f"{magic} gives {variable}, a {type(result).__name__}"
    yield from _commands()
    yield from _documents(results, folder)
    yield from _other_names()


def _signature(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def _is_ours(kind):
    return kind.__module__.startswith("asc_notebook.")


def _exports():
    for name in an.__all__:
        value = getattr(an, name)
        if inspect.isfunction(value) or value is an.Limits:
            yield "asc_notebook", _signature(name, value)
        elif issubclass(value, Exception):
            yield "asc_notebook", f"{name} is a kind of {value.__base__.__name__}"
        else:
            yield "asc_notebook", name


def _member_names(result):
    kind = type(result)
    if kind.__name__ in _ONLY:
        return _ONLY[kind.__name__]
    own = {name for base in filter(_is_ours, kind.__mro__) for name in vars(base)}
    if not isinstance(result, pd.DataFrame):
        own.update(getattr(result, "__dict__", ()))
    return sorted(name for name in own if name in _PROTOCOLS or not name.startswith("_"))


def _members(result, seen):
    """And those of whatever it gives without an argument."""
    heading = type(result).__name__
    if heading in seen:
        return
    seen.add(heading)
    for name in _member_names(result):
        value, place = getattr(result, name), f"{heading}.{name}"
        if name in _PROTOCOLS or not inspect.ismethod(value):
            yield heading, name
        else:
            yield heading, _signature(name, value)
            if any(p.default is p.empty for p in inspect.signature(value).parameters.values()):
                continue
            value, place = value(), f"{place}()"
        yield from _contents(place, value, seen)


def _contents(place, value, seen):
    if isinstance(value, pd.DataFrame):
        yield from ((f"{place} columns", name) for name in value.columns)
    elif isinstance(value, pd.Series | dict) and not place.endswith((".best", ".sources")):
        yield from ((f"{place} keys", name) for name in dict(value))
    elif isinstance(value, nx.Graph):
        parts = {"graph": [value.graph], "node": value.nodes.values(), "edge": value.edges.values()}
        for part, rows in parts.items():
            names = sorted({name for row in rows for name in row})
            yield from ((f"{place} {part} keys", name) for name in names)
    if _is_ours(type(value)):
        yield from _members(value, seen)


class _FoundParserError(Exception):
    pass


def _parser_of(magic):
    def stop(parser, *_):
        raise _FoundParserError(parser)

    with mock.patch.multiple(Parser, parse_cell_line=stop, parse_code_line=stop):
        try:
            magic("", "pass") if "cell" in inspect.signature(magic).parameters else magic("")
        except _FoundParserError as found:
            return found.args[0]


def _magics(shell):
    for form, prefix in (("cell", "%%"), ("line", "%")):
        for name, magic in shell.magics_manager.magics[form].items():
            if not _is_ours(type(getattr(magic, "__self__", None))):
                continue
            yield "Magics", prefix + name
            for action in _parser_of(magic)._actions:
                # `%npuinfo` inherits --quiet, and refuses it.
                flags = [flag for flag in action.option_strings if f" {flag}" in magic.__doc__]
                yield from ((f"Options of {name}", _magic_option(flag, action)) for flag in flags)


def _magic_option(flag, action):
    if action.nargs == 0:
        return flag
    if action.nargs == argparse.OPTIONAL:
        return f"{flag} [VALUE], by default {action.const}"
    return _option(flag, isinstance(action.default, list), action.default)


def _option(flag, repeats, default):
    if repeats:
        return f"{flag} VALUE, repeatable"
    # Click has a marker of its own for no default since 8.3.
    return f"{flag} VALUE" + (f", by default {default}" if isinstance(default, str | int) else "")


def _commands():
    for name, command in {"": cli.command, **cli.command.commands}.items():
        heading, usage = f"asc-notebook {name}".strip(), []
        for parameter in command.params:
            if isinstance(parameter, click.Argument):
                word = parameter.name.upper() + "..." * (parameter.nargs == -1)
                usage.append(word if parameter.required else f"[{word}]")
                continue
            usage += [f"{parameter.opts[-1]} VALUE"] * parameter.required
            for flag in (*parameter.opts, *parameter.secondary_opts):
                takes = _option(flag, parameter.multiple, parameter.default)
                yield heading, flag if parameter.is_flag else takes
            for choice in getattr(parameter.type, "choices", ()):
                yield heading, f"{parameter.opts[-1]} {choice}"
        # With all that is required, so that a new required option counts as a change.
        yield "Commands", " ".join([heading, *usage])


def _documents(results, folder):
    """The outer keys. The kept files hold a summary's inner ones."""
    written = {type(result).__name__: result for result in reversed(results)}
    for kind in ("Profile", "Comparison", "Benchmark", "Cluster"):
        document = json.loads(written[kind].export(folder / f"{kind}.json").read_bytes())
        yield from ((f"{kind}.export('.json') keys", key) for key in document)
    saved = str(written["Profile"].save(folder / "saved.npuprof"))
    sides = ["--baseline", saved, "--current", saved]
    commands = {"summary": [saved], "top": [saved], "advise": [saved], "compare": sides}
    commands |= {"critical-path": [saved], "what-if": [saved, "--speedup", "2"]}
    for name, arguments in {**commands, "cluster": [str(folder / "job")]}.items():
        outcome = CliRunner().invoke(
            cli.command, [name, "--json", *arguments], standalone_mode=False
        )
        # Notices come first, where Click mixes the two streams.
        document = json.loads(re.search(r"^[\[{].*", outcome.stdout, re.M | re.S)[0])
        keys = document[0] if isinstance(document, list) else document
        yield from ((f"asc-notebook {name} --json keys", key) for key in keys)


def _other_names():
    for section in msgspec.structs.fields(config.Config):
        for key in section.type.__struct_fields__:
            yield "Keys of --config", f"{section.name}.{key}"
    schema = (ROOT / "labextension" / "schema" / "commands.json").read_text()
    for command in sorted(set(re.findall(r'"command": "(.*?)"', schema))):
        yield "JupyterLab commands", command
    yield from (("Environment variables", name) for name in (LIMIT_VARIABLE, language.VARIABLE))
    yield "MIME type of outputs", MIME_TYPE
