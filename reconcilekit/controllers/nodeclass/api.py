"""Karpenter's EC2NodeClass, as far as this package uses it. Other fields survive its writes."""

from datetime import datetime
from typing import Any, ClassVar

from reconcilekit import Condition, Model, Quantity, Resource, field, model, resource
from reconcilekit.controllers.disruption.api import NodeClassReference, NodeSelectorRequirement
from reconcilekit.model import definition_of

__all__ = [
    "AMISelectorTerm",
    "BlockDevice",
    "BlockDeviceMapping",
    "CapacityReservationSelectorTerm",
    "EC2NodeClass",
    "EC2NodeClassSpec",
    "EC2NodeClassStatus",
    "MetadataOptions",
    "PlacementGroupSelector",
    "ResolvedAMI",
    "ResolvedCapacityReservation",
    "ResolvedSecurityGroup",
    "ResolvedSubnet",
    "SecurityGroupSelectorTerm",
    "SubnetSelectorTerm",
]

AMIS_READY = "AMIsReady"
SUBNETS_READY = "SubnetsReady"
SECURITY_GROUPS_READY = "SecurityGroupsReady"
INSTANCE_PROFILE_READY = "InstanceProfileReady"
CAPACITY_RESERVATIONS_READY = "CapacityReservationsReady"
PLACEMENT_GROUP_READY = "PlacementGroupReady"
VALIDATION_SUCCEEDED = "ValidationSucceeded"


@model
class SubnetSelectorTerm(Model):
    """Selects by ID, or else by all of the tags."""

    id: str | None = None
    tags: dict[str, str] = field(factory=dict)


@model
class SecurityGroupSelectorTerm(Model):
    """Selects by ID, or else by name, or else by all of the tags."""

    id: str | None = None
    name: str | None = None
    tags: dict[str, str] = field(factory=dict)


@model
class AMISelectorTerm(Model):
    """Selects by an alias such as `al2023@latest`, an ID, a parameter that holds one, or name, tags and owner."""

    alias: str | None = None
    id: str | None = None
    ssm_parameter: str | None = None
    name: str | None = None
    owner: str | None = None
    tags: dict[str, str] = field(factory=dict)


@model
class CapacityReservationSelectorTerm(Model):
    """Selects by ID, or else by all of the rest."""

    id: str | None = None
    owner_id: str | None = field(default=None, name="ownerID")
    instance_match_criteria: str | None = None
    tags: dict[str, str] = field(factory=dict)


@model
class PlacementGroupSelector(Model):
    """Names one placement group, in either way."""

    id: str | None = None
    name: str | None = None


@model
class MetadataOptions(Model):
    """How a node reaches the instance metadata service."""

    http_endpoint: str = "enabled"
    http_protocol_ipv6: str = field(default="disabled", name="httpProtocolIPv6")
    http_put_response_hop_limit: int = 1
    http_tokens: str = "required"


@model
class BlockDevice(Model):
    """An EBS volume."""

    delete_on_termination: bool | None = None
    encrypted: bool | None = None
    iops: int | None = None
    kms_key_id: str | None = field(default=None, name="kmsKeyID")
    snapshot_id: str | None = field(default=None, name="snapshotID")
    throughput: int | None = None
    volume_initialization_rate: int | None = None
    volume_size: Quantity | None = None
    volume_type: str | None = None


@model
class BlockDeviceMapping(Model):
    """A volume, and the device that it appears as."""

    device_name: str | None = None
    ebs: BlockDevice | None = None
    root_volume: bool | None = None


@model
class EC2NodeClassSpec(Model):
    """The terms of one list are alternatives. It has either a `role` or an `instance_profile`."""

    ami_family: str | None = None
    ami_selector_terms: list[AMISelectorTerm] = field(factory=list)
    subnet_selector_terms: list[SubnetSelectorTerm] = field(factory=list)
    security_group_selector_terms: list[SecurityGroupSelectorTerm] = field(factory=list)
    capacity_reservation_selector_terms: list[CapacityReservationSelectorTerm] = field(factory=list)
    placement_group_selector: PlacementGroupSelector | None = None
    role: str | None = None
    instance_profile: str | None = None
    tags: dict[str, str] = field(factory=dict)
    metadata_options: MetadataOptions = field(factory=MetadataOptions)
    block_device_mappings: list[BlockDeviceMapping] = field(factory=list)
    detailed_monitoring: bool | None = None
    associate_public_ip_address: bool | None = field(default=None, name="associatePublicIPAddress")
    user_data: str | None = None
    kubelet: dict[str, Any] | None = None
    instance_store_policy: str | None = None
    context: str | None = None
    ip_prefix_count: int | None = None
    network_interfaces: list[dict[str, Any]] | None = None
    cpu_options: dict[str, Any] | None = None
    connection_tracking: dict[str, Any] | None = None

    @property
    def alias(self) -> str | None:
        """The AMI alias, if a term has one."""
        return next((term.alias for term in self.ami_selector_terms if term.alias), None)

    @property
    def family(self) -> str:
        """The images' family in lower case, such as `al2023`: `ami_family`, or else the alias's."""
        return (self.ami_family or (self.alias or "").partition("@")[0]).lower()


@model
class ResolvedAMI(Model):
    """An image, and the nodes that it is for."""

    id: str
    name: str | None = None
    deprecated: bool | None = None
    requirements: list[NodeSelectorRequirement] = field(factory=list)


@model
class ResolvedSubnet(Model):
    """A subnet that the selectors match."""

    id: str
    zone: str
    zone_id: str | None = field(default=None, name="zoneID")


@model
class ResolvedSecurityGroup(Model):
    """A security group that the selectors match."""

    id: str
    name: str | None = None


@model
class ResolvedCapacityReservation(Model):
    """A capacity reservation that the selectors match, and that has not ended."""

    id: str
    availability_zone: str
    instance_type: str
    owner_id: str = field(name="ownerID")
    instance_match_criteria: str
    end_time: datetime | None = None
    reservation_type: str = "default"
    interruptible: bool | None = None
    state: str = "active"


@model
class EC2NodeClassStatus(Model):
    """What the spec came to in AWS."""

    amis: list[ResolvedAMI] = field(factory=list)
    subnets: list[ResolvedSubnet] = field(factory=list)
    security_groups: list[ResolvedSecurityGroup] = field(factory=list)
    capacity_reservations: list[ResolvedCapacityReservation] = field(factory=list)
    instance_profile: str | None = None
    conditions: list[Condition] = field(factory=list)


@resource("karpenter.k8s.aws/v1", namespaced=False)
class EC2NodeClass(Resource):
    """The AWS side of a node's configuration."""

    ready_dependents: ClassVar[tuple[str, ...]] = (
        AMIS_READY,
        SUBNETS_READY,
        SECURITY_GROUPS_READY,
        INSTANCE_PROFILE_READY,
        CAPACITY_RESERVATIONS_READY,
        PLACEMENT_GROUP_READY,
        VALIDATION_SUCCEEDED,
    )

    spec: EC2NodeClassSpec = field(factory=EC2NodeClassSpec)
    status: EC2NodeClassStatus = field(factory=EC2NodeClassStatus)


KIND = definition_of(EC2NodeClass).gvk


def class_name(reference: NodeClassReference) -> str | None:
    """The name that a reference holds, if it is to an EC2NodeClass."""
    return reference.name if (reference.group, reference.kind) == (KIND.group, KIND.kind) else None
