"""A Manager's standing among its replicas: whether it leads, and which shards it holds."""

import asyncio
import socket
import uuid
from typing import TYPE_CHECKING

from reconcilekit.cache import CacheSyncError
from reconcilekit.client import Client, ConfigError
from reconcilekit.client.connection.in_cluster import pod_namespace
from reconcilekit.client.session import Session
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.election import LeaderElection, LeaderLock
from reconcilekit.runtime.lease import Candidate, LeadershipLostError, Lease
from reconcilekit.runtime.sharding import Sharder
from reconcilekit.tasks import forever, task_group

if TYPE_CHECKING:
    from reconcilekit.runtime.manager import Manager

__all__ = ["Leadership"]


class Leadership:
    def __init__(self, manager: "Manager", settings: LeaderElection) -> None:
        namespace = settings.namespace or pod_namespace()
        if not namespace:
            raise ConfigError(
                "leader election needs a namespace outside a cluster; "
                "pass --leader-election-namespace, or LeaderElection(namespace=...)"
            )
        self._manager, self._settings = manager, settings
        # With a session of its own, a renewal never waits behind the controllers' requests.
        client = Client(Session(manager.client._session.transport, manager._metrics))
        self._candidate = Candidate(
            # Not from the Manager's `random`: two replicas with one seed must still differ.
            identity=f"{socket.gethostname()}_{uuid.uuid4()}",
            client=client.with_options(field_manager=manager.name),
            clock=manager.clock,
            duration=settings.lease_duration.total_seconds(),
            renew_deadline=settings.renew_deadline.total_seconds(),
            period=settings.retry_period.total_seconds(),
        )
        key, shards = ObjectKey(namespace=namespace, name=settings.name), manager._shards
        self._lock = LeaderLock(self._candidate, key, shards=shards.count if shards else None)
        self.lease = key
        self._won = asyncio.Event()
        self._handed_over = False
        self._sharder: Sharder | None = None
        if shards:
            self._sharder = Sharder(
                self._candidate,
                key,
                shards,
                catch_up=self._catch_up,
                replay=self._replay,
                holding=manager._metrics.leading,
                random=manager.random,
            )
        manager._metrics.leading.labels(settings.name).set(0)

    def check(self) -> None:
        """Raise if a write now could meet another replica's."""
        if self._handed_over:
            raise LeadershipLostError(f"Lease {self._lock.key} has been released")
        self._lock.check()
        if self._sharder:
            self._sharder.check()

    async def run(self) -> None:
        async with task_group() as group:
            group.create_task(self._lock.run(self._manager.random, self._note))
            group.create_task(self._lead_when_elected())
            if self._sharder:
                await self._lock.agreed.wait()
                for controller in list(self._manager._controllers.values()):
                    if controller._shards:
                        await controller._synced.wait()
                await self._sharder.run()

    def begin_to_leave(self) -> None:
        if self._sharder:
            self._sharder.leaving = True

    async def release(self) -> None:
        if self._settings.release_on_stop:
            self._handed_over = True
            await asyncio.gather(self._lock.release(), *([self._sharder.release()] if self._sharder else []))

    async def _lead_when_elected(self) -> None:
        await self._won.wait()
        if self._lock.has_met_others:
            await self._catch_up()
        self._manager._lead()

    async def _catch_up(self) -> None:
        """The last holder's writes may still be on their way to the informers that were already running."""
        try:
            for cluster in self._manager._clusters:
                await cluster.cache.catch_up()
        except CacheSyncError as error:
            # Raised here, it would end the renewals while reconciles of other shards are still running.
            self._manager._lifecycle.fail(error)
            await forever()

    def _replay(self) -> None:
        for controller in self._manager._controllers.values():
            if controller._shards:
                controller._replay()

    def _note(self, lease: Lease, leading: bool) -> None:
        identity, news = self._candidate.identity, "became leader" if leading else "stopped leading"
        self._manager._metrics.leading.labels(lease.metadata.name).set(leading)
        self._manager.event_recorder(identity, api="v1").normal(lease, "LeaderElection", f"{identity} {news}")
        self._won.set()
