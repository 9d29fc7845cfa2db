"""What a Machine puts on its Node, and what it reads from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from reconcilekit import controller_of, find_condition
from reconcilekit.api.core.v1 import Node, Taint
from reconcilekit.controllers.machine.api import Machine, MachinePool, MachineTaint, keys
from reconcilekit.controllers.machine.rules.conditions import summary
from reconcilekit.toolkit import Verdict

_NODE_DOMAIN = "node.cluster.x-k8s.io"
_REQUIRED_INFO = (
    "architecture",
    "bootID",
    "containerRuntimeVersion",
    "kernelVersion",
    "kubeProxyVersion",
    "kubeletVersion",
    "machineID",
    "operatingSystem",
    "osImage",
    "systemUUID",
)
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


def stamp(node: Node, machine: Machine, *, is_interruptible: bool, is_outdated: bool) -> None:
    """Edit the Node's labels, annotations and taints to match its Machine."""
    labels = {
        key: value
        for key, value in machine.metadata.labels.items()
        if key.partition("/")[0] == "node-role.kubernetes.io"
        or _is_under(key, "node-restriction.kubernetes.io")
        or _is_under(key, _NODE_DOMAIN)
    }
    labels |= {keys.INTERRUPTIBLE: ""} if is_interruptible else {}
    passed_on = {
        key: value for key, value in machine.metadata.annotations.items() if _is_under(key, _NODE_DOMAIN)
    }
    annotations = node.metadata.annotations
    _propagate_taints(node, machine.spec.taints, is_new=keys.LABELS_FROM_MACHINE not in annotations)
    _replace(node.metadata.labels, labels, annotations, keys.LABELS_FROM_MACHINE)
    _replace(annotations, passed_on, annotations, keys.ANNOTATIONS_FROM_MACHINE)
    annotations[keys.CLUSTER_NAME] = machine.spec.cluster_name
    annotations[keys.CLUSTER_NAMESPACE] = machine.metadata.namespace
    annotations[keys.MACHINE] = machine.metadata.name
    if owner := controller_of(machine):
        annotations.update({keys.OWNER_KIND: owner.kind, keys.OWNER_NAME: owner.name})
    else:
        annotations.pop(keys.OWNER_KIND, None)
        annotations.pop(keys.OWNER_NAME, None)

    unwanted = [keys.UNINITIALIZED_TAINT] + ([] if is_outdated else [keys.OUTDATED_TAINT])
    node.spec.taints[:] = [taint for taint in node.spec.taints if taint.key not in unwanted]
    if is_outdated and all(taint.key != keys.OUTDATED_TAINT for taint in node.spec.taints):
        node.spec.taints.append(Taint(key=keys.OUTDATED_TAINT, effect="PreferNoSchedule"))


def stamp_for_pool(node: Node, pool: MachinePool) -> None:
    """As `stamp`, for a Node that has no Machine."""
    annotations = node.metadata.annotations
    _propagate_taints(node, pool.spec.template.spec.taints, is_new=keys.OWNER_NAME not in annotations)
    annotations[keys.CLUSTER_NAME] = pool.spec.cluster_name
    annotations[keys.CLUSTER_NAMESPACE] = pool.metadata.namespace
    annotations.update({keys.OWNER_KIND: "MachinePool", keys.OWNER_NAME: pool.metadata.name})
    node.spec.taints[:] = [taint for taint in node.spec.taints if taint.key != keys.UNINITIALIZED_TAINT]


def _propagate_taints(node: Node, given: Sequence[MachineTaint], *, is_new: bool) -> None:
    annotations, taints = node.metadata.annotations, node.spec.taints
    wanted = {_identity(taint): taint for taint in given}
    if not wanted and keys.TAINTS_FROM_MACHINE not in annotations:
        return
    withdrawn = set(annotations.get(keys.TAINTS_FROM_MACHINE, "").split(",")) - wanted.keys()
    taints[:] = [taint for taint in taints if _identity(taint) not in withdrawn]
    kept = sorted(identity for identity, taint in wanted.items() if taint.propagation == "Always")
    for identity in wanted if is_new else kept:
        taint = wanted[identity]
        present = next((one for one in taints if _identity(one) == identity), None)
        if present is None:
            taints.append(present := Taint(key=taint.key, effect=taint.effect))
        if (present.value or "") != taint.value:
            present.value = taint.value
    annotations[keys.TAINTS_FROM_MACHINE] = ",".join(kept)


def _identity(taint: Taint | MachineTaint) -> str:
    return f"{taint.key}:{taint.effect}"


def _is_under(key: str, domain: str) -> bool:
    return f".{key.partition('/')[0]}".endswith(f".{domain}")


def _replace(target: dict[str, str], wanted: Mapping[str, str], records: dict[str, str], record: str) -> None:
    for key in records.get(record, "").split(","):
        target.pop(key, None)
    target.update(wanted)
    records[record] = ",".join(sorted(wanted))


def info_of(node: Node) -> dict[str, Any]:
    """The Node's system information, with every field that the Machine's CRD requires."""
    return dict.fromkeys(_REQUIRED_INFO, "") | node.status.node_info.to_dict()


def of_node(node: Node) -> dict[str, Verdict]:
    def part(type_: str) -> tuple[str, Verdict]:
        return f"Node.{type_}", Verdict.of(
            find_condition(node.status.conditions, type_), good=type_ == "Ready"
        )

    return {
        "NodeReady": summary("Ready", [part("Ready")], prefix="Node"),
        "NodeHealthy": summary("Healthy", [part(one) for one in ("Ready", *_PRESSURES)], prefix="Node"),
    }


def without_node(status: bool | None, reason: str, message: str) -> dict[str, Verdict]:
    return dict.fromkeys(("NodeReady", "NodeHealthy"), Verdict(status, reason, message))
