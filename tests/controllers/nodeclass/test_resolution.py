import asyncio
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from reconcilekit import Result, find_condition
from reconcilekit.controllers.nodeclass import (
    AMI,
    CapacityReservation,
    PlacementGroup,
    Readiness,
    SecurityGroup,
    Subnet,
    capacity_reservation_from_ec2,
)
from tests.controllers.disruption.karpenter import ARCH, START, node_class, reason
from tests.controllers.nodeclass.fake_aws import aws_error, group, image, reservation, subnet

MINUTE = timedelta(minutes=1)
GPUS, ACCELERATORS = (f"karpenter.k8s.aws/instance-{what}-count" for what in ("gpu", "accelerator"))
AL2023 = "/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/{}/recommended/image_id"
PAST = "2029-06-01T00:00:00.000Z"

pytestmark = pytest.mark.usefixtures("fast_forward")


def ids(entries):
    return [entry.id for entry in entries]


def aliased(alias):
    return node_class(amiFamily=None, amiSelectorTerms=[{"alias": alias}])


@pytest.mark.parametrize(
    ("terms", "found"),
    [
        ([{"tags": {"a": "1"}}], [3, 1, 2]),
        ([{"tags": {"a": "1", "b": "x?"}}], [2]),
        ([{"tags": {"b": "*", "a": "*"}}], [2]),
        ([{"tags": {"*": "*"}}], [3, 1, 2, 4]),
        ([{"id": "subnet-4"}, {"id": "subnet-9"}, {"tags": {"b": "*"}}], [2, 4]),
        ([{"tags": {}}], []),
    ],
)
async def test_subnets_match_any_term_and_come_emptiest_first(aws, providers, terms, found):
    aws.subnets = [
        subnet("subnet-4", tags={"b": "xy"}),
        subnet("subnet-2", tags={"a": "1", "b": "xy"}),
        subnet("subnet-1", tags={"a": "1"}),
        subnet("subnet-3", 99, {"a": "1"}),
    ]
    obj = node_class(subnetSelectorTerms=terms)
    assert await Subnet(providers.subnet).reconcile(obj) == Result(requeue_after=MINUTE)
    assert ids(obj.status.subnets) == [f"subnet-{number}" for number in found]
    assert reason(obj, "SubnetsReady") == ("SubnetsReady" if found else "SubnetsNotFound")


async def test_security_groups_match_by_id_name_or_tags_and_an_empty_list_is_removed(aws, providers):
    aws.groups = [group("sg-3"), *(group(f"sg-{number}", {"a": "1"}) for number in (4, 2, 1))]
    obj = node_class(
        securityGroupSelectorTerms=[{"id": "sg-2"}, {"name": "name-sg-1"}, {"tags": {"use": "*"}}]
    )
    step = SecurityGroup(providers.security_group)
    assert await step.reconcile(obj) == Result(requeue_after=5 * MINUTE)
    assert obj.to_dict()["status"]["securityGroups"] == [
        {"id": f"sg-{n}", "name": f"name-sg-{n}"} for n in (1, 2, 3)
    ]
    obj.spec = node_class(securityGroupSelectorTerms=[{"tags": {}}]).spec
    assert await step.reconcile(obj) == Result(requeue_after=MINUTE)
    assert "securityGroups" not in obj.to_dict()["status"]
    assert reason(obj, "SecurityGroupsReady") == "SecurityGroupsNotFound"


async def test_an_answer_is_shared_and_kept_for_a_minute_or_until_the_spec_changes(aws, providers):
    obj = node_class()
    aws.failures["DescribeSubnets"] = aws_error("Unavailable")
    failed = await asyncio.gather(*(providers.subnet.list(obj) for _ in range(3)), return_exceptions=True)
    assert ([type(error) for error in failed], len(aws.calls)) == ([ClientError] * 3, 1)
    aws.failures, aws.subnets = {}, []
    assert await asyncio.gather(*(providers.subnet.list(obj) for _ in range(3))) == [[]] * 3
    await asyncio.sleep(59)
    await providers.subnet.list(obj)
    assert len(aws.calls) == 2
    await asyncio.sleep(2)
    await providers.subnet.list(obj)
    obj.metadata.generation = 2
    await providers.subnet.list(obj)
    assert len(aws.calls) == 4


