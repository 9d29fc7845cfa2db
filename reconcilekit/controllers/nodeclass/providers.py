"""Holds one provider of each kind, and builds the real ones on aiobotocore."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any, Self

import attrs

from reconcilekit import Clock, SystemClock
from reconcilekit.controllers.nodeclass import protocols
from reconcilekit.controllers.nodeclass.aws import ec2, iam, images, instances
from reconcilekit.controllers.nodeclass.aws.memo import Memos
from reconcilekit.extras import needing_extra


def check_refresh_interval(interval: timedelta | None) -> None:
    if interval is not None and interval <= timedelta(0):
        raise ValueError(f"refresh_interval must be positive, not {interval}")


@attrs.frozen(kw_only=True)
class Providers:
    """All the ways to AWS. `attrs.evolve` replaces some of them."""

    ami: protocols.AMIProvider
    subnet: protocols.SubnetProvider
    security_group: protocols.SecurityGroupProvider
    capacity_reservation: protocols.CapacityReservationProvider
    placement_group: protocols.PlacementGroupProvider
    instance: protocols.InstanceProvider
    instance_profile: protocols.InstanceProfileProvider
    launch_template: protocols.LaunchTemplateProvider
    ec2: protocols.EC2API

    @classmethod
    @asynccontextmanager
    async def from_aws(
        cls,
        session: Any = None,
        *,
        cluster_name: str,
        region: str,
        kubernetes_version: Callable[[], Awaitable[str]],
        refresh_interval: timedelta | None = None,
        clock: Clock | None = None,
    ) -> AsyncIterator[Self]:
        """The real providers, on clients of an aiobotocore `session` (by default a new one) that the block holds.

        `kubernetes_version`, such as `manager.client.server_version`, chooses the images of an alias. With
        `refresh_interval`, no answer is cached for longer. `clock` tells which images are deprecated.
        """
        check_refresh_interval(refresh_interval)
        with needing_extra("aws"):
            from aiobotocore.config import AioConfig
            from aiobotocore.session import get_session
        session, memos = session or get_session(), Memos(refresh_interval)
        async with AsyncExitStack() as stack:

            async def client(service: str, **options: Any) -> Any:
                return await stack.enter_async_context(
                    session.create_client(service, region_name=region, **options)
                )

            compute = await client("ec2")
            # A dry run that is throttled is requeued, and must not add to the throttling meanwhile.
            without_retries = await client("ec2", config=AioConfig(retries={"total_max_attempts": 1}))
            yield cls(
                ami=images.Images(
                    compute, await client("ssm"), kubernetes_version, clock or SystemClock(), memos
                ),
                subnet=ec2.Subnets(compute, memos),
                security_group=ec2.SecurityGroups(compute, memos),
                capacity_reservation=ec2.CapacityReservations(compute, memos),
                placement_group=ec2.PlacementGroups(compute, memos),
                instance=instances.Instances(compute, cluster_name, memos),
                instance_profile=iam.InstanceProfiles(await client("iam"), memos),
                launch_template=ec2.LaunchTemplates(compute, await client("eks"), cluster_name),
                ec2=ec2.Launches(compute, without_retries, memos),
            )
