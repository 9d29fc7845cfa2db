"""Runs the steps on each EC2NodeClass, writes what they found, and cleans up after one that is deleted."""

from collections.abc import MutableMapping
from datetime import timedelta
from typing import Any

from reconcilekit import (
    Client,
    Clock,
    EventRecorder,
    ExponentialBackoff,
    Manager,
    ObjectKey,
    ObjectReconciler,
    Predicate,
    Result,
    remove_condition,
    step,
)
from reconcilekit import Controller as RuntimeController
from reconcilekit.controllers.disruption import ConditionSet, NodeClaim, NodePool
from reconcilekit.controllers.disruption.claim_index import ClaimIndex
from reconcilekit.controllers.nodeclass import api
from reconcilekit.controllers.nodeclass.api import KIND, EC2NodeClass, class_name
from reconcilekit.controllers.nodeclass.events import waiting_on_node_claim_termination_event
from reconcilekit.controllers.nodeclass.hashing import Hashes
from reconcilekit.controllers.nodeclass.instance_profile import InstanceProfile
from reconcilekit.controllers.nodeclass.providers import Providers, check_refresh_interval
from reconcilekit.controllers.nodeclass.read_only import read_only
from reconcilekit.controllers.nodeclass.reservations import CapacityReservation
from reconcilekit.controllers.nodeclass.resolution import (
    AMI,
    PlacementGroup,
    Readiness,
    SecurityGroup,
    Subnet,
)
from reconcilekit.controllers.nodeclass.step import MINUTE, Step
from reconcilekit.controllers.nodeclass.validation import Validation
from reconcilekit.controllers.wiring import PackagedController
from reconcilekit.runtime import MaxOf, TokenBucket
from reconcilekit.toolkit import Progress, expiring, keep_condition, step_conditions, with_finalizer

_FINALIZER = "karpenter.k8s.aws/termination"


def _class_of(claim: NodeClaim) -> ObjectKey | None:
    name = class_name(claim.spec.node_class_ref)
    return ObjectKey(name=name) if name else None


