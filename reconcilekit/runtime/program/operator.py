"""Makes a Manager a whole program. Only this module configures logging, handles signals and starts a loop."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stderr
from functools import partial
from io import StringIO
from typing import Any, TypeAlias

import attrs

from reconcilekit.cache import CacheSyncError
from reconcilekit.client import ApiError, ConfigError, Connection, KindNotServedError, TransportError
from reconcilekit.client.field_managers import UNNAMED_IN_FORMAT_1, program_name
from reconcilekit.logs import get_logger
from reconcilekit.runtime.leader.settings import LeadershipLostError
from reconcilekit.runtime.manager.lifecycle import ShutdownTimeoutError
from reconcilekit.runtime.manager.manager import Manager
from reconcilekit.runtime.program.flags import manager_arguments, with_common_flags
from reconcilekit.runtime.program.log_output import configure_logging
from reconcilekit.tasks import resolved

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


Setup: TypeAlias = Callable[[Manager], Awaitable[object] | object]


def _as_groups(groups: Iterable[str]) -> tuple[str, ...]:
    if isinstance(groups, str):
        raise TypeError(f"groups is a list; write groups=[{groups!r}]")
    return tuple(groups)


@attrs.frozen
class Operator:
    """A whole program, as one value that `run`, the `reconcilekit` command and the test cluster all take."""

    setup: Setup = attrs.field(validator=attrs.validators.is_callable())
    """Registers everything with the Manager that it is given. It may be async."""
    _name: str | None = attrs.field(default=None, kw_only=True, alias="name")
    groups: tuple[str, ...] = attrs.field(default=(), converter=_as_groups, kw_only=True)
    """The API groups whose CRDs are this operator's to define."""
    parser: argparse.ArgumentParser | None = attrs.field(default=None, kw_only=True)
    """The program's own flags, which `setup` finds in `manager.flags`."""
    manager_factory: Callable[..., Manager] = attrs.field(default=Manager, kw_only=True)
    """Sets what flags do not, as `partial(Manager, warm_up=True)` does. It is called as `Manager` is."""

    @property
    def name(self) -> str:
        """The field manager. By default it is that of the script, or the top package, that defines `setup`."""
        in_factory = self.manager_factory.keywords if isinstance(self.manager_factory, partial) else {}
        return self._name or in_factory.get("name") or _program_of(self.setup)

    def run(self, args: Sequence[str] | None = None) -> None:
        """Parse the command line, call `setup` with a new Manager, and run that until SIGINT or SIGTERM.

        It returns after a clean stop, and exits with status 1 on a failure or a second signal.
        """
        parser = with_common_flags(self.parser)
        flags = parser.parse_args(args)
        try:
            manager = self._new_manager(flags, None)
        except ValueError as error:
            parser.error(str(error))
        configure_logging(flags.log_level, flags.log_format)
        with ExitStack() as stack:
            if flags.traces:
                from reconcilekit.runtime.program.trace_export import exporting

                stack.enter_context(exporting(manager.name))
            runner = stack.enter_context(asyncio.Runner(loop_factory=_new_loop))
            succeeded = runner.run(_main(self, manager))
        if not succeeded:
            sys.exit(1)

    def parse_flags(self, flags: Sequence[str], /) -> argparse.Namespace:
        """The common flags and the program's own. Bad ones end the process, as argparse has it."""
        if isinstance(flags, str):
            raise TypeError(f"flags is a list of words, such as {flags.split()!r}")
        return with_common_flags(self.parser).parse_args(flags)

    def new_manager(
        self, flags: Sequence[str] = (), /, *, connection: Connection = None, **options: Any
    ) -> Manager:
        """The Manager that `run` would make for these flags, before `set_up`. Bad flags raise `ValueError`.

        `connection` and `options`, which are arguments of `Manager`, take the place of what the flags say.
        """
        try:
            with redirect_stderr(complaint := StringIO()):
                parsed = self.parse_flags(flags)
        except SystemExit:
            raise ValueError(complaint.getvalue().rpartition(": error: ")[2].strip()) from None
        return self._new_manager(parsed, connection, **options)

    async def set_up(self, manager: Manager, /) -> None:
        """Call `setup`. If that fails, what it has opened is closed."""
        try:
            await resolved(self.setup(manager))
        except BaseException:
            await manager.aclose()
            raise

    def _new_manager(self, flags: argparse.Namespace, connection: Connection, **overrides: Any) -> Manager:
        # Only a name that was chosen can name a Lease: renaming a file must not make a second leader.
        config, options = manager_arguments(flags, default_lease=self._name)
        options = {"name": self.name, "flags": flags} | options | overrides
        if self._name is None and options["name"] == _program_of(self.setup):
            options.setdefault("former_name", UNNAMED_IN_FORMAT_1)
        manager = self.manager_factory(config if connection is None else connection, **options)
        manager.flags = flags
        manager.add_ready_check("caches", manager.check_synced)
        return manager


def run(
    setup: Operator | Setup,
    /,
    *,
    name: str | None = None,
    groups: Iterable[str] = (),
    parser: argparse.ArgumentParser | None = None,
    args: Sequence[str] | None = None,
    manager_factory: Callable[..., Manager] = Manager,
) -> None:
    """Short for `Operator(setup, ...).run(args)`. It also takes an `Operator`."""
    if not isinstance(setup, Operator):
        setup = Operator(setup, name=name, groups=groups, parser=parser, manager_factory=manager_factory)
    elif name or groups or parser or manager_factory is not Manager:
        raise TypeError("give name, groups, parser and manager_factory to the Operator, and not to run()")
    setup.run(args)


def _program_of(setup: Setup) -> str:
    while isinstance(setup, partial):
        setup = setup.func
    return program_name(setup.__module__)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def _main(operator: Operator, manager: Manager) -> bool:
    task = asyncio.create_task(_operate(operator, manager))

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
        # Here, since `sys.exit` in `setup` ends this too, and asyncio would log an exception that nobody took.
        error = task.exception() if task.done() and not task.cancelled() else None
    if error:
        traceback = None if isinstance(error, _NEED_NO_TRACEBACK) else error
        log.error("the operator cannot go on", error=str(error), exc_info=traceback)
    if manager.snapshot().abandoned:
        # Closing the loop would wait for what has already ignored its cancellation.
        logging.shutdown()
        os._exit(1 if error else 0)
    return error is None


async def _operate(operator: Operator, manager: Manager) -> None:
    await operator.set_up(manager)
    gc.freeze()  # Modules and classes are here to stay, so no collection need walk them again.
    await manager.run()
