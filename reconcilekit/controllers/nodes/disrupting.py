"""Which nodes to take away, and what to launch first. Nothing here does I/O."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import attrs

from reconcilekit import Resource, find_condition, is_condition_true
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.disruption import InstanceType, NodeClaim, NodePool, Requirement, Requirements
from reconcilekit.controllers.disruption.api import CONSOLIDATABLE, DRIFTED, INITIALIZED
from reconcilekit.controllers.disruption.labels import CAPACITY_TYPE, INSTANCE_TYPE
from reconcilekit.controllers.nodes.fleet import Fleet, Member
from reconcilekit.controllers.nodes.keys import DO_NOT_DISRUPT
from reconcilekit.controllers.nodes.rules.budgets import Reason, allowed_by_budgets
from reconcilekit.controllers.nodes.rules.draining import is_awaited
from reconcilekit.controllers.nodes.rules.pods import is_protected
from reconcilekit.controllers.nodes.rules.pools import can_launch
from reconcilekit.controllers.nodes.scheduling.plan import NewNode
from reconcilekit.controllers.nodes.sizing import room_under_limit, static_node

MOST_PLANS = 20
"""For each reason in one search. The next search goes on from there."""


class Candidate(NamedTuple):
    member: Member
    claim: NodeClaim
    node: Node
    pool: NodePool

    @property
    def name(self) -> str:
        return self.claim.metadata.name


@attrs.frozen
class Move:
    reason: Reason
    candidates: Sequence[Candidate]
    replacements: Sequence[NewNode] = ()
    receivers: Sequence[Member] = ()
    """The nodes that exist, and are to take some of the Pods."""


class Search:
    """Looks for the next move in one state of the fleet."""

    def __init__(
        self,
        fleet: Fleet,
        *,
        nominated: Collection[str],
        nomination_window: timedelta,
        tried: Mapping[str, datetime],
    ) -> None:
        self._fleet, self._nominated, self._window = fleet, nominated, nomination_window
        self.tried = dict(tried)
        """When each claim's Pods were last found to have no better place."""
        self.obstacles: list[tuple[Resource, str]] = []
        """What holds up a node that should go, for its owner to hear of."""

    def next_move(self) -> Move | None:
        return self.move_for("Empty") or self.move_for("Drifted") or self.move_for("Underutilized")

    def move_for(self, reason: Reason, among: Collection[str] | None = None) -> Move | None:
        candidates = [one for one in self._candidates(reason) if among is None or one.name in among]
        pools = {one.pool.metadata.name: one.pool for one in candidates}
        allowed = {name: self._allowance(pool, reason) for name, pool in pools.items()}
        if reason == "Empty":
            empty = []
            for one in candidates:
                if allowed[one.pool.metadata.name] > 0:
                    allowed[one.pool.metadata.name] -= 1
                    empty.append(one)
            return Move(reason, empty) if empty else None
        candidates = [one for one in candidates if allowed[one.pool.metadata.name] > 0]
        candidates.sort(key=lambda one: _turn(one, reason, self.tried.get(one.name)))
        for candidate in itertools.islice(candidates, MOST_PLANS):
            if move := self._replace(candidate) if reason == "Drifted" else self._consolidate(candidate):
                return move
            self.tried[candidate.name] = self._fleet.now
        return None

    def _candidates(self, reason: Reason) -> Iterator[Candidate]:
        for member in self._fleet.members:
            claim, node, pool = member.claim, member.node, self._fleet.pools.get(member.pool_name or "")
            if not (claim and node and pool) or member.is_leaving or not member.is_initialized:
                continue
            candidate = Candidate(member, claim, node, pool)
            if not _is_marked_for(candidate, reason) or self._is_nominated(claim):
                continue
            if why := self._protection(candidate, reason):
                self.obstacles.append((claim, why))
            else:
                yield candidate

    def _is_nominated(self, claim: NodeClaim) -> bool:
        initialized = find_condition(claim.status.conditions, INITIALIZED)
        since = initialized.last_transition_time if initialized else None
        return claim.metadata.name in self._nominated or bool(
            since and self._fleet.now < since + self._window
        )

    def _protection(self, candidate: Candidate, reason: Reason) -> str | None:
        if candidate.node.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
            return f"its Node has the annotation {DO_NOT_DISRUPT}"
        if reason == "Drifted" and candidate.claim.spec.termination_grace_period:
            return None
        now = self._fleet.now
        for pod in candidate.member.pods:
            if is_protected(pod, now):
                return f"Pod {pod.key} has the annotation {DO_NOT_DISRUPT}"
            is_evicted = is_awaited(pod, now) and not pod.metadata.deletion_timestamp
            if is_evicted and (budget := self._fleet.pod_budgets.refusing(pod)):
                return f"PodDisruptionBudget {budget.key} allows no eviction of Pod {pod.key}"
        return None

    def _allowance(self, pool: NodePool, reason: Reason) -> float:
        nodes = [one for one in self._fleet.by_pool[pool.metadata.name] if one.is_initialized]
        try:
            allowed = allowed_by_budgets(pool, reason, len(nodes), self._fleet.now)
        except ValueError as error:
            self.obstacles.append((pool, f"a malformed budget allows no disruption: {error}"))
            return 0
        if not allowed:
            self.obstacles.append((pool, f"its budgets allow no disruption for the reason {reason}"))
        return allowed - sum(one.is_leaving or not one.is_ready for one in nodes)

    def _replace(self, candidate: Candidate) -> Move | None:
        pool, outcome = candidate.pool, "its pool is not ready, or is at its limit of nodes"
        if pool.spec.replicas is None:
            if isinstance(planned := self._rehouse(candidate, "Drifted"), Move):
                return planned
            outcome = planned
        elif can_launch(pool) and room_under_limit(pool, self._fleet.by_pool[pool.metadata.name]) > 0:
            return Move("Drifted", [candidate], [static_node(pool, self._fleet.scheduler.labels)])
        self.obstacles.append((candidate.claim, outcome))
        return None

    def _consolidate(self, candidate: Candidate) -> Move | None:
        move = self._rehouse(candidate, "Underutilized")
        if isinstance(move, str) or len(move.replacements) > 1:
            return None
        if not move.replacements:
            return move
        types = self._fleet.instance_types.get(candidate.pool.metadata.name, ())
        cheaper = _cheaper(move.replacements[0], candidate.claim, types)
        return attrs.evolve(move, replacements=[cheaper]) if cheaper else None

    def _rehouse(self, candidate: Candidate, reason: Reason) -> Move | str:
        """A move that finds each of its Pods a place, or else why there is none."""
        moving = {pod.key for pod in candidate.member.workload}
        plan = self._fleet.plan(without=candidate.member)
        for key, why in plan.failures.items():
            if key in moving:
                return f"Pod {key} would have no place: {why}"
        receivers = [
            self._fleet.by_name[name]
            for name, pods in plan.on_existing.items()
            if any(pod.key in moving for pod in pods)
        ]
        if not all(one.is_initialized for one in receivers):
            return "its Pods would go to a node that is not initialised yet"
        new = [node for node in plan.new_nodes if any(pod.key in moving for pod in node.pods)]
        return Move(reason, [candidate], new, receivers)


