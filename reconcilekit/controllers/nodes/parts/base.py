"""What all parts share: their settings, their look-ups, and their way to the provider."""

import asyncio
from collections.abc import Awaitable
from datetime import timedelta
from typing import ClassVar, TypeVar

from reconcilekit import (
    Client,
    Clock,
    EventRecorder,
    ExponentialBackoff,
    Manager,
    NotReady,
    ObjectKey,
    Resource,
    get_logger,
)
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.disruption import NodeClaim, NodeClaimNotFoundError, NodePool
from reconcilekit.controllers.disruption.provider import is_managed
from reconcilekit.controllers.nodes.provider import NodeProvider
from reconcilekit.controllers.nodes.timers import Timers
from reconcilekit.controllers.wiring import PackagedController

log = get_logger(__name__)

T = TypeVar("T")

PROVIDER_ID = "nodes.providerID"
NODE_NAME = "spec.nodeName"
"""Named as the API server's field, so that a cached and a live list of a Node's Pods look alike."""
EVERYTHING = ObjectKey(name="fleet")
"""The one key of a controller that looks at all objects together."""
AT_ONCE = timedelta(milliseconds=1)


def backoff(cap: timedelta) -> ExponentialBackoff:
    return ExponentialBackoff(base=min(timedelta(seconds=1), cap), cap=cap)


def see_all_namespaces(manager: Manager, *kinds: type[Resource]) -> None:
    """Whatever `--namespace` says: a node whose Pods were hidden would look empty."""
    for kind in kinds:
        manager.cache.configure(kind, namespaces=["*"])


def index_pods_by_node(manager: Manager) -> None:
    see_all_namespaces(manager, Pod)
    if not manager.cache.informer(Pod).has_index(NODE_NAME):
        manager.cache.index(Pod, NODE_NAME, lambda pod: pod.spec.node_name)


class Part(PackagedController):
    """One controller of the autoscaler. It touches only the pools and claims whose node class `provider` serves."""

    default_workers: ClassVar[int] = 10

    def __init__(
        self,
        client: Client,
        provider: NodeProvider,
        *,
        timers: Timers | None = None,
        workers: int | None = None,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
    ) -> None:
        workers = self.default_workers if workers is None else workers
        super().__init__(client, workers=workers, recorder=recorder, clock=clock)
        self.provider, self.timers = provider, timers or Timers()

    def _manages(self, obj: NodeClaim | NodePool) -> bool:
        spec = obj.spec if isinstance(obj, NodeClaim) else obj.spec.template.spec
        return is_managed(self.provider, spec.node_class_ref)

    @staticmethod
    def _index_by_provider_id(manager: Manager) -> None:
        manager.cache.index(Node, PROVIDER_ID, lambda node: node.spec.provider_id or None)
        manager.cache.index(NodeClaim, PROVIDER_ID, lambda claim: claim.status.provider_id or None)

    async def _nodes_of(self, claim: NodeClaim) -> list[Node]:
        provider_id = claim.status.provider_id
        return await self.client.list(Node, fields={PROVIDER_ID: provider_id}) if provider_id else []

    async def _claims_of(self, node: Node) -> list[NodeClaim]:
        provider_id = node.spec.provider_id
        claims = await self.client.list(NodeClaim, fields={PROVIDER_ID: provider_id}) if provider_id else []
        return list(filter(self._manages, claims))

    async def _ask(self, call: Awaitable[T]) -> T:
        """A provider that hangs must not hold up the fleet for ever."""
        async with asyncio.timeout(self.timers.provider_timeout.total_seconds()):
            return await call

    def _stop_a_dry_run(self, action: str) -> None:
        if self.client.dry_run:
            log.info(f"dry run: would {action}")
            raise NotReady("DryRun", f"a dry run does not {action}")

    async def _end_machine(self, claim: NodeClaim) -> bool:
        """Ask for its end, and say whether it is gone."""
        self._stop_a_dry_run(f"end the machine of {claim.metadata.name}")
        try:
            await self._ask(self.provider.delete(claim))
        except NodeClaimNotFoundError:
            return True
        return False

    def _wake(self, key: ObjectKey, after: timedelta | None = None) -> None:
        if self._controller:
            self._controller.enqueue(key, after=after)
