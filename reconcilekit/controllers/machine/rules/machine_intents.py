"""What a MachineSet's Machines look like."""

from reconcilekit import Resource
from reconcilekit.controllers.machine.api import Machine, MachineSet, MachineTemplate, keys
from reconcilekit.controllers.machine.rules.documents import owner_reference, pruned
from reconcilekit.controllers.machine.rules.names import inherited_labels, label_value
from reconcilekit.model import Json

_IN_PLACE = ("minReadySeconds", "readinessGates", "taints", "deletion")


def in_place_fields(template: MachineTemplate) -> Json:
    """The part of a spec that is changed on existing Machines."""
    return {key: value for key, value in template.spec.to_dict().items() if key in _IN_PLACE}


def identity_labels(machine_set: MachineSet) -> dict[str, str]:
    labels = {
        keys.CLUSTER_NAME: machine_set.spec.cluster_name,
        keys.SET_NAME: label_value(machine_set.metadata.name),
    }
    if deployment := machine_set.metadata.labels.get(keys.DEPLOYMENT_NAME):
        labels[keys.DEPLOYMENT_NAME] = deployment
    return labels | inherited_labels(machine_set)


def metadata_intent(machine_set: MachineSet, obj: Resource) -> Json:
    """The labels and annotations that flow from the set to a Machine, or to one of its provider's objects."""
    template, own = machine_set.spec.template.metadata, obj.metadata
    # The selector has the last word, or the set would not see what it has just created.
    labels = template.labels | identity_labels(machine_set) | machine_set.spec.selector.match_labels
    annotations = template.annotations
    if own.deletion_timestamp:
        # A deletion hook from the template must stay removed once its owner has removed it.
        annotations = {key: value for key, value in annotations.items() if key in own.annotations}
    metadata = {
        "name": own.name,
        "namespace": machine_set.metadata.namespace,
        "labels": labels,
        "annotations": annotations,
    }
    return pruned({"apiVersion": obj.gvk.api_version, "kind": obj.gvk.kind, "metadata": metadata})


def machine_intent(machine_set: MachineSet, machine: Machine) -> Json:
    """What to apply to a Machine. What cannot change is repeated as it is, since leaving it out would remove it."""
    spec, intent = machine.spec.to_dict(), metadata_intent(machine_set, machine)
    fixed = {
        key: spec.get(key)
        for key in ("clusterName", "bootstrap", "infrastructureRef", "version", "failureDomain")
    }
    if (
        machine.spec.bootstrap.config_ref
        and machine_set.spec.template.spec.bootstrap.data_secret_name is None
    ):
        fixed["bootstrap"] = {"configRef": spec["bootstrap"]["configRef"]}
    intent["metadata"] |= {
        "ownerReferences": [owner_reference(machine_set, controller=True)],
        "finalizers": [name for name in machine.metadata.finalizers if name == keys.MACHINE_FINALIZER],
    }
    return pruned(intent | {"spec": fixed | in_place_fields(machine_set.spec.template)})
