"""Run the user's script: as Python would, or as far as the object that they named."""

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

from . import events, made, statements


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
        self._tree, self._path = ast.Module([], []), ""
        sys.argv = [self.where, *request["arguments"]]

    def run(self) -> None:
        if self.name:
            self.module = self._import()
        elif self._in_child:
            with suppress(_TrainingBegan), _stop_at_first_batch():
                self._run_as("__mp_main__")
        else:
            self._run_as("__main__")

    def _run_as(self, name: str) -> None:
        module = ModuleType(name)
        if self.where.endswith(".py"):
            self._path = os.path.abspath(self.where)
            sys.path.insert(0, os.path.dirname(os.path.realpath(self._path)))
        else:
            sys.path.insert(0, os.getcwd())
            spec = self._spec(self.where)
            spec = self._spec(f"{self.where}.__main__") if spec.submodule_search_locations is not None else spec
            self._path = sys.argv[0] = spec.origin
            vars(module).update(__spec__=spec, __package__=spec.parent, __loader__=spec.loader)
        module.__file__ = self._path
        self._launcher = sys.modules["__main__"]  # it is still running
        self.module = sys.modules["__main__"] = sys.modules["__mp_main__"] = module
        with open(self._path, "rb") as stream:
            self._tree = ast.parse(stream.read(), self._path)
        try:
            exec(compile(self._tree, self._path, "exec", dont_inherit=True), vars(module))
        except SystemExit as exit:
            if exit.code:
                raise

    def note_first_read(self) -> None:
        lines = [frame.f_lineno for frame in made.frames() if frame.f_code.co_filename == self._path]
        if lines and not any(map(statements.is_main_guard, self._tree.body)):
            self.training_line = lines[-1]

    def later_loaders(self) -> list[int]:
        """The lines of the script that make a DataLoader, and have not done so yet."""
        done = {line for entry in made.LOADERS for file, line, _ in entry.site if file == self._path}
        return statements.loader_lines(self._tree, done)

    @staticmethod
    def _spec(name: str) -> Any:
        try:
            spec = importlib.util.find_spec(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            spec = None
        if spec is None:
            raise BadTarget(f"{sys.executable} has no module {name!r}")
        return spec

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
            return self.where, self._spec(self.where).origin or ""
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
        bound = statements.last_binding(body, self.name)
        guarded = any(map(statements.is_main_guard, tree.body))
        whole = guarded and (self._in_child or body == tree.body)
        flags = _future_flags(tree)

        def run(statement: ast.stmt) -> None:
            exec(compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True), vars(module))

        rest = iter(body)
        for position, statement in enumerate(rest):
            trains = not whole and statements.starts_training(statement, self.name)
            if whole or position < bound or (position == bound and not (trains and _is_block(statement))):
                if whole or not statements.is_training_loop(statement):
                    run(statement)
                continue
            try:
                if trains and position > bound:
                    raise _TrainingBegan
                with _stop_at_first_batch():
                    run(statement)
            except _TrainingBegan:
                self.training_line = None if guarded else statement.lineno
                break
            except (Exception, SystemExit) as error:
                if position == bound or bound < 0 or callable(getattr(module, self.name, None)):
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

    def halt(*_: object) -> None:
        raise _TrainingBegan

    made.watch()
    made.Hooks.on_read = halt
    try:
        yield
    finally:
        made.Hooks.on_read = None
