import subprocess
import sys
from datetime import timedelta

import pytest
from botocore.exceptions import EndpointConnectionError

from reconcilekit import Client, MergePatch, Result, find_condition
from reconcilekit.controllers.nodeclass import (
    Controller,
    EC2NodeClass,
    waiting_on_node_claim_termination_event,
)
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import DRY_RUNS, WHERE, aws_error, reservation, subnet, tagged

MINUTE = timedelta(minutes=1)
FINALIZER = "karpenter.k8s.aws/termination"

pytestmark = pytest.mark.cluster(kinds=k.kinds())


@pytest.fixture
def start(cluster, aws):
    async def start(*objects, refresh_interval=None, **options):
        async def setup(manager):
            providers = await manager.enter_async_context(aws.providers(refresh_interval=refresh_interval))
            controller = Controller(
                manager.client, providers, **WHERE, refresh_interval=refresh_interval, **options
            )
            controller.setup_with_manager(manager)

        made = [await k.create(cluster.client, obj) for obj in objects]
        await cluster.start(setup)
        await cluster.settle()
        return made

    return start


async def said(cluster, type):
    found = find_condition((await cluster.client.get(EC2NodeClass, "default")).status.conditions, type)
    return found and (found.status, found.reason, found.message)


def template(name, cluster="test", node_class="default"):
    tags = {"eks:eks-cluster-name": cluster, "karpenter.k8s.aws/ec2nodeclass": node_class}
    return {"LaunchTemplateName": f"lt-{name}", **tagged(tags)}


async def test_a_class_gets_its_finalizer_and_its_status_in_two_writes_and_then_none(cluster, aws, start):
    aws.reservations = [reservation("cr-1", EndDate=k.START + timedelta(days=9, microseconds=5000))]
    obj = k.node_class(amiFamily="AL2023", capacityReservationSelectorTerms=[{"id": "cr-1"}])
    obj.metadata.finalizers = ["example.com/other"]
    await start(obj)
    assert list(dict.fromkeys(aws.operations())) == [
        *("DescribeImages", "DescribeCapacityReservations", "DescribeSubnets", "DescribeSecurityGroups"),
        *("GetInstanceProfile", "CreateInstanceProfile", "AddRoleToInstanceProfile", "DescribeCluster"),
        "DescribeInstanceTypes",
        *DRY_RUNS,
    ]
    await cluster.restart()
    await cluster.advance(40 * MINUTE)
    assert [call.subresource or "main" for call in cluster.writes] == ["main", "status"]
    obj = await cluster.client.get(EC2NodeClass, "default")
    assert obj.metadata.finalizers == ["example.com/other", FINALIZER]
    assert obj.to_dict()["status"]["subnets"] == [
        {"id": "subnet-1", "zone": "us-east-1a", "zoneID": "use1-az1"}
    ]
    assert [one.status for one in obj.status.conditions] == ["True"] * 8


async def test_an_outage_leaves_a_working_class_alone_until_its_spec_changes(cluster, aws, start):
    [obj] = await start(k.node_class())
    aws.failures["DescribeSubnets"] = aws_error(
        "Unavailable", "DescribeSubnets", message="request 1", status=503
    )
    aws.failures["DescribeImages"] = OSError("secret")
    cluster.calls.clear()
    await cluster.advance(10 * MINUTE)
    assert cluster.writes == []

    await cluster.client.patch(obj, MergePatch({"spec": {"detailedMonitoring": True}}))
    await cluster.advance(10 * MINUTE)
    assert [call.subresource or "hash" for call in cluster.writes] == ["hash", "status"]
    assert await said(cluster, "SubnetsReady") == (
        "Unknown",
        "ReconcileError",
        "DescribeSubnets failed: Unavailable",
    )
    assert "secret" not in (await said(cluster, "AMIsReady"))[2]
    assert [(await said(cluster, type))[0] for type in ("SecurityGroupsReady", "Ready")] == [
        "True",
        "Unknown",
    ]
    assert (await cluster.client.get(EC2NodeClass, "default")).status.subnets
    aws.failures.clear()
    await cluster.advance(MINUTE)
    assert await said(cluster, "Ready") == ("True", "Ready", "")


