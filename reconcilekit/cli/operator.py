"""Finds the user's Operator."""

from types import ModuleType

import attrs

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.loading import load_module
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
    return manager._webhooks._registration if isinstance(manager._webhooks, WebhookServer) else Registration()
