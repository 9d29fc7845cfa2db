"""A claim's way from a machine to a Node that is ready for Pods, and the times by which it must get on."""

from datetime import datetime

from reconcilekit import add_finalizer, set_owner_reference
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.disruption import NodeClaim, Requirements
from reconcilekit.controllers.disruption.api import NEVER
from reconcilekit.controllers.nodes import keys
from reconcilekit.controllers.nodes.rules import taints
from reconcilekit.model import parse_duration


def is_ready(node: Node) -> bool:
    return any(one.type == keys.READY and one.status == "True" for one in node.status.conditions)


def labels_at_launch(claim: NodeClaim, machine: NodeClaim) -> dict[str, str]:
    """The claim's own win. What it required is filled in, or its Pods would ask for one node after another."""
    required = Requirements.from_selectors(claim.spec.requirements).values()
    settled = {one.key: min(one.values) for one in required if one.operator == "In" and len(one.values) == 1}
    return settled | machine.metadata.labels | claim.metadata.labels


def register(node: Node, claim: NodeClaim) -> None:
    """Edit a Node into that of a claim."""
    reference = claim.spec.node_class_ref
    add_finalizer(node, keys.FINALIZER)
    set_owner_reference(node, owner=claim, block_owner_deletion=True)
    node.metadata.labels.update(claim.metadata.labels)
    node.metadata.labels[keys.class_label(reference.group, reference.kind)] = reference.name
    node.metadata.labels[keys.REGISTERED_LABEL] = "true"
    node.metadata.annotations.update(claim.metadata.annotations)
    if node.metadata.labels.get(keys.DO_NOT_SYNC_TAINTS) != "true":
        taints.add_taints(node, [*claim.spec.taints, *claim.spec.startup_taints])
    taints.remove_taint(node, keys.UNREGISTERED)


def is_registered(node: Node) -> bool:
    return node.metadata.labels.get(keys.REGISTERED_LABEL) == "true" and (
        keys.FINALIZER in node.metadata.finalizers
    )


def why_not_initialized(claim: NodeClaim, node: Node) -> tuple[str, str] | None:
    if not is_ready(node):
        return "NodeNotReady", "the Node is not Ready"
    for taint in node.spec.taints:
        if taints.is_among(taint, claim.spec.startup_taints):
            return "StartupTaintsExist", f"the startup taint {taints.describe(taint)} is still there"
    for taint in filter(taints.is_ephemeral, node.spec.taints):
        return "KnownEphemeralTaintsExist", f"the taint {taints.describe(taint)} is still there"
    for name, amount in claim.spec.resources.requests.items():
        if amount and not node.status.allocatable.get(name):
            return "ResourceNotRegistered", f"the Node has no {name} allocatable"
    return None


def expiry_of(claim: NodeClaim) -> datetime | None:
    created, setting = claim.metadata.creation_timestamp, claim.spec.expire_after
    return None if created is None or setting == NEVER else created + parse_duration(setting)


def deadline_of(claim: NodeClaim) -> datetime | None:
    """When the drain of a claim that is being deleted stops waiting."""
    if text := claim.metadata.annotations.get(keys.DEADLINE):
        try:
            if (stated := datetime.fromisoformat(text)).tzinfo:
                return stated
        except ValueError:
            pass
        raise ValueError(f"{keys.DEADLINE} of NodeClaim {claim.key} must be like 2030-01-01T00:00:00Z")
    deleted, period = claim.metadata.deletion_timestamp, claim.spec.termination_grace_period
    return deleted + parse_duration(period) if deleted and period else None
