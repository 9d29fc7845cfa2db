import asyncio
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from reconcilekit import Result, find_condition
from reconcilekit.controllers.disruption import ConditionSet
from reconcilekit.controllers.nodeclass import VALIDATION_CONDITION_MESSAGES, EC2NodeClass, Validation
from tests.controllers.disruption.karpenter import ARCH, condition, node_class
from tests.controllers.nodeclass.fake_aws import DRY_RUNS, aws_error

LATER = Result(requeue_after=timedelta(minutes=10))

pytestmark = pytest.mark.usefixtures("fast_forward")


@pytest.fixture
def step(providers):
    return Validation(providers.ec2, cluster_name="test")


def resolved(**spec):
    status = {
        "amis": [
            {"id": "ami-gpu", "requirements": [{"key": "gpus", "operator": "Exists"}]},
            {"id": "ami-arm", "requirements": [{"key": ARCH, "operator": "In", "values": ["arm64"]}]},
        ],
        "subnets": [{"id": "subnet-1", "zone": "a"}, {"id": "subnet-2", "zone": "b"}],
        "securityGroups": [{"id": "sg-1"}],
        "instanceProfile": "p",
        "conditions": [condition(type) for type in EC2NodeClass.ready_dependents[:-1]],
    }
    return EC2NodeClass.from_dict(node_class(**spec).to_dict() | {"status": status})


def verdict(obj):
    found = find_condition(obj.status.conditions, "ValidationSucceeded")
    return found.status, found.reason, found.message


async def test_three_dry_runs_describe_an_ordinary_node_of_the_class(aws, step):
    volume = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "20G", "kmsKeyID": "key", "encrypted": False}}
    obj = resolved(tags={"a": "1"}, blockDeviceMappings=[volume], associatePublicIPAddress=False)
    assert await step.reconcile(obj) == LATER
    assert (verdict(obj), aws.operations()[1:]) == (("True", "ValidationSucceeded", ""), DRY_RUNS)
    _, fleet, template, launch = (request for _, request in aws.calls)
    data = template["LaunchTemplateData"]
    assert fleet["LaunchTemplateConfigs"][0]["Overrides"] == [
        {"InstanceType": "m6g.large", "SubnetId": "subnet-1"}
    ]
    assert fleet["LaunchTemplateConfigs"][0]["LaunchTemplateSpecification"].keys() == {
        "LaunchTemplateId",
        "Version",
    }
    assert template["LaunchTemplateName"] == "karpenter.k8s.aws/uid-default"
    assert data["ImageId"] == launch["ImageId"] == "ami-arm"
    assert data["BlockDeviceMappings"][0]["Ebs"] == {"VolumeSize": 19, "KmsKeyId": "key", "Encrypted": False}
    assert (data["IamInstanceProfile"], data["MetadataOptions"]["HttpTokens"]) == ({"Name": "p"}, "required")
    interface = {"DeviceIndex": 0, "Groups": ["sg-1"], "AssociatePublicIpAddress": False}
    assert data["NetworkInterfaces"] == [interface]
    assert launch["NetworkInterfaces"] == [interface | {"SubnetId": "subnet-1"}]
    assert [
        [one["ResourceType"] for one in part["TagSpecifications"]] for part in (fleet, template, data, launch)
    ] == [
        ["instance", "volume", "fleet"],
        ["launch-template"],
        ["network-interface"],
        ["instance", "volume", "network-interface"],
    ]
    assert {tag["Key"]: tag["Value"] for tag in launch["TagSpecifications"][0]["Tags"]} == {
        "a": "1",
        "kubernetes.io/cluster/test": "owned",
        "eks:eks-cluster-name": "test",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "karpenter.sh/nodepool": "",
    }


