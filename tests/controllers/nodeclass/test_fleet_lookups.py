"""What a fleet asks of EC2 does not grow with the fleet."""

import asyncio
from datetime import timedelta

import pytest

from reconcilekit.controllers import disruption, nodeclass
from reconcilekit.controllers.nodeclass.api import ResolvedCapacityReservation
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import aws_error, instance, tagged
from tests.controllers.nodeclass.test_with_disruption import machine, resolved_class

OURS = tagged({"eks:eks-cluster-name": "test"})

pytestmark = pytest.mark.cluster(kinds=k.kinds())


@pytest.fixture
def get(cluster, providers):
    return providers.instance.get


async def test_look_ups_that_come_together_share_a_call_that_an_unknown_id_does_not_fail(aws, get):
    aws.instances = [instance(f"i-{n}") for n in range(249)]
    assert await asyncio.gather(*(get(f"i-{n}") for n in range(250))) == [*aws.instances, None]
    assert len(aws.requests("DescribeInstances")) == 2


async def test_look_ups_in_a_row_are_served_by_a_listing_which_need_not_have_them_all(aws, get):
    aws.instances = [*(instance(f"i-{n}", **OURS) for n in range(100)), instance("i-untagged")]
    assert [await get(one["InstanceId"]) for one in aws.instances] == aws.instances
    assert len(aws.requests("DescribeInstances")) == 12


async def test_a_fresh_look_up_that_finds_nothing_ends_what_was_remembered(aws, get):
    assert await get("i-a")
    aws.instances.clear()
    assert [bool(await get("i-a", fresh=fresh)) for fresh in (False, True, False)] == [True, False, False]


async def test_a_batch_shares_its_error_and_outlives_the_caller_that_began_it(aws, get):
    aws.failures["DescribeInstances"] = error = aws_error("RequestLimitExceeded")
    assert await asyncio.gather(get("i-a"), get("i-b"), return_exceptions=True) == [error, error]
    aws.failures.clear()
    first, second = asyncio.create_task(get("i-b")), asyncio.create_task(get("i-a"))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == instance()


async def test_an_instance_that_ec2_lists_late_is_still_checked_for_drift(cluster, aws, providers):
    await resolved_class(cluster)
    await k.create(cluster.client, k.pool())
    await k.create(cluster.client, machine())
    aws.instances.clear()
    await cluster.start(
        lambda manager: disruption.Controller(
            manager.client, nodeclass.AWSCloudProvider(manager.client, providers)
        ).setup_with_manager(manager)
    )
    await cluster.advance(timedelta(seconds=10))
    aws.instances.append(instance(subnet="subnet-old"))
    await cluster.advance(timedelta(minutes=5))
    assert await k.reasons(cluster.client) == {"a": "SubnetDrift"}


async def test_the_catalogue_is_built_again_only_when_offerings_or_reservations_change(
    cluster, aws, providers
):
    cloud, pool, obj = (
        nodeclass.AWSCloudProvider(cluster.client, providers),
        k.pool(),
        await resolved_class(cluster),
    )
    first = await cloud.get_instance_types(pool)
    await asyncio.sleep(3600)
    assert await cloud.get_instance_types(pool) is first
    obj.status.capacity_reservations.append(
        ResolvedCapacityReservation(
            id="cr-1",
            availability_zone="a",
            instance_type="m5.large",
            owner_id="123456789012",
            instance_match_criteria="open",
        )
    )
    await cluster.client.patch_status(obj)
    assert len((await cloud.get_instance_types(pool))[0].offerings) == len(first[0].offerings) + 1
    aws.offerings.append({"InstanceType": "m9.large", "Location": "us-east-1a"})
    await asyncio.sleep(3600)
    assert [one.name for one in await cloud.get_instance_types(pool)] == ["m5.large", "m9.large"]