async def test_cancelling_the_caller_that_asked_first_does_not_fail_the_others(providers):
    first, second = (asyncio.create_task(providers.subnet.list(node_class())) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert len(await second) == 1
    assert first.cancelled()


@pytest.mark.parametrize(
    ("term", "found"),
    [
        ({"id": "ami-own"}, ["ami-own"]),
        ({"name": "no*"}, ["ami-own"]),
        ({"name": "node", "owner": "999"}, ["ami-foreign"]),
        ({"tags": {"use": "nodes"}}, ["ami-foreign"]),
        ({"ssmParameter": "good"}, ["ami-own"]),
        ({"ssmParameter": "junk"}, []),
        ({"ssmParameter": "missing"}, []),
        ({"tags": {}, "owner": "999"}, []),
        ({"id": "ami-mac"}, []),
    ],
)
async def test_image_terms_select_what_they_say_and_names_only_from_trusted_owners(
    aws, providers, term, found
):
    aws.images = [
        image("ami-own"),
        image("ami-foreign", day=2, OwnerId="999"),
        image("ami-mac", "x86_64_mac"),
    ]
    aws.parameters = {"good": "ami-own", "junk": "*"}
    obj = node_class(amiSelectorTerms=[term])
    assert await AMI(providers.ami).reconcile(obj) == Result(requeue_after=(5 if found else 1) * MINUTE)
    assert ids(obj.status.amis) == found
    assert reason(obj, "AMIsReady") == ("AMIsReady" if found else "AMINotFound")


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (image("ami-2"), image("ami-1", day=9, DeprecationTime="2030-01-01T00:00:00.000Z")),
        (image("ami-2", day=2, DeprecationTime="2031-01-01T00:00:00.000Z"), image("ami-1", Name="z")),
        (image("ami-2", Name="z"), image("ami-1", CreationDate="2029-01-01T00:00:00.900Z")),
        (image("ami-1"), image("ami-2")),
    ],
)
async def test_one_image_wins_for_each_architecture(aws, providers, winner, loser):
    aws.images = [loser, winner, image("ami-arm", "arm64", day=20, DeprecationTime=PAST)]
    arm, amd = ([{"key": ARCH, "operator": "In", "values": [arch]}] for arch in ("arm64", "amd64"))
    assert [one.to_dict() for one in await providers.ami.list(node_class())] == [
        {"id": "ami-arm", "name": "node", "deprecated": True, "requirements": arm},
        {"id": winner["ImageId"], "name": winner["Name"], "requirements": amd},
    ]


@pytest.mark.parametrize(
    ("alias", "asked", "path", "variants"),
    [
        (
            "al2023@latest",
            5,
            "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended",
            [[GPUS, ACCELERATORS]],
        ),
        (
            "al2023@v1",
            5,
            "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/neuron/amazon-eks-node-al2023-x86_64-neuron-1.32-v1",
            [[ACCELERATORS]],
        ),
        (
            "al2@v1",
            3,
            "eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v1",
            [[ACCELERATORS], [GPUS]],
        ),
        (
            "bottlerocket@v1.2",
            4,
            "bottlerocket/aws-k8s-1.32/x86_64/1.2",
            [[ACCELERATORS], [GPUS, ACCELERATORS]],
        ),
        ("bottlerocket@latest", 4, "bottlerocket/aws-k8s-1.32-nvidia/x86_64/latest", [[GPUS]]),
    ],
)
async def test_an_alias_gives_an_entry_for_each_variant_that_is_published(
    aws, providers, alias, asked, path, variants
):
    aws.version, aws.parameters = "1.32+", {f"/aws/service/{path}/image_id": "ami-1"}
    found = await providers.ami.list(aliased(alias))
    assert [[one.key for one in ami.requirements] for ami in found] == [[ARCH, *keys] for keys in variants]
    assert all("values" not in one.to_dict() for ami in found for one in ami.requirements[1:])
    assert len(aws.requests("GetParameter")) == asked


