"""One subscriber's events. Each has a buffer of its own, so a slow one delays no other."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable
from typing import TypeAlias

from reconcilekit.cache.entry import Entry
from reconcilekit.cache.events import CreateEvent, DeleteEvent, ObjectEvent, UpdateEvent
from reconcilekit.model.kinds import KindView, R

Delta: TypeAlias = tuple[Entry | None, Entry | None, bool]
"""Old state, new state, and the flag of a create (initial) or of a delete (final state unknown)."""

_EVENTS_BETWEEN_YIELDS = 100


class Subscription(AsyncIterator[ObjectEvent[R]]):
    """Iterate over it for events, in order. It ends when its informer stops."""

    def __init__(self, view: KindView[R]) -> None:
        self.synced = asyncio.Event()
        """Set once the subscriber has come back for more after the last of the initial objects."""
        self._view = view
        self._buffer: deque[Delta | None] = deque()
        self._more = asyncio.Event()
        self._ended = False
        self._handling = False
        self._delivered = 0

    @property
    def backlog(self) -> int:
        """Events that the subscriber has not finished with."""
        return len(self._buffer) + self._handling

    def _push(self, deltas: Iterable[Delta | None]) -> None:
        """None marks the end of the initial objects."""
        self._buffer += deltas
        self._more.set()

    def _end(self) -> None:
        self._ended = True
        self._more.set()

    async def __anext__(self) -> ObjectEvent[R]:
        if delta := await self._next_delta():
            return self._event(*delta)
        raise StopAsyncIteration

    async def _next_delta(self) -> Delta | None:
        """The next change, undecoded; None at the end."""
        self._handling = False
        self._delivered += 1
        if self._delivered % _EVENTS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
        while not self._ended:
            if not self._buffer:
                self._more.clear()
                await self._more.wait()
            elif delta := self._buffer.popleft():
                self._handling = True
                return delta
            else:
                self.synced.set()
        return None

    def _event(self, old: Entry | None, new: Entry | None, flag: bool) -> ObjectEvent[R]:
        if old and new:
            return UpdateEvent(new.read(self._view), old=old.read(self._view))
        if new:
            return CreateEvent(new.read(self._view), initial=flag)
        assert old is not None
        return DeleteEvent(old.read(self._view), final_state_unknown=flag)
