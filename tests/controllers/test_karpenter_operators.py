"""Both example programs as processes, against a real API server and moto, with only their generated RBAC."""

import functools
import json
import os
import re
import subprocess
import sys
import time
from contextlib import AsyncExitStack

import pytest
from aiobotocore.session import get_session

from reconcilekit import MergePatch
from reconcilekit.api.core.v1 import Event
from reconcilekit.controllers.disruption import NodeClaim, NodePool
from reconcilekit.controllers.nodeclass import EC2NodeClass
from reconcilekit.testing import ControlPlane
from tests.controllers.disruption import karpenter as k
from tests.support.accounts import generated_account
from tests.support.operator import EXAMPLES, PATIENCE, Operator, eventually

USE = [{"Key": "use", "Value": "nodes"}]


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane(kinds=k.kinds()) as plane:
        yield plane


@pytest.fixture(autouse=True)
def _away_from_real_aws(monkeypatch, unused_tcp_port):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unused_tcp_port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def moto(tmp_path, monkeypatch, _away_from_real_aws):
    image = {"ami_id": "ami-0123abcd", "name": "node", "owner_id": "123456789012", "architecture": "x86_64"}
    (tmp_path / "amis.json").write_text(json.dumps([image | {"state": "available", "public": False}]))
    log = tmp_path / "moto.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"],
            env=os.environ | {"MOTO_AMIS_PATH": str(tmp_path / "amis.json")},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (url := re.search(r"http://127\.0\.0\.1:\d+(?=\D)", log.read_text())):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        monkeypatch.setenv("AWS_ENDPOINT_URL", url[0])
        yield url[0]
    finally:
        server.kill()
        server.wait()


@pytest.fixture
async def aws(moto):
    session = get_session()
    async with AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(
                session.create_client(name, region_name="us-east-1", endpoint_url=moto)
            )
            for name in ("ec2", "iam", "eks")
        ]


@pytest.fixture
async def account_for(control_plane, client):
    yield functools.partial(generated_account, control_plane)
    await client.delete_all(NodeClaim)
    await client.delete_all(NodePool)


async def drifted(client, expected):
    async def check():
        assert await k.reasons(client) == expected
        return True

    await eventually(check)


async def test_the_disruption_operator_marks_claims_by_its_catalogue_and_the_pools_hash(client, account_for):
    pool = await k.create(client, k.pool(after="0s"))
    await k.create(client, k.claim("fine", nodeName="node-1"))
    await k.create(client, k.claim("retired", labels={k.TYPE: "m1.small"}))
    before = (await client.get(NodeClaim, "fine")).to_dict()
    flags = ["--hash-controller", "--drift-interval", "0.5", "--instance-type-check-delay", "0"]
    flags += ["--instance-types", EXAMPLES / "instance_types.json"]
    with Operator(
        "disruption_operator.py", account_for("disruption_operator.py", *flags), *flags
    ) as operator:
        await drifted(client, {"retired": "InstanceTypeNotFound"})

        async def is_hashed():
            return k.HASH in (await client.get(NodePool, "default")).metadata.annotations

        await eventually(is_hashed)
        await client.patch(pool, MergePatch({"spec": {"template": {"metadata": {"labels": {"team": "a"}}}}}))

        async def has_drifted():
            return (await k.reasons(client)).get("fine") == "NodePoolDrifted"

        await eventually(has_drifted)
        assert await operator.stop() == 0
    assert len(await k.reasons(client, "Consolidatable")) == 2
    after = (await client.get(NodeClaim, "fine")).to_dict()
    assert (after["spec"], after["status"].get("nodeName")) == (
        before["spec"],
        before["status"].get("nodeName"),
    )


