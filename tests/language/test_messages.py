"""Messages are ready to be translated."""

import ast
import string

from tests.language.catalog import used_messages
from tests.support.sources import modules

# Which arguments of each function are texts to translate.
TEXTS = {"tr": slice(0, 1), "tr_count": slice(0, 2), "tr_in": slice(0, 2), "counted": slice(1, 3)}


def is_message(node):
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") in TEXTS


def texts_of(call):
    return call.args[TEXTS[call.func.id]]


def placeholders(call):
    parts = (part for text in texts_of(call) for part in string.Formatter().parse(text.value))
    return {name for _, name, _, _ in parts if name is not None}


def messages():
    for module, tree in modules().items():
        for node in filter(is_message, ast.walk(tree)):
            # `counted` itself only passes on its callers' `one` and `many`.
            if [ast.unparse(text) for text in texts_of(node)] != ["one", "many"]:
                yield f"{module}:{node.lineno}", node


def test_every_message_is_a_constant_that_gettext_can_extract():
    found = list(messages())
    assert len(found) > 1000
    assert [
        place
        for place, call in found
        if not all(isinstance(text, ast.Constant) for text in texts_of(call))
    ] == []


def test_babel_finds_every_message():
    """It does not look inside an f-string."""
    found = {text if isinstance(text, str) else text[0] for _, _, text, _ in used_messages()}
    firsts = ((place, texts_of(call)[call.func.id == "tr_in"].value) for place, call in messages())
    assert [(place, text) for place, text in firsts if text not in found] == []


def test_placeholders_have_plain_names():
    assert [
        (place, name)
        for place, call in messages()
        for name in placeholders(call)
        if not name.isidentifier()
    ] == []


def test_no_message_is_a_piece_of_a_sentence():
    """A piece shows by the space or the comma at which it is glued to the next."""
    assert [
        (place, text.value)
        for place, call in messages()
        for text in texts_of(call)
        if text.value.startswith((" ", ",", ";")) or text.value.endswith((" ", ",", ";"))
    ] == []


def names_bound_by(statement):
    target = statement.target if isinstance(statement, ast.For) else statement.targets[0]
    return {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}


def filled_messages(tree):
    """Pairs of a message and a `format` call that fills it, directly or through a variable."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "format"):
            continue
        filled = node.func.value
        if isinstance(filled, ast.Name):
            around = [f for f in functions if f.lineno <= node.lineno <= f.end_lineno]
            assignments = [
                statement
                for statement in [*tree.body, *(part for f in around for part in ast.walk(f))]
                if isinstance(statement, ast.Assign | ast.For)
                and statement.lineno < node.lineno
                and filled.id in names_bound_by(statement)
            ]
            latest = max(assignments, key=lambda statement: statement.lineno, default=None)
            filled = getattr(latest, "value", None)
        choices = [filled.body, filled.orelse] if isinstance(filled, ast.IfExp) else [filled]
        yield from ((message, node) for message in filter(is_message, choices))


def test_every_placeholder_gets_a_value():
    """Neither ruff nor mypy sees through `tr`, and many messages are rarely shown."""
    pairs = [(name, *pair) for name, tree in modules().items() for pair in filled_messages(tree)]
    assert len(pairs) > 400
    assert [
        (f"{module}:{call.lineno}", unfilled)
        for module, message, call in pairs
        if None not in (given := {keyword.arg for keyword in call.keywords})
        and (unfilled := placeholders(message) - given)
    ] == []
