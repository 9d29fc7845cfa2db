"""Task groups whose single error is raised bare, so that a caller can catch it with a plain `except`."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    try:
        async with asyncio.TaskGroup() as group:
            yield group
        return
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        (error,) = errors.exceptions
    # Raised out here, it does not get the group as its context.
    raise error


@asynccontextmanager
async def in_background(run: Callable[[], Coroutine[Any, Any, Any]]) -> AsyncIterator[None]:
    """Run something beside the body. Its failure interrupts the body; the body's end cancels it."""
    async with task_group() as group:
        task = group.create_task(run())
        yield
        task.cancel()


async def forever() -> NoReturn:
    """Wait until cancelled."""
    while True:
        await asyncio.Event().wait()


async def resolved(result: T | Awaitable[T]) -> T:
    """The result of a callback that may or may not be async."""
    return await result if inspect.isawaitable(result) else result
