"""What a pool is worth, what its claims add up to, and what a new claim looks like."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random

from reconcilekit import ObjectMeta, Quantity, Unstructured, is_condition_true, set_owner_reference
from reconcilekit.controllers.disruption import NodeClaim, NodePool, Requirement, node_pool_hash
from reconcilekit.controllers.disruption.api import (
    HASH_ANNOTATION,
    HASH_VERSION_ANNOTATION,
    LAUNCHED,
    NodeClaimSpec,
    NodeSelectorRequirement,
)
from reconcilekit.controllers.disruption.hashing import HASH_VERSION
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodes.keys import HOSTNAME, READY, class_label
from reconcilekit.controllers.nodes.rules.amounts import ONE, amounts_of, quantities_of, total
from reconcilekit.controllers.nodes.rules.taints import describe, is_among
from reconcilekit.model import Selector

_ALWAYS_REPORTED = ("cpu", "memory", "pods", "ephemeral-storage", "nodes")
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def _label_problem(what: str, key: str, values: Iterable[str]) -> str | None:
    try:
        for value in ("", *values):
            Selector.of({key: value})
    except ValueError as error:
        return f"{what}: {error}"
    return None


def problems_of(pool: NodePool) -> list[str]:
    """What the CRD lets through, and no Node could be given."""
    template = pool.spec.template
    found = [_label_problem("the name", NODE_POOL, [pool.metadata.name])]
    taints = [*(template.spec.taints or ()), *(template.spec.startup_taints or ())]
    for index, taint in enumerate(taints):
        found.append(_label_problem(f"the taint {describe(taint)}", taint.key, [taint.value or ""]))
        if taint.effect not in _EFFECTS:
            found.append(f"the taint {describe(taint)} needs one of the effects {', '.join(_EFFECTS)}")
        if is_among(taint, taints[:index]):
            found.append(f"the taint {describe(taint)} is repeated")
    labels = template.metadata.labels or {}
    found += [_label_problem(f"the label {key}", key, [value]) for key, value in labels.items()]
    for one in template.spec.requirements:
        found.append(_label_problem(f"the requirement on {one.key}", one.key, one.values))
        try:
            Requirement(one.key, one.operator, one.values)
        except ValueError as error:
            found.append(str(error))
        if one.operator == "In" and len(set(one.values)) < (one.min_values or 1):
            found.append(f"the requirement on {one.key} needs at least {one.min_values or 1} values")
    keys = {*labels, *(one.key for one in template.spec.requirements)}
    found += [f"a pool cannot choose {key}" for key in (NODE_POOL, HOSTNAME) if key in keys]
    return list(filter(None, found))


def class_trouble(node_class: Unstructured | None) -> tuple[str, str] | None:
    """The reason and the message for a node class that cannot launch."""
    if node_class is None:
        return "NodeClassNotFound", "the node class does not exist"
    if node_class.metadata.deletion_timestamp:
        return "NodeClassTerminating", "the node class is being deleted"
    conditions = (node_class.to_dict().get("status") or {}).get("conditions") or ()
    ready = next((one for one in conditions if one.get("type") == READY), dict[str, str]())
    if ready.get("status") == "False":
        return ready.get("reason") or "NodeClassNotReady", ready.get("message") or ""
    if ready.get("status") != "True":
        return "NodeClassReadinessUnknown", "the node class does not say whether it is ready"
    return None


def can_launch(pool: NodePool) -> bool:
    """The spec is checked again, since `Ready` may be about an earlier one."""
    is_ready = is_condition_true(pool.status.conditions, READY)
    return is_ready and not pool.metadata.deletion_timestamp and not problems_of(pool)


def is_launched(claim: NodeClaim) -> bool:
    return is_condition_true(claim.status.conditions, LAUNCHED)


def resources_of(claims: Iterable[NodeClaim]) -> dict[str, Quantity]:
    """The sum of those that are not being deleted. One without a machine counts as large as its requests."""
    sizes = [
        amounts_of(claim.status.capacity or claim.spec.resources.requests) | {"nodes": ONE}
        for claim in claims
        if not claim.metadata.deletion_timestamp
    ]
    return quantities_of(total(dict.fromkeys(_ALWAYS_REPORTED, 0), *sizes))


def labels_of_pool(pool: NodePool) -> dict[str, str]:
    reference = pool.spec.template.spec.node_class_ref
    own = {NODE_POOL: pool.metadata.name, class_label(reference.group, reference.kind): reference.name}
    return (pool.spec.template.metadata.labels or {}) | own


def new_claim(
    pool: NodePool,
    random: Random,
    *,
    requirements: Sequence[NodeSelectorRequirement],
    labels: Mapping[str, str],
    requests: Mapping[str, Quantity],
) -> NodeClaim:
    """It is named here, and not by the server, so that it can be found after a lost reply."""
    template = pool.spec.template
    hashes = {HASH_ANNOTATION: node_pool_hash(pool), HASH_VERSION_ANNOTATION: HASH_VERSION}
    claim = NodeClaim(
        metadata=ObjectMeta(
            name=f"{pool.metadata.name[:57].rstrip('.')}-{''.join(random.choices(_NAME_LETTERS, k=5))}",
            labels={**labels, **labels_of_pool(pool)},
            annotations=(template.metadata.annotations or {}) | hashes,
        ),
        spec=NodeClaimSpec.from_dict(template.spec.to_dict()),
    )
    claim.spec.requirements = list(requirements)
    claim.spec.resources.requests = dict(requests)
    set_owner_reference(claim, owner=pool, block_owner_deletion=True)
    return claim
