"""How a static pool gets to its `replicas`. Nothing here does I/O."""

import math
from collections.abc import Sequence
from datetime import datetime

from reconcilekit.controllers.disruption import LabelScheme, NodePool, Requirements
from reconcilekit.controllers.disruption.api import NodeSelectorRequirement
from reconcilekit.controllers.nodes.fleet import Member
from reconcilekit.controllers.nodes.rules.pods import is_protected
from reconcilekit.controllers.nodes.rules.pools import is_launched, labels_of_pool
from reconcilekit.controllers.nodes.scheduling.label_tests import ABSENT, some_value, term_of
from reconcilekit.controllers.nodes.scheduling.plan import NewNode


def room_under_limit(pool: NodePool, members: Sequence[Member]) -> float:
    limit = pool.spec.limits.get("nodes")
    counted = sum(not one.claim.metadata.deletion_timestamp for one in members if one.claim)
    return math.inf if limit is None else math.floor(limit.value) - counted


def missing(pool: NodePool, members: Sequence[Member]) -> int:
    staying = sum(not one.is_leaving for one in members)
    return int(max(0, min((pool.spec.replicas or 0) - staying, room_under_limit(pool, members))))


def surplus(pool: NodePool, members: Sequence[Member], now: datetime) -> list[Member]:
    """Those whose loss hurts least."""

    def worth(member: Member) -> tuple[bool, bool, bool, int]:
        launched = member.claim is not None and is_launched(member.claim)
        protected = any(is_protected(pod, now) for pod in member.pods)
        return launched, bool(member.workload) or protected, protected, len(member.workload)

    staying = sorted((one for one in members if not one.is_leaving), key=worth)
    return staying[: max(0, len(staying) - (pool.spec.replicas or 0))]


def static_node(pool: NodePool, scheme: LabelScheme) -> NewNode:
    """Any machine that the pool allows."""
    own, given = labels_of_pool(pool), pool.spec.template.spec.requirements
    tests = Requirements(term_of(given, scheme.aliases))
    chosen = {key: some_value(test) for key, test in tests.items() if key not in scheme.well_known}
    labels = {key: value for key, value in chosen.items() if value != ABSENT} | own
    copies = [NodeSelectorRequirement.from_dict(one.to_dict()) for one in given]
    requirements = copies + Requirements.from_labels(labels, aliases=scheme.aliases).selectors()
    return NewNode(
        pool=pool, pods=(), instance_types=(), requirements=requirements, labels=labels, requests={}
    )
