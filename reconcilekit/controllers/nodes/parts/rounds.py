"""The base of the parts that look at the whole fleet, and add to it or take from it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from datetime import datetime
from typing import TypeVar
from weakref import WeakKeyDictionary

import attrs

from reconcilekit import ApiError, Cache, Manager, Resource, get_logger
from reconcilekit.api.apps.v1 import DaemonSet
from reconcilekit.api.core.v1 import Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.api.storage.v1 import StorageClass
from reconcilekit.controllers.disruption import InstanceType, NodeClaim, NodePool
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodes.fleet import Fleet, Member, members_of
from reconcilekit.controllers.nodes.parts.base import Part, see_all_namespaces
from reconcilekit.controllers.nodes.rules.pods import PodBudgets, is_pending, scratch
from reconcilekit.controllers.nodes.rules.pools import new_claim
from reconcilekit.controllers.nodes.scheduling.plan import NewNode
from reconcilekit.controllers.nodes.scheduling.scheduler import Scheduler

log = get_logger(__name__)

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

_NAMESPACED = (Pod, DaemonSet, PodDisruptionBudget, PersistentVolumeClaim)
_READ = (*_NAMESPACED, Node, NodeClaim, NodePool, PersistentVolume, StorageClass, Namespace)
_OBJECTS_AT_A_TIME = 200
_TOO_SMALL_FOR_A_THREAD = 100


async def unhurried(items: Iterable[T]) -> AsyncIterator[T]:
    """Lets other tasks run now and then, so that a large cluster does not hold up the event loop."""
    for index, item in enumerate(items):
        if index and index % _OBJECTS_AT_A_TIME == 0:
            await asyncio.sleep(0)
        yield item


@attrs.define
class Ledger:
    """What the rounds of one Manager tell each other. A restart loses it, and nothing is launched twice for that."""

    turn: asyncio.Lock = attrs.Factory(asyncio.Lock)
    """Held from a look at the fleet until what follows from it is written."""
    nominated: dict[str, datetime] = attrs.Factory(dict)
    """Until when each claim expects Pods."""
    unheard: set[str] = attrs.Factory(set)
    """The claims whose creation got no answer, and that the cache has not shown yet."""
    chosen: set[str] = attrs.Factory(set)
    """The claims that are being disrupted."""


# By Manager, so that parts which are added one by one still take turns.
_LEDGERS: WeakKeyDictionary[Manager, Ledger] = WeakKeyDictionary()


class Rounds(Part):
    default_workers = 1
    _ledger: Ledger
    _cache: Cache

    def _join(self, manager: Manager) -> None:
        self._ledger, self._cache = _LEDGERS.setdefault(manager, Ledger()), manager.cache
        see_all_namespaces(manager, *_NAMESPACED)
        for kind in _READ:
            manager.cache.informer(kind)
        manager.permit(NodeClaim, "create", "delete")
        manager.permit(NodePool, "update", subresource="finalizers")

    async def _all(self, kind: type[R]) -> list[R]:
        informer = self._cache.informer(kind)
        await informer.wait_for_sync()
        found = [informer.find(key) async for key in unhurried(informer.keys())]
        return list(filter(None, found))

    async def _claims(self) -> list[NodeClaim]:
        claims = {claim.metadata.name: claim for claim in await self._all(NodeClaim)}
        self._ledger.unheard -= claims.keys()
        for name in sorted(self._ledger.unheard):
            if live := await self.api_reader.find(NodeClaim, name):
                claims[name] = live
            else:
                self._ledger.unheard.discard(name)
        return [claim async for claim in unhurried(claims.values()) if self._manages(claim)]

    async def _fleet(self) -> Fleet:
        pools = {one.metadata.name: one for one in await self._all(NodePool) if self._manages(one)}
        types = {name: found for name, pool in pools.items() if (found := await self._types_of(pool))}
        # Each Pod is read once, so one that is bound meanwhile cannot count both as pending and on its node.
        claims, nodes, pods = await self._claims(), await self._all(Node), await self._all(Pod)
        budgets, chosen = await self._all(PodDisruptionBudget), set(self._ledger.chosen)
        scheduler = Scheduler(
            labels=self.provider.labels,
            daemon_sets=await self._all(DaemonSet),
            volume_claims=await self._all(PersistentVolumeClaim),
            volumes=await self._all(PersistentVolume),
            storage_classes=await self._all(StorageClass),
            namespaces=await self._all(Namespace),
        )
        size = len(pods) + len(nodes) + sum(map(len, types.values()))
        self._is_large = size > _TOO_SMALL_FOR_A_THREAD
        now = self.clock.now()
        return await self._think(
            lambda: Fleet(
                now=now,
                members=members_of(claims, nodes, pods, chosen),
                pending_pods=[pod for pod in pods if is_pending(scratch(pod))],
                pools=dict(sorted(pools.items())),
                instance_types=types,
                pod_budgets=PodBudgets(budgets),
                scheduler=scheduler,
            )
        )

    async def _types_of(self, pool: NodePool) -> Sequence[InstanceType]:
        """One pool's trouble must not stop the others."""
        try:
            return (
                await self._ask(self.provider.get_instance_types(pool)) if pool.spec.replicas is None else ()
            )
        except Exception:
            log.exception("could not list the instance types of a pool", pool=pool.metadata.name)
            return ()

    async def _think(self, decide: Callable[[], T]) -> T:
        """Work something out about the last fleet, in a thread unless that is small."""
        return await asyncio.to_thread(decide) if self._is_large else decide()

    async def _create_claim(self, node: NewNode) -> NodeClaim:
        claim = new_claim(
            node.pool, self.random, requirements=node.requirements, labels=node.labels, requests=node.requests
        )
        self._ledger.unheard.add(claim.metadata.name)
        try:
            await self.client.create(claim)
        except ApiError as error:
            self.recorder.warning(node.pool, "FailedCreatingNodeClaim", str(error))
            raise
        self._ledger.unheard.discard(claim.metadata.name)
        log.info("created a claim", claim=claim.metadata.name, pool=claim.metadata.labels[NODE_POOL])
        return claim

    def _nominate(self, members: Sequence[Member]) -> None:
        now = self.clock.now()
        lasting = {name: until for name, until in self._ledger.nominated.items() if until > now}
        names = [one.claim.metadata.name for one in members if one.claim]
        self._ledger.nominated = lasting | dict.fromkeys(names, now + self.timers.nomination_window)
