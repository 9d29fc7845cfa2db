"""Listens for every cluster's heartbeat, and writes the verdicts of `health`.

A round only looks at the caches. Each cluster that needs a request gets a task of its own, so that a slow one
holds up neither the other clusters nor the next round.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from random import Random

import attrs

from reconcilekit import Cache, FieldError, Informer, NotFoundError, ObjectKey, get_logger, set_condition
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.controllers.cluster.api import Cluster
from reconcilekit.controllers.cluster.health import (
    LIFT_FAILOVER_TAINTS,
    SILENCE_MESSAGE,
    Health,
    HealthPolicy,
)
from reconcilekit.controllers.cluster.taints import UNREACHABLE_TAINT_TEMPLATE, TaintChange, change_taints
from reconcilekit.controllers.wiring import PackagedController

log = get_logger(__name__)

MONITOR_RETRY_SLEEP_TIME = timedelta(milliseconds=20)
"""The pause between two of the health monitor's attempts at a write."""
HEALTH_UPDATE_RETRY = 5
"""How many attempts it makes before it leaves a write to the next round."""

LEASE_NAMESPACE = "karmada-cluster"


class HealthMonitor:
    def __init__(
        self,
        controller: PackagedController,
        policy: HealthPolicy,
        *,
        period: timedelta,
        hold_on_total_outage: bool,
    ) -> None:
        self._controller, self._policy, self._period = controller, policy, period
        self._holds = hold_on_total_outage and policy.failover_timeout is not None
        self._health: dict[str, Health] = {}
        self._updating: set[str] = set()
        self._in_outage = self._in_doubt = False
        self._outage_ended_at = timedelta.min

    async def run(self, random: Random) -> None:
        # A cache of its own: narrowing the Manager's would hide other namespaces' Leases from its other users.
        cache = Cache(self._controller.api_reader, random=random)
        cache.configure(Lease, namespaces=[LEASE_NAMESPACE])
        leases = cache.informer(Lease)
        async with cache.running():
            await cache.wait_for_sync()
            async with asyncio.TaskGroup() as updates:
                while True:
                    try:
                        clusters = await self._controller.client.list(Cluster)
                    except Exception as error:
                        log.error("could not list the clusters", error=str(error))
                    else:
                        for cluster in self._round(clusters, leases):
                            self._updating.add(cluster.metadata.uid)
                            updates.create_task(self._update(cluster))
                    await asyncio.sleep(self._period.total_seconds())

    def _round(self, clusters: list[Cluster], leases: Informer[Lease]) -> list[Cluster]:
        """Take note of every cluster, and return those that need a request."""
        kept = self._updating | {cluster.metadata.uid for cluster in clusters}
        self._health = {uid: health for uid, health in self._health.items() if uid in kept}
        noted, ready = [], []
        for cluster in clusters:
            with _skipping_if_unreadable(cluster):
                self._note(cluster, leases)
                noted.append(cluster)
                if cluster.ready_status == "True" and not cluster.metadata.deletion_timestamp:
                    ready.append(cluster)
        if self._holds and clusters:
            self._judge_fleet(ready)
        wanting = []
        for cluster in noted:
            with _skipping_if_unreadable(cluster):
                if cluster.metadata.uid not in self._updating and self._needs_update(cluster):
                    wanting.append(cluster)
        return wanting

    def _note(self, cluster: Cluster, leases: Informer[Lease]) -> None:
        uid, now = cluster.metadata.uid, _steady_time()
        health = self._health.get(uid)
        if health is None:
            today = self._controller.clock.now()
            age = today - (cluster.metadata.creation_timestamp or today)
            health = Health.at_first_sight(cluster.ready, now, age=age)
        if cluster.has_agent:
            health = health.with_lease(leases.find(_lease_key(cluster)), now, source="cache")
        self._health[uid] = health.with_ready(cluster.ready, now)

    def _judge_fleet(self, ready: list[Cluster]) -> None:
        now = _steady_time()
        # If the last ready ones are all about to be declared silent, the outage may have begun already.
        self._in_doubt = all(
            self._policy.is_overdue(one, self._health[one.metadata.uid], now) for one in ready
        )
        in_outage = not ready
        if in_outage and not self._in_outage:
            log.warning("no cluster is ready, so failover is on hold; check the control plane's network")
        elif self._in_outage and not in_outage:
            log.info("the total outage is over, and failover timeouts start again")
            self._outage_ended_at = now
        self._in_outage = in_outage

    def _needs_update(self, cluster: Cluster) -> bool:
        return self._must_listen(cluster) or self._taint_change(cluster).alters(cluster.spec.taints)

    def _must_listen(self, cluster: Cluster) -> bool:
        is_deaf = cluster.has_agent and self._health[cluster.metadata.uid].is_deaf
        return is_deaf or self._silence_reason(cluster) is not None

    def _silence_reason(self, cluster: Cluster) -> str | None:
        return self._policy.silence_reason(cluster, self._health[cluster.metadata.uid], _steady_time())

    def _taint_change(self, cluster: Cluster) -> TaintChange:
        if self._in_outage:
            return LIFT_FAILOVER_TAINTS
        health, now = self._health[cluster.metadata.uid], _steady_time()
        counting_from = now if self._in_doubt else self._outage_ended_at
        return self._policy.failover_taints(cluster, health, now, counting_from=counting_from)

    async def _update(self, cluster: Cluster) -> None:
        name, uid = cluster.metadata.name, cluster.metadata.uid
        try:
            for attempt in range(1, HEALTH_UPDATE_RETRY + 1):
                try:
                    if attempt > 1:
                        await asyncio.sleep(MONITOR_RETRY_SLEEP_TIME.total_seconds())
                        cluster = await self._controller.api_reader.get(Cluster, name)
                        if cluster.metadata.uid != uid:
                            return
                        self._health[uid] = self._health[uid].with_ready(cluster.ready, _steady_time())
                    await self._act(cluster)
                    return
                except NotFoundError:
                    return
                except Exception as error:
                    if attempt == HEALTH_UPDATE_RETRY:
                        log.error("could not update a cluster's health", cluster=name, error=str(error))
        finally:
            self._updating.remove(uid)

    async def _act(self, cluster: Cluster) -> None:
        if self._must_listen(cluster):
            await self._listen(cluster)
        if reason := self._silence_reason(cluster):
            await self._declare_silent(cluster, reason)
        new_taint = self._taint_change(cluster).adds_to(cluster.spec.taints)
        if cluster.has_agent and new_taint is UNREACHABLE_TAINT_TEMPLATE:
            await self._listen(cluster)
        await change_taints(self._controller, cluster, self._taint_change(cluster))

    async def _listen(self, cluster: Cluster) -> None:
        """Ask the server for the Lease: a stalled watch looks just like a dead agent."""
        uid = cluster.metadata.uid
        try:
            async with asyncio.timeout(max(self._period.total_seconds(), 1)):
                lease = await self._controller.api_reader.find(Lease, _lease_key(cluster))
        except Exception as error:
            if not self._health[uid].is_deaf:
                log.warning(
                    "could not read a cluster's Lease, so its silence does not count",
                    cluster=cluster.metadata.name,
                    error=str(error) or type(error).__name__,
                )
            self._health[uid] = attrs.evolve(self._health[uid], is_deaf=True)
        else:
            self._health[uid] = self._health[uid].with_lease(lease, _steady_time(), source="server")

    async def _declare_silent(self, cluster: Cluster, reason: str) -> None:
        before = cluster.ready
        set_condition(
            cluster.status.conditions,
            "Ready",
            "Unknown",
            reason=reason,
            message=SILENCE_MESSAGE,
            observed_generation=None if before is None else before.observed_generation,
            now=self._controller.clock.now(),
        )
        await self._controller.client.patch_status(cluster)
        uid = cluster.metadata.uid
        self._health[uid] = self._health[uid].with_ready(cluster.ready, _steady_time())
        log.warning("a cluster has gone silent", cluster=cluster.metadata.name, reason=reason)


@contextmanager
def _skipping_if_unreadable(cluster: Cluster) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        log.error("could not judge a cluster's health", cluster=cluster.metadata.name, error=str(error))


def _lease_key(cluster: Cluster) -> ObjectKey:
    return ObjectKey(namespace=LEASE_NAMESPACE, name=cluster.metadata.name)


def _steady_time() -> timedelta:
    """Not the wall clock: one step of that would make every cluster overdue at once."""
    return timedelta(seconds=asyncio.get_running_loop().time())