async def test_validation_does_not_paper_over_a_missing_cidr(cluster, aws, start):
    aws.failures["DescribeCluster"] = aws_error("AccessDeniedException")
    await start(k.node_class(amiFamily="AL2023"))
    assert (await said(cluster, "ValidationSucceeded"))[1] == "ClusterCIDRResolutionFailed"
    assert await said(cluster, "Ready") == ("False", "UnhealthyDependents", "ValidationSucceeded=False")
    assert "CreateFleet" not in aws.operations()


@pytest.mark.parametrize(("refresh_interval", "wait"), [(None, 121), (timedelta(seconds=2), 5)])
async def test_a_change_in_aws_reaches_the_status(cluster, aws, start, refresh_interval, wait):
    await start(k.node_class(), refresh_interval=refresh_interval)
    aws.subnets = [subnet("subnet-1", tags={"use": "other"})]
    await cluster.advance(timedelta(seconds=wait))
    assert await said(cluster, "SubnetsReady") == (
        "False",
        "SubnetsNotFound",
        "SubnetSelector did not match any Subnets",
    )
    assert "subnets" not in (await cluster.client.get(EC2NodeClass, "default")).to_dict()["status"]


async def test_turning_reserved_capacity_off_frees_a_class_that_it_held_back(cluster, aws, start):
    aws.failures["DescribeCapacityReservations"] = aws_error("UnauthorizedOperation")
    await start(k.node_class(capacityReservationSelectorTerms=[{"id": "cr-1"}]))
    assert (await said(cluster, "Ready"))[0] == "Unknown"
    await cluster.stop()
    await start(reserved_capacity=False)
    assert ((await said(cluster, "Ready"))[0], await said(cluster, "CapacityReservationsReady")) == (
        "True",
        None,
    )


async def test_deletion_waits_for_the_last_claim_and_then_removes_only_its_own(cluster, aws, start):
    class Recorder(list):
        def normal(self, obj, reason, message):
            self.append((obj.metadata.name, reason, message))

    others = [template("x", cluster="other"), template("y", node_class="other")]
    aws.templates = [*others, template("a"), template("b"), template("c")]
    held = k.claim("b")
    held.metadata.finalizers = ["example.com/hold"]
    obj, first, held, _ = await start(
        k.node_class(),
        k.claim("a"),
        held,
        k.claim("foreign", node_class=k.FOREIGN_CLASS),
        recorder=(events := Recorder()),
        validation_cache=(verdicts := {}),
    )
    for doomed in (obj, first, held):
        await cluster.client.delete(doomed)
        await cluster.settle()
    assert events == [
        ("default", "WaitingOnNodeClaimTermination", "Waiting on NodeClaim termination for a, b")
    ]
    await cluster.advance(11 * MINUTE)
    assert (len(events), len(aws.profiles), len(aws.templates), len(verdicts)) == (2, 1, 5, 1)
    await cluster.client.patch(held, MergePatch({"metadata": {"finalizers": None}}))
    await cluster.settle()
    assert (aws.profiles, aws.templates, verdicts) == ({}, others, {})
    assert await cluster.client.list(EC2NodeClass) == []


async def test_a_claim_that_the_cache_does_not_show_still_holds_the_class(cluster, aws, providers):
    def setup(manager):
        manager.cache.configure(k.NodeClaim, labels={"seen": "yes"})
        Controller(manager.client, providers, **WHERE).setup_with_manager(manager)

    obj = await k.create(cluster.client, k.node_class())
    await k.create(cluster.client, k.claim())
    await cluster.start(setup)
    await cluster.settle()
    await cluster.client.delete(obj)
    await cluster.settle()
    assert len(aws.profiles) == 1