async def test_a_windows_image_requires_its_build(aws, providers):
    name = "/aws/service/ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32/image_id"
    aws.parameters = {name: "ami-1"}
    [found] = await providers.ami.list(aliased("windows2022@latest"))
    assert [one.values for one in found.requirements] == [["windows"], ["amd64"], ["10.0.20348"]]


@pytest.mark.parametrize(("alias", "version"), [("al2@latest", "v1.33.0"), ("windows2025@latest", "v1.34.1")])
async def test_an_alias_without_images_for_this_version_leaves_the_status_alone(
    aws, providers, alias, version
):
    await AMI(providers.ami).reconcile(obj := node_class())
    aws.version, obj.spec = version, aliased(alias).spec
    assert await AMI(providers.ami).reconcile(obj) == Result(requeue_after=MINUTE)
    assert (ids(obj.status.amis), reason(obj, "AMIsReady")) == (["ami-1"], "UnsupportedAlias")


async def test_an_alias_fails_if_nothing_is_published_or_one_parameter_cannot_be_read(aws, providers):
    with pytest.raises(ValueError, match="al2023@latest"):
        await providers.ami.list(aliased("al2023@latest"))
    aws.parameters = {AL2023.format("x86_64/standard"): "ami-1"}
    aws.failures["GetParameter"] = lambda request: "nvidia" in request["Name"] and aws_error("Throttling")
    with pytest.raises(ClientError, match="Throttling"):
        await providers.ami.list(aliased("al2023@latest"))


async def test_the_latest_image_is_kept_for_a_day_unless_it_is_deprecated(aws, providers):
    name, obj = AL2023.format("x86_64/standard"), aliased("al2023@latest")
    aws.images, aws.parameters = [image("ami-1"), image("ami-2")], {name: "ami-1"}
    await providers.ami.list(obj)
    aws.parameters[name] = "ami-2"
    await asyncio.sleep(23 * 3600)
    assert ids(await providers.ami.list(obj)) == ["ami-1"]
    aws.images[0]["DeprecationTime"] = PAST
    await asyncio.sleep(61)
    assert [ids(await providers.ami.list(obj)) for _ in range(2)] == [["ami-1"], ["ami-2"]]


async def test_a_latest_image_that_is_withdrawn_is_replaced_at_once_and_leaves_no_gap(aws, providers):
    name, obj = AL2023.format("x86_64/standard"), aliased("al2023@latest")
    aws.images = [image("ami-1"), image("ami-2"), image("ami-arm", "arm64")]
    aws.parameters = {name: "ami-1", AL2023.format("arm64/standard"): "ami-arm"}
    await providers.ami.list(obj)
    aws.parameters[name] = "ami-2"
    del aws.images[0]
    await asyncio.sleep(61)
    assert ids(await providers.ami.list(obj)) == ["ami-2", "ami-arm"]


