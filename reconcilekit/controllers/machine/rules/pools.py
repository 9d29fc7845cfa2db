"""A MachinePool's status, and the Machines that stand for its provider's servers."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from reconcilekit import Unstructured
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import MachinePool, keys
from reconcilekit.controllers.machine.api.parts import API_VERSION
from reconcilekit.controllers.machine.rules.conditions import named
from reconcilekit.controllers.machine.rules.documents import owner_reference, pruned
from reconcilekit.controllers.machine.rules.machine_intents import in_place_fields
from reconcilekit.controllers.machine.rules.names import inherited_labels, label_value
from reconcilekit.controllers.machine.rules.nodes import get_ready_condition, is_node_available, is_node_ready
from reconcilekit.controllers.machine.rules.versions import is_version, satisfies
from reconcilekit.model import Json
from reconcilekit.toolkit import Verdict


def identity_labels(pool: MachinePool) -> dict[str, str]:
    return {keys.CLUSTER_NAME: pool.spec.cluster_name, keys.POOL_NAME: label_value(pool.metadata.name)}


def machine_intent(pool: MachinePool, server: Unstructured, version: str) -> Json:
    template = pool.spec.template
    metadata = {
        "name": server.metadata.name,
        "namespace": pool.metadata.namespace,
        "labels": template.metadata.labels | identity_labels(pool) | inherited_labels(pool),
        "annotations": template.metadata.annotations,
        "ownerReferences": [owner_reference(pool, controller=True)],
    }
    spec = {
        "clusterName": pool.spec.cluster_name,
        "bootstrap": {"dataSecretName": ""},  # The server has had the pool's.
        "infrastructureRef": {
            "apiGroup": server.gvk.group,
            "kind": server.gvk.kind,
            "name": server.metadata.name,
        },
        "version": version if is_version(version) else None,
        **in_place_fields(template),
    }
    return pruned({"apiVersion": API_VERSION, "kind": "Machine", "metadata": metadata, "spec": spec})


def note_nodes(pool: MachinePool, nodes: Sequence[Node], now: datetime) -> datetime | None:
    """Put the Nodes into the status. Returns when the next of them becomes available by itself."""
    status, spec = pool.status, pool.spec.template.spec
    status.node_refs[:] = [
        {"apiVersion": "v1", "kind": "Node", "name": one.metadata.name, "uid": one.metadata.uid}
        for one in nodes
    ]
    versions = Counter(filter(None, (one.status.node_info.kubelet_version for one in nodes)))
    status.versions[:] = [{"version": version, "replicas": versions[version]} for version in sorted(versions)]
    if not versions:
        del status.versions  # The CRD refuses an empty list.
    status.up_to_date_replicas = sum(
        count for version, count in versions.items() if not spec.version or satisfies(version, spec.version)
    )
    seconds, ready = spec.min_ready_seconds or 0, list(filter(is_node_ready, nodes))
    maturing = [get_ready_condition(one) for one in ready if not is_node_available(one, seconds, now)]
    status.ready_replicas, status.available_replicas = len(ready), len(ready) - len(maturing)
    starts = [one.last_transition_time for one in maturing if one and one.last_transition_time]
    return min(starts) + timedelta(seconds=seconds) if starts else None


def phase_of(pool: MachinePool) -> str:
    done, wanted, ready = pool.status.initialization, pool.spec.replicas or 0, pool.status.ready_replicas or 0
    if pool.metadata.deletion_timestamp:
        return "Deleting"
    if not done.infrastructure_provisioned:
        return "Provisioning" if done.bootstrap_data_secret_created else "Pending"
    if wanted == ready:
        return "Running"
    if pool.metadata.annotations.get(keys.REPLICAS_MANAGED_BY, "false") != "false":
        return "Scaling"
    return "ScalingUp" if wanted > ready else "ScalingDown"


def availability(pool: MachinePool) -> Verdict:
    available, wanted = pool.status.available_replicas or 0, pool.spec.replicas or 0
    if not pool.status.initialization.infrastructure_provisioned:
        return named("Available", False, "Its infrastructure has not been provisioned")
    shortage = f"{available} Nodes are available, and {wanted} are wanted" if available < wanted else ""
    return named("Available", not shortage, shortage)
