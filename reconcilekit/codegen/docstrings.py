"""Finds the docstrings under a class's attributes, which Python keeps only in the source."""

import ast
import gc
import inspect
import itertools
import sys
from collections.abc import Iterator


class AttributeDocstrings:
    """Parses each module once. A class whose source is not at hand has none."""

    def __init__(self) -> None:
        self._modules: dict[str, dict[tuple[str, str], str]] = {}

    def find(self, cls: type, attribute: str) -> str | None:
        if cls.__module__ not in self._modules:
            try:
                source = inspect.getsource(sys.modules[cls.__module__])
            except (KeyError, OSError, TypeError):
                source = ""
            self._modules[cls.__module__] = dict(_docstrings(_parse(source), ""))
        return self._modules[cls.__module__].get((cls.__qualname__, attribute))


def _docstrings(parent: ast.AST, scope: str) -> Iterator[tuple[tuple[str, str], str]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef):
            for pair in itertools.pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(
                        value=ast.Constant(value=str(text))
                    ):
                        yield (scope + node.name, name), inspect.cleandoc(text).strip()
            yield from _docstrings(node, f"{scope}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _docstrings(node, f"{scope}{node.name}.<locals>.")
        elif not isinstance(node, ast.expr):
            yield from _docstrings(node, scope)


def _parse(source: str) -> ast.Module:
    # Python 3.11 raises SystemError if a finalizer parses too, as one does that logs a traceback.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source)
    finally:
        if was_enabled:
            gc.enable()
