"""Shows an operator's `setup` a Manager, to learn what it is made of, with no cluster and no outside system."""

import asyncio
import os
import sys
from collections.abc import Generator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, redirect_stdout
from typing import Any, NoReturn, Self

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.loading import check_connection
from reconcilekit.client import Config, ConfigError
from reconcilekit.runtime import Manager, Operator

_UNKNOWN = "<what enter_async_context gives>"


def dry_run(operator: Operator, flags: Sequence[str]) -> Manager:
    """A Manager that has been set up with these flags, and will never run."""

    async def set_up() -> None:
        await operator.set_up(manager)
        await manager.aclose()

    with redirect_stdout(sys.stderr):
        try:
            manager = operator.new_manager(flags, connection=(config := Config(kubeconfig=os.devnull)))
        except ValueError as error:
            raise CommandError(str(error)) from None
        check_connection(manager, config)
        manager.resources = _NeverEntered()
        try:
            asyncio.run(set_up())
        except ConfigError as error:
            raise CommandError(
                f"setup must work without a cluster ({error}); move its requests into manager.add(...)"
            ) from None
    return manager


def check_no_stub(text: str) -> None:
    """A name that was made of a stub must not reach a cluster."""
    if _UNKNOWN in text:
        _refuse()


def _refuse(*_: object) -> NoReturn:
    raise CommandError(
        "setup decides something by what enter_async_context gives, which is not entered here; "
        "take that from a flag, or move the work into manager.add(...)"
    )


class _NeverEntered(AsyncExitStack):
    async def enter_async_context(self, cm: AbstractAsyncContextManager[Any, Any]) -> Any:
        return _Stub()


class _Stub:
    """Takes the place of a resource, and of each part of it. It can be handed on and called, to no effect."""

    def __getattr__(self, name: str) -> "_Stub":
        if name.startswith("__"):
            raise AttributeError(name)
        return type(self)()

    def __getitem__(self, key: object) -> "_Stub":
        return type(self)()

    def __call__(self, *args: object, **keywords: object) -> "_Stub":
        return _Answer()

    def __await__(self) -> Generator[None, None, "_Stub"]:
        yield
        return _Answer()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass

    def __repr__(self) -> str:
        return _UNKNOWN

    __iter__ = __aiter__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


class _Answer(_Stub):
    """What the outside system would have said. A guess at it could leave out a permission."""

    __bool__ = __eq__ = _refuse
    __hash__ = object.__hash__
