"""Emptying a Node, as far as all controllers agree on it. Which Pods go, and in what order, is the caller's policy.

Nothing here waits: a drain is a series of reconciles, each of which evicts what is still there.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.client import ApiError, Client, ConflictError, MergePatch, NotFoundError
from reconcilekit.model import ObjectKey, ObjectMeta, controller_of

__all__ = [
    "cordon",
    "daemon_set_of",
    "evict_pods",
    "is_finished",
    "is_mirror_pod",
    "is_terminating_for",
    "volume_claims_of",
]


def is_mirror_pod(pod: Pod, /) -> bool:
    """Whether the Pod only reflects one that the kubelet runs from a file, so that evicting it does nothing."""
    return "kubernetes.io/config.mirror" in pod.metadata.annotations


def daemon_set_of(pod: Pod, /) -> ObjectKey | None:
    """The DaemonSet that controls the Pod, and would put it back even on a cordoned Node."""
    owner = controller_of(pod)
    if owner is None or owner.kind != "DaemonSet":
        return None
    return ObjectKey(namespace=pod.metadata.namespace, name=owner.name)


def is_finished(pod: Pod, /) -> bool:
    """Whether the Pod's containers have all ended for good."""
    return pod.status.phase in ("Succeeded", "Failed")


def is_terminating_for(pod: Pod, duration: timedelta, /, *, now: datetime) -> bool:
    """Whether the Pod's `deletionTimestamp`, the end of its grace period, is over `duration` past."""
    due = pod.metadata.deletion_timestamp
    return due is not None and now > due + duration


def volume_claims_of(pod: Pod, /) -> list[ObjectKey]:
    """The PersistentVolumeClaims that the Pod mounts, with those that are made for its ephemeral volumes."""
    names = [
        volume.persistent_volume_claim.claim_name
        if volume.persistent_volume_claim
        else f"{pod.metadata.name}-{volume.name}"
        for volume in pod.spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral
    ]
    return [ObjectKey(namespace=pod.metadata.namespace, name=name) for name in names]


async def cordon(client: Client, node: Node, /) -> None:
    """Store `spec.unschedulable` now, unless `node` has it. Other unsent edits to `node` stay unsent."""
    if not node.spec.unschedulable:
        patch = MergePatch({"metadata": {"uid": node.metadata.uid}, "spec": {"unschedulable": True}})
        await client.patch(Node(metadata=ObjectMeta(name=node.metadata.name)), patch)
        node.spec.unschedulable = True


async def evict_pods(
    client: Client, pods: Iterable[Pod], /, *, grace_period: timedelta | None = None
) -> dict[ObjectKey, ApiError]:
    """Ask once for the eviction of each Pod that is not terminating, and return the refusals.

    One refusal, such as a disruption budget's `TooManyRequestsError`, holds up no other Pod. A Pod that is
    gone, or has been replaced by one of its name, needs no eviction. A lost connection is raised.
    """
    refusals: dict[ObjectKey, ApiError] = {}
    for pod in pods:
        if pod.metadata.deletion_timestamp is None:
            try:
                await client.evict(pod, grace_period=grace_period)
            except (NotFoundError, ConflictError):
                continue
            except ApiError as error:
                refusals[pod.key] = error
    return refusals
