import pytest
from botocore.exceptions import ClientError

from reconcilekit.controllers.disruption import NodeClaimNotFoundError
from reconcilekit.controllers.nodeclass import AWSCloudProvider, EC2NodeClass, capacity_reservation_from_ec2
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass.fake_aws import aws_error, instance, reservation

HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
GPUS = "karpenter.k8s.aws/instance-gpu-count"
PLACEMENT = "karpenter.k8s.aws/placement-group-id"
AMD64 = {"key": k.ARCH, "operator": "In", "values": ["amd64"]}
STATUS = {
    "amis": [
        {"id": "ami-gpu", "requirements": [AMD64, {"key": GPUS, "operator": "Exists"}]},
        {"id": "ami-1", "requirements": [AMD64]},
    ],
    "subnets": [{"id": "subnet-1", "zone": "a"}, {"id": "subnet-2", "zone": "b"}],
    "securityGroups": [{"id": "sg-1"}],
    "capacityReservations": [capacity_reservation_from_ec2(reservation("cr-1")).to_dict()],
}

pytestmark = pytest.mark.cluster(kinds=k.kinds())


def reserved(id, preference="capacity-reservations-only"):
    return instance(
        CapacityReservationId=id,
        CapacityReservationSpecification={"CapacityReservationPreference": preference},
    )


def machine(**changes):
    return k.claim(**{"imageID": "ami-1", "providerID": "aws:///us-east-1a/i-a"} | changes)


@pytest.fixture
def cloud_with(cluster, aws, providers):
    async def make(status=None, **spec):
        obj = EC2NodeClass.from_dict(k.node_class(**spec).to_dict() | {"status": STATUS | (status or {})})
        obj.metadata.annotations = {HASH: "1", f"{HASH}-version": "v4"}
        obj.metadata.finalizers = ["example.com/hold"]
        await k.create(cluster.client, obj)
        await k.create(cluster.client, k.pool())
        aws.placement_groups = [{"GroupId": "pg-1", "GroupName": "near", "State": "available"}]
        return AWSCloudProvider(cluster.client, providers)

    return make


@pytest.mark.parametrize(
    ("claim", "running", "reason"),
    [
        (machine(node_class=k.CLASS | {"name": "former"}), instance(subnet="subnet-2"), None),
        (machine(annotations={HASH: "2", f"{HASH}-version": "v3"}), instance(), None),
        (machine(annotations={HASH: "2", f"{HASH}-version": "v4"}, imageID="ami-0"), None, "NodeClassDrift"),
        (machine(imageID="ami-0"), None, "AMIDrift"),
        (machine(labels={GPUS: "1"}), None, "AMIDrift"),
        (machine(labels={k.ARCH: "arm64"}), None, "AMIDrift"),
        (machine(labels={GPUS: "1"}, imageID="ami-gpu"), instance(), None),
        (machine(), instance(groups=["sg-1", "sg-2"], subnet="subnet-9"), "SecurityGroupDrift"),
        (machine(), instance(subnet="subnet-9"), "SubnetDrift"),
        (machine(), reserved("cr-1"), None),
        (machine(), reserved("cr-9", "open"), None),
        (machine(), reserved("cr-9"), "CapacityReservationDrift"),
        (machine(labels={PLACEMENT: "pg-1"}), instance(), "PlacementGroupDrift"),
        (machine(labels={k.POOL: "gone"}, imageID="ami-0"), None, None),
    ],
)
async def test_the_first_difference_is_the_reason(aws, cloud_with, claim, running, reason):
    aws.instances = [running] if running else []
    assert await (await cloud_with()).is_drifted(claim) == reason
    assert bool(aws.calls) == bool(running)


@pytest.mark.parametrize(
    ("status", "claim", "running", "cause"),
    [
        ({"amis": []}, machine(), instance(), "no AMIs"),
        ({"securityGroups": []}, machine(), instance(), "no security groups"),
        ({"subnets": []}, machine(), instance(), "no subnets"),
        ({}, machine(imageID=None), instance(), "imageID"),
        ({}, machine(labels={k.ARCH: None}), instance(), k.ARCH),
        ({}, machine(providerID="aws:///us-east-1a/"), instance(), "providerID"),
        ({}, machine(), instance(groups=[]), "EC2 reports no security groups"),
        ({}, machine(), instance(subnet=None), "EC2 reports no subnets"),
        (
            {"conditions": [k.condition("CapacityReservationsReady", "Unknown")]},
            machine(),
            reserved("cr-9"),
            "not resolved",
        ),
    ],
)
async def test_not_knowing_is_never_drift(aws, cloud_with, status, claim, running, cause):
    aws.instances = [running]
    cloud = await cloud_with(status)
    with pytest.raises(Exception, match=cause):
        await cloud.is_drifted(claim)