async def test_reservations_leave_the_status_as_they_end_even_from_the_cache(aws, providers, clock):
    aws.reservations = [
        reservation("cr-3", EndDate=START + MINUTE / 2),
        reservation("cr-1", Tags=[]),
        reservation("cr-2", State="cancelled"),
        reservation("cr-4", ReservationType="novel"),
        reservation("cr-5", InstanceMatchCriteria="targeted"),
        reservation("cr-6", OwnerId="9"),
    ]
    by_tags = {"tags": {"use": "nodes"}, "ownerID": "123456789012", "instanceMatchCriteria": "open"}
    obj = node_class(capacityReservationSelectorTerms=[by_tags, {"id": "cr-9"}, {"id": "cr-1"}, {"tags": {}}])
    step = CapacityReservation(providers.capacity_reservation, clock=clock)
    assert await step.reconcile(obj) == Result(requeue_after=MINUTE / 2)
    assert ids(obj.status.capacity_reservations) == ["cr-1", "cr-3"]
    clock.time += MINUTE / 2
    aws.calls.clear()
    assert await step.reconcile(obj) == Result(requeue_after=MINUTE)
    assert (ids(obj.status.capacity_reservations), aws.calls) == (["cr-1"], [])


def test_a_reservation_becomes_a_status_entry():
    assert capacity_reservation_from_ec2(reservation("cr-1")).to_dict() == {
        "id": "cr-1",
        "availabilityZone": "us-east-1a",
        "instanceType": "m5.large",
        "ownerID": "123456789012",
        "instanceMatchCriteria": "open",
        "reservationType": "default",
        "interruptible": False,
        "state": "active",
    }
    records = [
        reservation("cr-1", ReservationType=kind, EndDate=START + minutes * MINUTE)
        for kind, minutes in [("capacity-block", 41), ("capacity-block", 40), ("default", 1)]
    ]
    assert [capacity_reservation_from_ec2(one, now=START).state for one in records] == [
        "active",
        "expiring",
        "active",
    ]
    with pytest.raises(ValueError, match="sometimes"):
        capacity_reservation_from_ec2(reservation("cr-1", InstanceMatchCriteria="sometimes"))


async def test_a_placement_group_is_found_missing_or_unresolved(aws, providers):
    async def outcome(**selector):
        obj = node_class(placementGroupSelector=selector or None)
        assert await step.reconcile(obj) == Result(requeue_after=MINUTE)
        return reason(obj, "PlacementGroupReady")

    step = PlacementGroup(providers.placement_group)
    aws.placement_groups = [{"GroupId": "pg-1", "GroupName": "near", "State": "available"}]
    assert (await outcome(), aws.calls) == ("PlacementGroupReady", [])
    assert await outcome(name="near") == await outcome(id="pg-1") == "PlacementGroupReady"
    assert await outcome(name="far") == "PlacementGroupNotFound"
    aws.failures["DescribePlacementGroups"] = aws_error("Unavailable")
    with pytest.raises(ClientError):
        await step.reconcile(obj := node_class(placementGroupSelector={"id": "pg-2"}))
    assert reason(obj, "PlacementGroupReady") == "PlacementGroupResolutionFailed"


async def test_only_al2023_needs_the_cluster_cidr_which_is_asked_for_once(aws, providers):
    step, custom = Readiness(providers.launch_template), aliased("al2023@latest")
    custom.spec.ami_family = "Custom"
    for obj in (custom, aliased("bottlerocket@latest")):
        await step.reconcile(obj)
    assert aws.calls == []
    aws.network = {}
    with pytest.raises(ValueError, match="CIDR"):
        await step.reconcile(node_class(amiFamily="AL2023"))
    aws.network = {"serviceIpv6Cidr": "fd00::/108"}
    await step.reconcile(aliased("al2023@latest"))
    aws.network = {}
    assert await providers.launch_template.resolve_cluster_cidr() == "fd00::/108"


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (aws_error("AccessDenied"), "False"),
        (aws_error("ThrottlingException"), "Unknown"),
        (aws_error("Oops", status=503), "Unknown"),
    ],
)
async def test_a_passing_failure_to_find_the_cidr_is_no_verdict(aws, providers, error, status):
    aws.failures["DescribeCluster"] = error
    with pytest.raises(ClientError):
        await Readiness(providers.launch_template).reconcile(obj := node_class(amiFamily="AL2023"))
    assert find_condition(obj.status.conditions, "ValidationSucceeded").status == status
