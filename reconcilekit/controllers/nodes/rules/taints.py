"""Taints: who tolerates them, and which ones a new node loses by itself."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from reconcilekit.api.core import v1
from reconcilekit.controllers.disruption import api
from reconcilekit.controllers.nodes.keys import DISRUPTED, NOT_READY, UNREGISTERED

AnyTaint: TypeAlias = v1.Taint | api.Taint

_EPHEMERAL = {
    (NOT_READY, "NoSchedule"),
    (NOT_READY, "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoSchedule"),
    ("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule"),
    (UNREGISTERED, "NoExecute"),
}


def disrupted_taint() -> v1.Taint:
    return v1.Taint(key=DISRUPTED, effect="NoSchedule")


def is_ephemeral(taint: AnyTaint) -> bool:
    return (taint.key, taint.effect) in _EPHEMERAL or taint.key.startswith("readiness.k8s.io/")


def is_among(taint: AnyTaint, taints: Iterable[AnyTaint]) -> bool:
    return any((one.key, one.effect) == (taint.key, taint.effect) for one in taints)


def add_taints(node: v1.Node, taints: Iterable[AnyTaint]) -> None:
    for taint in taints:
        if not is_among(taint, node.spec.taints):
            node.spec.taints.append(v1.Taint.from_dict(taint.to_dict()))


def remove_taint(node: v1.Node, key: str) -> None:
    if any(taint.key == key for taint in node.spec.taints):
        node.spec.taints = [taint for taint in node.spec.taints if taint.key != key]


def tolerates(tolerations: Sequence[v1.Toleration], taint: AnyTaint) -> bool:
    return any(
        (one.effect or taint.effect) == taint.effect
        and (one.key or taint.key) == taint.key
        and (one.operator == "Exists" or (one.value or "") == (taint.value or ""))
        for one in tolerations
    )


def first_untolerated(tolerations: Sequence[v1.Toleration], taints: Iterable[AnyTaint]) -> AnyTaint | None:
    return next(
        (one for one in taints if one.effect != "PreferNoSchedule" and not tolerates(tolerations, one)), None
    )


def describe(taint: AnyTaint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"
