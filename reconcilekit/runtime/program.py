"""Makes a Manager a whole program. Only this module configures logging, handles signals and starts a loop."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence

from reconcilekit.cache import CacheSyncError
from reconcilekit.client import ApiError, ConfigError, KindNotServedError, TransportError
from reconcilekit.logs import get_logger
from reconcilekit.runtime.flags import add_common_flags, manager_arguments
from reconcilekit.runtime.lease import LeadershipLostError
from reconcilekit.runtime.lifecycle import ShutdownTimeoutError
from reconcilekit.runtime.log_output import configure_logging
from reconcilekit.runtime.manager import Manager
from reconcilekit.tasks import resolved

__all__ = ["run"]

log = get_logger(__name__)

_NEED_NO_TRACEBACK = (
    ApiError,
    CacheSyncError,
    ConfigError,
    KindNotServedError,
    LeadershipLostError,
    ShutdownTimeoutError,
    TransportError,
)


def run(
    setup: Callable[[Manager], Awaitable[object] | object],
    /,
    *,
    name: str | None = None,
    parser: argparse.ArgumentParser | None = None,
    args: Sequence[str] | None = None,
    manager_factory: Callable[..., Manager] = Manager,
) -> None:
    """Parse the command line, call `setup` with a new Manager, and run that until SIGINT or SIGTERM.

    It returns after a clean stop, and exits with status 1 on a failure or a second signal. `name` is the
    field manager and the default name of the Lease. `parser` holds the program's own flags, which `setup` finds
    in `manager.flags`. `manager_factory`, such as `partial(Manager, warm_up=True)`, sets what flags do not. The
    `reconcilekit` command finds both if they are variables of the module, under these names. The loop is uvloop.
    """
    parser = parser or argparse.ArgumentParser()
    add_common_flags(parser)
    flags = parser.parse_args(args)
    try:
        config, options = manager_arguments(flags, name)
        manager = manager_factory(config, **options)
    except ValueError as error:
        parser.error(str(error))
    manager.flags = flags
    manager.add_ready_check("caches", manager.check_synced)
    configure_logging(flags.log_level, flags.log_format)
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        succeeded = runner.run(_main(manager, setup))
    if not succeeded:
        sys.exit(1)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def _main(manager: Manager, setup: Callable[[Manager], object]) -> bool:
    task = asyncio.create_task(_operate(manager, setup))

    def stop(signal_number: signal.Signals) -> None:
        log.info("stopping", signal=signal_number.name)
        task.cancel()

    loop, signalled = asyncio.get_running_loop(), False

    # Not the loop's handler: the second signal must work while something blocks the loop.
    def on_signal(number: int, frame: object) -> None:
        nonlocal signalled
        if signalled:
            os._exit(1)
        signalled = True
        loop.call_soon_threadsafe(stop, signal.Signals(number))

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        await asyncio.wait([task])
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    error = None if task.cancelled() else task.exception()
    if error:
        traceback = None if isinstance(error, _NEED_NO_TRACEBACK) else error
        log.error("the operator cannot go on", error=str(error), exc_info=traceback)
    if manager._lifecycle.abandoned:
        # Closing the loop would wait for what has already ignored its cancellation.
        logging.shutdown()
        os._exit(1 if error else 0)
    return error is None


async def _operate(manager: Manager, setup: Callable[[Manager], object]) -> None:
    try:
        await resolved(setup(manager))
    except BaseException:
        await manager._close()
        raise
    gc.freeze()  # Modules and classes are here to stay, so no collection need walk them again.
    await manager.run()
