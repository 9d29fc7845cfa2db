"""What befalls somebody who passes no option."""

from datetime import timedelta

import pytest
from botocore.exceptions import EndpointConnectionError

from examples import cluster_operator
from reconcilekit import MergePatch, is_condition_true
from reconcilekit.api.core.v1 import Node, Pod, Secret
from reconcilekit.controllers import disruption, machine, nodeclass
from reconcilekit.controllers.machine.api import Cluster, ClusterClass, Machine, MachineDeployment
from reconcilekit.controllers.nodeclass import EC2NodeClass
from tests.controllers.cluster import karmada
from tests.controllers.disruption import karpenter
from tests.controllers.machine import objects as o
from tests.controllers.machine import topologies
from tests.controllers.machine.conftest import world  # noqa: F401
from tests.controllers.machine.test_cluster import authority, bare_cluster
from tests.controllers.machine.test_topology_patches import apply
from tests.controllers.machine.world import says
from tests.controllers.nodeclass.conftest import aws, clock, fast_forward, providers  # noqa: F401
from tests.controllers.nodeclass.fake_aws import WHERE, aws_error
from tests.controllers.nodeclass.test_validation import resolved

# ruff: noqa: F811
MINUTE = timedelta(minutes=1)

# machine


@pytest.mark.parametrize("group", [o.deployment, o.machine_set])
async def test_handing_the_count_to_the_autoscaler_deletes_no_machine(world, group):
    await world.start_with_cluster()
    made = await world.create(group(5))
    sizes = {
        f"{o.PREFIX}cluster-api-autoscaler-node-group-{end}-size": n
        for end, n in [("min", "0"), ("max", "9")]
    }
    await world.edit(type(made), made.metadata.name, {"replicas": None}, annotations=sizes)
    await world.wait(60)
    assert len(await world.all(Machine)) == 5


async def test_a_node_is_drained_under_a_control_plane_that_has_no_machines(world):
    await world.start_with_cluster(provider=False)
    await world.status("ToyControlPlane", "c", externalManagedControlPlane=None)
    await world.create(*o.machine_objects())
    await world.provision("m")
    await world.workload.client.create(o.pod("db"))
    await world.status(Pod, "db", phase="Running")
    await world.delete(Machine, "m")
    assert await world.get("ToyMachine", "m"), "the server went under a running Pod"


async def test_a_machines_taints_reach_its_node_or_are_refused(world):
    await world.start_with_cluster()
    taint = {"key": "dedicated", "effect": "NoSchedule", "propagation": "Always"}
    await world.create(*o.machine_objects(spec={"taints": [taint]}))
    for node in await world.all(Node):
        assert "dedicated" in [one.key for one in node.spec.taints]


async def test_an_upgrade_waits_for_the_hook_annotation(world):
    await topologies.start(world, *o.class_objects(), o.topology_cluster())
    await world.edit(Cluster, "c", annotations={"before-upgrade.hook.cluster.cluster.x-k8s.io/backup": ""})
    await topologies.change(world, version=topologies.NEXT)
    assert await topologies.versions(world) == [o.VERSION]


async def test_a_class_in_use_stays(world):
    """It owns its templates, so the garbage collector would take those too."""
    await topologies.start(world, *o.class_objects(), o.topology_cluster(o.entry("a")))
    await world.delete(ClusterClass, "k")
    await world.wait(60)
    assert await world.get(ClusterClass, "k")


async def test_a_changed_cluster_name_abandons_no_machine(world):
    await world.start_with_cluster()
    await world.create(*o.cluster_objects("b"), o.deployment(2))
    await world.edit(MachineDeployment, "d", {"clusterName": "b", "template": {"spec": {"clusterName": "b"}}})
    await world.wait(60)
    assert len(await world.all(Machine)) == 2


async def test_a_validation_that_cannot_run_does_not_pass(world):
    await apply(world, patches=[{"name": "p", "external": {"validateTopologyExtension": "policy"}}])
    assert says(await world.get(Cluster, "c"), "TopologyReconciled") != "True/ReconcileSucceeded"


async def test_a_value_in_the_wrong_format_is_refused(world):
    await apply(
        world, values={"v": "10.0.0/8"}, variables=[o.variable("v", {"type": "string", "format": "cidr"})]
    )
    assert says(await world.get(Cluster, "c"), "TopologyReconciled") != "True/ReconcileSucceeded"