class Controller(PackagedController, ObjectReconciler[EC2NodeClass]):
    """Keeps the status of each EC2NodeClass current, and removes what it owns in AWS when it is deleted.

    `isolated_vpc` says that IAM cannot be reached, so deletion leaves instance profiles alone. With
    `refresh_interval`, no class waits longer than that for its next reconcile. `validate_permissions` makes the dry
    runs, whose verdicts go into `validation_cache` (by default for 30 minutes). `reserved_capacity` resolves
    capacity reservations. `recorder` and `clock` are the Manager's by default.

    A subclass may add steps, which count in `Ready`, and override those that are here.
    """

    name = "nodeclass"
    _events_api = "v1"
    _runs_steps = reports_own_steps = True

    def __init__(
        self,
        client: Client,
        providers: Providers,
        *,
        cluster_name: str,
        region: str,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
        validation_cache: MutableMapping[Any, Any] | None = None,
        validate_permissions: bool = True,
        reserved_capacity: bool = True,
        isolated_vpc: bool = False,
        refresh_interval: timedelta | None = None,
        workers: int = 10,
    ) -> None:
        check_refresh_interval(refresh_interval)
        super().__init__(client, workers=workers, recorder=recorder, clock=clock)
        providers = read_only(providers) if self.client.dry_run else providers
        self.providers, clock = providers, self.clock
        self._reserved_capacity, self._isolated_vpc = reserved_capacity, isolated_vpc
        self._refresh_interval = refresh_interval
        self._claims: ClaimIndex | None = None
        self._recently_announced = expiring(2 * MINUTE)
        self._hashes = Hashes()

        self._instance_profile = InstanceProfile(
            providers.instance_profile, cluster_name=cluster_name, region=region, clock=clock
        )
        self._readiness = Readiness(providers.launch_template, clock=clock)
        self._validation = Validation(
            providers.ec2,
            cluster_name=cluster_name,
            reader=self.api_reader,
            cache=validation_cache,
            validate_permissions=validate_permissions,
            clock=clock,
        )
        self._ami, self._subnet = AMI(providers.ami, clock=clock), Subnet(providers.subnet, clock=clock)
        self._reservation = CapacityReservation(providers.capacity_reservation, clock=clock)
        self._placement_group = PlacementGroup(providers.placement_group, clock=clock)
        self._security_group = SecurityGroup(providers.security_group, clock=clock)
        self._dependents = step_conditions(self)
        if not reserved_capacity:
            self._dependents.remove(api.CAPACITY_RESERVATIONS_READY)

    def _register(self, manager: Manager) -> RuntimeController:
        self._claims = ClaimIndex.by_node_class(manager.cache)
        self._validation.reader = self.api_reader
        manager.permit(NodePool, "list")
        deletions = Predicate[NodeClaim](create=lambda event: False, update=lambda event: False)
        backoff = ExponentialBackoff(base=timedelta(milliseconds=100), cap=MINUTE)
        manager.permit(EC2NodeClass, "patch")
        manager.permit(NodeClaim, "patch")
        # Not sharded: a replica that remembers an older image of an alias would put it back, and drift the fleet.
        builder = manager.controller(EC2NodeClass, name=self.name)
        return builder.watches(NodeClaim, _class_of, predicates=[deletions]).complete(
            self, workers=self.workers, rate_limiter=MaxOf(backoff, TokenBucket(per_second=10, burst=100))
        )

    async def reconcile(self, node_class: EC2NodeClass, /) -> Result:
        """Resolve one class and patch its status if that changed, or go on with its deletion."""
        progress = Progress(node_class, self.clock.now())
        if not node_class.metadata.deletion_timestamp:
            with progress.deferring_errors():  # The hash is stored with the finalizer.
                await self._hashes.annotate(node_class, self.client, self.api_reader)

        async def resolve(node_class: EC2NodeClass) -> Result:
            conditions = ConditionSet(node_class, dependents=self._dependents, clock=self.clock)
            await progress.run_steps(self, sum_up=conditions.derive_ready)
            return await progress.finish(self.client)

        return await with_finalizer(
            self.client, node_class, _FINALIZER, reconcile=resolve, finalize=self._terminate
        )

    @step(api.AMIS_READY)
    async def resolve_amis(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `AMI`."""
        return await self._run(self._ami, node_class)

    @step(api.CAPACITY_RESERVATIONS_READY)
    async def resolve_capacity_reservations(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `CapacityReservation`. Without `reserved_capacity` there is no such condition."""
        if self._reserved_capacity:
            return await self._run(self._reservation, node_class)
        keep_condition()
        remove_condition(node_class.status.conditions, api.CAPACITY_RESERVATIONS_READY)
        return None

    @step(api.PLACEMENT_GROUP_READY)
    async def resolve_placement_group(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `PlacementGroup`."""
        return await self._run(self._placement_group, node_class)

    @step(api.SUBNETS_READY)
    async def resolve_subnets(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `Subnet`."""
        return await self._run(self._subnet, node_class)

    @step(api.SECURITY_GROUPS_READY)
    async def resolve_security_groups(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `SecurityGroup`."""
        return await self._run(self._security_group, node_class)

    @step(api.INSTANCE_PROFILE_READY)
    async def resolve_instance_profile(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `InstanceProfile`."""
        return await self._run(self._instance_profile, node_class)

    @step(api.VALIDATION_SUCCEEDED)
    async def validate(self, node_class: EC2NodeClass, /) -> Result | None:
        """Runs `Readiness`, and then `Validation`."""
        await self._run(self._readiness, node_class)
        return await self._run(self._validation, node_class)

    async def _run(self, part: Step, node_class: EC2NodeClass) -> Result:
        keep_condition()
        part._dependents = self._dependents
        result = await part.reconcile(node_class)
        if result.requeue_after and self._refresh_interval:
            return Result(requeue_after=min(result.requeue_after, self._refresh_interval))
        return result

    async def _terminate(self, node_class: EC2NodeClass) -> Result:
        if names := await self._claim_names(node_class.metadata.name):
            if node_class.metadata.uid not in self._recently_announced:
                self._recently_announced[node_class.metadata.uid] = True
                event = waiting_on_node_claim_termination_event(node_class, names)
                self.recorder.normal(node_class, event.reason, event.message)
            return Result(requeue_after=10 * MINUTE)
        if not self._isolated_vpc:
            in_use = {
                name
                for other in await self.api_reader.list(EC2NodeClass)
                for name in (other.spec.instance_profile, other.status.instance_profile)
                if name and other.key != node_class.key
            }
            await self._instance_profile.finalize(node_class, in_use=in_use)
        await self.providers.launch_template.delete_all(node_class)
        self._validation.forget(node_class)
        self._hashes.forget(node_class)
        return Result()

    async def _claim_names(self, name: str) -> list[str]:
        if self._claims and (keys := await self._claims.keys([KIND], name)):
            return [key.name for key in keys]
        # The cache may not have heard of a new claim yet, whose node would lose its credentials.
        claims = await self.api_reader.list(NodeClaim)
        return [claim.metadata.name for claim in claims if class_name(claim.spec.node_class_ref) == name]
