"""What to apply to a MachineDeployment's sets."""

from datetime import datetime

from reconcilekit.controllers.machine.api import MachineDeployment, MachineSet, keys
from reconcilekit.controllers.machine.rules import deployments
from reconcilekit.controllers.machine.rules.documents import owner_reference, pruned
from reconcilekit.controllers.machine.rules.machine_intents import in_place_fields
from reconcilekit.controllers.machine.rules.names import inherited_labels, with_suffix
from reconcilekit.controllers.machine.rules.rollout_plan import Family
from reconcilekit.model import Json

_OF_EACH_SET = (
    keys.REVISION,
    keys.REVISION_HISTORY,
    keys.DESIRED_REPLICAS,
    keys.MAX_REPLICAS,
    keys.CREATED_FOR_ROLLOUT,
)
_LONGEST_HISTORY = 100


def new_set(deployment: MachineDeployment, family: Family, replicas: int, suffix: str, now: datetime) -> Json:
    spec = deployment.spec
    hashed = {keys.TEMPLATE_HASH: f"{deployments.compute_hash(spec.template)}-{suffix}"}
    after = spec.rollout.after
    draft = MachineSet.from_dict(
        {
            "metadata": {
                "name": with_suffix(f"{deployment.metadata.name}-", suffix),
                "annotations": {keys.CREATED_FOR_ROLLOUT: after.isoformat()}
                if after and after <= now
                else {},
            },
            "spec": {
                "selector": spec.selector.to_dict() | {"matchLabels": spec.selector.match_labels | hashed},
                "template": {
                    "metadata": {"labels": spec.template.metadata.labels | hashed},
                    "spec": spec.template.spec.to_dict(),
                },
            },
        }
    )
    return set_intent(deployment, family, draft, replicas, is_new=True)


def set_intent(
    deployment: MachineDeployment,
    family: Family,
    machine_set: MachineSet,
    replicas: int | None,
    *,
    is_new: bool,
) -> Json:
    """What to apply to a set. With `replicas` None, its count and what is recorded with that stay as they are."""
    spec, own = deployment.spec, machine_set.spec
    # Were a label that the set selects by to change, the set would lose sight of its Machines and create more.
    fixed = {*own.selector.match_labels, *(test.key for test in own.selector.match_expressions)}
    labels = {key: value for key, value in spec.template.metadata.labels.items() if key not in fixed}
    labels |= {key: value for key, value in own.template.metadata.labels.items() if key in fixed}
    identity = {keys.CLUSTER_NAME: spec.cluster_name, keys.DEPLOYMENT_NAME: deployment.metadata.name}
    annotations = {
        key: value
        for key, value in deployment.metadata.annotations.items()
        if key not in (*_OF_EACH_SET, keys.LAST_APPLIED)
    }
    annotations |= {
        key: value for key, value in machine_set.metadata.annotations.items() if key in _OF_EACH_SET
    }
    is_retired = not is_new and spec.rollout.strategy.type == "OnDelete" and not spec.paused
    annotations[keys.DISABLE_MACHINE_CREATE] = str(is_retired).lower()
    if is_new:
        annotations |= _revision_annotations(machine_set, family)
    if replicas is not None:
        limits = deployments.limits_of(deployment)
        annotations |= {
            keys.DESIRED_REPLICAS: str(limits.replicas),
            keys.MAX_REPLICAS: str(limits.replicas + limits.surge),
        }
    return pruned(
        {
            "apiVersion": machine_set.gvk.api_version,
            "kind": "MachineSet",
            "metadata": {
                "name": machine_set.metadata.name,
                "namespace": deployment.metadata.namespace,
                "labels": labels | identity | inherited_labels(deployment),
                "annotations": annotations,
                "ownerReferences": [owner_reference(deployment, controller=True)],
                "finalizers": [keys.SET_FINALIZER],
            },
            "spec": {
                "clusterName": spec.cluster_name,
                "replicas": own.replicas if replicas is None else replicas,
                "selector": own.selector.to_dict(),
                "deletion": spec.deletion.to_dict(),
                "machineNaming": spec.machine_naming.to_dict(),
                "template": {
                    "metadata": {"labels": labels, "annotations": spec.template.metadata.annotations},
                    "spec": {
                        "clusterName": spec.cluster_name,
                        **deployments.replacing_fields(own.template),
                        **in_place_fields(spec.template),
                    },
                },
            },
        }
    )


def _revision_annotations(new: MachineSet, family: Family) -> dict[str, str]:
    own, next_free = (
        deployments.revision(new),
        deployments.max_revision(one for one in family.sets if one is not new) + 1,
    )
    if own >= next_free:
        return {}
    history = [*filter(None, new.metadata.annotations.get(keys.REVISION_HISTORY, "").split(",")), str(own)]
    return {keys.REVISION: str(next_free)} | (
        {keys.REVISION_HISTORY: ",".join(history[-_LONGEST_HISTORY:])} if own else {}
    )
