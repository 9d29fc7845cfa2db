"""Runs drift and consolidation on each NodeClaim, and writes what they decided."""

from datetime import timedelta

from reconcilekit import (
    Client,
    Clock,
    EventRecorder,
    ExponentialBackoff,
    Manager,
    ObjectReconciler,
    Resource,
    Result,
    Unstructured,
    is_condition_true,
)
from reconcilekit import Controller as RuntimeController
from reconcilekit.controllers.disruption.api import DRIFTED, NodeClaim, NodePool
from reconcilekit.controllers.disruption.claim_index import ClaimIndex
from reconcilekit.controllers.disruption.consolidation import Consolidation
from reconcilekit.controllers.disruption.drift import CHECK_DELAY, CHECK_INTERVAL, DRIFT_INTERVAL, Drift
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.disruption.provider import CloudProvider, is_managed
from reconcilekit.controllers.wiring import PackagedController
from reconcilekit.toolkit import Progress


def _is_drifted(claim: NodeClaim) -> bool:
    return is_condition_true(claim.status.conditions, DRIFTED)


def _same_version(cached: Resource, live: Resource | None) -> bool:
    return live is not None and live.metadata.resource_version == cached.metadata.resource_version


class Controller(PackagedController, ObjectReconciler[NodeClaim]):
    """Keeps `Drifted` and `Consolidatable` current on the claims whose node class `cloud_provider` serves.

    The timers are `Drift`'s, and `clock` is the Manager's by default. A subclass may replace the attributes
    `drift` and `consolidation`, and add steps, which run after both.
    """

    name = "nodeclaim.disruption"
    _events_api = None
    _runs_steps = True

    def __init__(
        self,
        client: Client,
        cloud_provider: CloudProvider,
        *,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
        drift_interval: timedelta = DRIFT_INTERVAL,
        instance_type_check_delay: timedelta = CHECK_DELAY,
        instance_type_check_interval: timedelta = CHECK_INTERVAL,
        workers: int = 10,
    ) -> None:
        super().__init__(client, workers=workers, recorder=recorder, clock=clock)
        self.cloud_provider = cloud_provider
        self.drift = Drift(
            cloud_provider,
            clock=self.clock,
            drift_interval=drift_interval,
            instance_type_check_delay=instance_type_check_delay,
            instance_type_check_interval=instance_type_check_interval,
        )
        self.consolidation = Consolidation(clock=self.clock)
        self._drift_interval = drift_interval

    def _register(self, manager: Manager) -> RuntimeController:
        node_classes = self.cloud_provider.node_classes
        by_pool, by_class = ClaimIndex.by_pool(manager.cache), ClaimIndex.by_node_class(manager.cache)
        builder = manager.controller(NodeClaim, name=self.name, predicates=[self._manages])
        builder.watches(NodePool, lambda pool: by_pool.keys(node_classes, pool.metadata.name))
        for gvk in node_classes:
            builder.watches(gvk, lambda node_class: by_class.keys([node_class.gvk], node_class.metadata.name))
        # An error discards the consolidation timer, so the back-off must not grow past the next regular reconcile.
        backoff = ExponentialBackoff(base=timedelta(milliseconds=5), cap=self._drift_interval)
        return builder.complete(self, workers=self.workers, rate_limiter=backoff, sharded=True)

    async def reconcile(self, node_claim: NodeClaim, /) -> Result:
        """Judge one claim, and patch its status if a condition changed."""
        pool_name = node_claim.metadata.labels.get(NODE_POOL)
        if not pool_name or node_claim.metadata.deletion_timestamp or not self._manages(node_claim):
            return Result()
        pool = await self.client.find(NodePool, pool_name)
        if pool is None:
            return Result()
        was_drifted, node_class = _is_drifted(node_claim), await self._cached_class_of(pool)
        progress = Progress(node_claim, self.clock.now())
        with progress.deferring_errors():
            progress.requeue(await self.drift.reconcile(pool, node_claim))
        if _is_drifted(node_claim) and not was_drifted and await self._cache_lags(pool, node_class):
            return Result(requeue=True)
        if pool.spec.replicas is None:
            with progress.deferring_errors():
                progress.requeue(await self.consolidation.reconcile(pool, node_claim))
        return await progress.finish(self.client)

    async def _cached_class_of(self, pool: NodePool) -> Unstructured | None:
        reference = pool.spec.template.spec.node_class_ref
        for gvk in self.cloud_provider.node_classes if self._controller else ():
            if (gvk.group, gvk.kind) == (reference.group, reference.kind):
                return await self.client.find(gvk, reference.name)
        return None

    async def _cache_lags(self, pool: NodePool, node_class: Unstructured | None) -> bool:
        """To a stalled watch every new node looks drifted, and the lock on the write covers only the claim."""
        if self._controller is None:
            return False
        if not _same_version(pool, await self.api_reader.find(NodePool, pool.key)):
            return True
        return node_class is not None and not _same_version(
            node_class, await self.api_reader.find(node_class.gvk, node_class.key)
        )

    def _manages(self, claim: NodeClaim) -> bool:
        return is_managed(self.cloud_provider, claim.spec.node_class_ref)
