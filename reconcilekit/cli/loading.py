"""Finds the user's module, and shows its `setup` a Manager to learn what the operator is made of."""

import argparse
import asyncio
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

import attrs

from reconcilekit.cli.errors import CommandError
from reconcilekit.client import Config, ConfigError
from reconcilekit.runtime import Manager
from reconcilekit.runtime.flags import add_common_flags, manager_arguments
from reconcilekit.tasks import resolved
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.registration import Registration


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


@attrs.frozen
class Operator:
    module: ModuleType
    setup: Callable[[Manager], object]

    @classmethod
    def load(cls, target: str) -> "Operator":
        name, colon, function = target.rpartition(":")
        name, function = (name, function) if colon else (target, "setup")
        module = load_module(name)
        if not callable(setup := getattr(module, function, None)):
            raise CommandError(f"{name} has no function {function}(manager); name it as in MODULE:FUNCTION")
        return cls(module, setup)

    @property
    def name(self) -> str:
        return self.module.__name__.partition(".")[0].strip("_").replace("_", "-").lower()

    def new_parser(self) -> argparse.ArgumentParser:
        own = getattr(self.module, "parser", None)
        parents = [own] if isinstance(own, argparse.ArgumentParser) else []
        return argparse.ArgumentParser(prog=f"{self.name}, after --", parents=parents, add_help=not parents)

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        add_common_flags(parser := self.new_parser())
        return parser.parse_args(words)

    def rehearse(self, name: str, flags: argparse.Namespace) -> Manager:
        """A Manager that has been set up, but has no cluster and will never run."""
        try:
            manager = Manager(Config(kubeconfig=os.devnull), **manager_arguments(flags, name)[1])
        except ValueError as error:
            raise CommandError(str(error)) from None
        manager.flags = flags

        async def set_up() -> None:
            try:
                await resolved(self.setup(manager))
            finally:
                await manager._close()

        try:
            with redirect_stdout(sys.stderr):
                asyncio.run(set_up())
        except ConfigError as error:
            raise CommandError(
                f"setup must work without a cluster ({error}); move its requests into manager.add(...)"
            ) from None
        except AttributeError as error:
            if error.obj is not flags:
                raise
            raise CommandError(
                f"setup reads manager.flags.{error.name}; keep its ArgumentParser in a variable called "
                f"`parser` at the top level of {self.module.__name__}"
            ) from None
        return manager


def webhooks_of(manager: Manager) -> Registration:
    return manager._webhooks._registration if isinstance(manager._webhooks, WebhookServer) else Registration()
