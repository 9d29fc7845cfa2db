"""Writes Nodes so that no later reconcile decides on a cache that lacks a write, on which `maxMaintenance` rests.

The client's cache shows each write whose reply arrived. That leaves two gaps: a write whose reply was lost, and
the last writes of the previous leader.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from reconcilekit import ApiError, Client, MergePatch, NotFoundError, Reader
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.maintenance.state import DATA_ANNOTATION, ENTERING_LABEL, STATE_LABEL, State

# The API server gives a request up after a minute, so it may land until then.
_SECONDS_IN_FLIGHT = 60


class NodeWriter:
    """Keeps in `in_doubt`, by name, the Nodes as a write would leave them that failed but may still land."""

    def __init__(self, client: Client, api_reader: Reader, in_doubt: dict[str, Node]) -> None:
        self._client, self._api_reader, self._in_doubt = client, api_reader, in_doubt
        self._lands_by: dict[str, float] = {}
        self._unconfirmed: tuple[Node, Callable[[Node], None]] | None = None
        self._in_doubt_until: float | None = -math.inf  # One look, for the previous leader's writes.

    async def write(self, node: Node, *, lock: bool, on_stored: Callable[[Node], None]) -> None:
        """Send the edits, if any. `on_stored` is called once they are known to be stored, perhaps by `catch_up`."""
        try:
            await self._client.patch(node, optimistic_lock=lock or None)
        except BaseException as error:
            if not (isinstance(error, ApiError) and error.code < 500):
                self._unconfirmed = node, on_stored
                self._in_doubt_until = asyncio.get_running_loop().time() + _SECONDS_IN_FLIGHT
            raise
        on_stored(node)

    async def catch_up(self) -> None:
        """Close both gaps. If this raises, the cache cannot be trusted yet."""
        now = asyncio.get_running_loop().time()
        if self._unconfirmed:
            sent, on_stored = self._unconfirmed
            if stored := await self._api_reader.find(Node, sent.key):
                await self._show(stored)
                if _data(stored) == _data(sent):
                    on_stored(stored)
                elif sent.metadata.labels.get(STATE_LABEL) == State.IN_MAINTENANCE:
                    self._in_doubt[sent.metadata.name] = sent
                    self._lands_by[sent.metadata.name] = self._in_doubt_until or now
            self._unconfirmed = None
        if self._in_doubt_until is not None and self._client is not self._api_reader:
            for selector in (f"{STATE_LABEL}={State.IN_MAINTENANCE}", ENTERING_LABEL):
                for node in await self._api_reader.list(Node, labels=selector):
                    await self._show(node)
            if now >= self._in_doubt_until:
                self._in_doubt_until = None
        for name in [name for name, deadline in self._lands_by.items() if now >= deadline]:
            del self._in_doubt[name], self._lands_by[name]

    async def _show(self, stored: Node) -> None:
        cached = await self._client.find(Node, stored.key)
        if cached is None or (cached.metadata.labels, _data(cached)) != (
            stored.metadata.labels,
            _data(stored),
        ):
            # An empty patch changes nothing, but its reply reaches the cache as any write's does.
            with suppress(NotFoundError):
                await self._client.patch(stored, MergePatch({}))


def _data(node: Node) -> str | None:
    return node.metadata.annotations.get(DATA_ANNOTATION)
