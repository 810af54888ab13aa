"""Run the user's script as far as the object that they named."""

from __future__ import annotations
import __future__

import ast
import importlib
import importlib.util
import os
import sys
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, Iterator

from . import events, statements


class BadTarget(Exception):
    """The target names nothing that can be loaded."""


class _TrainingBegan(BaseException):
    pass


class Script:
    def __init__(self, request: dict[str, Any], *, in_child: bool = False) -> None:
        self.where: str = request["module"]
        self.expression: str = request["expression"]
        self.name: str = request["name"]
        self.training_line: int | None = None
        """Where the script begins to train although no main guard holds it back."""
        self.broke: str | None = None
        """How the script failed after it had made the object."""
        self._in_child = in_child
        sys.argv = [self.where, *request["arguments"]]
        self.module = self._import()

    def _import(self) -> ModuleType:
        name, path = self._locate()
        if name in sys.modules or not path.endswith(".py"):
            return importlib.import_module(name)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        with open(path, "rb") as stream:
            tree = ast.parse(stream.read(), path)
        self._execute(tree, module, path)
        return module

    def _locate(self) -> tuple[str, str]:
        """The module's name and its file, with the path and the parent packages set up as Python would have them."""
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        if not self.where.endswith(".py"):
            spec = importlib.util.find_spec(self.where)
            if spec is None:
                raise BadTarget(f"{sys.executable} has no module {self.where!r}")
            return self.where, spec.origin or ""
        path = os.path.abspath(self.where)
        root, name = os.path.split(path[:-3])
        name = name.replace(".", "_")
        folder = root
        while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root).isidentifier():
            root, package = os.path.split(root)
            name = f"{package}.{name}"
        sys.path[:0] = dict.fromkeys([folder, root])
        if "." in name:
            # The script's own folder must not hide its package, as it would for unet/unet.py.
            sys.path.insert(0, root)
            importlib.import_module(name.rpartition(".")[0])
            del sys.path[0]
        elif name in sys.modules:
            name = f"{name}_script"
        return name, path

    def _execute(self, tree: ast.Module, module: ModuleType, path: str) -> None:
        body = statements.to_run(tree, self.name, in_child=self._in_child)
        made = statements.last_binding(body, self.name)
        guarded = any(map(statements.is_main_guard, tree.body))
        whole = guarded and (self._in_child or body == tree.body)
        flags = _future_flags(tree)

        def run(statement: ast.stmt) -> None:
            exec(compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True), vars(module))

        rest = iter(body)
        for position, statement in enumerate(rest):
            trains = not whole and statements.starts_training(statement, self.name)
            if whole or position < made or (position == made and not (trains and _is_block(statement))):
                if whole or not statements.is_training_loop(statement):
                    run(statement)
                continue
            try:
                if trains and position > made:
                    raise _TrainingBegan
                with _stop_at_first_batch():
                    run(statement)
            except _TrainingBegan:
                self.training_line = None if guarded else statement.lineno
                break
            except (Exception, SystemExit) as error:
                if position == made or made < 0 or callable(getattr(module, self.name, None)):
                    raise
                self.broke = f"line {statement.lineno} raised {events.describe(error)}"
                break
        for statement in rest:
            if isinstance(statement, statements.DEFINITIONS):
                with suppress(Exception):
                    run(statement)


def _is_block(statement: ast.stmt) -> bool:
    """A loop over folds, say, which makes the object and trains on it."""
    return isinstance(statement, (ast.For, ast.While, ast.With, ast.If, ast.Try))


def _future_flags(tree: ast.Module) -> int:
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    return sum({getattr(__future__, alias.name).compiler_flag for node in imports for alias in node.names})


@contextmanager
def _stop_at_first_batch() -> Iterator[None]:
    """A script that begins to read from a DataLoader has begun to train, whatever it calls the function."""
    loader = getattr(sys.modules.get("torch.utils.data"), "DataLoader", None)
    if loader is None:
        yield
        return

    def halt(_: object) -> None:
        raise _TrainingBegan

    original, loader.__iter__ = loader.__iter__, halt
    try:
        yield
    finally:
        loader.__iter__ = original
