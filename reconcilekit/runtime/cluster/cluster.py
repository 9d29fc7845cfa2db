"""One cluster: its cache, and the clients that go with it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Protocol, Self

from reconcilekit.cache import Cache, CachingClient
from reconcilekit.client import Client, ConfigError, Connection, Reader
from reconcilekit.client.dry_run_log import DryRunLog
from reconcilekit.client.session import Session
from reconcilekit.reconcile.context import note_write
from reconcilekit.runtime.services import Services

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient


class _HasServices(Protocol):
    services: Services


class Cluster:
    """A cluster's cache and clients. They share the metrics and the leadership of `manager`.

    `Manager.add_cluster` gives one that lasts as long as the Manager. One that comes and goes is made directly,
    and kept going with `running()`. Without a Manager, pass `Services()`.
    """

    def __init__(
        self, manager: _HasServices | Services, connection: Connection, /, *, namespaces: Sequence[str] = ()
    ) -> None:
        services = manager if isinstance(manager, Services) else manager.services
        self._session = Session(connection, services.metrics)
        self._session.before_write = services.check_leadership
        self._session.dry_run = DryRunLog() if services.dry_run else None
        self._session.write_observers.append(note_write)
        self.api_reader = Reader(self._session)
        """Reads from the server, past the cache."""
        self.cache = Cache(self.api_reader, sync_timeout=services.cache_sync_timeout, random=services.random)
        self.cache.configure(namespaces=namespaces)
        self.client: Client = CachingClient(self.cache)
        """Reads from the cache, and writes to the server."""
        self.client._managers = services.field_managers

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Keep the cache going for as long as the block lasts, and then close the connections."""
        async with aclosing(self._session):
            await self._session.open()
            async with self.cache.running():
                yield self

    async def api_client(self, *, websocket: bool = False) -> "ApiClient":
        """A kubernetes-asyncio client with this cluster's live credentials, for the caller to close.

        It serves for logs, and with `websocket` for exec and port-forward.
        """
        if self._session.dry_run:
            raise ConfigError("a dry run hands out no ApiClient, since its writes would be real")
        if self._session.http is None:
            raise TypeError("an ApiClient needs a cluster that was given as a Config, and not as a transport")
        return await self._session.http.api_client(websocket=websocket)
