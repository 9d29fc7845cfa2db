"""Resources as whole thousandths, which add up much faster than quantities."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from reconcilekit import Quantity
from reconcilekit.api.core.v1 import ContainerStatus, PodSpec, ResourceRequirements

Amounts: TypeAlias = dict[str, int]
ONE = 1000


def amounts_of(quantities: Mapping[str, Quantity]) -> Amounts:
    return {name: math.ceil(quantity.value * ONE) for name, quantity in quantities.items()}


def quantities_of(amounts: Amounts) -> dict[str, Quantity]:
    return {name: _quantity(name, amount) for name, amount in sorted(amounts.items())}


def _quantity(name: str, amount: int) -> Quantity:
    if amount % ONE:
        return Quantity(f"{amount}m")
    if name != "cpu" and amount and amount % (1024 * ONE) == 0:
        return Quantity("1Ki") * (amount // ONE // 1024)
    return Quantity(amount // ONE)


def total(*parts: Amounts) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def less(whole: Amounts, part: Amounts) -> Amounts:
    return total(whole, {name: -amount for name, amount in part.items()})


def largest(*parts: Amounts) -> Amounts:
    return {name: max(one.get(name, 0) for one in parts) for part in parts for name in part}


def _requested(resources: ResourceRequirements | None) -> Amounts:
    # The API server makes a lone limit a request in a Pod, but not in a DaemonSet's template.
    return amounts_of(resources.limits | resources.requests) if resources else {}


def requests_of(spec: PodSpec, statuses: Iterable[ContainerStatus] = ()) -> Amounts:
    """What kube-scheduler counts for a Pod. A container that is being resized counts at its larger size."""
    in_force = {one.name: _requested(one.resources) for one in statuses}
    running = total(
        *(largest(_requested(one.resources), in_force.get(one.name, {})) for one in spec.containers)
    )
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        with_sidecars = total(sidecars, _requested(container.resources))
        peak = largest(peak, with_sidecars)
        if container.restart_policy == "Always":
            sidecars = with_sidecars
    of_the_pod = amounts_of(spec.resources.requests) if spec.resources else {}
    containers = largest(total(running, sidecars), peak)
    return total(containers | of_the_pod, amounts_of(spec.overhead), {"pods": ONE})
