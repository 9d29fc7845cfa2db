"""Gives each simulated machine a Node, and runs the Pods that are bound to it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from reconcilekit import (
    AlreadyExistsError,
    Client,
    Clock,
    Manager,
    NotFoundError,
    ObjectKey,
    ObjectMeta,
    Request,
    Result,
)
from reconcilekit.api.core.v1 import ConfigMap, Node, NodeCondition, NodeSpec, Pod, PodCondition, Taint
from reconcilekit.controllers.nodes.keys import HOSTNAME, NOT_READY, READY, UNREGISTERED
from reconcilekit.controllers.nodes.parts.base import NODE_NAME, index_pods_by_node
from reconcilekit.controllers.nodes.rules.claims import is_ready
from reconcilekit.controllers.nodes.rules.taints import remove_taint
from reconcilekit.controllers.nodes.simulation.catalogue import Product
from reconcilekit.controllers.nodes.simulation.machines import (
    JOINED,
    MACHINE,
    PREFIX,
    STORED_AT,
    as_node_claim,
    product_key,
)


def _is_simulated(node: Node) -> bool:
    return (node.spec.provider_id or "").startswith(PREFIX)


class Kubelets:
    def __init__(
        self, client: Client, products: Mapping[tuple[str, str, str], Product], namespace: str, clock: Clock
    ) -> None:
        self._client, self._products, self._namespace, self._clock = client, products, namespace, clock
        self._live = client.uncached()

    def setup_with_manager(self, manager: Manager) -> None:
        index_pods_by_node(manager)
        manager.cache.configure(ConfigMap, namespaces=[self._namespace])
        manager.permit(Node, "create", "patch")
        manager.permit(Node, "patch", subresource="status")
        manager.permit(Pod, "delete", namespace="")
        manager.permit(Pod, "patch", subresource="status", namespace="")
        pods = manager.cache.informer(Pod)
        (
            manager.controller(Node, name="sim.kubelet", predicates=[_is_simulated])
            .watches(ConfigMap, lambda machine: ObjectKey(name=machine.metadata.name))
            .complete(self._keep_node, workers=10)
        )
        (
            manager.controller(Pod, name="sim.pods", predicates=[lambda pod: bool(pod.spec.node_name)])
            .watches(Node, lambda node: pods.keys(fields={NODE_NAME: node.metadata.name}))
            .complete(self._keep_pod, workers=10)
        )

    async def _keep_node(self, request: Request) -> Result | None:
        machine = await self._client.find(ConfigMap, request.key.name, namespace=self._namespace)
        if machine is None or machine.metadata.labels.get(MACHINE) != "true":
            await self._fall_silent(request.key)
            return None
        product = self._products.get(product_key(machine))
        if JOINED in machine.metadata.annotations or product is None or product.join_time is None:
            return None
        now, text = self._clock.now(), machine.metadata.annotations.get(STORED_AT)
        stored = datetime.fromisoformat(text) if text else machine.metadata.creation_timestamp or now
        if (left := stored + product.join_time - now) > timedelta(0):
            return Result(requeue_after=left)
        await self._join(machine, product)
        return None

    async def _join(self, machine: ConfigMap, product: Product) -> None:
        name, described = machine.metadata.name, as_node_claim(machine, product)
        node = Node(
            metadata=ObjectMeta(name=name, labels=described.metadata.labels | {HOSTNAME: name[:63]}),
            spec=NodeSpec(provider_id=PREFIX + name, taints=[Taint(key=UNREGISTERED, effect="NoExecute")]),
        )
        with suppress(AlreadyExistsError):
            await self._client.create(node)
        if stored := await self._live.find(Node, name):
            stored.status.capacity = described.status.capacity
            stored.status.allocatable = described.status.allocatable
            await self._report(stored, "True", "KubeletReady")
            remove_taint(stored, NOT_READY)
            await self._client.patch(stored)
        machine.metadata.annotations[JOINED] = "true"
        with suppress(NotFoundError):
            await self._client.patch(machine)

    async def _fall_silent(self, key: ObjectKey) -> None:
        node = await self._client.find(Node, key)
        if node and _is_simulated(node) and is_ready(node):
            with suppress(NotFoundError):
                await self._report(node, "Unknown", "NodeStatusUnknown")

    async def _report(self, node: Node, status: str, reason: str) -> None:
        now = self._clock.now().replace(microsecond=0)
        node.status.conditions = [
            NodeCondition(type=READY, status=status, reason=reason, last_transition_time=now)
        ]
        await self._client.patch_status(node)

    async def _keep_pod(self, request: Request) -> None:
        pod = await self._client.find(Pod, request.key)
        if pod is None or not pod.spec.node_name:
            return
        node = await self._client.find(Node, pod.spec.node_name) or await self._live.find(
            Node, pod.spec.node_name
        )
        if node and not _is_simulated(node):
            return
        if node is None or pod.metadata.deletion_timestamp:
            await self._client.delete(pod, missing_ok=True, grace_period=timedelta(0))
        elif pod.status.phase in (None, "Pending"):
            pod.status.phase, pod.status.start_time = "Running", self._clock.now().replace(microsecond=0)
            pod.status.conditions = [PodCondition(type=one, status="True") for one in ("PodScheduled", READY)]
            with suppress(NotFoundError):
                await self._client.patch_status(pod)
