"""Which keys this replica may reconcile, and which it is reconciling."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reconcilekit.model import ObjectKey


class Shards:
    def __init__(self, count: int) -> None:
        self.count = count
        self.open: set[int] = set()
        self.held: set[int] = set()
        """The open ones, and those that are about to open or to close."""
        self.on_held: list[Callable[[], None]] = []
        self.prerequisites: list[asyncio.Event] = []
        """No shard is taken before these are set."""
        self.on_open: list[Callable[[], None]] = []
        self.on_closing: list[Callable[[], None]] = []
        self.on_close: list[Callable[[], None]] = []
        self._running: Counter[int] = Counter()
        self._one_ended = asyncio.Event()

    def of(self, key: ObjectKey) -> int:
        # Replicas of different releases run side by side, so this can never change.
        return int.from_bytes(hashlib.sha256(str(key).encode()).digest()[:8]) % self.count

    def set_held(self, shard: int, is_held: bool) -> None:
        (self.held.add if is_held else self.held.discard)(shard)
        for follow in self.on_held:
            follow()

    def admits(self, key: ObjectKey) -> bool:
        return self.of(key) in self.open

    @contextmanager
    def running(self, key: ObjectKey) -> Iterator[None]:
        shard = self.of(key)
        self._running[shard] += 1
        try:
            yield
        finally:
            self._running[shard] -= 1
            self._one_ended.set()

    async def close(self, shard: int) -> None:
        """Admit no more of its keys, and wait for those that are running."""
        self.open.discard(shard)
        for stop in self.on_closing:
            stop()
        while self._running[shard]:
            self._one_ended.clear()
            await self._one_ended.wait()
        for forget in self.on_close:
            forget()
