"""Which Pods leave a deleting Machine's Node and in what order, and which volumes must then detach."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import attrs

from reconcilekit import Client, KindNotServedError, LabelSelector, ObjectKey, Reader, Selector
from reconcilekit.api.apps.v1 import DaemonSet
from reconcilekit.api.core.v1 import Namespace, Node, PersistentVolume, Pod
from reconcilekit.api.storage.v1 import VolumeAttachment
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDrainRule, keys
from reconcilekit.controllers.machine.rules.conditions import listing
from reconcilekit.controllers.machine.rules.nodes import is_node_unreachable
from reconcilekit.toolkit.drain import (
    daemon_set_of,
    evict_pods,
    is_finished,
    is_mirror_pod,
    is_terminating_for,
    volume_claims_of,
)

# No kubelet will confirm that a Pod has ended on an unreachable Node.
_UNREACHABLE_GRACE = timedelta(seconds=1)
_BY_LABEL = {"skip": "Skip", "waitcompleted": "WaitCompleted"}


class Fate(NamedTuple):
    behavior: str
    order: int = 0


@attrs.frozen(kw_only=True)
class Policy:
    """All that a Pod's fate depends on, beside the Pod."""

    rules: Sequence[MachineDrainRule]
    """Those that select the Machine, by name."""
    namespace_labels: Mapping[str, Mapping[str, str]]
    daemon_sets: Sequence[ObjectKey]

    def fate_of(self, pod: Pod) -> Fate:
        if is_mirror_pod(pod) or (daemon_set_of(pod) in self.daemon_sets and not is_finished(pod)):
            return Fate("Skip")
        if behavior := _BY_LABEL.get(pod.metadata.labels.get(keys.DRAIN, "").lower().replace("-", "", 1)):
            return Fate(behavior)
        namespace = self.namespace_labels.get(pod.metadata.namespace, {})
        for rule in self.rules:
            if not rule.spec.pods or any(
                _selects(entry.selector, pod.metadata.labels)
                and _selects(entry.namespace_selector, namespace)
                for entry in rule.spec.pods
            ):
                drain = rule.spec.drain
                return Fate(drain.behavior, (drain.order or 0) if drain.behavior == "Drain" else 0)
        return Fate("Drain")


def _selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    return selector is None or Selector.of(selector).matches(labels)


def _selects_machine(rule: MachineDrainRule, machine: Machine, cluster: Cluster) -> bool:
    return not rule.spec.machines or any(
        _selects(entry.selector, machine.metadata.labels)
        and _selects(entry.cluster_selector, cluster.metadata.labels)
        for entry in rule.spec.machines
    )


@attrs.frozen
class NodeDrain:
    """A Node's Pods at one moment, each with its fate."""

    workload: Client
    node: Node
    pods: list[tuple[Pod, Fate]]

    @classmethod
    async def survey(
        cls, management: Reader, workload: Client, node: Node, machine: Machine, cluster: Cluster
    ) -> "NodeDrain":
        workload = (
            workload.uncached()
        )  # A tracker may cache Pods, and a late cache would show the Node empty.
        try:
            rules = await management.list(MachineDrainRule, namespace=machine.metadata.namespace)
        except KindNotServedError:
            rules = []
        rules = sorted(
            (rule for rule in rules if _selects_machine(rule, machine, cluster)), key=lambda rule: rule.key
        )
        needs_namespaces = any(entry.namespace_selector for rule in rules for entry in rule.spec.pods)
        namespaces = await workload.list(Namespace) if needs_namespaces else []
        pods = await workload.list(Pod, fields={"spec.nodeName": node.metadata.name})
        named = dict.fromkeys(filter(None, map(daemon_set_of, pods)))
        policy = Policy(
            rules=rules,
            namespace_labels={one.metadata.name: one.metadata.labels for one in namespaces},
            daemon_sets=[key for key in named if await workload.find(DaemonSet, key)],
        )
        return cls(workload, node, [(pod, policy.fate_of(pod)) for pod in pods])

    async def evict_next(self, now: datetime) -> str:
        """Evict the lowest order that is left. Returns what is being waited for, or nothing once all have gone."""
        is_unreachable = is_node_unreachable(self.node)
        left = [
            (pod, fate)
            for pod, fate in self.pods
            if fate.behavior != "Skip"
            and not (fate.behavior == "WaitCompleted" and is_finished(pod))
            and not (is_unreachable and is_terminating_for(pod, _UNREACHABLE_GRACE, now=now))
        ]
        if not left:
            return ""
        lowest = Fate("Drain", min(fate.order for _, fate in left))
        refusals = await evict_pods(
            self.workload,
            [pod for pod, fate in left if fate == lowest],
            grace_period=_UNREACHABLE_GRACE if is_unreachable else None,
        )
        refused = listing(
            (f"Pod {key} cannot be evicted: {error.message}" for key, error in refusals.items()), "; "
        )
        others = listing(str(pod.key) for pod, _ in left if pod.key not in refusals)
        return "; ".join(filter(None, [refused, others and f"Waiting for the Pods {others}"]))

    async def attached_volumes(self) -> list[str]:
        """Those that are still attached, apart from the volumes of Pods that stay."""
        on_node = {volume.name for volume in self.node.status.volumes_attached}
        attached = {
            attachment.spec.source.persistent_volume_name or attachment.metadata.name
            for attachment in await self.workload.list(VolumeAttachment)
            if attachment.spec.node_name == self.node.metadata.name
            and attachment.to_dict().get("status", {}).get("attached")
        }
        staying = [
            claim for pod, fate in self.pods if fate.behavior == "Skip" for claim in volume_claims_of(pod)
        ]
        for volume in await self.workload.list(PersistentVolume) if staying and (on_node or attached) else ():
            claim, csi = volume.spec.claim_ref, volume.spec.csi
            if claim and ObjectKey(namespace=claim.namespace or "", name=claim.name or "") in staying:
                attached.discard(volume.metadata.name)
                if csi:
                    on_node.discard(f"kubernetes.io/csi/{csi.driver}^{csi.volume_handle}")
        return sorted(on_node | attached)
