"""What to ask `CreateFleet` for, and what its errors mean. Nothing here does I/O."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from reconcilekit.controllers.disruption import InstanceType, LabelScheme, NodeClaim, Requirements
from reconcilekit.controllers.nodeclass.launching.catalogue import place_of
from reconcilekit.controllers.nodeclass.protocols import Record
from reconcilekit.controllers.nodeclass.tags import as_aws_tags
from reconcilekit.controllers.nodes import InsufficientCapacityError, SoldOut

_MOST_TYPES = 60
_SUBNET_IS_FULL = "InsufficientFreeAddressesInSubnet"
_NO_SPOT = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
_SOLD_OUT = (
    "InsufficientInstanceCapacity",
    "Unsupported",
    "UnfulfillableCapacity",
    "MaxSpotInstanceCountExceeded",
    "VcpuLimitExceeded",
    "MaxFleetCountExceeded",
)


class Choice(NamedTuple):
    instance_type: InstanceType
    zones: Sequence[str]


def choose(claim: NodeClaim, types: Iterable[InstanceType], scheme: LabelScheme) -> tuple[str, list[Choice]]:
    """The capacity type, which is spot if that can be had, and the cheapest types that meet the claim."""
    wanted = Requirements.from_selectors(claim.spec.requirements, aliases=scheme.aliases)
    requests = {name: amount for name, amount in claim.spec.resources.requests.items() if amount}
    priced: dict[str, list[tuple[float, Choice]]] = {"spot": [], "on-demand": []}
    for instance_type in types:
        if not instance_type.requirements.compatible(wanted, allow_undefined=wanted):
            continue
        room = instance_type.allocatable
        if not all(name in room and amount <= room[name] for name, amount in requests.items()):
            continue
        usable = [
            one
            for one in instance_type.offerings
            if one.available and one.requirements.compatible(wanted, wanted)
        ]
        for capacity_type, choices in priced.items():
            if its := [one for one in usable if place_of(one)[1] == capacity_type]:
                choice = Choice(instance_type, [place_of(one)[0] for one in its])
                choices.append((min(one.price or 0 for one in its), choice))
    for capacity_type, choices in priced.items():
        if choices:
            choices.sort(key=lambda entry: (entry[0], entry[1].instance_type.name))
            return capacity_type, [choice for _, choice in choices[:_MOST_TYPES]]
    raise InsufficientCapacityError("no available offering meets the claim")


def fleet_request(
    capacity_type: str, overrides: Mapping[str, Sequence[Record]], tags: Mapping[str, str]
) -> dict[str, Any]:
    """`overrides` are by the launch template's name."""
    strategy = (
        {"SpotOptions": {"AllocationStrategy": "price-capacity-optimized"}}
        if capacity_type == "spot"
        else {"OnDemandOptions": {"AllocationStrategy": "lowest-price"}}
    )
    return {
        "Type": "instant",
        "TargetCapacitySpecification": {"TotalTargetCapacity": 1, "DefaultTargetCapacityType": capacity_type},
        "LaunchTemplateConfigs": [
            {
                "LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "$Latest"},
                "Overrides": its,
            }
            for name, its in overrides.items()
        ],
        "TagSpecifications": [
            {"ResourceType": one, "Tags": as_aws_tags(tags)} for one in ("instance", "volume", "fleet")
        ],
        **strategy,
    }


def note_shortages(
    errors: Iterable[Record],
    capacity_type: str,
    zones: Mapping[str, str],
    offerings: SoldOut,
    subnets: SoldOut,
) -> list[str]:
    """Gives the codes that mean something else. `zones` are by the subnet's ID."""
    others = []
    for error in errors:
        code, tried = (
            error.get("ErrorCode", ""),
            error.get("LaunchTemplateAndOverrides", {}).get("Overrides", {}),
        )
        if code == _NO_SPOT:
            offerings.add(capacity_type="spot")
        elif code == _SUBNET_IS_FULL and tried.get("SubnetId"):
            subnets.add(zone=tried["SubnetId"])
        elif code not in (*_SOLD_OUT, _SUBNET_IS_FULL):
            others.append(code)
        elif tried.get("InstanceType"):
            offerings.add(
                tried["InstanceType"],
                zones.get(tried.get("SubnetId"), tried.get("AvailabilityZone")),
                capacity_type,
            )
    return sorted(set(others))