async def test_a_retagged_subnet_drifts_only_its_claims_and_deletion_spares_other_profiles(
    client, account_for, aws
):
    ec2, iam, eks = aws
    vpc = (await ec2.create_vpc(CidrBlock="10.0.0.0/16"))["Vpc"]["VpcId"]
    group = (await ec2.create_security_group(GroupName="nodes", Description="nodes", VpcId=vpc))["GroupId"]
    role = (await iam.create_role(RoleName="node", AssumeRolePolicyDocument="{}"))["Role"]
    await iam.create_instance_profile(InstanceProfileName="foreign")
    network = {"serviceIpv4Cidr": "10.100.0.0/16"}
    await eks.create_cluster(
        name="test", roleArn=role["Arn"], resourcesVpcConfig={}, kubernetesNetworkConfig=network
    )
    for name in ("test", "other"):
        tags = [
            {"Key": "eks:eks-cluster-name", "Value": name},
            {"Key": "karpenter.k8s.aws/ec2nodeclass", "Value": "default"},
        ]
        await ec2.create_launch_template(
            LaunchTemplateName=name,
            LaunchTemplateData={"InstanceType": "m5.large"},
            TagSpecifications=[{"ResourceType": "launch-template", "Tags": tags}],
        )
    subnets = []
    for number, name in enumerate(["stays", "moves"]):
        subnets.append(
            (await ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{number}.0/24"))["Subnet"]["SubnetId"]
        )
        launch = await ec2.run_instances(
            ImageId="ami-0123abcd", MinCount=1, MaxCount=1, SubnetId=subnets[-1], SecurityGroupIds=[group]
        )
        provider_id = f"aws:///us-east-1a/{launch['Instances'][0]['InstanceId']}"
        await k.create(client, k.claim(name, imageID="ami-0123abcd", providerID=provider_id))
    await ec2.create_tags(Resources=[group, *subnets], Tags=USE)
    await k.create(client, k.pool())
    obj = await k.create(client, k.node_class(amiFamily="AL2023", amiSelectorTerms=[{"id": "ami-0123abcd"}]))

    async def is_ready_with(*expected):
        current = await client.get(EC2NodeClass, "default")
        assert k.reason(current, "Ready") == "Ready", current.status.conditions
        return {subnet.id for subnet in current.status.subnets} == set(expected)

    async def profiles():
        return [
            one["InstanceProfileName"] for one in (await iam.list_instance_profiles())["InstanceProfiles"]
        ]

    async def is_gone():
        return await client.list(EC2NodeClass) == []

    flags = ["--cluster-name", "test", "--with-disruption", "--refresh-interval", "0.3"]
    kubeconfig = account_for("nodeclass_operator.py", *flags, "--region=us-east-1")
    with Operator("nodeclass_operator.py", kubeconfig, *flags, env={"AWS_REGION": "us-east-1"}) as operator:
        await eventually(lambda: is_ready_with(*subnets))
        assert await k.reasons(client) == {}
        await ec2.delete_tags(Resources=subnets[1:], Tags=USE)
        await eventually(lambda: is_ready_with(subnets[0]))
        await drifted(client, {"moves": "SubnetDrift"})

        await client.delete(obj)
        await eventually(lambda: client.list(Event, fields={"reason": "WaitingOnNodeClaimTermination"}))
        assert len(await profiles()) == 2
        await client.delete_all(NodeClaim)
        await eventually(is_gone)
        assert await operator.stop() == 0
    assert await profiles() == ["foreign"]
    assert [
        one["LaunchTemplateName"] for one in (await ec2.describe_launch_templates())["LaunchTemplates"]
    ] == ["other"]
    assert len((await ec2.describe_instances())["Reservations"]) == 2


@pytest.mark.parametrize(
    ("program", "flags", "cause"),
    [
        ("disruption_operator.py", ["--instance-types", "absent.json"], "absent.json cannot be read"),
        ("nodeclass_operator.py", ["--cluster-name", "test"], "set AWS_REGION"),
    ],
)
async def test_bad_settings_end_a_program_before_it_connects(tmp_path, program, flags, cause):
    with Operator(program, tmp_path / "no-kubeconfig", *flags) as operator:
        assert await operator.exit_status() == 2
        assert cause in operator.output
