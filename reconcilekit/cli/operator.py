"""The user's operator: shows its `setup` a Manager, to learn what it is made of."""

import argparse
import asyncio
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from types import ModuleType
from typing import Any

import attrs

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.loading import load_module
from reconcilekit.client import Config, ConfigError
from reconcilekit.runtime import Manager
from reconcilekit.runtime.flags import manager_arguments, with_common_flags
from reconcilekit.tasks import resolved
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.registration import Registration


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
        return with_common_flags(self.new_parser()).parse_args(words)

    def new_manager(self, config: Config, words: Sequence[str], **options: Any) -> Manager:
        """From the module's own `manager_factory`, which may read the flags `words` from `sys.argv`."""
        factory = getattr(self.module, "manager_factory", None)
        if factory is None and _passes_a_factory(self.module):
            print(
                "note: what run() gets as manager_factory is not seen; keep it in a variable of that name "
                f"at the top level of {self.module.__name__}",
                file=sys.stderr,
            )
        ours, sys.argv = sys.argv, [self.name, *words]
        try:
            manager: Manager = (factory or Manager)(config, **options)
        finally:
            sys.argv = ours
        if not _connects_by(manager, config):
            raise CommandError("manager_factory must pass the Config that it is given on to the Manager")
        return manager

    def rehearse(self, name: str, words: Sequence[str]) -> Manager:
        """A Manager that has been set up with these flags, but has no cluster and will never run."""
        flags = self.parse(words)
        try:
            options = manager_arguments(flags, default_lease=name)[1] | {"name": name}
            with redirect_stdout(sys.stderr):
                manager = self.new_manager(Config(kubeconfig=os.devnull), words, **options)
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


def _passes_a_factory(module: ModuleType) -> bool:
    with suppress(OSError, TypeError):
        return "manager_factory=" in inspect.getsource(module)
    return False


def _connects_by(manager: Manager, config: Config) -> bool:
    """Or the operator would reach a real cluster. Only the timeout may differ."""
    http = manager.api_reader._session.http
    return bool(http and attrs.evolve(http._config, watch_idle_timeout=config.watch_idle_timeout) == config)


def webhooks_of(manager: Manager) -> Registration:
    return manager._webhooks._registration if isinstance(manager._webhooks, WebhookServer) else Registration()
