"""Spreads evictions over time, so that a mistake can be noticed before it has emptied a cluster."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from reconcilekit.controllers.cluster.api import Binding, Cluster

T = TypeVar("T")


class EvictionPacer(Protocol):
    """Decides when each eviction may go ahead, in place of the fixed rate."""

    async def wait(self, cluster: Cluster, binding: Binding, /) -> None:
        """Return when this due eviction may be made. It is judged again then. Several workers call at once."""
        ...


class FixedRate:
    """No `EvictionPacer`, which could not tell that an eviction was dropped, and would waste its turn."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._next_turn = -math.inf
        self._line = asyncio.Lock()

    async def turn(self, confirm: Callable[[], Awaitable[T | None]]) -> T | None:
        """Wait for a turn, and return what `confirm` does. If that is None, the turn passes to the next in line."""
        loop = asyncio.get_running_loop()
        if self._per_second == 0:
            await loop.create_future()
        async with self._line:
            await asyncio.sleep(max(0, self._next_turn - loop.time()))
            confirmed = await confirm()
            if confirmed is not None:
                self._next_turn = loop.time() + 1 / self._per_second
            return confirmed
