"""The counters, under the names that existing dashboards query."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client.core import Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from reconcilekit import Client, OwnerReference
from reconcilekit.api.apps.v1 import DaemonSet, Deployment, ReplicaSet, StatefulSet
from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.maintenance.plugin import Surroundings

# A kind that may not be listed never loads, and must not hold up the maintenance for long.
_PATIENCE = 10
_WORKLOADS: dict[str, tuple[str, Any]] = {
    "DaemonSet": ("daemon_set_", DaemonSet),
    "Deployment": ("deployment_", Deployment),
    "ReplicaSet": ("replica_set_", ReplicaSet),
    "StatefulSet": ("stateful_set_", StatefulSet),
}


class Counters(Collector):
    """Exported as untyped, because prometheus-client would append `_total` to the name of a counter."""

    def __init__(self) -> None:
        self.failures = defaultdict[tuple[str, ...], float](float)
        self._shuffles = defaultdict[tuple[str, ...], float](float)
        self._per_replica = defaultdict[tuple[str, ...], float](float)

    def collect(self) -> Iterator[Metric]:
        by_owner = ["owner", "profile"]
        for name, meaning, labels, values in [
            ("transition_failure_count", "Steps of a profile that failed.", ["profile"], self.failures),
            ("pod_shuffle_count", "Pods on Nodes that entered maintenance.", by_owner, self._shuffles),
            (
                "pod_shuffles_per_replica",
                "Those Pods, each divided by its replicas.",
                by_owner,
                self._per_replica,
            ),
        ]:
            family = UnknownMetricFamily(f"maintenance_controller_{name}", meaning, labels=labels)
            for series, value in list(values.items()):
                family.add_metric(series, value)
            yield family

    async def note_pods(self, p: Surroundings, *, profiles: Sequence[str], entering: Sequence[str]) -> None:
        """Give the Node's Pods a series in each profile, and count them in those that are `entering` maintenance."""
        try:
            async with asyncio.timeout(_PATIENCE):
                for pod in await p.fleet.pods_on(p.node.metadata.name):
                    for reference in pod.metadata.owner_references:
                        await self._note(p.client, pod, reference, profiles, entering)
        except Exception as error:
            p.log.warning(
                "could not count the Node's Pods", error=str(error) or "their workloads did not load"
            )

    async def _note(
        self,
        client: Client,
        pod: Pod,
        owner: OwnerReference,
        profiles: Sequence[str],
        entering: Sequence[str],
    ) -> None:
        namespace = pod.metadata.namespace
        if owner.kind == "ReplicaSet":
            replica_set = await client.find(ReplicaSet, owner.name, namespace=namespace)
            above = (replica_set.metadata.owner_references or [owner]) if replica_set else []
            if not (fitting := [one for one in above if one is owner or one.kind == "Deployment"]):
                return
            owner = fitting[0]
        if owner.kind not in _WORKLOADS:
            return
        prefix, kind = _WORKLOADS[owner.kind]
        workload = await client.find(kind, owner.name, namespace=namespace) if entering else None
        for profile in profiles:
            counts = workload is not None and profile in entering
            replicas = _replicas(workload) if counts else 0
            self._shuffles[prefix + owner.name, profile] += counts
            self._per_replica[prefix + owner.name, profile] += 1 / replicas if replicas else 0


def _replicas(workload: Any) -> int:
    if isinstance(workload, DaemonSet):
        return int(workload.to_dict().get("status", {}).get("numberReady", 0))
    return 1 if workload.spec.replicas is None else int(workload.spec.replicas)
