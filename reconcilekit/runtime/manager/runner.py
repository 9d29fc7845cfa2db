"""Starts the parts of a Manager in their order, stops them in the reverse, and knows how far it has come."""

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from reconcilekit.cache import CacheSyncError
from reconcilekit.logs import get_logger
from reconcilekit.runtime.events.recorder import SinkRecorder
from reconcilekit.runtime.events.sink import EventSink
from reconcilekit.runtime.leader.settings import LeaderElection
from reconcilekit.runtime.manager.description import Server
from reconcilekit.runtime.manager.registry import Registry
from reconcilekit.runtime.manager.shard_caches import start_shard_caches
from reconcilekit.runtime.manager.stages import Stage
from reconcilekit.runtime.serving.endpoints import Endpoints
from reconcilekit.runtime.snapshot import Snapshot
from reconcilekit.tasks import forever

if TYPE_CHECKING:
    from reconcilekit.runtime.leader.leadership import Leadership

log = get_logger(__name__)


class Runner:
    def __init__(
        self,
        registered: Registry,
        *,
        endpoints: Endpoints,
        metrics: CollectorRegistry,
        events: EventSink,
        election: LeaderElection | None,
        shard_caches: bool,
        resources: AsyncExitStack,
        started: asyncio.Event,
    ) -> None:
        self.clusters = [registered.cluster]
        self.election, self.shard_caches = election, shard_caches
        self.leadership: Leadership | None = None
        self.webhooks: Server | None = None
        self.has_run = False
        self._registered, self._lifecycle = registered, registered.lifecycle
        self._endpoints, self._metrics, self._events = endpoints, metrics, events
        self._resources, self._started = resources, started
        self._caches_synced = self._leading = False
        self._catching_up = 0

    async def run(self) -> None:
        if self.has_run:
            raise RuntimeError("a Manager runs only once; make a new one")
        self.has_run, lifecycle = True, self._lifecycle
        lifecycle.start_up.add(self._start)
        lifecycle.start_up.start()
        try:
            await lifecycle.until_failure()
        finally:
            await self._stop()
            if lifecycle.error is not None:
                error = lifecycle.error
                raise error from error.__cause__

    async def aclose(self) -> None:
        try:
            await self._resources.aclose()
        finally:
            for cluster in self.clusters:
                await cluster._session.aclose()

    def check_synced(self) -> None:
        started = [one for one in self._registered.controllers.values() if one._started]
        states = [
            state for cluster in self.clusters for state in cluster.cache.states() if not state.awaits_crd
        ]
        if not (self._caches_synced and all(one.synced.is_set() for one in started)):
            errors = (state.last_error for state in states if not state.synced)
            raise CacheSyncError(next(filter(None, errors), "the caches are still loading"))
        obstacles = [one.obstacle() for one in started]
        if self._catching_up:
            obstacles += [state.last_error for state in states if state.synced]
        if obstacle := next(filter(None, obstacles), None):
            raise CacheSyncError(obstacle)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            leading=self._leading,
            taking_over=bool(
                self.leadership and self.leadership.has_won and not self._registered.elected.is_set()
            ),
            abandoned=self._lifecycle.abandoned,
            shards=sorted(shards.open) if (shards := self._registered.shards) else [],
            controllers=[controller.state() for controller in self._registered.controllers.values()],
            informers=[state for cluster in self.clusters for state in cluster.cache.states()],
            daemons=[daemon.state() for daemon in self._registered.daemons.values()],
        )

    async def _start(self) -> None:
        lifecycle, endpoints = self._lifecycle, self._endpoints
        if self._registered.services.dry_run:
            log.info("this is a dry run: nothing is stored, and no Lease is taken")
        if self.shard_caches and self._registered.shards:
            start_shard_caches(self._registered, self._registered.shards)
        if self.election:
            from reconcilekit.runtime.leader.leadership import Leadership

            self.leadership = Leadership(
                self.election,
                self.clusters[0].client._session.transport,
                self._registered.services,
                shards=self._registered.shards,
                recorder=lambda identity: SinkRecorder(
                    self._events, identity, self._registered.services.clock, core_api=True
                ),
                catch_up=self._catch_up,
                on_elected=self._lead,
            )
        if endpoints.metrics_address or endpoints.probe_address:
            # aiohttp's server half is costly to import.
            from reconcilekit.runtime.serving.servers import serving

            await _keep_open(
                lifecycle.servers, serving(endpoints, self._metrics, self.snapshot, self.clusters[0].client)
            )
        await self.clusters[0]._session.open()
        if self.webhooks:  # Before the caches, whose first list may need this process's conversion webhook.
            await _keep_open(lifecycle.webhooks, self.webhooks.serving())
        lifecycle.recorder.add(self._events.run)
        lifecycle.recorder.start()
        lifecycle.caches.add(self.clusters[0].cache.run)
        lifecycle.caches.start()
        for cluster in self.clusters:
            await cluster.cache._started.wait()
        self._started.set()
        for cluster in self.clusters:
            await cluster.cache.wait_for_sync()
        lifecycle.others.start()
        lifecycle.warm_ups.start()
        if self.leadership:
            lifecycle.election.add(self.leadership.run)
            lifecycle.election.start()
        else:
            self._lead()
        # The controllers mark themselves as started, before readiness can look at them.
        await asyncio.sleep(0)
        self._caches_synced = True

    async def _stop(self) -> None:
        lifecycle, leadership = self._lifecycle, self.leadership
        if leadership:
            leadership.begin_to_leave()
        async with AsyncExitStack() as finally_:
            finally_.push_async_callback(self.aclose)
            finally_.push_async_callback(lifecycle.recorder.stop)
            finally_.push_async_callback(lifecycle.election.stop)
            await lifecycle.stop_working()
            await lifecycle.election.stop()
            await lifecycle.recorder.stop()
            self._leading = False
            await self._events.flush()
            # A reconcile that is still running could write beside the next leader.
            if leadership and not lifecycle.abandoned:
                await leadership.release()

    async def _catch_up(self) -> None:
        """The last holder's writes may still be on their way to the informers that were already running."""
        self._catching_up += 1
        try:
            for cluster in self.clusters:
                await cluster.cache.catch_up()
        except CacheSyncError as error:
            # Raised here, it would end the renewals while reconciles of other shards are still running.
            self._lifecycle.fail(error)
            await forever()
        finally:
            self._catching_up -= 1

    def _lead(self) -> None:
        if not self._lifecycle.stopping:
            self._leading = True
            self._registered.elected.set()
            self._lifecycle.leaders.start()

    def check_leadership(self) -> None:
        if self.leadership:
            self.leadership.check()


async def _keep_open(stage: Stage, server: AbstractAsyncContextManager[None]) -> None:
    """Start a stage that holds a server open, and return once that listens."""
    listening = asyncio.Event()

    async def serve() -> None:
        async with server:
            listening.set()
            await forever()

    stage.add(serve)
    stage.start()
    await listening.wait()
