"""The life of a node class with both controllers on the real providers, each AWS call being a fault point."""

from datetime import timedelta

from reconcilekit import MergePatch
from reconcilekit.controllers import disruption, nodeclass
from reconcilekit.testing import OutsideSystem, explore
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import WHERE, FakeAWS, aws_error, instance, profile, subnet, tagged


def explore_nodeclass(**options):
    aws = OutsideSystem(
        FakeAWS,
        state=lambda fake: {"profiles": fake.profiles, "templates": fake.templates},
        reads=["describe_*", "get_*", "list_*"],
        error=lambda method: aws_error("InternalFailure", method, status=500),
    )

    async def setup(manager):
        providers = await manager.enter_async_context(aws.fake.providers(wrap=aws.wrap, clock=manager.clock))
        nodeclass.Controller(manager.client, providers, **WHERE).setup_with_manager(manager)
        cloud = nodeclass.AWSCloudProvider(manager.client, providers)
        disruption.Controller(manager.client, cloud).setup_with_manager(manager)

    async def scenario(cluster):
        client, fake = cluster.client, aws.fake
        fake.profiles["foreign"] = profile("foreign")
        fake.subnets.append(subnet("subnet-2"))
        fake.instances.append(instance("i-b", "subnet-2"))
        tags = {"eks:eks-cluster-name": "test", "karpenter.k8s.aws/ec2nodeclass": "default"}
        fake.templates.append({"LaunchTemplateName": "ours", **tagged(tags)})
        obj = await k.create(client, k.node_class())
        await k.create(client, k.pool())
        claims = [
            await k.create(client, k.claim(name, imageID="ami-1", providerID=f"aws:///z/i-{name}"))
            for name in "ab"
        ]
        await cluster.advance(timedelta(seconds=10))
        assert k.reason(await client.get(nodeclass.EC2NodeClass, "default"), "Ready") == "Ready"

        fake.subnets[1] = subnet("subnet-2", tags={"use": "other"})
        await client.patch(obj, MergePatch({"spec": {"amiSelectorTerms": [{"id": "ami-1"}]}}))
        await cluster.advance(timedelta(seconds=10))
        assert await k.reasons(client) == {"b": "SubnetDrift"}

        await client.patch(obj, MergePatch({"spec": {"role": "other"}}))
        await cluster.advance(timedelta(seconds=10))
        assert (await k.reasons(client), len(fake.profiles)) == (dict.fromkeys("ab", "NodeClassDrift"), 3)

        await client.delete(obj)
        await cluster.settle()
        for claim in claims:
            await client.delete(claim)
        # If the cache never hears of a claim, no event says that it is gone.
        await cluster.advance(timedelta(minutes=11))
        assert (list(fake.profiles), fake.templates) == (["foreign"], [])

    def no_profile_outlives_its_class_or_leaves_before_its_nodes(state):
        ours = [name for name in aws.fake.profiles if name != "foreign"]
        classes = state.list(nodeclass.EC2NodeClass)
        assert len(ours) <= 2 * len(classes)
        if state.list(disruption.NodeClaim):
            assert all(one.status.instance_profile in [None, *ours] for one in classes)

    def the_matching_claim_never_drifts(state):
        if any(one.spec.role == "other" for one in state.list(nodeclass.EC2NodeClass)):
            return True
        return not any(k.reason(one) for one in state.list(disruption.NodeClaim) if one.metadata.name == "a")

    invariants = [no_profile_outlives_its_class_or_leaves_before_its_nodes, the_matching_claim_never_drifts]
    return explore(setup, scenario, kinds=k.kinds(), outside=[aws], invariants=invariants, **options)
