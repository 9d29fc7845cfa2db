"""Imports the user's module, and finds its Operator."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

import attrs

from reconcilekit.cli.errors import CommandError
from reconcilekit.client import Config
from reconcilekit.runtime import Manager, Operator
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.registration import Registration

_LINES_TO_ADD = """\
{module}:{function} is a bare function, which does not tell what run() is given. Add these lines beside it,
with your own API groups and all that you pass to run(). Call operator.run() in its place, and name :operator here.

    from reconcilekit import Operator

    operator = Operator({function}, groups=["example.com"])

If it is deployed already, keep its Deployment and its Lease: pass --name {deployed_as}, or the --name that you used."""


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


def load_operator(target: str, *, takes_a_function: bool = False) -> tuple[Operator, ModuleType]:
    name, colon, variable = target.rpartition(":")
    module = load_module(name := name if colon else target)
    if not colon:
        variable = "operator" if isinstance(getattr(module, "operator", None), Operator) else "setup"
    found = getattr(module, variable, None)
    if isinstance(found, Operator):
        return found, module
    if not callable(found):
        wanted = variable if colon else "operator"
        raise CommandError(f"{name} has no Operator called {wanted}; write {wanted} = Operator(setup)")
    if not takes_a_function:
        package = module.__name__.partition(".")[0].strip("_").replace("_", "-").lower()
        raise CommandError(_LINES_TO_ADD.format(module=name, function=variable, deployed_as=package))
    return Operator(found), module


def check_connection(manager: Manager, config: Config) -> None:
    """Or the operator would reach a real cluster. Only the timeout may differ."""
    http = manager.api_reader._session.http
    if not http or attrs.evolve(http._config, watch_idle_timeout=config.watch_idle_timeout) != config:
        raise CommandError("manager_factory must pass the Config that it is given on to the Manager")


def webhooks_of(manager: Manager) -> Registration:
    server = manager.describe().webhook_server
    return server._registration if isinstance(server, WebhookServer) else Registration()
