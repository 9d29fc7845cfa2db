"""One replica's place among the others: whether it leads, and which shards it holds."""

import asyncio
import socket
import uuid
from collections.abc import Awaitable, Callable

from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.client import Client, ConfigError, Transport
from reconcilekit.client.connection.in_cluster import pod_namespace
from reconcilekit.client.session import Session
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.events.recorder import EventRecorder
from reconcilekit.runtime.leader.election import LeaderLock
from reconcilekit.runtime.leader.lease import Candidate
from reconcilekit.runtime.leader.settings import LeaderElection, LeadershipLostError
from reconcilekit.runtime.leader.sharding import Sharder
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.services import Services
from reconcilekit.tasks import task_group


class Leadership:
    def __init__(
        self,
        settings: LeaderElection,
        transport: Transport,
        services: Services,
        *,
        shards: Shards | None,
        recorder: Callable[[str], EventRecorder],
        catch_up: Callable[[], Awaitable[None]],
        on_elected: Callable[[], None],
    ) -> None:
        """`catch_up` returns once the caches show what a former holder wrote. `recorder` is given our identity."""
        namespace = settings.namespace or pod_namespace()
        if not namespace:
            raise ConfigError(
                "leader election needs a namespace outside a cluster; "
                "pass --leader-election-namespace, or LeaderElection(namespace=...)"
            )
        self._settings, self._services = settings, services
        self._catch_up, self._on_elected = catch_up, on_elected
        # With a session of its own, a renewal never waits behind the controllers' requests.
        # It does not wait out a `Retry-After` either, which could take it past its deadline.
        client = Client(Session(transport, services.metrics, retries=0))
        self._candidate = Candidate(
            # Not from the Manager's `random`: two replicas with one seed must still differ.
            identity=f"{socket.gethostname()}_{uuid.uuid4()}",
            client=client.with_options(field_manager=services.field_managers.name, field_validation="Warn"),
            clock=services.clock,
            duration=settings.lease_duration.total_seconds(),
            renew_deadline=settings.renew_deadline.total_seconds(),
            period=settings.retry_period.total_seconds(),
        )
        self._recorder = recorder(self._candidate.identity)
        self.lease = key = ObjectKey(namespace=namespace, name=settings.name)
        self._lock = LeaderLock(self._candidate, key, shards=shards.count if shards else None)
        self._won = asyncio.Event()
        self._handed_over = False
        self._sharder = shards and Sharder(self._candidate, key, shards, services, catch_up=catch_up)
        services.metrics.leading.labels(settings.name).set(0)

    def check(self) -> None:
        """Raise if a write now could meet another replica's."""
        if self._handed_over:
            raise LeadershipLostError(f"Lease {self._lock.key} has been released")
        self._lock.check()
        if self._sharder:
            self._sharder.check()

    async def run(self) -> None:
        async with task_group() as group:
            group.create_task(self._lock.run(self._services.random, self._note))
            group.create_task(self._lead_when_elected())
            if self._sharder:
                await self._lock.agreed.wait()
                await self._sharder.run()

    @property
    def has_won(self) -> bool:
        return self._won.is_set()

    def begin_to_leave(self) -> None:
        if self._sharder:
            self._sharder.leaving = True

    async def release(self) -> None:
        if self._settings.release_on_stop:
            self._handed_over = True
            await asyncio.gather(self._lock.release(), *([self._sharder.release()] if self._sharder else []))

    async def _lead_when_elected(self) -> None:
        await self._won.wait()
        await self._lock.outwait_former_holder()
        if self._lock.has_met_others:
            await self._catch_up()
        self._on_elected()

    def _note(self, lease: Lease, leading: bool) -> None:
        identity, news = self._candidate.identity, "became leader" if leading else "stopped leading"
        self._services.metrics.leading.labels(lease.metadata.name).set(leading)
        self._recorder.normal(lease, "LeaderElection", f"{identity} {news}")
        self._won.set()
