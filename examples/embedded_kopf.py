"""A kopf operator and a Manager in one loop, which lets a project move over one controller at a time."""

import asyncio
from typing import Any

import kopf
import widget_operator

from reconcilekit import Manager, Operator


@kopf.on.event("configmaps")
async def notice(name: str | None, namespace: str | None, **_: Any) -> None:
    print(f"kopf saw ConfigMap {namespace}/{name}", flush=True)


def setup(manager: Manager) -> None:
    widget_operator.setup(manager)
    # For kopf, which shares the ServiceAccount.
    manager.permit("customresourcedefinitions.apiextensions.k8s.io", "list", "watch")
    manager.permit("events", "create")


operator = Operator(setup, groups=widget_operator.operator.groups)  # For `reconcilekit manifests`.


async def main() -> None:
    manager = Manager()
    setup(manager)
    # On its way out kopf cancels every task that it does not know, so the Manager must be one of its own.
    tasks = await kopf.spawn_tasks(standalone=True, clusterwide=True)
    await kopf.run_tasks([*tasks, asyncio.create_task(manager.run())])  # It returns on SIGTERM.


if __name__ == "__main__":
    asyncio.run(main())
