"""Imports the user's module."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from reconcilekit.cli.errors import CommandError


@contextmanager
def without_a_cluster() -> Iterator[None]:
    """The user's code may make a client of its own, which would otherwise find the user's cluster."""
    theirs = os.environ.get("KUBECONFIG")
    os.environ["KUBECONFIG"] = os.devnull
    try:
        yield
    finally:
        if theirs is None:
            os.environ.pop("KUBECONFIG", None)
        else:
            os.environ["KUBECONFIG"] = theirs


def load_module(name: str) -> ModuleType:
    """`name` is dotted, and looked for in the current folder first; or it is the path of a file."""
    folder, file = Path.cwd(), Path(name).resolve() if name.endswith(".py") else None
    if file:
        if not file.is_file():
            raise CommandError(f"there is no file {name}")
        folder, name = file.parent, file.stem
        while (folder / "__init__.py").exists():
            folder, name = folder.parent, f"{folder.name}.{name}".removesuffix(".__init__")
    if not all(name.split(".")):
        raise CommandError(f"{name!r} is not a module; write one like shop.api or api.py")
    sys.path.insert(0, str(folder))
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise CommandError(
            f"there is no module {name}; run this in the project's folder, or install it"
        ) from None
    if file and Path(module.__file__ or "").resolve() != file:
        raise CommandError(f"{file.name} has the name of another module, {module.__file__}; rename it")
    return module