async def test_a_kubeconfig_is_renewed_before_its_year_is_over(world):
    def setup(manager):
        machine.ClusterReconciler(manager.client).setup_with_manager(manager)

    await world.cluster.start(setup)
    await world.create(authority(world.cluster.clock.now())[1], *bare_cluster())
    await world.status("ToyCluster", "c", initialization={"provisioned": True})
    first = (await world.get(Secret, "c-kubeconfig")).data
    await world.cluster.stop()
    await world.cluster.advance(timedelta(days=364))
    await world.cluster.start(setup)
    await world.wait(60)
    is_renewed = (await world.get(Secret, "c-kubeconfig")).data != first
    assert is_renewed


# nodeclass and disruption


async def resolve(cluster, aws, node_class):
    async def setup(manager):
        providers = await manager.enter_async_context(aws.providers())
        nodeclass.Controller(manager.client, providers, **WHERE).setup_with_manager(manager)

    await karpenter.create(cluster.client, node_class)
    await cluster.start(setup)
    await cluster.settle()
    return await cluster.client.get(EC2NodeClass, node_class.key)


@pytest.mark.cluster(kinds=karpenter.kinds())
async def test_a_profile_that_another_class_names_is_not_deleted(cluster, aws):
    old = await resolve(cluster, aws, karpenter.node_class("old"))
    shared = old.status.instance_profile
    await karpenter.create(cluster.client, karpenter.node_class(role=None, instanceProfile=shared))
    await karpenter.create(cluster.client, karpenter.claim())
    await cluster.client.delete(old)
    await cluster.advance(MINUTE)
    assert aws.profiles.get(shared, {}).get("Roles")


@pytest.mark.cluster(kinds=karpenter.kinds())
@pytest.mark.parametrize(
    ("spec", "operation", "error"),
    [
        ({"amiFamily": "AL2023"}, "DescribeCluster", EndpointConnectionError(endpoint_url="https://eks")),
        (
            {"placementGroupSelector": {"name": "g"}},
            "DescribePlacementGroups",
            aws_error("RequestLimitExceeded"),
        ),
    ],
)
async def test_an_outage_of_aws_leaves_a_working_class_ready(cluster, aws, spec, operation, error):
    aws.placement_groups = [{"GroupId": "pg-1", "GroupName": "g", "State": "available"}]
    assert is_condition_true(
        (await resolve(cluster, aws, karpenter.node_class(**spec))).status.conditions, "Ready"
    )
    aws.failures[operation] = error
    await cluster.restart()
    await cluster.advance(MINUTE)
    assert is_condition_true((await cluster.client.get(EC2NodeClass, "default")).status.conditions, "Ready")


@pytest.mark.cluster(kinds=karpenter.kinds())
async def test_an_edit_to_a_class_drifts_its_nodes(cluster, aws, providers):
    node_class = await resolve(cluster, aws, karpenter.node_class())
    await karpenter.create(cluster.client, karpenter.pool())
    launched = {"imageID": "ami-1", "providerID": "aws:///us-east-1a/i-a"}
    claim = karpenter.claim(annotations=dict(node_class.metadata.annotations), **launched)
    await cluster.client.patch(node_class, MergePatch({"spec": {"role": "other"}}))
    await cluster.advance(MINUTE)
    assert await nodeclass.AWSCloudProvider(cluster.client, providers).is_drifted(claim) == "NodeClassDrift"


@pytest.mark.usefixtures("fast_forward")
async def test_the_dry_run_of_a_fleet_names_its_template_in_one_way(aws, providers):
    """See FleetLaunchTemplateSpecificationRequest in EC2's API reference."""
    await nodeclass.Validation(providers.ec2, cluster_name="test").reconcile(resolved())
    template = aws.requests("CreateFleet")[0]["LaunchTemplateConfigs"][0]["LaunchTemplateSpecification"]
    assert len(template.keys() & {"LaunchTemplateId", "LaunchTemplateName"}) == 1


@pytest.mark.cluster(kinds=karpenter.kinds())
async def test_an_empty_catalogue_drifts_no_node(cluster):
    cloud = karpenter.Cloud()
    cloud.types = []
    for obj in (karpenter.pool(), karpenter.claim()):
        await karpenter.create(cluster.client, obj)
    await cluster.start(
        lambda manager: disruption.Controller(manager.client, cloud).setup_with_manager(manager)
    )
    await cluster.advance(70 * MINUTE)
    assert await karpenter.reasons(cluster.client) == {}


# cluster


@pytest.mark.cluster(kinds=karmada.kinds())
async def test_the_example_evicts_nothing_while_failover_is_off(cluster):
    fleet = karmada.Fleet(cluster.client, cluster.clock)
    await fleet.join("a", "Push", taints=[karmada.BROKEN])
    await fleet.bind("web", "a")
    await cluster.start(cluster_operator.operator)
    await cluster.advance(MINUTE)
    assert await fleet.placed_on("a") == ["web"]
