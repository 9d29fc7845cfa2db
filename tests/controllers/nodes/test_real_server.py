"""The example as a process, and the EC2 provider against moto, each with a real API server."""

import json
import subprocess
import sys

import pytest

from reconcilekit import MergePatch, is_condition_true
from reconcilekit.api.core.v1 import ConfigMap, Node, Pod
from reconcilekit.controllers import nodeclass
from reconcilekit.controllers.disruption import NodeClaim, NodeClaimNotFoundError, NodePool
from reconcilekit.controllers.nodeclass import EC2NodeClass, EC2NodeProvider, FilePrices
from reconcilekit.controllers.nodes import SimulatedProvider
from reconcilekit.testing import ControlPlane, real_cluster
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o
from tests.controllers.nodes.world import LARGE, SMALL, entry, ready_class, write_catalogue
from tests.controllers.test_karpenter_operators import USE, _away_from_real_aws, aws, moto  # noqa: F401
from tests.support.operator import EXAMPLES, Operator, eventually

QUICK = [
    "batch-idle",
    "provision-retry",
    "nomination-window",
    "min-drain",
    "terminate-poll",
    "disruption-interval",
    "validation-delay",
]


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane(kinds=k.kinds()) as plane:
        yield plane


async def test_the_example_launches_rolls_and_shrinks_a_fleet(control_plane, client, tmp_path):
    async def runs_on(*labels):
        pods = await client.list(Pod)
        if not pods:
            await client.create(o.pod("web", "1"))
        claims = await client.list(NodeClaim)
        assert [pod.status.phase for pod in pods] == ["Running"]
        return [(one.metadata.labels.get(k.TYPE), one.metadata.labels["release"]) for one in claims] == [
            labels
        ]

    async def is_empty():
        machines = await client.list(ConfigMap, namespace="default")
        return not (machines or await client.list(NodeClaim) or await client.list(Node))

    flags = [
        "--instance-types",
        write_catalogue(tmp_path / "cloud.json"),
        *(f"--{name}=0.3" for name in QUICK),
    ]
    real = await client.create(Node.from_dict({"metadata": {"name": "real"}}))
    node_class = await ready_class(client)
    pool = await client.create(o.pool(labels={"release": "1"}))
    with Operator("autoscaler.py", control_plane.kubeconfig, *flags) as operator:
        assert await operator.exit_status() == 2
        assert operator.output.strip() == "Node real is not simulated, so this cluster is left alone"
    assert (await client.get(NodePool, "default")).metadata.resource_version == pool.metadata.resource_version
    await client.delete(real)

    with Operator("autoscaler.py", control_plane.kubeconfig, *flags) as operator:
        await eventually(lambda: runs_on("small", "1"))
        await client.patch(
            pool, MergePatch({"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}})
        )
        await eventually(lambda: runs_on("small", "2"))
        await client.patch(pool, MergePatch({"spec": {"disruption": {"consolidateAfter": "0s"}}}))
        await client.delete_all(Pod, namespace="default")
        await eventually(is_empty)
        assert await operator.stop() == 0
        assert "Traceback" not in operator.output
    await client.delete(pool)
    await client.delete(node_class)


async def test_the_ec2_provider_launches_lists_and_terminates_on_moto(control_plane, aws, tmp_path):  # noqa: F811
    ec2, iam, eks = aws
    vpc = (await ec2.create_vpc(CidrBlock="10.0.0.0/16"))["Vpc"]["VpcId"]
    group = (await ec2.create_security_group(GroupName="nodes", Description="nodes", VpcId=vpc))["GroupId"]
    subnet = await ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24", AvailabilityZone="us-east-1a")
    await ec2.create_tags(Resources=[group, subnet["Subnet"]["SubnetId"]], Tags=USE)
    role = (await iam.create_role(RoleName="node", AssumeRolePolicyDocument="{}"))["Role"]
    await eks.create_cluster(
        name="test",
        roleArn=role["Arn"],
        resourcesVpcConfig={},
        kubernetesNetworkConfig={"serviceIpv4Cidr": "10.100.0.0/16"},
    )
    (tmp_path / "prices.json").write_text(json.dumps({"onDemand": {"m5.large": 0.1, "m5.xlarge": 0.2}}))
    where = {"cluster_name": "test", "region": "us-east-1"}

    async with real_cluster(control_plane) as cluster:
        client = cluster.client
        async with (
            nodeclass.Providers.from_aws(**where, kubernetes_version=client.server_version) as providers,
            EC2NodeProvider.from_aws(
                client, providers, **where, prices=FilePrices(tmp_path / "prices.json")
            ) as cloud,
        ):
            await k.create(
                client, k.node_class(amiFamily="AL2023", amiSelectorTerms=[{"id": "ami-0123abcd"}])
            )
            await cluster.start(
                lambda m: nodeclass.Controller(
                    m.client, providers, **where, validate_permissions=False
                ).setup_with_manager(m)
            )

            async def is_ready():
                return is_condition_true(
                    (await client.get(EC2NodeClass, "default")).status.conditions, "Ready"
                )

            await eventually(is_ready)
            claim = k.claim("a", true=())
            machine = await cloud.create(claim)
            assert (machine.metadata.labels[k.TYPE], machine.status.image_id) == ("m5.large", "ami-0123abcd")
            assert machine.status.allocatable == o.quantities(
                cpu="1930m", memory="6903Mi", pods=29, **{"ephemeral-storage": "17Gi"}
            )
            assert (await cloud.create(claim)).status.provider_id == machine.status.provider_id
            assert [one.status.provider_id for one in await cloud.list()] == [machine.status.provider_id]
            await cloud.delete(claim)
            assert await cloud.list() == []
            with pytest.raises(NodeClaimNotFoundError):
                await cloud.delete(machine)
            await cluster.stop()
            await client.patch(
                await client.get(EC2NodeClass, "default"), MergePatch({"metadata": {"finalizers": None}})
            )


def test_the_demonstration_needs_no_cluster():
    command = [sys.executable, "-m", "examples.autoscaler_demo"]
    said = subprocess.run(command, cwd=EXAMPLES.parent, capture_output=True, text=True, check=True).stdout
    ends = [
        "15/15 Pods running on 3 large v1\n",
        "on 3 large v2\n",
        "1/1 Pods running on 1 small v2\n",
        "0/0 Pods running on no nodes\n",
    ]
    assert (places := [said.index(one) for one in ends]) == sorted(places)


@pytest.mark.parametrize(
    ("types", "said"),
    [
        ([SMALL, SMALL], "'small' appears 2 times"),
        ([SMALL | {"capacity": {"cpu": "two"}}], "small: 'two' is not a quantity"),
        ([SMALL | {"colour": "red"}], "unknown field `colour`"),
        ([LARGE | {"offerings": [{"zone": "a", "capacityType": "spot"}]}], "missing required field `price`"),
        ([entry("small", 2, 1, labels={"no spaces": "x"})], "not a label key"),
    ],
)
async def test_a_bad_catalogue_names_the_file_and_the_fault(cluster, tmp_path, types, said):
    with pytest.raises(ValueError, match=f"cloud.json .*{said}"):
        SimulatedProvider(cluster.client, write_catalogue(tmp_path / "cloud.json", *types))
