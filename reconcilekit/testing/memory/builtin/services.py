"""A Service's address and node ports: given when they are needed, kept when they are left out, and taken back."""

import itertools
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeAlias

from reconcilekit.model import Json
from reconcilekit.testing.memory.builtin.defaults import is_reached_from_outside
from reconcilekit.testing.memory.refusals import NotModelledError, bad_value, invalid

Objects: TypeAlias = Callable[[str], Iterable[Json]]
"""Gives the stored objects of a resource."""

_NODE_PORTS = range(30000, 32768)
_ADDRESSES = range(257, 65535)


def _has_address(spec: Json) -> bool:
    return bool(spec["type"] != "ExternalName")


def has_node_ports(spec: Json) -> bool:
    return spec["type"] in ("NodePort", "LoadBalancer")


def _is_balanced(spec: Json) -> bool:
    return bool(spec["type"] == "LoadBalancer")


def _is_health_checked(spec: Json) -> bool:
    return _is_balanced(spec) and spec.get("externalTrafficPolicy") == "Local"


# Each of these goes by itself, unless it is changed too, when a Service becomes a type that has no use for it.
_NEEDED_IF = {
    **dict.fromkeys(["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"], _has_address),
    "internalTrafficPolicy": _has_address,
    "externalTrafficPolicy": is_reached_from_outside,
    "allocateLoadBalancerNodePorts": _is_balanced,
    "loadBalancerClass": _is_balanced,
    "healthCheckNodePort": _is_health_checked,
}


def allocate(service: Json, old: Json | None, objects: Objects) -> None:
    spec = service["spec"] = dict(service["spec"])
    if ports := [dict(port) for port in spec.get("ports", ())]:
        spec["ports"] = ports
    if old is not None:
        _carry_over(spec, old["spec"])
    metadata, own = service["metadata"], (old or service)["metadata"]["uid"]
    others = [each["spec"] for each in objects("services") if each["metadata"]["uid"] != own]
    name = metadata.get("name", "")
    # By its name alone, so that a run in which it is made twice ends like any other.
    start = zlib.crc32(f"{metadata['namespace']}/{name}".encode())
    if _has_address(spec):
        taken = {each.get("clusterIP") for each in others} - {"None"}
        addresses = (f"10.0.{number >> 8}.{number & 255}" for number in _from(_ADDRESSES, start))
        if spec.setdefault("clusterIP", next(_free(addresses, taken))) in taken:
            raise invalid("Service", name, [bad_value("spec.clusterIPs", "provided IP is already allocated")])
        spec.setdefault("clusterIPs", [spec["clusterIP"]])
        is_unbound = spec["clusterIP"] == "None" and "selector" not in spec
        policy = spec.setdefault("ipFamilyPolicy", "RequireDualStack" if is_unbound else "SingleStack")
        if policy == "RequireDualStack" and not is_unbound:
            raise invalid("Service", name, [bad_value("spec.ipFamilyPolicy", "this cluster has only IPv4")])
        spec.setdefault(
            "ipFamilies", ["IPv4", "IPv6"] if is_unbound and policy != "SingleStack" else ["IPv4"]
        )
    if has_node_ports(spec):
        taken = {port.get("nodePort") for each in others for port in each.get("ports", ())}
        free = _free(_from(_NODE_PORTS, start), taken | {port.get("nodePort") for port in ports})
        for index, port in enumerate(ports):
            if "nodePort" not in port and spec.get("allocateLoadBalancerNodePorts", True):
                twins = (each.get("nodePort") for each in ports if each["port"] == port["port"] and not old)
                port["nodePort"] = next(filter(None, twins), None) or next(free)
            elif "nodePort" in port and (port["nodePort"] in taken or port["nodePort"] not in _NODE_PORTS):
                why = "provided port is already allocated, or is not in the range 30000-32767"
                raise invalid("Service", name, [bad_value(f"spec.ports[{index}].nodePort", why)])
        if _is_health_checked(spec):
            spec.setdefault("healthCheckNodePort", next(free))


def _carry_over(spec: Json, old: Json) -> None:
    if "clusterIP" in spec and spec["clusterIP"] != old.get("clusterIP") and "clusterIP" in old:
        if not _has_address(spec):
            # Whether the real server notices depends on how the request spells the old address.
            raise NotModelledError("a change to the type ExternalName together with a new clusterIP")
        spec["clusterIPs"] = [spec["clusterIP"]]
    for name, is_needed in _NEEDED_IF.items():
        if name in old and not is_needed(spec) and spec.get(name) == old[name]:
            del spec[name]
        elif name in old and is_needed(spec) and name != "loadBalancerClass":
            spec.setdefault(name, old[name])
    ports = spec.get("ports", ())
    held = {port.get("name"): port["nodePort"] for port in old.get("ports", ()) if "nodePort" in port}
    asked = {port["nodePort"] for port in ports if "nodePort" in port}
    for port in ports:
        if not has_node_ports(spec) and asked <= set(held.values()):
            port.pop("nodePort", None)
        elif has_node_ports(spec) and port.get("name") in held and held[port.get("name")] not in asked:
            port.setdefault("nodePort", held[port.get("name")])


def _from(numbers: range, start: int) -> Iterator[int]:
    return itertools.chain(numbers[start % len(numbers) :], numbers)


def _free(candidates: Iterable[Any], taken: Collection[Any]) -> Iterator[Any]:
    return (each for each in candidates if each not in taken)