async def test_it_waits_for_its_dependencies_and_false_outweighs_unknown(aws, step):
    obj = resolved()
    for report, type, status in [
        (ConditionSet.set_unknown, "AMIsReady", "Unknown"),
        (ConditionSet.set_false, "SubnetsReady", "False"),
    ]:
        report(ConditionSet(obj), type, "Because")
        assert await step.reconcile(obj) == LATER
        assert verdict(obj)[:2] == (status, "DependenciesNotReady")
    assert aws.calls == []


async def test_restricted_tags_are_named_even_with_dry_runs_off(aws, providers):
    step = Validation(providers.ec2, cluster_name="test", validate_permissions=False)
    keys = ["kubernetes.io/cluster/x", "karpenter.sh/nodepool", "kubernetes.io/cluster/x/y"]
    await step.reconcile(bad := resolved(tags=dict.fromkeys(keys, "")))
    assert verdict(bad)[:2] == ("False", "TagValidationFailed")
    assert verdict(bad)[2].endswith(": karpenter.sh/nodepool, kubernetes.io/cluster/x")
    await step.reconcile(good := resolved())
    assert (verdict(good)[0], aws.calls) == ("True", [])


@pytest.mark.parametrize(
    ("operation", "blame"),
    list(zip(DRY_RUNS, ["", "permissions boundary", "service control policy"], strict=True)),
)
async def test_the_first_refusal_is_the_verdict(aws, step, operation, blame):
    aws.failures[operation] = aws_error("UnauthorizedOperation", message=f"denied in a {blame}", status=403)
    obj = resolved()
    assert await step.reconcile(obj) == LATER
    status, reason, message = verdict(obj)
    assert (status, reason, aws.operations()[-1]) == ("False", f"{operation}AuthCheckFailed", operation)
    assert VALIDATION_CONDITION_MESSAGES[reason] == f"Controller isn't authorized to call ec2:{operation}"
    assert message == VALIDATION_CONDITION_MESSAGES[reason] + (blame and f"; AWS blames a {blame}")


async def test_one_good_subnet_is_enough_and_otherwise_the_first_error_counts(aws, step):
    errors = {"subnet-1": aws_error("InvalidSubnetID.NotFound", "RunInstances")}
    aws.failures["RunInstances"] = lambda request: errors.get(request["NetworkInterfaces"][0]["SubnetId"])
    await step.reconcile(obj := resolved())
    assert verdict(obj)[0] == "True"
    errors["subnet-2"] = aws_error("UnauthorizedOperation")
    with pytest.raises(ClientError):
        await step.reconcile(obj := resolved(tags={"new": "spec"}))
    assert verdict(obj) == ("Unknown", "ReconcileError", "RunInstances failed: InvalidSubnetID.NotFound")


@pytest.mark.parametrize(
    "error",
    [
        aws_error("RequestLimitExceeded"),
        aws_error("InternalError", status=500),
        aws_error("InvalidParameterValue", message="Value (p) is invalid. Invalid IAM Instance Profile name"),
    ],
)
async def test_a_passing_failure_is_retried_without_a_verdict(aws, step, error):
    aws.failures["RunInstances"] = error
    obj = resolved()
    assert await step.reconcile(obj) == Result(requeue=True)
    assert verdict(obj)[1] == "AwaitingReconciliation"
    aws.failures.clear()
    await step.reconcile(obj)
    assert verdict(obj)[0] == "True"


async def test_a_verdict_holds_for_half_an_hour_or_until_an_input_changes(aws, step):
    async def asks():
        aws.calls.clear()
        await step.reconcile(obj)
        return bool(aws.calls)

    obj = resolved()
    aws.failures["CreateFleet"] = aws_error("UnauthorizedOperation")
    assert await asks()
    aws.failures.clear()
    obj.status.subnets.reverse()
    await asyncio.sleep(29 * 60)
    assert (await asks(), verdict(obj)[0]) == (False, "False")
    await asyncio.sleep(61)
    assert (await asks(), await asks(), verdict(obj)[0]) == (True, False, "True")
    obj.metadata.annotations["again"] = "please"
    assert await asks()
    obj.status.subnets.pop()
    assert await asks()
