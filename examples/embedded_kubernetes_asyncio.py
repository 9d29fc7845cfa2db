"""A program that already has a kubernetes-asyncio client lends its configuration to a Manager."""

import asyncio
import signal

import widget_operator
from kubernetes_asyncio import client, config

from reconcilekit import Config, Manager, Operator


def setup(manager: Manager) -> None:
    widget_operator.setup(manager)
    manager.permit("namespaces", "list")  # For the existing code, which shares the ServiceAccount.


operator = Operator(setup, groups=widget_operator.operator.groups)  # For `reconcilekit manifests`.


async def main() -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with await config.new_client_from_config(persist_config=False) as api_client:
        manager = Manager(Config.from_kubernetes_asyncio(api_client))
        setup(manager)
        async with manager.running():
            namespaces = await client.CoreV1Api(api_client).list_namespace()
            print(f"the existing code sees {len(namespaces.items)} namespaces", flush=True)
            await stop.wait()


if __name__ == "__main__":
    asyncio.run(main())
