"""Keeps each pool's hash annotations current, for clusters where Karpenter does not."""

from contextlib import suppress

from reconcilekit import (
    Client,
    Clock,
    Controller,
    EventRecorder,
    Manager,
    NotFoundError,
    ObjectReconciler,
    Resource,
    Result,
    find_condition,
)
from reconcilekit.controllers.disruption.api import (
    DRIFTED,
    HASH_ANNOTATION,
    HASH_VERSION_ANNOTATION,
    NodeClaim,
    NodePool,
)
from reconcilekit.controllers.disruption.hashing import HASH_VERSION, node_pool_hash
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.disruption.provider import CloudProvider, is_managed
from reconcilekit.controllers.wiring import PackagedController


def _has_current_version(obj: Resource) -> bool:
    return obj.metadata.annotations.get(HASH_VERSION_ANNOTATION) == HASH_VERSION


class HashController(PackagedController, ObjectReconciler[NodePool]):
    """Annotates each pool with `node_pool_hash`. Whatever creates a claim must copy both annotations to it."""

    name = "nodepool.hash"
    _events_api = None

    def __init__(
        self,
        client: Client,
        cloud_provider: CloudProvider,
        *,
        workers: int = 10,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
    ) -> None:
        super().__init__(client, workers=workers, recorder=recorder, clock=clock)
        self.cloud_provider = cloud_provider

    def _register(self, manager: Manager) -> Controller:
        manager.permit(NodePool, "patch")
        manager.permit(NodeClaim, "list", "patch")
        return manager.controller(NodePool, name=self.name).complete(self, workers=self.workers)

    async def reconcile(self, node_pool: NodePool, /) -> Result:
        """Annotate one pool. If its hash is of another version, its claims get the new one first."""
        if is_managed(self.cloud_provider, node_pool.spec.template.spec.node_class_ref):
            pool_hash = node_pool_hash(node_pool)
            if not _has_current_version(node_pool):
                await self._migrate_claims(node_pool, pool_hash)
            await self._annotate(node_pool, pool_hash)
        return Result()

    async def _migrate_claims(self, pool: NodePool, pool_hash: str) -> None:
        # This happens once, so a claim that the cache had not heard of would keep its old version for good.
        for claim in await self.api_reader.list(NodeClaim, labels={NODE_POOL: pool.metadata.name}):
            if is_managed(self.cloud_provider, claim.spec.node_class_ref) and not _has_current_version(claim):
                # A drifted claim keeps its old hash, so that it stays drifted.
                drifted = find_condition(claim.status.conditions, DRIFTED) is not None
                await self._annotate(claim, None if drifted else pool_hash)

    async def _annotate(self, obj: Resource, new_hash: str | None) -> None:
        obj.metadata.annotations[HASH_VERSION_ANNOTATION] = HASH_VERSION
        if new_hash is not None:
            obj.metadata.annotations[HASH_ANNOTATION] = new_hash
        with suppress(NotFoundError):
            # The hash depends on what was read: that of a stale template would drift every new claim.
            await self.client.patch(obj, optimistic_lock=True)
