"""A simulated machine as it is stored."""

from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.controllers.disruption import NodeClaim
from reconcilekit.controllers.disruption.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from reconcilekit.controllers.nodes.simulation.catalogue import Product

PREFIX = "sim://"
MACHINE = "sim.reconcilekit.dev/machine"
STORED_AT = "sim.reconcilekit.dev/stored-at"
"""Finer than `creationTimestamp`, which has whole seconds."""
JOINED = "sim.reconcilekit.dev/joined"


def product_key(machine: ConfigMap) -> tuple[str, str, str]:
    data = machine.data
    return data.get("instanceType", ""), data.get("zone", ""), data.get("capacityType", "")


def as_node_claim(machine: ConfigMap, product: Product | None) -> NodeClaim:
    """`product` is None for one that the catalogue does not have."""
    described = NodeClaim.from_dict(
        {"metadata": {"name": machine.data.get("claim") or machine.metadata.name}}
    )
    described.metadata.creation_timestamp = machine.metadata.creation_timestamp
    described.metadata.labels = dict(
        zip((INSTANCE_TYPE, ZONE, CAPACITY_TYPE), product_key(machine), strict=True)
    )
    described.status.provider_id = PREFIX + machine.metadata.name
    if product:
        described.metadata.labels.update(product.labels)
        described.status.capacity = dict(product.instance_type.capacity)
        described.status.allocatable = product.instance_type.allocatable
    return described
