"""The cluster at one moment, as the parts that count across objects see it. All of it comes from the API server."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

import attrs

from reconcilekit import find_condition, is_condition_true
from reconcilekit.api.core.v1 import Node, Pod, Taint
from reconcilekit.controllers.disruption import InstanceType, NodeClaim, NodePool
from reconcilekit.controllers.disruption.api import INITIALIZED, LAUNCHED
from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodes import keys
from reconcilekit.controllers.nodes.rules import taints
from reconcilekit.controllers.nodes.rules.claims import is_ready, is_registered
from reconcilekit.controllers.nodes.rules.pods import PodBudgets, is_protected, needs_a_place, scratch
from reconcilekit.controllers.nodes.rules.pools import can_launch, is_launched, resources_of
from reconcilekit.controllers.nodes.scheduling.plan import ExistingNode, Plan, PoolOffer
from reconcilekit.controllers.nodes.scheduling.scheduler import Scheduler


def is_marked(claim: NodeClaim | None, node: Node | None) -> bool:
    """Whether a disruption has begun on it."""
    return bool(claim and is_condition_true(claim.status.conditions, keys.DISRUPTION_REASON)) or bool(
        claim and node and any(taint.key == keys.DISRUPTED for taint in node.spec.taints)
    )


def awaits_first_launch(claim: NodeClaim) -> bool:
    launched = find_condition(claim.status.conditions, LAUNCHED)
    is_tried = launched is not None and launched.reason != "AwaitingReconciliation"
    return not is_tried and not claim.metadata.deletion_timestamp


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Member:
    """A managed claim with its Node if it has one, or a Node that is not ours."""

    name: str
    claim: NodeClaim | None
    node: Node | None
    pods: Sequence[Pod]
    is_leaving: bool

    @property
    def pool_name(self) -> str | None:
        return self.claim.metadata.labels.get(NODE_POOL) if self.claim else None

    @property
    def is_initialized(self) -> bool:
        return self.claim is None or is_condition_true(self.claim.status.conditions, INITIALIZED)

    @property
    def is_ready(self) -> bool:
        return self.node is not None and is_ready(self.node)

    @functools.cached_property
    def workload(self) -> list[Pod]:
        """The Pods that would need a new place."""
        return list(filter(needs_a_place, self.pods))

    @functools.cached_property
    def existing(self) -> ExistingNode:
        claim, node = self.claim, self.node
        labels = (claim.metadata.labels if claim else {}) | (node.metadata.labels if node else {})
        allocatable = dict(node.status.allocatable) if node else {}
        held: list[taints.AnyTaint] = list(node.spec.taints) if node else []
        if claim and not self.is_initialized:
            labels |= keys.ONCE_INITIALIZED
            promised = claim.status.allocatable if is_launched(claim) else claim.spec.resources.requests
            allocatable = promised | {name: amount for name, amount in allocatable.items() if amount}
            held += [] if node and is_registered(node) else claim.spec.taints
            passing = claim.spec.startup_taints
            held = [one for one in held if not (taints.is_ephemeral(one) or taints.is_among(one, passing))]
        elif not self.is_ready:
            held.append(Taint(key=keys.NOT_READY, effect="NoSchedule"))
        if node and node.spec.unschedulable:
            held.append(Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule"))
        return ExistingNode(
            name=self.name,
            labels=labels,
            allocatable=allocatable,
            taints=held,
            pods=self.pods,
            is_initialized=self.is_initialized,
            has_room=not self.is_leaving,
            requirements=claim.spec.requirements if claim and not is_launched(claim) else None,
        )


def members_of(
    claims: Iterable[NodeClaim], nodes: Iterable[Node], pods: Iterable[Pod], chosen: Collection[str]
) -> list[Member]:
    """`chosen` names the claims whose disruption has begun, though the cache may not show it."""
    on_node: dict[str | None, list[Pod]] = {}
    for pod in pods:
        on_node.setdefault(scratch(pod).spec.node_name, []).append(pod)
    unpaired = {claim.status.provider_id or claim.key: claim for claim in claims}
    pairs: list[tuple[str, NodeClaim | None, Node | None]] = [
        (node.metadata.name, unpaired.pop(node.spec.provider_id or "", None), node) for node in nodes
    ]
    # A machine's Node may be here under the claim's own name, before the claim knows of it.
    pairs += [(f"nodeclaim/{claim.metadata.name}", claim, None) for claim in unpaired.values()]
    return [
        Member(
            name=name,
            claim=claim,
            node=node,
            pods=on_node.get(name, ()),
            is_leaving=any(one and one.metadata.deletion_timestamp for one in (claim, node))
            or is_marked(claim, node)
            or bool(claim and claim.metadata.name in chosen),
        )
        for name, claim, node in sorted(pairs, key=lambda pair: pair[0])
    ]


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Fleet:
    now: datetime
    members: Sequence[Member]
    pending_pods: Sequence[Pod]
    pools: Mapping[str, NodePool]
    """Those that are managed."""
    instance_types: Mapping[str, Sequence[InstanceType]]
    """By pool, for those that the provider has answered for."""
    pod_budgets: PodBudgets
    scheduler: Scheduler

    @functools.cached_property
    def by_name(self) -> dict[str, Member]:
        return {member.name: member for member in self.members}

    @functools.cached_property
    def by_pool(self) -> dict[str, list[Member]]:
        return {name: [one for one in self.members if one.pool_name == name] for name in self.pools}

    @functools.cached_property
    def homeless(self) -> list[Pod]:
        """The pending Pods, and those that are about to be evicted."""
        evicted = [
            pod
            for member in self.members
            if member.is_leaving
            for pod in member.workload
            if not is_protected(pod, self.now) and not self.pod_budgets.always_refuse(pod)
        ]
        return [*self.pending_pods, *evicted]

    @functools.cached_property
    def offers(self) -> dict[str, PoolOffer]:
        return {
            name: PoolOffer(
                pool,
                self.instance_types[name],
                in_use=resources_of(one.claim for one in self.by_pool[name] if one.claim),
            )
            for name, pool in self.pools.items()
            if pool.spec.replicas is None and name in self.instance_types and can_launch(pool)
        }

    def why_not_offered(self) -> list[str]:
        """For each pool that a plan cannot use."""

        def why(pool: NodePool) -> str:
            if pool.spec.replicas is not None:
                return "it is static"
            return "the provider cannot list its instance types" if can_launch(pool) else "it is not ready"

        return [f"NodePool {name}: {why(one)}" for name, one in self.pools.items() if name not in self.offers]

    def plan(self, without: Member | None = None) -> Plan:
        """For the homeless Pods, and for those of a node if that went."""
        nodes = [
            attrs.evolve(one.existing, has_room=False) if one is without else one.existing
            for one in self.members
        ]
        pods = [*self.homeless, *(without.workload if without else ())]
        return self.scheduler.solve(pods, nodes, self.offers.values())
