"""Decides whether a node still matches its pool and its cloud."""

from collections.abc import Sequence
from datetime import timedelta

from reconcilekit import Clock, Error, Resource, Result, SystemClock
from reconcilekit.controllers.disruption.api import (
    DRIFTED,
    HASH_ANNOTATION,
    HASH_VERSION_ANNOTATION,
    LAUNCHED,
    NodeClaim,
    NodePool,
)
from reconcilekit.controllers.disruption.conditions import ConditionSet
from reconcilekit.controllers.disruption.labels import CAPACITY_TYPE, INSTANCE_TYPE, LabelScheme
from reconcilekit.controllers.disruption.provider import CloudProvider, InstanceType, NodeClaimNotFoundError
from reconcilekit.controllers.disruption.requirements import Requirement, Requirements
from reconcilekit.toolkit import expiring

NODE_POOL_DRIFTED = "NodePoolDrifted"
"""The pool's template has changed since the claim was made."""
REQUIREMENTS_DRIFTED = "RequirementsDrifted"
"""The claim's labels do not satisfy the pool's requirements."""
INSTANCE_TYPE_NOT_FOUND = "InstanceTypeNotFound"
"""The cloud no longer offers the claim's instance type as it was launched."""

DRIFT_INTERVAL = timedelta(minutes=5)
CHECK_DELAY = timedelta(hours=1)
CHECK_INTERVAL = timedelta(minutes=30)


def hashes_differ(source: Resource, claim: NodeClaim, hash_key: str, version_key: str) -> bool:
    """False also where the hashes cannot be compared."""
    theirs, ours = source.metadata.annotations, claim.metadata.annotations
    return (
        all(key in theirs and key in ours for key in (hash_key, version_key))
        and theirs[version_key] == ours[version_key]
        and theirs[hash_key] != ours[hash_key]
    )


def _meets_requirements(pool: NodePool, claim: NodeClaim, scheme: LabelScheme) -> bool:
    wanted = Requirements.from_selectors(pool.spec.template.spec.requirements, aliases=scheme.aliases)
    return Requirements.from_labels(claim.metadata.labels, aliases=scheme.aliases).compatible(wanted)


def _is_offered(claim: NodeClaim, instance_types: Sequence[InstanceType], scheme: LabelScheme) -> bool:
    labels = claim.metadata.labels
    actual = Requirements.from_labels(labels, aliases=scheme.aliases)
    if labels.get(CAPACITY_TYPE) == "reserved":
        # When a reservation ends, the machine carries on as on-demand before its labels say so.
        kept = [one for key, one in actual.items() if key != CAPACITY_TYPE and key not in scheme.reserved]
        either = Requirement(CAPACITY_TYPE, "In", ["reserved", "on-demand"])
        actual = Requirements([*kept, either], aliases=scheme.aliases)
    name = labels.get(INSTANCE_TYPE)
    return any(
        actual.compatible(offering.requirements, scheme.well_known)
        for instance_type in instance_types
        if instance_type.name == name
        for offering in instance_type.offerings
    )


class Drift:
    """Sets or removes `Drifted` on the claim that it is given, and writes nothing.

    It asks to come back after `drift_interval` (5 minutes). A claim's instance type is first looked up once it is
    `instance_type_check_delay` old (an hour), and after it was found, not again for
    `instance_type_check_interval` (30 minutes).
    """

    def __init__(
        self,
        cloud_provider: CloudProvider,
        *,
        clock: Clock | None = None,
        drift_interval: timedelta = DRIFT_INTERVAL,
        instance_type_check_delay: timedelta = CHECK_DELAY,
        instance_type_check_interval: timedelta = CHECK_INTERVAL,
    ) -> None:
        if drift_interval <= timedelta(0):
            raise ValueError(f"drift_interval must be positive, not {drift_interval}")
        if min(instance_type_check_delay, instance_type_check_interval) < timedelta(0):
            raise ValueError("instance_type_check_delay and instance_type_check_interval cannot be negative")
        self.cloud_provider = cloud_provider
        self.clock = clock or SystemClock()
        self._interval = drift_interval
        self._check_delay = instance_type_check_delay
        self._recently_offered = expiring(instance_type_check_interval)

    async def reconcile(self, node_pool: NodePool, node_claim: NodeClaim, /) -> Result:
        """Judge one claim. If the provider raises, the condition stays as it is."""
        conditions = ConditionSet(node_claim, clock=self.clock)
        if not conditions.is_true(LAUNCHED):
            conditions.clear(DRIFTED)
            return Result()
        try:
            reason = await self.reason(node_pool, node_claim)
        except NodeClaimNotFoundError:
            return Result(requeue_after=self._interval)  # A cloud may list a new machine late.
        if reason:
            conditions.set_true(DRIFTED, reason, reason)
        else:
            conditions.clear(DRIFTED)
        return Result(requeue_after=self._interval)

    async def reason(self, pool: NodePool, claim: NodeClaim, /) -> str | None:
        """Why a launched claim has drifted, in one CamelCase word, or None. Override it to change what counts."""
        provider = self.cloud_provider
        if hashes_differ(pool, claim, HASH_ANNOTATION, HASH_VERSION_ANNOTATION):
            return NODE_POOL_DRIFTED
        if not _meets_requirements(pool, claim, provider.labels):
            return REQUIREMENTS_DRIFTED
        if self._instance_type_is_due(claim):
            instance_types = await provider.get_instance_types(pool)
            if not instance_types:
                raise Error(f"the cloud provider lists no instance types for NodePool {pool.key}")
            if not _is_offered(claim, instance_types, provider.labels):
                return INSTANCE_TYPE_NOT_FOUND
            self._recently_offered[claim.metadata.uid] = True
        return await provider.is_drifted(claim)

    def _instance_type_is_due(self, claim: NodeClaim) -> bool:
        created = claim.metadata.creation_timestamp
        return (
            created is not None
            and self.clock.now() - created > self._check_delay
            and claim.metadata.uid not in self._recently_offered
        )