async def test_the_finalizer_stays_until_every_template_is_gone(cluster, aws, start):
    aws.templates = [template("a"), template("b"), template("raced")]
    errors = {"a": aws_error("UnauthorizedOperation"), "raced": aws_error("InvalidLaunchTemplateId.NotFound")}
    aws.failures["DeleteLaunchTemplate"] = lambda request: errors.get(request["LaunchTemplateName"][3:])
    [obj] = await start(k.node_class(), isolated_vpc=True)
    await cluster.client.delete(obj)
    await cluster.settle()
    assert aws.templates == [template("a"), template("raced")]
    assert await cluster.client.list(EC2NodeClass)
    del errors["a"]
    await cluster.advance(MINUTE)
    assert await cluster.client.list(EC2NodeClass) == []
    assert len(aws.profiles) == 1


async def test_nothing_is_done_to_a_class_that_is_stale_gone_or_leaving_without_the_finalizer(
    cluster, aws, providers
):
    controller = Controller(Client(cluster.transport), providers, **WHERE)
    await k.create(cluster.client, k.node_class())
    stale, gone, current = [await cluster.client.get(EC2NodeClass, "default") for _ in range(3)]
    await cluster.client.patch(current, MergePatch({"metadata": {"finalizers": ["example.com/hold"]}}))
    assert await controller.reconcile(stale) == Result(requeue=True)
    await cluster.client.delete(current)
    assert await controller.reconcile(await cluster.client.get(EC2NodeClass, "default")) == Result()
    await cluster.client.patch(current, MergePatch({"metadata": {"finalizers": None}}))
    assert await controller.reconcile(gone) == Result()
    assert aws.calls == []


def test_the_event_names_five_claims_at_most():
    event = waiting_on_node_claim_termination_event(k.node_class(), "gfedcba")
    assert event.message == "Waiting on NodeClaim termination for a, b, c, d, e and 2 other(s)"


def test_without_the_extra_the_package_imports_and_the_real_providers_name_it():
    program = """
import asyncio, sys
sys.modules["aiobotocore"] = sys.modules["botocore"] = None
from reconcilekit.controllers.nodeclass import Providers
asyncio.run(Providers.from_aws(cluster_name="a", region="b", kubernetes_version=None).__aenter__())
"""
    assert (
        "its `aws` extra"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize(
    "error",
    [EndpointConnectionError(endpoint_url="x"), aws_error("RequestLimitExceeded"), aws_error("ExpiredToken")],
)
async def test_no_call_that_fails_for_a_while_makes_a_working_class_unready(cluster, aws, start, error):
    aws.placement_groups = [{"GroupId": "pg-1", "GroupName": "g", "State": "available"}]
    await start(k.node_class(amiFamily="AL2023", placementGroupSelector={"name": "g"}))
    cluster.calls.clear()
    for operation in {*aws.operations()} - {"CreateInstanceProfile", "AddRoleToInstanceProfile"}:
        aws.failures = {operation: error}
        aws.calls.clear()
        await cluster.restart()
        await cluster.advance(timedelta(seconds=1))
        assert aws.operations().count(operation) > 1
    assert (cluster.writes, await said(cluster, "Ready")) == ([], ("True", "Ready", ""))


async def test_a_profile_that_another_class_names_outlives_its_own_class(cluster, aws, start):
    [old] = await start(k.node_class("old"))
    [shared] = aws.profiles
    await cluster.client.patch(old, MergePatch({"spec": {"role": "other"}}))
    await k.create(cluster.client, k.node_class(role=None, instanceProfile=shared))
    await cluster.settle()
    assert len(aws.profiles) == 2
    await cluster.client.delete(old)
    await cluster.settle()
    assert await cluster.client.find(EC2NodeClass, "old") is None
    assert {name: len(profile["Roles"]) for name, profile in aws.profiles.items()} == {shared: 1}
