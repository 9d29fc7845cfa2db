"""Repeats a read, edit and write that lost a race. A reconciler needs none of this: it is simply run again."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from random import Random
from typing import TypeVar

from reconcilekit.client.errors import ConflictError

T = TypeVar("T")


async def retry_on_conflict(
    attempt: Callable[[], Awaitable[T]],
    /,
    *,
    tries: int = 5,
    pause: timedelta = timedelta(milliseconds=10),
    factor: float = 1,
    random: Random | None = None,
) -> T:
    """Await `attempt()` until it raises no `ConflictError`, or raise its last. It must read afresh each time.

    Each pause is `factor` times the one before, plus up to a tenth.
    """
    random = random or Random()
    for retry in range(tries - 1):
        try:
            return await attempt()
        except ConflictError:
            await asyncio.sleep(pause.total_seconds() * factor**retry * random.uniform(1, 1.1))
    return await attempt()
