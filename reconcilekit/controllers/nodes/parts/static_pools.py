"""Keeps each static pool at its `replicas`."""

from reconcilekit import Controller, Manager, ObjectReconciler, Result, field_changed
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.disruption import NodeClaim, NodePool
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodes.fleet import is_marked, members_of
from reconcilekit.controllers.nodes.parts.base import backoff
from reconcilekit.controllers.nodes.parts.pool_status import pool_of
from reconcilekit.controllers.nodes.parts.rounds import Rounds
from reconcilekit.controllers.nodes.rules.pools import can_launch
from reconcilekit.controllers.nodes.sizing import missing, static_node, surplus


def _standing(claim: NodeClaim) -> object:
    return pool_of(claim), claim.metadata.deletion_timestamp, is_marked(claim, None)


class StaticPools(Rounds, ObjectReconciler[NodePool]):
    """Creates and deletes the claims of each pool that has `spec.replicas`. Budgets play no part."""

    name = "nodepool.static"

    def _register(self, manager: Manager) -> Controller:
        self._join(manager)
        self._not_before: dict[str, float] = {}
        return (
            manager.controller(NodePool, name=self.name)
            .watches(NodeClaim, pool_of, predicates=[field_changed(_standing)])
            .complete(self, workers=self.workers, rate_limiter=backoff(self.timers.provision_retry))
        )

    async def reconcile(self, pool: NodePool, /) -> Result | None:
        """Make up the difference."""
        name = pool.metadata.name
        if pool.spec.replicas is None or not self._manages(pool) or not can_launch(pool):
            return None
        async with self._ledger.turn:
            claims = [one for one in await self._claims() if one.metadata.labels.get(NODE_POOL) == name]
            nodes = await self.client.list(Node, labels={NODE_POOL: name})
            members = [one for one in members_of(claims, nodes, (), self._ledger.chosen) if one.claim]
            if count := missing(pool, members):
                return await self._grow(pool, count)
            if surplus(pool, members, self.clock.now()):
                fleet = await self._fleet()  # Only now do the Pods matter.
                extra = surplus(pool, fleet.by_pool.get(name, ()), fleet.now)
                for claim in filter(None, (member.claim for member in extra)):
                    await self.client.delete(claim, missing_ok=True)
        # The end of a disruption may show in no claim.
        return (
            Result(requeue_after=self.timers.provision_retry) if any(m.is_leaving for m in members) else None
        )

    async def _grow(self, pool: NodePool, count: int) -> Result | None:
        """With a pause after each time, since a cloud that has no machines deletes claims as fast as they come."""
        now, pause = self.clock.now().timestamp(), self.timers.batch_idle
        self._not_before = {name: until for name, until in self._not_before.items() if until > now}
        if pool.metadata.name in self._not_before:
            return Result(requeue_after=pause)
        self._not_before[pool.metadata.name] = now + pause.total_seconds()
        for _ in range(count):
            await self._create_claim(static_node(pool, self.provider.labels))
        return None
