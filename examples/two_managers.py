"""One Manager for each tenant's namespace in one process. They share nothing, not even metrics."""

import argparse
import asyncio
import signal
from contextlib import AsyncExitStack

from widget_operator import setup

from reconcilekit import Manager


async def main(tenants: list[str]) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with AsyncExitStack() as managers:
        for tenant in tenants:
            manager = Manager(namespaces=[tenant])
            setup(manager)
            await managers.enter_async_context(manager.running())
        await stop.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenants", nargs="+", metavar="NAMESPACE")
    asyncio.run(main(parser.parse_args().tenants))