def _is_marked_for(candidate: Candidate, reason: Reason) -> bool:
    conditions, spec = candidate.claim.status.conditions, candidate.pool.spec
    if reason == "Drifted":
        return is_condition_true(conditions, DRIFTED)
    if spec.replicas is not None or not is_condition_true(conditions, CONSOLIDATABLE):
        return False
    if candidate.member.workload:
        return reason == "Underutilized" and spec.disruption.consolidation_policy != "WhenEmpty"
    return reason == "Empty"


def _turn(candidate: Candidate, reason: Reason, tried: datetime | None) -> tuple[float, float, float]:
    """Those that were in vain wait for the others. Then the longest drifted, or that with the fewest Pods."""
    drifted = find_condition(candidate.claim.status.conditions, DRIFTED)
    since = drifted.last_transition_time if drifted else None
    rank = _seconds(since) if reason == "Drifted" else len(candidate.member.workload)
    return _seconds(tried), rank, _seconds(candidate.claim.metadata.creation_timestamp)


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def _prices(instance_type: InstanceType, wanted: Requirements, *, only_available: bool) -> list[float]:
    return [
        math.inf if one.price is None else one.price
        for one in instance_type.offerings
        if (one.available or not only_available) and wanted.compatible(one.requirements, one.requirements)
    ]


def _cheaper(new: NewNode, old: NodeClaim, types: Sequence[InstanceType]) -> NewNode | None:
    """`new`, narrowed so that whichever machine it gets costs less than `old`."""
    labels = old.metadata.labels
    own = [one for one in types if one.name == labels.get(INSTANCE_TYPE)]
    paid = _prices(own[0], Requirements.from_labels(labels), only_available=False) if own else []
    if not paid or (price := min(paid)) == math.inf:
        return None
    choices: list[tuple[float, NewNode]] = []
    for capacity_type in ("on-demand", "reserved", "spot"):
        if capacity_type == "spot" == labels.get(CAPACITY_TYPE):
            continue  # The cheapest spot machines are those that are taken away soonest.
        pinned = Requirement(CAPACITY_TYPE, "In", [capacity_type])
        wanted = Requirements([*Requirements.from_selectors(new.requirements).values(), pinned])
        priced = [(_prices(one, wanted, only_available=True), one) for one in new.instance_types]
        priced = [(prices, one) for prices, one in priced if prices and max(prices) < price]
        if priced and (narrowed := _with_only(new, pinned, [one for _, one in priced])):
            choices.append((min(min(prices) for prices, _ in priced), narrowed))
    return min(choices, key=lambda choice: choice[0])[1] if choices else None


def _with_only(new: NewNode, capacity_type: Requirement, types: Sequence[InstanceType]) -> NewNode | None:
    """None if that would break a `minValues`."""
    names = Requirement(INSTANCE_TYPE, "In", [one.name for one in types])
    narrowed = {CAPACITY_TYPE: capacity_type, INSTANCE_TYPE: names}
    for selector in new.requirements:
        stated = [one.requirements[selector.key] for one in types if selector.key in one.requirements]
        stated = [narrowed[selector.key]] if selector.key in narrowed else stated
        if stated and len({value for one in stated for value in one.values}) < (selector.min_values or 0):
            return None
    kept = [one for one in new.requirements if one.key not in narrowed]
    return attrs.evolve(
        new, instance_types=types, requirements=[*kept, *capacity_type.selectors(), *names.selectors()]
    )