@pytest.mark.parametrize(
    ("type", "claim", "running"),
    [
        ("AMIsReady", machine(imageID="ami-0"), instance()),
        ("SecurityGroupsReady", machine(), instance(groups=["sg-9"])),
        ("SubnetsReady", machine(), instance(subnet="subnet-9")),
        ("CapacityReservationsReady", machine(), reserved("cr-9")),
    ],
)
@pytest.mark.parametrize(("status", "generation"), [("Unknown", 2), ("False", 2), ("True", 1)])
async def test_a_list_that_is_left_from_an_earlier_spec_drifts_nothing(
    cluster, aws, cloud_with, type, claim, running, status, generation
):
    aws.instances = [running]
    cloud = await cloud_with({"conditions": [k.condition(type, status, generation=generation)]})
    obj = await cluster.client.get(EC2NodeClass, "default")
    obj.spec.role = "other"
    await cluster.client.patch(obj)
    with pytest.raises(Exception, match="not resolved"):
        await cloud.is_drifted(claim)
    obj.status.conditions[0].status, obj.status.conditions[0].observed_generation = "True", 2
    await cluster.client.patch_status(obj)
    assert await cloud.is_drifted(claim)


async def test_reservations_that_nobody_has_looked_up_drift_nothing(aws, cloud_with):
    aws.instances = [reserved("cr-1")]
    cloud = await cloud_with({"capacityReservations": []}, capacityReservationSelectorTerms=[{"id": "cr-1"}])
    with pytest.raises(Exception, match="not resolved"):
        await cloud.is_drifted(machine())


async def test_a_missing_instance_is_told_apart_from_a_failed_look_up(aws, cloud_with):
    cloud = await cloud_with()
    with pytest.raises(NodeClaimNotFoundError):
        await cloud.is_drifted(machine(providerID="aws:///us-east-1a/i-gone"))
    aws.failures["DescribeInstances"] = aws_error("Unavailable")
    with pytest.raises(ClientError):
        await cloud.is_drifted(machine())


async def test_a_class_that_is_being_deleted_drifts_nothing(cluster, cloud_with):
    cloud = await cloud_with()
    await cluster.client.delete(await cluster.client.get(EC2NodeClass, "default"))
    assert await cloud.is_drifted(machine(imageID="ami-0")) is None


async def test_a_cached_instance_or_a_disabled_feature_gives_no_reservation_drift(
    cluster, aws, providers, cloud_with
):
    cloud, aws.instances = await cloud_with(), [reserved("cr-9")]
    assert (
        await AWSCloudProvider(cluster.client, providers, reserved_capacity=False).is_drifted(machine())
        is None
    )
    aws.instances = [instance()]
    assert await cloud.is_drifted(machine()) is None


async def test_a_placement_group_is_compared_only_once_it_is_found(cluster, aws, cloud_with):
    cloud = await cloud_with(placementGroupSelector={"name": "near"})
    assert await cloud.is_drifted(machine(labels={PLACEMENT: "pg-1"})) is None
    assert await cloud.is_drifted(machine()) == "PlacementGroupDrift"
    obj = await cluster.client.get(EC2NodeClass, "default")
    obj.spec.placement_group_selector.name = "far"
    await cluster.client.patch(obj)
    with pytest.raises(Exception, match="was not found"):
        await cloud.is_drifted(machine())


async def test_every_type_is_offered_in_every_zone_and_an_empty_answer_is_an_error(aws, cloud_with):
    cloud, aws.offerings = await cloud_with(), []
    with pytest.raises(Exception, match="no instance types"):
        await cloud.get_instance_types(k.pool())
    places = [("m5.large", "a"), ("m5.large", "b"), ("c5.large", "b")]
    aws.offerings = [{"InstanceType": name, "Location": zone} for name, zone in places]
    m5, c5 = await cloud.get_instance_types(k.pool())
    both = ("on-demand", "spot")
    assert c5.offerings == [k.offered(zone, kind, available=zone == "b") for zone in "ab" for kind in both]
    assert m5.offerings[4:] == [k.offered("us-east-1a", "reserved")]
    aws.calls.clear()
    without_class = await cloud.get_instance_types(k.pool(node_class=k.CLASS | {"name": "gone"}))
    assert ([len(one.offerings) for one in without_class], aws.calls) == ([4, 4], [])
    assert cloud.labels.aliases["topology.ebs.csi.aws.com/zone"] == k.ZONE
    assert len(cloud.labels.reserved & cloud.labels.well_known) == 3
