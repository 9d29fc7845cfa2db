"""Stand-ins for tests in which one client plays every workload cluster."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any

from reconcilekit import Cache, Client, Clock, Controller, ObjectKey, Reader, SystemClock
from reconcilekit.model import Kind
from reconcilekit.runtime import Health

__all__ = ["FakeClusterCacheTracker", "new_cluster_client"]


class FakeClusterCacheTracker:
    """Always connected, through `client`. Watches go to `cache`, by default that of the controller's Manager."""

    def __init__(self, client: Client, *, cache: Cache | None = None, clock: Clock | None = None) -> None:
        self._client, self._cache, self._clock = client, cache, clock or SystemClock()
        self._watched: set[tuple[ObjectKey, str]] = set()

    async def get_client(self, key: ObjectKey) -> Client:
        """The given client."""
        return self._client

    async def watch(
        self,
        key: ObjectKey,
        name: str,
        controller: Controller,
        kind: Kind[Any],
        handler: Any,
        predicates: Sequence[Any] = (),
    ) -> None:
        """Have `controller` watch a kind, once for each cluster and name."""
        if (key, name) not in self._watched:
            self._watched.add((key, name))
            controller.watch(kind, handler, predicates=predicates, cache=self._cache)

    def health(self, key: ObjectKey) -> Health:
        """A probe has just passed."""
        return Health(is_connected=True, last_success=self._clock.now())

    async def source(
        self, mapper: Callable[[ObjectKey], Awaitable[Iterable[ObjectKey]]]
    ) -> AsyncIterator[ObjectKey]:
        """Nothing, since no connection ever changes."""
        for key in list[ObjectKey]():
            yield key


async def new_cluster_client(source_name: str, client: Reader, key: ObjectKey) -> Client:
    """A `ClusterClientGetter` that gives back the client that it was given."""
    if not isinstance(client, Client):
        raise TypeError("this getter returns the client that it is given, so that must be able to write")
    return client
