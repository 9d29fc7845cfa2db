"""Both controllers together, where one of them may know less than the other."""

import asyncio
from datetime import timedelta

import pytest

from reconcilekit import LeaderElection, MergePatch
from reconcilekit.controllers import disruption, nodeclass
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import WHERE, image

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


async def test_two_replicas_share_the_claims_and_leave_the_classes_to_the_leader(cluster, aws):
    judged, resolved = [set(), set()], [set(), set()]

    def replica(number):
        class Claims(disruption.Controller):
            async def reconcile(self, node_claim):
                judged[number].add(node_claim.metadata.name)
                return await super().reconcile(node_claim)

        class Classes(nodeclass.Controller):
            async def reconcile(self, node_class):
                resolved[number].add(node_class.metadata.name)
                return await super().reconcile(node_class)

        async def setup(manager):
            providers = await manager.enter_async_context(aws.providers())
            Classes(manager.client, providers, **WHERE).setup_with_manager(manager)
            cloud = nodeclass.AWSCloudProvider(manager.client, providers)
            Claims(manager.client, cloud).setup_with_manager(manager)

        return setup

    for number in range(2):
        election = LeaderElection(name="lock", namespace="default")
        await cluster.start(replica(number), leader_election=election, shards=4)
    await cluster.advance(MINUTE)
    names = {"default", *(f"n{number}" for number in range(9))}  # Some in each shard.
    await k.create(cluster.client, k.pool())
    for name in sorted(names):
        await k.create(cluster.client, k.node_class(name))
        await k.create(cluster.client, machine(name))
    await cluster.advance(MINUTE)
    assert await k.reasons(cluster.client) == {}
    aws.images.append(image("ami-2", day=2))
    await cluster.advance(2 * MINUTE)
    assert await k.reasons(cluster.client) == dict.fromkeys(names, "AMIDrift")
    assert all(judged)
    assert judged[0] ^ judged[1] == names
    assert sorted(resolved, key=len) == [set(), names]
