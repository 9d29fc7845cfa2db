"""`reconcilekit migrate`."""

import argparse
import asyncio

from reconcilekit.cli.errors import CommandError
from reconcilekit.client import Client, Config
from reconcilekit.errors import Error
from reconcilekit.toolkit import migrate_stored_versions


def run(options: argparse.Namespace) -> None:
    try:
        asyncio.run(_migrate(Config(kubeconfig=options.kubeconfig, context=options.context), options.crds))
    except (Error, ValueError) as error:
        raise CommandError(str(error)) from None


async def _migrate(config: Config, names: list[str]) -> None:
    async with Client(config) as client:
        for name in names:
            count = await migrate_stored_versions(client, name)
            print(f"{name}: {count} rewritten; every object is now in the storage version")
