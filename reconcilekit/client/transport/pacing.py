"""Reads a busy watch in batches.

An event that is handled alone costs several times one of a batch, because the process wakes for it with cold
CPU caches. And the events of a batch that concern one key cause only one reconcile.
"""

import asyncio
from collections.abc import AsyncIterator

_INTERVAL = 0.025
_READS_WITHOUT_WAITING = 20
# So much is a batch already, and the connection's buffer might fill during a wait.
_FULL_BATCH = 2**15


class Paced(AsyncIterator[bytes]):
    """The chunks of a watch: at once while they are few, and otherwise what has gathered, every 25 ms."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks, self._loop = chunks, asyncio.get_running_loop()
        self._next_read = -_INTERVAL * _READS_WITHOUT_WAITING

    async def __anext__(self) -> bytes:
        if (early := self._next_read - self._loop.time()) > 0:
            await asyncio.sleep(early)
        chunk = await anext(self._chunks)
        if len(chunk) < _FULL_BATCH:
            unused = self._loop.time() - _INTERVAL * _READS_WITHOUT_WAITING
            self._next_read = max(self._next_read, unused) + _INTERVAL
        return chunk
