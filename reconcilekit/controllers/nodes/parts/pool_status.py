"""Says in a pool's status whether it can launch nodes, and how much it has."""

from reconcilekit import Controller, Manager, ObjectKey, ObjectReconciler, Unstructured, field_changed
from reconcilekit.controllers.disruption import ConditionSet, NodeClaim, NodePool
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodes.keys import NODE_CLASS_READY, VALIDATION_SUCCEEDED
from reconcilekit.controllers.nodes.parts.base import Part
from reconcilekit.controllers.nodes.rules.pools import class_trouble, is_launched, problems_of, resources_of


def pool_of(claim: NodeClaim) -> ObjectKey | None:
    name = claim.metadata.labels.get(NODE_POOL)
    return ObjectKey(name=name) if name else None


def _share(claim: NodeClaim) -> object:
    return pool_of(claim), is_launched(claim), claim.metadata.deletion_timestamp, claim.status.capacity


class PoolStatus(Part, ObjectReconciler[NodePool]):
    """Keeps each pool's conditions, `status.resources` and `status.nodes`."""

    name = "nodepool.status"
    saves_status = True
    _events_api = None

    def _register(self, manager: Manager) -> Controller:
        builder = manager.controller(NodePool, name=self.name, predicates=[self._manages])
        builder.watches(NodeClaim, pool_of, predicates=[field_changed(_share)])
        for gvk in self.provider.node_classes:
            builder.watches(gvk, self._pools_of)
        return builder.complete(self, workers=self.workers)

    async def _pools_of(self, node_class: Unstructured) -> list[ObjectKey]:
        pools, name = await self.client.list(NodePool), node_class.metadata.name
        return [pool.key for pool in pools if pool.spec.template.spec.node_class_ref.name == name]

    async def reconcile(self, pool: NodePool, /) -> None:
        """Bring one pool's status up to date."""
        if not self._manages(pool):
            return
        conditions = ConditionSet(pool, clock=self.clock)
        if problems := problems_of(pool):
            conditions.set_false(VALIDATION_SUCCEEDED, "NodePoolValidationFailed", "; ".join(problems[:10]))
        else:
            conditions.set_true(VALIDATION_SUCCEEDED)

        node_class = await self._class_of(pool)
        if trouble := class_trouble(node_class):
            conditions.set_false(NODE_CLASS_READY, *trouble)
        else:
            conditions.set_true(NODE_CLASS_READY)

        claims = await self.client.list(NodeClaim, labels={NODE_POOL: pool.metadata.name[:63].strip("-.")})
        resources = resources_of(one for one in claims if is_launched(one) and pool_of(one) == pool.key)
        if resources != pool.status.resources:
            pool.status.resources = resources
        pool.status.nodes = int(resources["nodes"].value)

    async def _class_of(self, pool: NodePool) -> Unstructured | None:
        wanted = pool.spec.template.spec.node_class_ref
        kinds = (
            one for one in self.provider.node_classes if (one.group, one.kind) == (wanted.group, wanted.kind)
        )
        return await self.client.find(next(kinds), wanted.name)
