"""Which events matter to whom. A cluster may have thousands of Machines, so most must cost next to nothing."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

from reconcilekit import (
    Enqueuer,
    Informer,
    Manager,
    ObjectEvent,
    ObjectKey,
    Predicate,
    Reader,
    Request,
    Resource,
    UpdateEvent,
    controller_of,
    find_condition,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine import keys
from reconcilekit.controllers.machine.api import (
    Cluster,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachineSet,
)
from reconcilekit.runtime import Builder

Member: TypeAlias = Machine | MachineSet | MachineDeployment | MachineHealthCheck
M = TypeVar("M", bound=Member)
R = TypeVar("R", bound=Resource)

BY_CLUSTER = "machine/cluster"
_BY_NODE = "machine/node"
_BY_PROVIDER_ID = "machine/providerID"
_LARGEST_UNPACED = 12
_PAUSE_PER_MACHINE = timedelta(milliseconds=5)


def ensure_index(
    manager: Manager, kind: type[R], name: str, values: Callable[[R], str | None]
) -> Informer[R]:
    informer = manager.cache.informer(kind)
    if not informer.has_index(name):
        informer.index(name, values)
    return informer


def cluster_key(obj: Member) -> ObjectKey:
    return ObjectKey(namespace=obj.metadata.namespace, name=obj.spec.cluster_name)


def index_by_cluster(manager: Manager, kind: type[M]) -> Callable[[ObjectKey], Awaitable[list[ObjectKey]]]:
    """Index a kind, and give the function from a Cluster's key to the keys of its objects of that kind."""
    informer = ensure_index(manager, kind, BY_CLUSTER, lambda obj: obj.spec.cluster_name)

    async def members(cluster: ObjectKey) -> list[ObjectKey]:
        await informer.wait_for_sync()
        return informer.keys(namespace=cluster.namespace, fields={BY_CLUSTER: cluster.name})

    return members


def index_by_node(manager: Manager) -> Callable[[ObjectKey, Node], list[Machine]]:
    """Index Machines, and give the function from a Cluster's key and one of its Nodes to that Node's Machines."""
    ensure_index(manager, Machine, _BY_PROVIDER_ID, lambda machine: machine.spec.provider_id or None)
    informer = ensure_index(
        manager, Machine, _BY_NODE, lambda machine: ref.name if (ref := machine.status.node_ref) else None
    )

    def machines(cluster: ObjectKey, node: Node) -> list[Machine]:
        return [
            machine
            for index, value in (
                (_BY_NODE, node.metadata.name),
                (_BY_PROVIDER_ID, node.spec.provider_id or ""),
            )
            for machine in informer.list(fields={index: value})
            if cluster_key(machine) == cluster
        ]

    return machines


async def members_of(reader: Reader, kind: type[M], cluster: ObjectKey, *, indexed: bool) -> list[M]:
    fields = {BY_CLUSTER: cluster.name} if indexed else None
    found = await reader.list(kind, namespace=cluster.namespace, fields=fields)
    return sorted((obj for obj in found if obj.spec.cluster_name == cluster.name), key=lambda obj: obj.key)


def controller_key(obj: Resource, kind: type[Resource]) -> ObjectKey | None:
    owner = controller_of(obj)
    if owner and owner.kind == kind.__name__ and owner.api_version.startswith("cluster.x-k8s.io/"):
        return ObjectKey(namespace=obj.metadata.namespace, name=owner.name)
    return None


def foreign_claim(obj: Resource, cluster: Cluster) -> str:
    """Says which other Cluster owns an object that this one does not; empty if none does."""
    holders = [
        owner.name
        for owner in obj.metadata.owner_references
        if owner.kind == "Cluster" and owner.api_version.startswith("cluster.x-k8s.io/")
    ]
    if not holders or cluster.metadata.name in holders:
        return ""
    return f"{obj.gvk.kind} {obj.metadata.name} belongs to Cluster {holders[0]}; refer to another"


async def find_controller(reader: Reader, obj: Resource, kind: type[R]) -> R | None:
    key = controller_key(obj, kind)
    return await reader.find(kind, key) if key else None


def changes_in(view: Callable[[R], object]) -> Predicate[R]:
    """Passes creations, deletions, and the updates that change what `view` gives."""
    return Predicate(update=lambda event: view(event.old) != view(event.obj))


def cluster_facts(cluster: Cluster) -> object:
    """What a Cluster's members go by. Its counters, which change with every Machine, are left out."""
    infrastructure = find_condition(cluster.status.conditions, "InfrastructureReady")
    return (
        cluster.metadata.uid,
        cluster.metadata.generation,
        cluster.metadata.annotations.get(keys.UPGRADE_STEP),
        cluster.status.initialization,
        infrastructure and infrastructure.status,
    )


def node_health(node: Node) -> object:
    """A Node's conditions without their heartbeats."""
    conditions = [
        (one.type, one.status, one.last_transition_time, one.message) for one in node.status.conditions
    ]
    return node.metadata.uid, conditions


class Pacer:
    """Spaces out the passes over a large group of Machines.

    A pass costs in proportion to the group. One for each event would make a scale-up cost the square of that; a
    delay in proportion to the group keeps it linear.
    """

    def __init__(self) -> None:
        self._delays: dict[ObjectKey, timedelta] = {}

    def note(self, key: ObjectKey, machines: int) -> None:
        if machines > _LARGEST_UNPACED:
            self._delays[key] = machines * _PAUSE_PER_MACHINE
        else:
            self._delays.pop(key, None)

    def controller(self, manager: Manager, kind: type[R], name: str) -> Builder[R]:
        """Begin a controller whose objects' status changes are paced too, or each pass would start the next."""

        def all_but_status(obj: Resource) -> object:
            return obj.metadata.to_dict() | {"resourceVersion": "", "managedFields": []}

        async def itself(obj: Resource) -> list[ObjectKey]:
            return [obj.key]

        builder = manager.controller(kind, name=name, predicates=[changes_in(all_but_status)])
        return builder.watches(kind, self.handler(itself))

    def handler(self, to_keys: Callable[[Any], Awaitable[Iterable[ObjectKey | Request]]]) -> "_Paced":
        return _Paced(self._delays, to_keys)


class _Paced:
    def __init__(
        self,
        delays: dict[ObjectKey, timedelta],
        to_keys: Callable[[Any], Awaitable[Iterable[ObjectKey | Request]]],
    ) -> None:
        self._delays, self._to_keys = delays, to_keys

    async def handle(self, event: ObjectEvent[Any], queue: Enqueuer, /) -> None:
        for obj in (event.old, event.obj) if isinstance(event, UpdateEvent) else (event.obj,):
            for found in await self._to_keys(obj):
                key = found.key if isinstance(found, Request) else found
                queue.add(key, after=self._delays.get(key))


async def to_cluster(obj: Member) -> list[ObjectKey]:
    return [cluster_key(obj)]


def class_key(cluster: Cluster) -> ObjectKey | None:
    if cluster.spec.topology is None:
        return None
    reference = cluster.spec.topology.class_ref
    return ObjectKey(namespace=reference.namespace or cluster.metadata.namespace, name=reference.name)
