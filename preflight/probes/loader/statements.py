"""Decide how much of a training script must run to build one of its objects, without starting the training."""

from __future__ import annotations

import ast
import re

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_TRAINING_CALL = re.compile(r"main|run|fit|(\w+_)?train(ing)?(_(loop|model|net\w*|(one_)?epoch))?")
_TRAINING_WORD = re.compile(r"(?i)\w*epochs?|backward")
_GROWING_CALLS = ("append", "extend", "insert", "add", "update", "remove", "pop")


def is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and {"__name__", "__main__"} <= _words(statement.test)


def to_run(script: ast.Module, name: str, *, in_child: bool) -> list[ast.stmt]:
    """The top-level statements, with the main guard opened where `name` is only made inside it."""
    outside = [statement for statement in script.body if not is_main_guard(statement)]
    if in_child or last_binding(outside, name) >= 0:
        return script.body
    opened: list[ast.stmt] = []
    for statement in script.body:
        inner = statement.body if isinstance(statement, ast.If) and is_main_guard(statement) else []
        opened += inner if last_binding(inner, name) >= 0 else [statement]
    return opened


def last_binding(statements: list[ast.stmt], name: str) -> int:
    """The position of the statement after which `name` is complete, or -1."""
    last = -1
    for position, statement in enumerate(statements):
        if last >= 0 and starts_training(statement, name):
            break
        if not is_main_guard(statement) and _binds(statement, name):
            last = position
    return last


def starts_training(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, DEFINITIONS) or is_main_guard(statement):
        return False
    for node in _own_nodes(statement):
        if isinstance(node, ast.Call) and _TRAINING_CALL.fullmatch(_called(node)):
            return True
        if isinstance(node, ast.While) and isinstance(node.test, ast.Constant):
            return True
        if isinstance(node, (ast.For, ast.While)):
            words = _words(node)
            if any(map(_TRAINING_WORD.fullmatch, words)) or (name in words and not _builds(node, name)):
                return True
    return False


def is_training_loop(statement: ast.stmt) -> bool:
    """Beyond doubt, so that it can be passed over on the way to an object that is made after it."""
    return isinstance(statement, (ast.For, ast.While)) and "backward" in _words(statement)


def loader_lines(script: ast.Module, done: set[int]) -> list[int]:
    calls = (node for node in ast.walk(script) if isinstance(node, ast.Call) and _called(node).endswith("DataLoader"))
    return sorted(call.lineno for call in calls if done.isdisjoint(range(call.lineno, (call.end_lineno or 0) + 1)))


def _own_nodes(node: ast.AST) -> list[ast.AST]:
    """What runs when the node does, which leaves out the bodies of the functions that it defines."""
    inner = () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)
    return [node, *(below for child in inner for below in _own_nodes(child))]


def _binds(statement: ast.stmt, name: str) -> bool:
    for node in _own_nodes(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name:
            return True
        if isinstance(node, ast.alias) and (node.asname or node.name.partition(".")[0]) == name:
            return True
        if isinstance(node, _SCOPES) and getattr(node, "name", None) == name:
            return True
    return False


def _builds(loop: ast.AST, name: str) -> bool:
    for node in ast.walk(loop):
        if isinstance(node, ast.Call) and _called(node) in _GROWING_CALLS and name in _words(node.func):
            return True
        stored = isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store)
        if stored and name in _words(node):
            return True
    return False


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "id", None) or getattr(call.func, "attr", ""))


def _words(tree: ast.AST) -> set[str]:
    found = (getattr(node, field, None) for node in ast.walk(tree) for field in ("id", "attr", "value"))
    return {word for word in found if isinstance(word, str)}
