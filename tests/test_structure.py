"""What keeps the package easy to find one's way in. import-linter checks the layers."""

import ast
from collections import Counter

import networkx as nx

from tests.support.sources import modules


def imported_by(tree):
    """Imports inside functions count too, since those hide a cycle and do not remove it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in modules():
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in modules() else node.module


def test_no_modules_import_each_other():
    imports = nx.DiGraph({name: set(imported_by(tree)) for name, tree in modules().items()})
    assert imports.number_of_edges() > 1000
    assert [cycle for cycle in nx.strongly_connected_components(imports) if len(cycle) > 1] == []


def test_no_two_classes_share_a_name():
    nodes = (node for tree in modules().values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names["Profile"] == 1
    assert [name for name, count in names.items() if count > 1] == []
