"""The operator's process under `reconcilekit dev`; see `commands/dev.py`."""

import asyncio
import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

import attrs

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.kinds import crds_of, used_kinds
from reconcilekit.cli.loading import check_connection, load_operator, webhooks_of
from reconcilekit.client import Config, ConfigError
from reconcilekit.runtime import Manager
from reconcilekit.tasks import resolved
from reconcilekit.webhook import WebhookServer


def main(pipe: Connection, target: str, flags: list[str]) -> None:
    kubeconfig = os.environ["KUBECONFIG"]  # Before the user's module can change it.
    operator, module = load_operator(target, takes_a_function=True)

    def local_manager(config: Config, **options: Any) -> Manager:
        """Neither an abbreviated flag nor a default of the user's parser may lead to another cluster."""
        config = attrs.evolve(config, kubeconfig=kubeconfig, context=None)
        check_connection(manager := operator.manager_factory(config, **options), config)
        return manager

    async def setup(manager: Manager) -> None:
        await resolved(operator.setup(manager))
        webhooks = webhooks_of(manager)
        pipe.send((crds_of(used_kinds(manager, module)), webhooks))
        await _readable(pipe)
        if (answer := pipe.recv()) is None:
            raise ConfigError("its CRDs or webhooks could not be installed")
        if webhooks:
            WebhookServer.of(manager)._serve_locally(*answer)
        manager.add(stop_when_orphaned, needs_leadership=False)

    async def stop_when_orphaned() -> None:
        await _readable(pipe)
        os.kill(os.getpid(), signal.SIGTERM)

    attrs.evolve(operator, setup=setup, name=operator.name, manager_factory=local_manager).run(flags)


async def _readable(pipe: Connection) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(pipe)


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[1])), sys.argv[2], sys.argv[3:])
    except CommandError as error:
        sys.exit(f"reconcilekit dev: {error}")
