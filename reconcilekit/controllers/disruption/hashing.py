"""The hash of a pool's template, equal to Karpenter's so that moving between the two drifts nothing.

Karpenter hashes Go structs with mitchellh/hashstructure (format 2), so their type and field names are part of it.
"""

import functools
import operator
from collections.abc import Iterable
from datetime import timedelta
from typing import TypeAlias

from reconcilekit.controllers.disruption.api import NEVER, NodePool, Taint
from reconcilekit.model import parse_duration

HASH_VERSION = "v3"

_Value: TypeAlias = "str | bytes | int | list[_Value] | dict[str, str] | Record"
_64_BITS = 2**64 - 1


class Record:
    """A Go struct, with its fields in order. One that is None or an empty string is left out."""

    def __init__(self, name: str, /, **fields: "_Value | None") -> None:
        self.name = name
        self.fields = {key: value for key, value in fields.items() if value is not None and value != ""}


def _fnv1(data: bytes) -> int:
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state * 0x100000001B3 & _64_BITS) ^ byte
    return state


def _of_numbers(*numbers: int) -> int:
    return _fnv1(b"".join((number & _64_BITS).to_bytes(8, "little") for number in numbers))


def _of_entry(key: str, value: _Value) -> int:
    return _of_numbers(structure_hash(key), structure_hash(value))


def _in_any_order(hashes: Iterable[int]) -> int:
    return functools.reduce(operator.xor, hashes, 0)


def structure_hash(value: _Value) -> int:
    """An unsigned 64-bit hash in which the order of lists and maps does not count."""
    match value:
        case str():
            return _fnv1(value.encode())
        case bytes():
            return _fnv1(value)
        case bool():
            return _fnv1(bytes([value]))
        case int():
            return _of_numbers(value)
        case list():
            return _in_any_order(map(structure_hash, value))
        case dict():
            return _of_numbers(_in_any_order(_of_entry(key, item) for key, item in value.items()))
        case Record():
            state = structure_hash(value.name)
            for name, item in value.fields.items():
                state = _of_numbers(state ^ _of_entry(name, item))
            return state


def _taints(taints: list[Taint] | None) -> list[_Value] | None:
    if taints is None:
        return None
    return [Record("Taint", Key=taint.key, Value=taint.value, Effect=taint.effect) for taint in taints]


def nanoseconds(duration: str) -> int:
    return parse_duration(duration) // timedelta(microseconds=1) * 1000


def node_pool_hash(node_pool: NodePool, /) -> str:
    """The value for `karpenter.sh/nodepool-hash`, at hash version `v3`. Requirements do not count."""
    template = node_pool.spec.template
    metadata = Record(
        "ObjectMeta", Labels=template.metadata.labels, Annotations=template.metadata.annotations
    )
    spec, reference = template.spec, template.spec.node_class_ref
    grace_period = expiry = None
    if spec.termination_grace_period is not None:
        grace_period = Record("Duration", Duration=nanoseconds(spec.termination_grace_period) or None)
    if spec.expire_after != NEVER:
        expiry = Record("NillableDuration", Duration=nanoseconds(spec.expire_after))
    hashed_spec = Record(
        "NodeClaimTemplateSpec",
        Taints=_taints(spec.taints),
        StartupTaints=_taints(spec.startup_taints),
        NodeClassRef=Record(
            "NodeClassReference", Kind=reference.kind, Name=reference.name, Group=reference.group
        ),
        TerminationGracePeriod=grace_period,
        ExpireAfter=expiry,
    )
    root = Record("NodeClaimTemplate", ObjectMeta=metadata if metadata.fields else None, Spec=hashed_spec)
    return str(structure_hash(root))
