"""Tells the disruption package which nodes no longer match the status of their EC2NodeClass.

A false reason replaces a fleet, so wherever something is not known this raises instead.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence

from cachetools import LRUCache

from reconcilekit import Client, Error, GroupVersionKind, find_condition
from reconcilekit.controllers.disruption import (
    InstanceType,
    LabelScheme,
    NodeClaim,
    NodeClaimNotFoundError,
    NodePool,
    Offering,
    Requirements,
)
from reconcilekit.controllers.disruption.drift import hashes_differ
from reconcilekit.controllers.disruption.labels import ARCH, CAPACITY_TYPE, NODE_POOL, ZONE
from reconcilekit.controllers.nodeclass.api import (
    AMIS_READY,
    CAPACITY_RESERVATIONS_READY,
    KIND,
    SECURITY_GROUPS_READY,
    SUBNETS_READY,
    EC2NodeClass,
    class_name,
)
from reconcilekit.controllers.nodeclass.hashing import HASH, HASH_VERSION
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.protocols import Record
from reconcilekit.controllers.nodeclass.providers import Providers

_PLACEMENT_GROUP = "karpenter.k8s.aws/placement-group-id"
_PROVIDER_ID = re.compile(r"aws:///[^/]*/([^/]+)")
_Reservations = frozenset[tuple[str, str]]
_MOST_CATALOGUES = 100


class CannotTellError(Error):
    """Something that a verdict needs is missing."""


def _offering(zone: str, capacity_type: str, *, available: bool = True) -> Offering:
    return Offering(Requirements.from_labels({ZONE: zone, CAPACITY_TYPE: capacity_type}), available)


def _instance_types(records: Sequence[Record], reservations: _Reservations) -> list[InstanceType]:
    zones_of: defaultdict[str, set[str]] = defaultdict(set)
    for record in records:
        zones_of[record["InstanceType"]].add(record["Location"])
    all_zones = sorted(set().union(*zones_of.values()))
    reserved: defaultdict[str, list[Offering]] = defaultdict(list)
    for instance_type, zone in reservations:
        reserved[instance_type].append(_offering(zone, "reserved"))

    @functools.cache  # Hundreds of types share a few sets of zones.
    def ordinary(zones: frozenset[str]) -> list[Offering]:
        return [
            _offering(zone, capacity_type, available=zone in zones)
            for zone in all_zones
            for capacity_type in ("on-demand", "spot")
        ]

    return [
        InstanceType(name, ordinary(frozenset(zones)) + reserved[name]) for name, zones in zones_of.items()
    ]


def _image_differs(claim: NodeClaim, node_class: EC2NodeClass, scheme: LabelScheme) -> bool:
    labels = Requirements.from_labels(claim.metadata.labels, aliases=scheme.aliases)
    if not node_class.status.amis:
        raise CannotTellError(f"EC2NodeClass {node_class.key} has no AMIs in its status")
    if not claim.status.image_id or ARCH not in labels:
        raise CannotTellError(f"NodeClaim {claim.key} needs both status.imageID and the label {ARCH}")
    suitable = (
        image.id
        for image in node_class.status.amis
        if labels.compatible(Requirements.from_selectors(image.requirements, aliases=scheme.aliases))
    )
    return claim.status.image_id != next(suitable, None)


def _both_known(what: str, wanted: set[str], actual: set[str]) -> tuple[set[str], set[str]]:
    if not wanted:
        raise CannotTellError(f"the EC2NodeClass has no {what} in its status")
    if not actual:
        # As when its network interface has been detached on the way down.
        raise CannotTellError(f"EC2 reports no {what} for the instance")
    return wanted, actual


def _groups_differ(instance: Record, node_class: EC2NodeClass) -> bool:
    wanted, actual = _both_known(
        "security groups",
        {group.id for group in node_class.status.security_groups},
        {group["GroupId"] for group in instance.get("SecurityGroups", ())},
    )
    return actual != wanted


def _subnet_differs(instance: Record, node_class: EC2NodeClass) -> bool:
    wanted, actual = _both_known(
        "subnets",
        {subnet.id for subnet in node_class.status.subnets},
        {instance["SubnetId"]} if instance.get("SubnetId") else set(),
    )
    return not actual <= wanted


def _reservation_differs(instance: Record, node_class: EC2NodeClass) -> bool:
    reservation = instance.get("CapacityReservationId")
    preference = instance.get("CapacityReservationSpecification", {}).get("CapacityReservationPreference")
    if not reservation or preference != "capacity-reservations-only":
        return False
    listed = node_class.status.capacity_reservations
    # An empty list is a valid answer here, so only the condition tells it from no answer.
    answered = listed or find_condition(node_class.status.conditions, CAPACITY_RESERVATIONS_READY)
    if node_class.spec.capacity_reservation_selector_terms and not answered:
        raise CannotTellError(f"the capacity reservations of EC2NodeClass {node_class.key} are not resolved")
    return all(one.id != reservation for one in listed)


def _if_resolved(reason: str, node_class: EC2NodeClass, condition_type: str) -> str:
    """A step that fails leaves its list in the status, though it may be that of a spec since withdrawn."""
    condition = find_condition(node_class.status.conditions, condition_type)
    current = (None, node_class.metadata.generation)
    if condition and (condition.status != "True" or condition.observed_generation not in current):
        raise CannotTellError(
            f"the spec of EC2NodeClass {node_class.key} is not resolved; see {condition_type}"
        )
    return reason


class AWSCloudProvider:
    """A `CloudProvider` for `disruption.Controller`. It reads pools and classes through `client`.

    `reserved_capacity` must be as for the nodeclass `Controller`; without it, reservations cause no drift.
    """

    node_classes: Sequence[GroupVersionKind] = (KIND,)
    labels = LabelScheme().extended(
        aliases={"topology.ebs.csi.aws.com/zone": ZONE},
        reserved=[
            f"karpenter.k8s.aws/capacity-reservation-{part}" for part in ("id", "type", "interruptible")
        ],
    )

    def __init__(self, client: Client, providers: Providers, *, reserved_capacity: bool = True) -> None:
        self.client, self.providers = client, providers
        self._reserved_capacity = reserved_capacity
        self._offerings: list[Record] = []
        self._catalogues: LRUCache[_Reservations, tuple[InstanceType, ...]] = LRUCache(_MOST_CATALOGUES)

    async def get_instance_types(self, node_pool: NodePool, /) -> Sequence[InstanceType]:
        """Every type of the region in every zone, and the reservations of the pool's class."""
        records = await all_pages(
            self.providers.ec2.describe_instance_type_offerings,
            "InstanceTypeOfferings",
            LocationType="availability-zone",
            MaxResults=1000,
        )
        if not records:
            raise CannotTellError("EC2 lists no instance types in this region")
        node_class = await self._class_of(node_pool)
        listed = node_class.status.capacity_reservations if node_class else ()
        reservations = frozenset((one.instance_type, one.availability_zone) for one in listed)
        if records != self._offerings:
            self._catalogues.clear()
        # Equal records are taken over too: from then on they compare by identity, which is far quicker.
        self._offerings = records
        if reservations not in self._catalogues:
            self._catalogues[reservations] = tuple(_instance_types(records, reservations))
        return self._catalogues[reservations]

    async def is_drifted(self, node_claim: NodeClaim, /) -> str | None:
        """The first way in which the machine differs from the class that its pool refers to."""
        pool_name = node_claim.metadata.labels.get(NODE_POOL)
        pool = await self.client.find(NodePool, pool_name) if pool_name else None
        node_class = await self._class_of(pool) if pool else None
        if node_class is None or node_class.metadata.deletion_timestamp:
            return None
        if hashes_differ(node_class, node_claim, HASH, HASH_VERSION):
            return "NodeClassDrift"
        if _image_differs(node_claim, node_class, self.labels):
            return _if_resolved("AMIDrift", node_class, AMIS_READY)
        instance = await self._instance(node_claim)
        if _groups_differ(instance, node_class):
            return _if_resolved("SecurityGroupDrift", node_class, SECURITY_GROUPS_READY)
        if _subnet_differs(instance, node_class):
            return _if_resolved("SubnetDrift", node_class, SUBNETS_READY)
        if (
            self._reserved_capacity
            and _reservation_differs(instance, node_class)
            # When a reservation ends it leaves the status at once, while a cached instance still names it.
            and _reservation_differs(await self._instance(node_claim, fresh=True), node_class)
        ):
            return _if_resolved("CapacityReservationDrift", node_class, CAPACITY_RESERVATIONS_READY)
        if node_claim.metadata.labels.get(_PLACEMENT_GROUP, "") != await self._placement_group_id(node_class):
            return "PlacementGroupDrift"
        return None

    async def _class_of(self, pool: NodePool) -> EC2NodeClass | None:
        name = class_name(pool.spec.template.spec.node_class_ref)
        return await self.client.find(EC2NodeClass, name) if name else None

    async def _instance(self, claim: NodeClaim, *, fresh: bool = False) -> Record:
        match = _PROVIDER_ID.fullmatch(claim.status.provider_id or "")
        if not match:
            raise CannotTellError(f"the providerID of NodeClaim {claim.key} is not like aws:///ZONE/INSTANCE")
        instance = await self.providers.instance.get(match[1], fresh=fresh)
        if instance is None:
            raise NodeClaimNotFoundError(f"instance {match[1]} of NodeClaim {claim.key} is gone")
        return instance

    async def _placement_group_id(self, node_class: EC2NodeClass) -> str:
        if node_class.spec.placement_group_selector is None:
            return ""
        group = await self.providers.placement_group.get(node_class)
        if group is None:
            raise CannotTellError(f"the placement group of EC2NodeClass {node_class.key} was not found")
        return str(group["GroupId"])
