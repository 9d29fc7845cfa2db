"""Which events matter to whom. A cluster may have thousands of Machines, so most must cost next to nothing."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from reconcilekit import (
    KindNotServedError,
    Manager,
    ObjectKey,
    Reader,
    Resource,
    field_changed,
    find_condition,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Cluster, Machine, MachinePool, keys
from reconcilekit.controllers.machine.rules.relations import (
    Member,
    cluster_key,
    cluster_name_of,
    controller_key,
)

M = TypeVar("M", bound=Member)
R = TypeVar("R", bound=Resource)

BY_CLUSTER = "machine/cluster"
_BY_NODE = "machine/node"
_BY_PROVIDER_ID = "machine/providerID"


def index_by_cluster(manager: Manager, kind: type[M]) -> Callable[[ObjectKey], Awaitable[list[ObjectKey]]]:
    """Index a kind, and give the function from a Cluster's key to the keys of its objects of that kind."""
    informer = manager.cache.informer(kind)
    informer.index(BY_CLUSTER, cluster_name_of)

    async def members(cluster: ObjectKey) -> list[ObjectKey]:
        await informer.wait_for_sync()
        return informer.keys(namespace=cluster.namespace, fields={BY_CLUSTER: cluster.name})

    return members


def index_by_node(manager: Manager) -> Callable[[ObjectKey, Node], list[Machine]]:
    """Index Machines, and give the function from a Cluster's key and one of its Nodes to that Node's Machines."""
    informer = manager.cache.informer(Machine)
    informer.index(_BY_PROVIDER_ID, lambda machine: machine.spec.provider_id or None)
    informer.index(_BY_NODE, lambda machine: ref.name if (ref := machine.status.node_ref) else None)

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
    return sorted((obj for obj in found if cluster_name_of(obj) == cluster.name), key=lambda obj: obj.key)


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


def _node_health(node: Node) -> object:
    """A Node's conditions without their heartbeats."""
    conditions = [
        (one.type, one.status, one.last_transition_time, one.message) for one in node.status.conditions
    ]
    return node.metadata.uid, conditions


async def to_cluster(obj: Member) -> list[ObjectKey]:
    return [cluster_key(obj)]


async def find_controller(reader: Reader, obj: Resource, kind: type[R]) -> R | None:
    key = controller_key(obj, kind)
    return await reader.find(kind, key) if key else None


async def pools_of(reader: Reader, cluster: ObjectKey) -> list[MachinePool]:
    """A management cluster need not have their CRD."""
    try:
        pools = await reader.list(MachinePool, namespace=cluster.namespace)
    except KindNotServedError:
        return []
    return [
        pool
        for pool in sorted(pools, key=lambda pool: pool.key)
        if (pool.metadata.labels.get(keys.CLUSTER_NAME) or pool.spec.cluster_name) == cluster.name
    ]


def _node_facts(node: Node) -> object:
    metadata = node.metadata
    return (
        _node_health(node),
        metadata.labels,
        metadata.annotations,
        node.spec,
        node.status.node_info,
        node.status.volumes_attached,
    )


NODE_CHANGES = field_changed(_node_facts)
