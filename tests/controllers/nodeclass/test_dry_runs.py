"""A dry run looks like a launch that could happen, so that a policy that allows real nodes allows it too."""

import asyncio

import pytest

from reconcilekit import Result
from reconcilekit.controllers.disruption.api import NodeSelectorRequirement
from reconcilekit.controllers.nodeclass import Validation
from reconcilekit.controllers.nodeclass.api import ResolvedAMI
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import aws_error, instance_type
from tests.controllers.nodeclass.test_validation import resolved, verdict

OF_AWS = "karpenter.k8s.aws/instance-"
GPU = {"GpuInfo": {"Gpus": [{"Name": "T4", "Manufacturer": "NVIDIA", "Count": 1}]}}

pytestmark = pytest.mark.cluster(kinds=k.kinds())


@pytest.fixture
def step(cluster, providers, aws):
    aws.types += [instance_type("c7g.xlarge", "arm64", 4), instance_type("c6i.large")]
    aws.types += [instance_type("g4dn.xlarge", cpus=4, **GPU)]
    return Validation(providers.ec2, cluster_name="test", reader=cluster.client)


def with_images(**spec):
    def image(name, arch, gpus):
        tests = [
            NodeSelectorRequirement(key=k.ARCH, operator="In", values=[arch]),
            NodeSelectorRequirement(key=f"{OF_AWS}gpu-count", operator=gpus),
        ]
        return ResolvedAMI(id=name, requirements=tests)

    obj = resolved(**spec)
    obj.status.amis = [
        image("gpu", "amd64", "Exists"),
        image("x86", "amd64", "DoesNotExist"),
        image("arm", "arm64", "DoesNotExist"),
    ]
    return obj


def launched(aws):
    return [(one["InstanceType"], one["ImageId"]) for one in aws.requests("RunInstances")]


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [
        ([(k.ZONE, "In", "us-east-1a")], ("m5.large", "x86")),
        ([(k.ARCH, "In", "arm64")], ("m6g.large", "arm")),
        ([(f"{OF_AWS}category", "In", "c", "g")], ("c6i.large", "x86")),
        ([(f"{OF_AWS}generation", "Gt", "6")], ("c7g.xlarge", "arm")),
        ([(f"{OF_AWS}gpu-manufacturer", "In", "nvidia")], ("g4dn.xlarge", "gpu")),
        ([(k.TYPE, "In", "nowhere.large")], ("m5.large", "x86")),
    ],
)
async def test_the_type_is_one_that_a_pool_of_the_class_allows(cluster, aws, step, requirements, expected):
    other = k.pool("a", requirements=[(k.TYPE, "In", "c6i.large")], node_class=k.CLASS | {"name": "other"})
    await k.create(cluster.client, other)
    await k.create(cluster.client, k.pool(requirements=requirements))
    await step.reconcile(with_images())
    assert launched(aws) == [expected]


async def test_a_pools_labels_count_and_a_new_type_gets_a_new_verdict(cluster, aws, step):
    await step.reconcile(with_images())
    pool = k.pool()
    pool.spec.template.metadata.labels = {f"{OF_AWS}family": "c7g"}
    await k.create(cluster.client, pool)
    await step.reconcile(with_images())
    await step.reconcile(with_images())
    assert launched(aws) == [("m5.large", "x86"), ("c7g.xlarge", "arm")]
    assert len(aws.requests("DescribeInstanceTypes")) == 1


async def test_a_region_without_the_usual_types_gets_one_that_it_has(aws, step):
    del aws.types[:2]
    await step.reconcile(with_images())
    assert launched(aws) == [("c6i.large", "x86")]


async def test_without_the_right_to_list_types_the_usual_one_is_tried(aws, step):
    aws.failures["DescribeInstanceTypes"] = aws_error("UnauthorizedOperation")
    await step.reconcile(obj := with_images())
    assert (launched(aws), verdict(obj)[0]) == ([("m5.large", "x86")], "True")


@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        ({"amiFamily": "AL2023"}, {"/dev/xvda": 20}),
        ({"amiFamily": "Windows2022"}, {"/dev/sda1": 50}),
        (
            {"amiFamily": None, "amiSelectorTerms": [{"alias": "bottlerocket@latest"}]},
            {"/dev/xvda": 4, "/dev/xvdb": 20},
        ),
        ({"amiFamily": "Custom"}, {}),
    ],
)
async def test_a_class_without_volumes_is_tried_with_those_of_its_family(aws, step, spec, sizes):
    await step.reconcile(with_images(**spec))
    assert aws.requests("RunInstances")[0].get("BlockDeviceMappings", []) == [
        {"DeviceName": name, "Ebs": {"Encrypted": True, "VolumeType": "gp3", "VolumeSize": size}}
        for name, size in sizes.items()
    ]


async def test_a_profile_that_ec2_does_not_know_for_two_minutes_is_reported_until_it_does(aws, step):
    said = "Value (p) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name"
    aws.failures["RunInstances"] = aws_error("InvalidParameterValue", message=said)
    obj, states = with_images(), []
    for name, seconds in (("first", 100), ("p", 100), ("p", 30), ("p", 0)):
        obj.status.instance_profile = name
        assert await step.reconcile(obj) == Result(requeue=True)
        states.append(verdict(obj)[0])
        await asyncio.sleep(seconds)
    assert states == ["Unknown", "Unknown", "Unknown", "False"]
    assert verdict(obj)[1:] == ("InstanceProfileNotFound", "EC2 knows no instance profile p")
    aws.failures.clear()
    await step.reconcile(obj)
    assert verdict(obj)[0] == "True"
