"""Both controllers together, where one of them may know less than the other."""

import asyncio
from datetime import timedelta

import pytest

from reconcilekit import MergePatch
from reconcilekit.controllers import disruption, nodeclass
from tests.controllers.disruption import karpenter as k

MINUTE = timedelta(minutes=1)

pytestmark = pytest.mark.cluster(kinds=k.kinds())


def machine(name="a", **changes):
    return k.claim(name, **{"imageID": "ami-1", "providerID": "aws:///us-east-1a/i-a"} | changes)


@pytest.fixture
def drift_alone(providers):
    def setup(manager):
        cloud = nodeclass.AWSCloudProvider(manager.client, providers)
        disruption.Controller(manager.client, cloud).setup_with_manager(manager)

    return setup


async def resolved_class(cluster):
    obj = k.node_class()
    status = {
        "amis": [{"id": "ami-1", "requirements": []}],
        "subnets": [{"id": "subnet-1", "zone": "us-east-1a"}],
        "securityGroups": [{"id": "sg-1"}],
    }
    return await k.create(cluster.client, type(obj).from_dict(obj.to_dict() | {"status": status}))


@pytest.mark.parametrize("lagging", ["nodepools", "ec2nodeclasses"])
async def test_a_node_that_is_newer_than_the_cache_is_not_drifted(cluster, drift_alone, lagging):
    caught_up = asyncio.Event()

    async def lag(call):
        if call.verb == "watch" and call.resource.startswith(lagging):
            await caught_up.wait()

    pool = await k.create(cluster.client, k.pool(annotations=k.hashed("1")))
    obj = await resolved_class(cluster)
    await k.create(cluster.client, machine("old", annotations=k.hashed("1")))
    with cluster.intercept(lag):
        await cluster.start(drift_alone)
        await cluster.advance(MINUTE)
        await cluster.client.patch(pool, MergePatch({"metadata": {"annotations": k.hashed("2")}}))
        obj.status.amis[0].id = "ami-2"
        await cluster.client.patch_status(obj)
        await k.create(cluster.client, machine("new", annotations=k.hashed("2"), imageID="ami-2"))
        await cluster.advance(MINUTE)
        assert "new" not in await k.reasons(cluster.client)
        caught_up.set()
        await cluster.advance(MINUTE)
    assert await k.reasons(cluster.client) == {"old": "NodePoolDrifted"}


async def test_a_type_that_aws_has_just_begun_to_offer_is_found(cluster, aws, drift_alone):
    await k.create(cluster.client, k.pool())
    await resolved_class(cluster)
    await k.create(cluster.client, machine("old"))
    await cluster.start(drift_alone)
    await cluster.advance(70 * MINUTE)
    assert aws.requests("DescribeInstanceTypeOfferings")
    aws.offerings.append({"InstanceType": "m9.large", "Location": "us-east-1a"})
    await k.create(cluster.client, machine("new", labels={k.TYPE: "m9.large"}))
    await k.create(cluster.client, machine("retired", labels={k.TYPE: "m1.large"}))
    await cluster.advance(70 * MINUTE)
    assert await k.reasons(cluster.client) == {"retired": "InstanceTypeNotFound"}
