"""Checks that the controller would be allowed to launch a node from a class."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

from reconcilekit import Clock, KindNotServedError, Reader, Result, get_logger
from reconcilekit.controllers.disruption import ConditionSet, NodePool
from reconcilekit.controllers.nodeclass import api
from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.aws.memo import Memo
from reconcilekit.controllers.nodeclass.dry_runs import DryRuns
from reconcilekit.controllers.nodeclass.errors import error_code, error_message, ignoring, is_transient
from reconcilekit.controllers.nodeclass.instance_types import (
    USUAL_CANDIDATES,
    Candidate,
    Launch,
    candidates_from,
    launch_for,
)
from reconcilekit.controllers.nodeclass.launching.user_data import Joining, user_data
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.protocols import EC2API
from reconcilekit.controllers.nodeclass.step import MINUTE, Step
from reconcilekit.controllers.nodeclass.tags import restricted_keys
from reconcilekit.controllers.nodes import LaunchError
from reconcilekit.toolkit import expiring

log = get_logger(__name__)

CONDITION_REASON_CREATE_FLEET_AUTH_FAILED = "CreateFleetAuthCheckFailed"
"""AWS refused the dry run of `CreateFleet`."""
CONDITION_REASON_CREATE_LAUNCH_TEMPLATE_AUTH_FAILED = "CreateLaunchTemplateAuthCheckFailed"
"""AWS refused the dry run of `CreateLaunchTemplate`."""
CONDITION_REASON_RUN_INSTANCES_AUTH_FAILED = "RunInstancesAuthCheckFailed"
"""AWS refused the dry run of `RunInstances`."""
CONDITION_REASON_DEPENDENCIES_NOT_READY = "DependenciesNotReady"
"""The images, instance profile, security groups or subnets are not resolved, so nothing was validated."""
CONDITION_REASON_TAG_VALIDATION_FAILED = "TagValidationFailed"
"""`spec.tags` has a key that only Karpenter may set."""

VALIDATION_CONDITION_MESSAGES: Mapping[str, str] = MappingProxyType(
    {
        f"{operation}AuthCheckFailed": f"Controller isn't authorized to call ec2:{operation}"
        for operation in ("CreateFleet", "CreateLaunchTemplate", "RunInstances")
    }
)
"""How the message begins for each reason that means a refusal."""

_NEEDED = (api.AMIS_READY, api.INSTANCE_PROFILE_READY, api.SECURITY_GROUPS_READY, api.SUBNETS_READY)
_AWAITING = "Awaiting AMI, Instance Profile, Security Group, and Subnet resolution"
# EC2 hears of a new instance profile some seconds after IAM has made it.
_LONGEST_IAM_LAG = 2 * MINUTE


class _Refusal(NamedTuple):
    reason: str
    message: str


class _NoVerdictYetError(Exception):
    pass


class _UnknownProfileError(_NoVerdictYetError):
    pass


def _cache_key(node_class: EC2NodeClass, launch: Launch) -> tuple[str, str]:
    status = node_class.status
    inputs = [
        node_class.spec.to_dict(),
        node_class.metadata.annotations,
        status.instance_profile,
        launch.instance_type,
        # As sets: subnets change places whenever addresses are handed out.
        sorted({subnet.id for subnet in status.subnets}),
        sorted({group.id for group in status.security_groups}),
        sorted({image.id for image in status.amis}),
    ]
    return node_class.metadata.uid, hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


async def _first_error(
    call: Callable[..., Awaitable[object]], requests: list[dict[str, Any]]
) -> Exception | None:
    """None as soon as one of the requests passes."""
    errors = []
    for request in requests:
        try:
            with ignoring("DryRunOperation"):
                await call(**request)
        except Exception as error:
            errors.append(error)
        else:
            return None
    return errors[0]


def _judge(error: Exception, reason: str) -> _Refusal:
    code, said = error_code(error), error_message(error)
    if code == "UnauthorizedOperation":
        blamed = [policy for policy in ("permissions boundary", "service control policy") if policy in said]
        blame = "".join(f"; AWS blames a {policy}" for policy in blamed)
        return _Refusal(reason, VALIDATION_CONDITION_MESSAGES[reason] + blame)
    if code == "InvalidParameterValue" and "Invalid IAM Instance Profile name" in said:
        raise _UnknownProfileError
    if is_transient(error):
        raise _NoVerdictYetError
    raise error


class Validation(Step):
    """Keeps `ValidationSucceeded`, by checking the tags and making three dry runs.

    Verdicts go into `cache`, by default for 30 minutes; a mapping of your own decides itself when they expire.
    With a `reader`, the dry runs use an instance type that one of the class's NodePools allows.
    """

    condition = api.VALIDATION_SUCCEEDED

    def __init__(
        self,
        ec2: EC2API,
        *,
        cluster_name: str,
        reader: Reader | None = None,
        cache: MutableMapping[Any, Any] | None = None,
        validate_permissions: bool = True,
        clock: Clock | None = None,
    ) -> None:
        super().__init__(clock=clock)
        self.ec2, self.reader = ec2, reader
        self._candidates = Memo[list[Candidate]](expiring(30 * MINUTE))
        self._unknown_profiles: dict[str, tuple[str | None, float]] = {}
        """By the class's UID: the profile that EC2 does not know, and since when."""
        self._cluster_name, self._validate_permissions = cluster_name, validate_permissions
        self._cache: MutableMapping[tuple[str, str], _Refusal | None] = (
            expiring(30 * MINUTE) if cache is None else cache
        )

    def forget(self, node_class: EC2NodeClass, /) -> None:
        """Drop the cached verdicts on a class."""
        self._unknown_profiles.pop(node_class.metadata.uid, None)
        for key in [key for key in self._cache if key[0] == node_class.metadata.uid]:
            self._cache.pop(key, None)

    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result:
        needed = {one.status for one in node_class.status.conditions if one.type in _NEEDED}
        if needed != {"True"}:
            report = conditions.set_false if "False" in needed else conditions.set_unknown
            report(self.condition, CONDITION_REASON_DEPENDENCIES_NOT_READY, _AWAITING)
            return Result(requeue_after=10 * MINUTE)
        try:
            refusal = await self._verdict(node_class)
        except _NoVerdictYetError as error:
            if isinstance(error, _UnknownProfileError) and not self._may_be_lagging(node_class):
                message = f"EC2 knows no instance profile {node_class.status.instance_profile}"
                conditions.set_false(self.condition, "InstanceProfileNotFound", message)
            return Result(requeue=True)
        self._unknown_profiles.pop(node_class.metadata.uid, None)
        if refusal:
            conditions.set_false(self.condition, refusal.reason, refusal.message)
        else:
            conditions.set_true(self.condition)
        return Result(requeue_after=10 * MINUTE)

    def _may_be_lagging(self, node_class: EC2NodeClass) -> bool:
        uid, name = node_class.metadata.uid, node_class.status.instance_profile
        now = asyncio.get_running_loop().time()
        if uid not in self._unknown_profiles or self._unknown_profiles[uid][0] != name:
            self._unknown_profiles[uid] = name, now
        return now - self._unknown_profiles[uid][1] < _LONGEST_IAM_LAG.total_seconds()

    async def _verdict(self, node_class: EC2NodeClass) -> _Refusal | None:
        if keys := restricted_keys(node_class.spec.tags):
            message = f"spec.tags has keys that only Karpenter may set: {', '.join(keys)}"
            return _Refusal(CONDITION_REASON_TAG_VALIDATION_FAILED, message)
        try:
            user_data(node_class.spec, Joining())
        except LaunchError as error:
            if error.reason == "UserDataSizeLimitExceeded":
                return _Refusal(error.reason, str(error))
        if not self._validate_permissions:
            return None
        candidates = await self._candidates.get(None, self._describe_candidates)
        launch = launch_for(node_class, await self._pools_of(node_class), candidates)
        key = _cache_key(node_class, launch)
        with suppress(KeyError):
            return self._cache[key]
        verdict = self._cache[key] = await self._dry_run(DryRuns(node_class, self._cluster_name, launch))
        return verdict

    async def _pools_of(self, node_class: EC2NodeClass) -> list[NodePool]:
        try:
            pools = await self.reader.list(NodePool) if self.reader else []
        except KindNotServedError:
            return []
        name = node_class.metadata.name
        return [one for one in pools if api.class_name(one.spec.template.spec.node_class_ref) == name]

    async def _describe_candidates(self) -> list[Candidate]:
        virtual = [{"Name": "supported-virtualization-type", "Values": ["hvm"]}]
        try:
            records = await all_pages(
                self.ec2.describe_instance_types, "InstanceTypes", Filters=virtual, MaxResults=100
            )
        except Exception as error:
            if error_code(error) != "UnauthorizedOperation":
                raise
            log.warning(
                "dry runs use m5.large or m6g.large; allow ec2:DescribeInstanceTypes for the pools' types"
            )
            records = []
        return candidates_from(records) or USUAL_CANDIDATES

    async def _dry_run(self, runs: DryRuns) -> _Refusal | None:
        ec2 = self.ec2
        for call, requests, reason in (
            (ec2.create_fleet, runs.create_fleet, CONDITION_REASON_CREATE_FLEET_AUTH_FAILED),
            (
                ec2.create_launch_template,
                runs.create_launch_template,
                CONDITION_REASON_CREATE_LAUNCH_TEMPLATE_AUTH_FAILED,
            ),
            (ec2.run_instances, runs.run_instances, CONDITION_REASON_RUN_INSTANCES_AUTH_FAILED),
        ):
            if error := await _first_error(call, requests()):
                return _judge(error, reason)
        return None
