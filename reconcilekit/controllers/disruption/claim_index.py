"""Finds the claims of one pool or node class in time proportional to their number."""

from collections.abc import Callable, Iterable

from reconcilekit import Cache, GroupVersionKind, ObjectKey
from reconcilekit.controllers.disruption.api import NodeClaim
from reconcilekit.controllers.disruption.labels import NODE_POOL


class ClaimIndex:
    """Claims by the kind of their node class and one more name. Controllers that want the same index share it."""

    def __init__(self, cache: Cache, index: str, name_of: Callable[[NodeClaim], str | None]) -> None:
        self._informer, self._index = cache.informer(NodeClaim), index

        def value(claim: NodeClaim) -> str | None:
            reference, name = claim.spec.node_class_ref, name_of(claim)
            return f"{reference.group}/{reference.kind}/{name}" if name else None

        self._informer.index(index, value)

    @classmethod
    def by_pool(cls, cache: Cache) -> "ClaimIndex":
        return cls(cache, "disruption.nodePool", lambda claim: claim.metadata.labels.get(NODE_POOL))

    @classmethod
    def by_node_class(cls, cache: Cache) -> "ClaimIndex":
        return cls(cache, "disruption.nodeClass", lambda claim: claim.spec.node_class_ref.name)

    async def keys(self, node_classes: Iterable[GroupVersionKind], name: str) -> list[ObjectKey]:
        await self._informer.wait_for_sync()
        values = (f"{gvk.group}/{gvk.kind}/{name}" for gvk in node_classes)
        return [key for value in values for key in self._informer.keys(fields={self._index: value})]
