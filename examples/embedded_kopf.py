"""A kopf operator and a Manager in one loop, which lets a project move over one controller at a time."""

import asyncio
from typing import Any

import kopf
import widget_operator

from reconcilekit import Manager


@kopf.on.event("configmaps")
async def notice(name: str | None, namespace: str | None, **_: Any) -> None:
    print(f"kopf saw ConfigMap {namespace}/{name}", flush=True)


def setup(manager: Manager) -> None:
    widget_operator.setup(manager)
    # For kopf, which shares the ServiceAccount.
    manager.permit("customresourcedefinitions.apiextensions.k8s.io", "list", "watch")
    manager.permit("events", "create")


async def main() -> None:
    manager = Manager()
    setup(manager)
    async with manager.running():
        await kopf.operator(standalone=True, clusterwide=True)  # It returns on SIGTERM.


if __name__ == "__main__":
    asyncio.run(main())
