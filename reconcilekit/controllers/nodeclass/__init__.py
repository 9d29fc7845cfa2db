"""Resolves Karpenter's EC2NodeClasses against AWS, and tells the disruption package which nodes have drifted.

Only `Providers.from_aws` needs the `aws` extra.
"""

from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.cloud_provider import AWSCloudProvider
from reconcilekit.controllers.nodeclass.controller import Controller
from reconcilekit.controllers.nodeclass.errors import UnsupportedAliasError
from reconcilekit.controllers.nodeclass.events import Event, waiting_on_node_claim_termination_event
from reconcilekit.controllers.nodeclass.instance_profile import InstanceProfile
from reconcilekit.controllers.nodeclass.launching.prices import FilePrices, Prices
from reconcilekit.controllers.nodeclass.launching.provider import EC2NodeProvider
from reconcilekit.controllers.nodeclass.protocols import (
    EC2API,
    AMIProvider,
    CapacityReservationProvider,
    InstanceProfileProvider,
    InstanceProvider,
    LaunchTemplateProvider,
    PlacementGroupProvider,
    SecurityGroupProvider,
    SubnetProvider,
)
from reconcilekit.controllers.nodeclass.providers import Providers
from reconcilekit.controllers.nodeclass.reservations import CapacityReservation, capacity_reservation_from_ec2
from reconcilekit.controllers.nodeclass.resolution import (
    AMI,
    PlacementGroup,
    Readiness,
    SecurityGroup,
    Subnet,
)
from reconcilekit.controllers.nodeclass.validation import (
    CONDITION_REASON_CREATE_FLEET_AUTH_FAILED,
    CONDITION_REASON_CREATE_LAUNCH_TEMPLATE_AUTH_FAILED,
    CONDITION_REASON_DEPENDENCIES_NOT_READY,
    CONDITION_REASON_RUN_INSTANCES_AUTH_FAILED,
    CONDITION_REASON_TAG_VALIDATION_FAILED,
    VALIDATION_CONDITION_MESSAGES,
    Validation,
)

__all__ = [
    "AMI",
    "CONDITION_REASON_CREATE_FLEET_AUTH_FAILED",
    "CONDITION_REASON_CREATE_LAUNCH_TEMPLATE_AUTH_FAILED",
    "CONDITION_REASON_DEPENDENCIES_NOT_READY",
    "CONDITION_REASON_RUN_INSTANCES_AUTH_FAILED",
    "CONDITION_REASON_TAG_VALIDATION_FAILED",
    "EC2API",
    "VALIDATION_CONDITION_MESSAGES",
    "AMIProvider",
    "AWSCloudProvider",
    "CapacityReservation",
    "CapacityReservationProvider",
    "Controller",
    "EC2NodeClass",
    "EC2NodeProvider",
    "Event",
    "FilePrices",
    "InstanceProfile",
    "InstanceProfileProvider",
    "InstanceProvider",
    "LaunchTemplateProvider",
    "PlacementGroup",
    "PlacementGroupProvider",
    "Prices",
    "Providers",
    "Readiness",
    "SecurityGroup",
    "SecurityGroupProvider",
    "Subnet",
    "SubnetProvider",
    "UnsupportedAliasError",
    "Validation",
    "capacity_reservation_from_ec2",
    "waiting_on_node_claim_termination_event",
]
