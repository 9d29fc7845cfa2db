"""Each package's example with `--dry-run` and work to do, on a real API server: nothing changes anywhere."""

from contextlib import asynccontextmanager

import pytest
import yaml
from aiohttp import web

from examples.machine_provider import crds
from reconcilekit import MergePatch
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import ConfigMap, Event, Namespace, Node, Pod
from reconcilekit.clock import SystemClock
from reconcilekit.controllers import cluster as karmada_kinds
from reconcilekit.controllers.disruption import NodeClaim, NodePool
from reconcilekit.controllers.machine import api
from reconcilekit.controllers.nodeclass import EC2NodeClass
from reconcilekit.testing import ControlPlane
from tests.controllers.cluster import karmada
from tests.controllers.disruption import karpenter as k
from tests.controllers.machine import objects as o
from tests.controllers.machine.objects import SELECTED, manifest, resource_set, source
from tests.controllers.maintenance.world import document, instance, serving
from tests.controllers.test_karpenter_operators import _away_from_real_aws, aws, moto  # noqa: F401
from tests.support.operator import EXAMPLES, Operator


@pytest.fixture(scope="module")
def control_plane():
    kinds = [*k.kinds(), *karmada.kinds(), *o.core_crds(), *o.optional_crds(), *crds()]
    with ControlPlane(kinds=kinds) as plane:
        yield plane


@pytest.fixture
def dry_run(control_plane, client):
    async def versions(kinds):
        found = [obj for kind in (Event, Lease, *kinds) for obj in await client.list(kind)]
        return {
            one.metadata.uid: one.metadata.resource_version
            for one in found
            if one.key.namespace in ("", "default")
        }

    @asynccontextmanager
    async def running(program, *flags, kinds):
        before = await versions(kinds)
        election = "--leader-elect", "--leader-election-namespace=default"
        with Operator(
            f"{program}_operator.py", control_plane.kubeconfig, "--dry-run", *election, *flags
        ) as operator:
            yield operator
            assert await operator.stop() == 0
            assert "Traceback" not in operator.output
        assert await versions(kinds) == before

    return running


async def test_disruption(client, dry_run):
    await k.create(client, k.pool("dry"))
    await k.create(client, k.claim("retired", labels={k.POOL: "dry", k.TYPE: "m1.small"}))
    flags = (
        "--hash-controller",
        "--instance-type-check-delay=0",
        f"--instance-types={EXAMPLES}/instance_types.json",
    )
    async with dry_run("disruption", *flags, kinds=[NodeClaim, NodePool]) as operator:
        await operator.says("InstanceTypeNotFound")


async def test_nodeclass(client, dry_run, aws):
    ec2, iam, _ = aws
    await iam.create_role(RoleName="node", AssumeRolePolicyDocument="{}")
    await k.create(client, k.node_class("new"))
    leaving = k.node_class("leaving")
    leaving.metadata.finalizers = ["karpenter.k8s.aws/termination"]
    leaving = await k.create(client, leaving)
    await iam.create_instance_profile(
        InstanceProfileName="old", Path=f"/karpenter/us-east-1/test/{leaving.metadata.uid}/"
    )
    tags = {"eks:eks-cluster-name": "test", "karpenter.k8s.aws/ec2nodeclass": "leaving"}
    await ec2.create_launch_template(
        LaunchTemplateName="old",
        LaunchTemplateData={"InstanceType": "m5.large"},
        TagSpecifications=[
            {"ResourceType": "launch-template", "Tags": [{"Key": key, "Value": tags[key]} for key in tags]}
        ],
    )
    await client.delete(leaving)
    async with dry_run(
        "nodeclass", "--cluster-name=test", "--region=us-east-1", kinds=[EC2NodeClass]
    ) as operator:
        for change in (
            "give the role node",
            "delete the instance profile old",
            "delete the launch templates",
        ):
            await operator.says(f"would {change}")
    profiles = (await iam.list_instance_profiles())["InstanceProfiles"]
    assert [one["InstanceProfileName"] for one in profiles] == ["old"]
    assert len((await ec2.describe_launch_templates())["LaunchTemplates"]) == 1


async def test_cluster(client, dry_run):
    fleet = karmada.Fleet(client, SystemClock())
    await fleet.join("a", "Push", taints=[karmada.BROKEN])
    await fleet.bind("web", "a")
    kinds = [Namespace, karmada_kinds.Cluster, karmada_kinds.ResourceBinding]
    async with dry_run("cluster", "--feature-gates=Failover=true", kinds=kinds) as operator:
        await operator.says("Namespace karmada-es-a")
        await operator.says("ResourceBinding default/web")


async def test_maintenance(client, dry_run, tmp_path):
    async def slack(request):
        messages.append(request)
        return web.Response(text="ok")

    messages = []
    await client.create(Node.from_dict({"metadata": {"name": "m"}}))
    await client.create(o.pod("p"))
    async with serving(slack) as url:
        chat = instance("slack", "chat", hook=url, channel="#ops", message="now")
        chat["schedule"] = {
            "type": "scheduled",
            "config": {"instant": "0:00", "weekdays": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]},
        }
        moving = {"check": "any", "trigger": "drain", "next": "in-maintenance"}
        config = document(
            {"name": "default", "operational": {"notify": "chat", "transitions": [moving]}},
            check=[instance("nodeCount", "any", count=1)],
            trigger=[instance("eviction", "drain", action="drain")],
            notify=[chat],
        )
        (file := tmp_path / "maintenance.yaml").write_text(yaml.safe_dump(config))
        async with dry_run("maintenance", "--config", file, kinds=[Node, Pod]) as operator:
            await operator.says("would notify")
            await operator.says("Pod default/p eviction")
    assert messages == []


async def test_machine(client, dry_run, control_plane):
    """The control plane is its own workload cluster."""
    objects = o.cluster_objects("c", control_plane.kubeconfig.read_text(), labels=SELECTED)
    for obj in (
        *objects,
        *o.templates(),
        o.deployment(),
        o.machine_set(),
        source(a=manifest()),
        resource_set(),
    ):
        await client.create(obj)
    await client.patch_status(objects[2], MergePatch({"status": {"version": o.VERSION}}))
    await client.patch_status(
        objects[3], MergePatch({"status": {"initialization": {"infrastructureProvisioned": True}}})
    )
    kinds = [*api.KINDS, ConfigMap, o.gvk("ToyMachine"), o.gvk("ToyCluster")]
    async with dry_run("machine", "--cluster-resource-sets", kinds=kinds) as operator:
        for what in ("MachineSet default/d-", "ToyMachine default/s-", "ConfigMap default/settings"):
            await operator.says(what)
