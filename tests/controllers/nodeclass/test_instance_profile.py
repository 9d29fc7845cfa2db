import asyncio

import pytest
from botocore.exceptions import ClientError

from reconcilekit.controllers.nodeclass import InstanceProfile
from tests.controllers.disruption.karpenter import node_class, reason
from tests.controllers.nodeclass.fake_aws import LEGACY_PROFILE, WHERE, profile, tagged

PATH = "/karpenter/us-east-1/test/uid-default/"

pytestmark = pytest.mark.usefixtures("fast_forward")


@pytest.fixture
def step(providers):
    return InstanceProfile(providers.instance_profile, **WHERE)


async def test_a_profile_that_the_spec_names_is_copied_without_a_call(aws, step):
    await step.reconcile(obj := node_class(role=None, instanceProfile="mine"))
    assert (obj.status.instance_profile, aws.calls) == ("mine", [])
    assert reason(obj, "InstanceProfileReady") == "InstanceProfileReady"


async def test_a_role_gets_one_tagged_profile_however_often_the_status_is_lost(aws, step):
    for _ in range(3):
        await step.reconcile(
            obj := node_class(role="team/node", tags={"a": "1", "eks:eks-cluster-name": "x"})
        )
        await asyncio.sleep(3600)
    name = obj.status.instance_profile
    tags = {
        "a": "1",
        "eks:eks-cluster-name": "test",
        "kubernetes.io/cluster/test": "owned",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "topology.kubernetes.io/region": "us-east-1",
    }
    assert aws.profiles == {name: profile(name, PATH) | tagged(tags)}
    assert name.removeprefix("test_").isdigit()


async def test_a_new_role_gets_a_new_profile_and_leaves_the_old_one_to_running_nodes(aws, step):
    aws.profiles["inherited"] = profile("inherited")
    obj = node_class(role="team/node")
    obj.status.instance_profile = "inherited"
    await step.reconcile(obj)
    assert list(aws.profiles) == [obj.status.instance_profile] == ["inherited"]
    obj.spec.role = "other"
    await step.reconcile(obj)
    assert aws.profiles["inherited"] == profile("inherited")
    assert aws.profiles[obj.status.instance_profile]["Roles"] == [{"RoleName": "other"}]
    aws.calls.clear()
    await step.reconcile(obj)
    assert aws.calls == []


async def test_a_wrong_role_is_replaced(aws, providers):
    aws.profiles["p"] = profile("p", role="other")
    await providers.instance_profile.ensure("p", "node", {}, "/")
    assert aws.profiles == {"p": profile("p")}


async def test_a_missing_role_leaves_no_profile_and_spares_iam_for_a_minute(aws, step):
    for calls in (4, 0):
        aws.calls.clear()
        with pytest.raises(ClientError, match="NoSuchEntity"):
            await step.reconcile(node_class(role="later"))
        assert (aws.profiles, len(aws.calls)) == ({}, calls)
    aws.roles.add("later")
    await asyncio.sleep(61)
    await step.reconcile(node_class(role="later"))
    assert len(aws.profiles) == 1


async def test_only_the_profiles_of_the_class_are_deleted(aws, step):
    others = [profile("root"), profile("sibling", PATH[:-1] + "-2/"), profile("parent", "/karpenter/")]
    ours = [profile("one", PATH), profile("two", PATH, None), profile(LEGACY_PROFILE)]
    aws.profiles = {one["InstanceProfileName"]: one for one in others + ours}
    await step.finalize(node_class())
    assert list(aws.profiles.values()) == others


async def test_a_legacy_name_is_spared_if_the_spec_names_it_and_skipped_if_iam_would_refuse_it(aws, step):
    aws.profiles[LEGACY_PROFILE] = profile(LEGACY_PROFILE)
    await step.finalize(node_class(role=None, instanceProfile=LEGACY_PROFILE))
    await InstanceProfile(step.provider, cluster_name="arn:eks/test", region="us-east-1").finalize(
        node_class()
    )
    assert set(aws.operations()) == {"ListInstanceProfiles"}
