"""All five packages in one Manager, where they share its cache, its metrics and its controllers' names."""

from datetime import timedelta

import pytest

from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers import cluster as karmada
from reconcilekit.controllers import disruption, nodeclass
from reconcilekit.controllers.machine.api import Machine
from reconcilekit.testing import in_memory_cluster
from tests.controllers.cluster.karmada import Fleet
from tests.controllers.cluster.karmada import kinds as karmada_kinds
from tests.controllers.disruption import karpenter
from tests.controllers.machine import objects
from tests.controllers.machine.world import World, add_topology, says
from tests.controllers.maintenance import world as maintenance
from tests.controllers.nodeclass.fake_aws import WHERE, FakeAWS, instance

PROFILE = {"name": "p", "operational": {"transitions": [maintenance.go("outdated", "maintenance-required")]}}
CONFIG = maintenance.document(PROFILE, check=[maintenance.instance("hasLabel", "outdated", key="outdated")])


@pytest.fixture
async def world():
    """Each package has been given something to do."""
    aws = FakeAWS()
    aws.instances.append(instance("i-b", "subnet-elsewhere"))
    kinds = [*objects.core_crds(), *objects.open_crds(), *karmada_kinds(), *karpenter.kinds()]
    async with (
        in_memory_cluster(kinds=kinds) as cluster,
        in_memory_cluster(name="workload", clock=cluster.clock) as workload,
        aws.providers(clock=cluster.clock) as providers,
    ):

        def add_the_rest(manager):
            client = manager.client
            cloud = nodeclass.AWSCloudProvider(client, providers)
            add_topology(manager)
            maintenance.operator(CONFIG)(manager)
            for controller in (
                karmada.Controller(client),
                karmada.NoExecuteTaintManager(client),
                nodeclass.Controller(client, providers, **WHERE),
                disruption.Controller(client, cloud),
                disruption.HashController(client, cloud),
            ):
                controller.setup_with_manager(manager)

        world = World(cluster, workload)
        await world.start_with_cluster(extra=add_the_rest)
        await world.create(objects.deployment(2), maintenance.node(labels={"outdated": "yes"}, profile="p"))

        fleet = Fleet(cluster.client, cluster.clock)
        await fleet.join("member", "Push", taints=[{"key": "broken", "effect": "NoExecute"}])
        await fleet.bind("shop", "member", "other")

        await world.create(karpenter.node_class(), karpenter.pool())
        for name in "ab":
            claim = karpenter.claim(name, imageID="ami-1", providerID=f"aws:///z/i-{name}")
            await karpenter.create(cluster.client, claim)
        await cluster.advance(timedelta(minutes=2))
        yield world
        await cluster.stop()


async def test_each_package_does_its_work_beside_the_others(world):
    client = world.client
    assert [says(one, "Available") for one in await world.all(Machine)] == ["True/Available"] * 2
    assert (await maintenance.labels_of(world.cluster))[maintenance.STATE] == "maintenance-required"
    assert await client.find(Namespace, "karmada-es-member")
    fleet = Fleet(client, world.cluster.clock)
    assert (await fleet.placed_on("member"), await fleet.placed_on("other")) == ([], ["shop"])
    assert karpenter.reason(await client.get(nodeclass.EC2NodeClass, "default"), "Ready") == "Ready"
    assert await karpenter.reasons(client) == {"b": "SubnetDrift"}
    assert karpenter.HASH in (await client.get(disruption.NodePool, "default")).metadata.annotations


async def test_together_they_write_nothing_after_a_restart(world):
    assert await world.writes_after_restart() == []
