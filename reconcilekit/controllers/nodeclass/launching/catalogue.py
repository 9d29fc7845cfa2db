"""The instance types that one node class can launch, with their prices."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import attrs

from reconcilekit.controllers.disruption import InstanceType, LabelScheme, Offering, Requirement, Requirements
from reconcilekit.controllers.disruption.labels import CAPACITY_TYPE, REGION, WINDOWS_BUILD, ZONE
from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.launching.sizes import (
    TYPE_LABELS,
    capacity_of,
    labels_of,
    overhead_of,
)
from reconcilekit.controllers.nodeclass.protocols import Record

ZONE_ID = "topology.k8s.aws/zone-id"


class Market(NamedTuple):
    """What EC2 sells in a region."""

    region: str
    types: Sequence[Record]
    offered: Sequence[Record]
    on_demand: Mapping[str, float]
    spot: Mapping[tuple[str, str], float]


class Entry(NamedTuple):
    instance_type: InstanceType
    labels: dict[str, str]
    image_id: str | None


def zone_labels(node_class: EC2NodeClass, zone: str) -> dict[str, str]:
    ids = (one.zone_id for one in node_class.status.subnets if one.zone == zone)
    return {ZONE: zone} | ({ZONE_ID: zone_id} if (zone_id := next(filter(None, ids), None)) else {})


def entries_of(market: Market, node_class: EC2NodeClass, scheme: LabelScheme) -> dict[str, Entry]:
    """By name. What the class cannot launch is listed too, as not available, since nodes may still be running it."""
    zones_of: defaultdict[str, set[str]] = defaultdict(set)
    for record in market.offered:
        zones_of[record["InstanceType"]].add(record["Location"])
    all_zones = sorted(set().union(*zones_of.values()))
    reachable = {subnet.zone for subnet in node_class.status.subnets}
    images = [
        (image.id, Requirements.from_selectors(image.requirements, aliases=scheme.aliases))
        for image in node_class.status.amis
    ]

    @functools.cache
    def where(zone: str, capacity_type: str) -> Requirements:
        stated = Requirements.from_labels(zone_labels(node_class, zone) | {CAPACITY_TYPE: capacity_type})
        unreserved = () if capacity_type == "reserved" else sorted(scheme.reserved)
        return Requirements([*stated.values(), *(Requirement(key, "DoesNotExist") for key in unreserved)])

    entries = {}
    for record in market.types:
        name, labels = record["InstanceType"], labels_of(record, node_class.spec) | {REGION: market.region}
        stated = Requirements.from_labels(labels)
        image_id = next((image for image, needed in images if stated.compatible(needed)), None)
        usable = zones_of[name] & reachable if image_id else set()
        offerings = [
            Offering(where(zone, capacity_type), zone in usable and price is not None, price=price)
            for zone in all_zones
            for capacity_type, price in (
                ("on-demand", market.on_demand.get(name)),
                ("spot", market.spot.get((name, zone))),
            )
        ]
        reserved = {
            one.availability_zone
            for one in node_class.status.capacity_reservations
            if one.instance_type == name
        }
        offerings += [Offering(where(zone, "reserved"), available=False) for zone in sorted(reserved)]
        absent = [
            Requirement(key, "DoesNotExist") for key in (*TYPE_LABELS, WINDOWS_BUILD) if key not in labels
        ]
        capacity = capacity_of(record, node_class.spec)
        instance_type = InstanceType(
            name,
            offerings,
            requirements=Requirements([*stated.values(), *absent]),
            capacity=capacity,
            overhead=overhead_of(record, node_class.spec, capacity),
        )
        entries[name] = Entry(instance_type, labels, image_id)
    return entries


def place_of(offering: Offering) -> tuple[str, str]:
    """Its zone and its capacity type."""
    return min(offering.requirements[ZONE].values), min(offering.requirements[CAPACITY_TYPE].values)


def without(instance_type: InstanceType, is_sold_out: Callable[[str, str, str], bool]) -> InstanceType:
    offerings = [
        attrs.evolve(one, available=False)
        if one.available and is_sold_out(instance_type.name, *place_of(one))
        else one
        for one in instance_type.offerings
    ]
    return attrs.evolve(instance_type, offerings=offerings)
