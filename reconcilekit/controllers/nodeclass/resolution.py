"""The steps that only look something up in AWS."""

from reconcilekit import Clock, Result
from reconcilekit.controllers.disruption import ConditionSet
from reconcilekit.controllers.nodeclass import api
from reconcilekit.controllers.nodeclass.api import EC2NodeClass, ResolvedSecurityGroup, ResolvedSubnet
from reconcilekit.controllers.nodeclass.errors import (
    UnresolvableError,
    UnsupportedAliasError,
    error_code,
    summary,
)
from reconcilekit.controllers.nodeclass.protocols import (
    AMIProvider,
    LaunchTemplateProvider,
    PlacementGroupProvider,
    SecurityGroupProvider,
    SubnetProvider,
)
from reconcilekit.controllers.nodeclass.step import MINUTE, Step, set_entries


class AMI(Step):
    """Keeps `status.amis` and `AMIsReady`."""

    condition = api.AMIS_READY

    def __init__(self, provider: AMIProvider, *, clock: Clock | None = None) -> None:
        super().__init__(clock=clock)
        self.provider = provider

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        try:
            images = await self.provider.list(node_class)
        except UnsupportedAliasError as error:
            conditions.set_false(self.condition, "UnsupportedAlias", str(error))
            return Result(requeue_after=MINUTE)
        set_entries(node_class, "amis", images)
        if not images:
            conditions.set_false(self.condition, "AMINotFound", "AMISelector did not match any AMIs")
            return Result(requeue_after=MINUTE)
        conditions.set_true(self.condition)
        return Result(requeue_after=5 * MINUTE)


class Subnet(Step):
    """Keeps `status.subnets`, the emptiest first, and `SubnetsReady`."""

    condition = api.SUBNETS_READY

    def __init__(self, provider: SubnetProvider, *, clock: Clock | None = None) -> None:
        super().__init__(clock=clock)
        self.provider = provider

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        records = await self.provider.list(node_class)
        subnets = [
            ResolvedSubnet(
                id=one["SubnetId"], zone=one["AvailabilityZone"], zone_id=one.get("AvailabilityZoneId")
            )
            for one in sorted(
                records, key=lambda one: (-one.get("AvailableIpAddressCount", 0), one["SubnetId"])
            )
        ]
        set_entries(node_class, "subnets", subnets)
        if subnets:
            conditions.set_true(self.condition)
        else:
            conditions.set_false(
                self.condition, "SubnetsNotFound", "SubnetSelector did not match any Subnets"
            )
        return Result(requeue_after=MINUTE)


class SecurityGroup(Step):
    """Keeps `status.securityGroups` and `SecurityGroupsReady`."""

    condition = api.SECURITY_GROUPS_READY

    def __init__(self, provider: SecurityGroupProvider, *, clock: Clock | None = None) -> None:
        super().__init__(clock=clock)
        self.provider = provider

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        records = sorted(await self.provider.list(node_class), key=lambda one: one["GroupId"])
        groups = [ResolvedSecurityGroup(id=one["GroupId"], name=one.get("GroupName")) for one in records]
        set_entries(node_class, "security_groups", groups)
        if not groups:
            message = "SecurityGroupSelector did not match any SecurityGroups"
            conditions.set_false(self.condition, "SecurityGroupsNotFound", message)
            return Result(requeue_after=MINUTE)
        conditions.set_true(self.condition)
        return Result(requeue_after=5 * MINUTE)


class PlacementGroup(Step):
    """Keeps `PlacementGroupReady`."""

    condition = api.PLACEMENT_GROUP_READY

    def __init__(self, provider: PlacementGroupProvider, *, clock: Clock | None = None) -> None:
        super().__init__(clock=clock)
        self.provider = provider

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        selector = node_class.spec.placement_group_selector
        if selector is None or await self.provider.get(node_class) is not None:
            conditions.set_true(self.condition)
        else:
            message = f"No placement group {selector.name or selector.id} is available"
            conditions.set_false(self.condition, "PlacementGroupNotFound", message)
        return Result(requeue_after=MINUTE)

    def _report(self, error: Exception, node_class: EC2NodeClass, conditions: ConditionSet) -> None:
        if not self._was_working(node_class, conditions):
            conditions.set_false(self.condition, "PlacementGroupResolutionFailed", summary(error))


class Readiness(Step):
    """Checks that the cluster's CIDR can be found, which AL2023 nodes need. It reports only failures."""

    condition = api.VALIDATION_SUCCEEDED

    def __init__(
        self, launch_template_provider: LaunchTemplateProvider, *, clock: Clock | None = None
    ) -> None:
        super().__init__(clock=clock)
        self.provider = launch_template_provider

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        if node_class.spec.family == "al2023":
            await self.provider.resolve_cluster_cidr()
        return Result()

    def _report(self, error: Exception, node_class: EC2NodeClass, conditions: ConditionSet) -> None:
        if isinstance(error, UnresolvableError) or error_code(error).startswith(
            ("AccessDenied", "ResourceNotFound")
        ):
            message = "Failed to detect the cluster CIDR"
            conditions.set_false(self.condition, "ClusterCIDRResolutionFailed", message)
        else:
            super()._report(error, node_class, conditions)
