"""Cordon, uncordon and drain. A drain never waits: each reconcile evicts what is still there."""

from datetime import timedelta
from typing import Annotated

import attrs

from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.maintenance.plugin import Parameters, RetryError
from reconcilekit.controllers.maintenance.state import ENTERING_LABEL
from reconcilekit.toolkit.drain import evict_pods, is_mirror_pod, is_terminating_for


def _action(text: str) -> str:
    if text not in ("cordon", "uncordon", "drain"):
        raise ValueError(f"unknown action {text[:40]!r}; choose from cordon, uncordon, drain")
    return text


@attrs.frozen
class Eviction:
    action: Annotated[str, _action]
    force_eviction: bool = False
    # Existing files have these two. They have no effect, here as in SAP's controller.
    deletion_timeout: timedelta = timedelta(minutes=10)
    eviction_timeout: timedelta = timedelta(minutes=10)

    async def trigger(self, p: Parameters) -> None:
        if self.action != "uncordon":
            p.node.spec.unschedulable = True
        elif p.node.spec.unschedulable:
            p.node.spec.unschedulable = False  # Unlike None, it also undoes a drain of this very reconcile.
        if self.action == "drain":
            await self._drain(p)

    async def _drain(self, p: Parameters) -> None:
        name = p.node.metadata.name
        # The scheduler may add Pods until the cordon is stored. A fresh copy keeps the reconcile's other edits unsent.
        stored = await p.api_reader.get(Node, name)
        stored.spec.unschedulable = True
        if since := p.node.metadata.labels.get(ENTERING_LABEL):
            stored.metadata.labels[ENTERING_LABEL] = since
        await p.client.patch(stored)
        # Live: a cache that lags, or holds only some namespaces, would declare a Node empty that is not.
        pods = [pod for pod in await p.api_reader.list(Pod, fields={"spec.nodeName": name}) if _must_go(pod)]
        if not pods:
            return
        for pod in pods:
            grace = timedelta(seconds=pod.metadata.deletion_grace_period_seconds or 0)
            if pod.metadata.deletion_timestamp is None:
                p.recorder.normal(
                    pod, "Evicting", f"Evicting to drain {name}", action="Drain", related=p.node
                )
            elif self.force_eviction and is_terminating_for(pod, grace, now=p.clock.now()):
                note = f"Deleting at once to drain {name}, as the grace period is long over"
                p.recorder.normal(pod, "ForceDeleting", note, action="Drain", related=p.node)
                await p.client.delete(pod, grace_period=timedelta(0), missing_ok=True)
        for key, refusal in (await evict_pods(p.client, pods)).items():
            p.log.info("an eviction was refused", pod=str(key), error=str(refusal))
        raise RetryError(f"the drain is waiting for {len(pods)} Pod(s)")


def _must_go(pod: Pod) -> bool:
    return not is_mirror_pod(pod) and all(
        owner.kind != "DaemonSet" for owner in pod.metadata.owner_references
    )
