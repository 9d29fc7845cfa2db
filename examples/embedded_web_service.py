"""A web service with a Manager inside. If the Manager fails, the service ends with its error."""

import argparse
import asyncio
import signal

from aiohttp import web
from widget_operator import Widget, setup

from reconcilekit import Manager


async def main(port: int) -> None:
    manager = Manager()
    setup(manager)

    async def messages(request: web.Request) -> web.Response:
        """Answered from the operator's cache, at no cost to the API server."""
        widgets = await manager.client.list(Widget, namespace=request.match_info["namespace"])
        return web.json_response({widget.metadata.name: widget.spec.message for widget in widgets})

    app = web.Application()
    app.router.add_get("/widgets/{namespace}", messages)
    runner, stop = web.AppRunner(app), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with manager.running():
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            print(f"serving on port {runner.addresses[0][1]}", flush=True)
            await stop.wait()
        finally:
            await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080)
    asyncio.run(main(parser.parse_args().port))
