"""The objects that a topology calls for, as intents to apply. Nothing here reads or writes a cluster."""

from collections.abc import Mapping
from random import Random
from typing import Any

import attrs

from reconcilekit import Unstructured
from reconcilekit.controllers.gotemplate.budget import TemplateError
from reconcilekit.controllers.machine.api import Cluster, PartSettings, PartTopology, Topology, keys
from reconcilekit.controllers.machine.api.parts import API_VERSION
from reconcilekit.controllers.machine.providers.references import generate_template, origin_of
from reconcilekit.controllers.machine.rules.documents import owner_reference, pruned
from reconcilekit.controllers.machine.rules.names import (
    inherited_labels,
    name_from,
    random_suffix,
    with_suffix,
)
from reconcilekit.controllers.machine.topology.state import (
    CONTROL_PLANE,
    INFRASTRUCTURE,
    Blueprint,
    Role,
    Slot,
    TopologyError,
    worker_class,
)
from reconcilekit.controllers.machine.topology.upgrades import Versions
from reconcilekit.controllers.machine.topology.variables import values_of
from reconcilekit.model import Json

_NOT_PASSED_ON = (keys.DEFER_UPGRADE, keys.HOLD_UPGRADE_SEQUENCE, keys.UPGRADE_STEP, keys.LAST_APPLIED)
_NAMING = "{{ .cluster.name }}-{{ .random }}"
_WORKER_NAMING = "{{ .cluster.name }}-{{ .machineDeployment.topologyName }}-{{ .random }}"


@attrs.frozen(kw_only=True)
class Design:
    """One cluster's objects, given their names and versions."""

    cluster: Cluster
    topology: Topology
    blueprint: Blueprint
    versions: Versions
    names: dict[Slot, str]

    @property
    def slots(self) -> list[Slot]:
        """Those that are to be applied now, each template before its user. Health checks are apart."""
        slots = [INFRASTRUCTURE]
        if not self.versions.is_control_plane_waiting:
            slots += [
                slot
                for slot in (Slot(Role.MACHINE_TEMPLATE), CONTROL_PLANE)
                if slot in self.blueprint.templates
            ]
        for entry in self.versions.workers:
            slots += [
                Slot(role, entry)
                for role in (Role.MACHINE_TEMPLATE, Role.BOOTSTRAP_TEMPLATE, Role.DEPLOYMENT)
            ]
        return slots

    def fresh_name(self, slot: Slot, random: Random) -> str:
        name, spec = self.cluster.metadata.name, self.blueprint.cluster_class.spec
        if slot.is_copy:
            return with_suffix(f"{name}-{slot.entry}-" if slot.entry else f"{name}-", random_suffix(random))
        if slot.entry:
            entry = next(one for one in self.topology.workers.machine_deployments if one.name == slot.entry)
            naming = worker_class(self.blueprint.cluster_class, entry).naming.template or _WORKER_NAMING
        else:
            naming = (
                spec.infrastructure if slot == INFRASTRUCTURE else spec.control_plane
            ).naming.template or _NAMING
        try:
            return name_from(
                naming, {"cluster": {"name": name}, "machineDeployment": {"topologyName": slot.entry}}, random
            )
        except TemplateError as error:
            raise TopologyError(f"the class's naming template for {slot} cannot be used: {error}") from None

    def class_name(self, entry: str) -> str:
        return next(
            (one.class_ for one in self.topology.workers.machine_deployments if one.name == entry), ""
        )

    def variables(self, slot: Slot) -> Json:
        """What patches see of the cluster, for the template of this slot."""
        metadata, network, entry = self.cluster.metadata, self.cluster.spec.cluster_network, slot.entry
        class_ref = {
            "name": self.topology.class_ref.name,
            "namespace": self.blueprint.cluster_class.metadata.namespace,
        }
        builtin: Json = {
            "cluster": {
                "name": metadata.name,
                "namespace": metadata.namespace,
                "uid": metadata.uid,
                "metadata": {"labels": metadata.labels, "annotations": _passed_on(metadata.annotations)},
                "topology": {
                    "version": self.topology.version,
                    "classRef": class_ref,
                    # Deprecated, but a class that still uses these would silently get nothing.
                    "class": class_ref["name"],
                    "classNamespace": class_ref["namespace"],
                },
                "network": {
                    "serviceDomain": network.service_domain or None,
                    "services": network.services.cidr_blocks,
                    "pods": network.pods.cidr_blocks,
                },
            }
        }
        if slot == INFRASTRUCTURE:
            return values_of(self.topology.variables) | {"builtin": pruned(builtin)}
        own = self._settings(entry)[1]
        part = {"replicas": own.replicas, "metadata": self._part_metadata(entry)}
        machines = {"infrastructureRef": {"name": self.names.get(Slot(Role.MACHINE_TEMPLATE, entry))}}
        if entry:
            builtin["machineDeployment"] = (
                part
                | machines
                | {
                    "name": self.names[Slot(Role.DEPLOYMENT, entry)],
                    "topologyName": entry,
                    "class": self.class_name(entry),
                    "version": self.versions.workers[entry],
                    "bootstrap": {"configRef": {"name": self.names[Slot(Role.BOOTSTRAP_TEMPLATE, entry)]}},
                }
            )
        else:
            builtin["controlPlane"] = part | {
                "name": self.names[CONTROL_PLANE],
                "version": self.versions.control_plane,
                "machineTemplate": machines,
            }
        return values_of([*self.topology.variables, *own.variables.overrides]) | {"builtin": pruned(builtin)}

    def intents(self, templates: Mapping[Slot, Unstructured]) -> dict[Slot, Json]:
        """Given the patched template of each slot that has one."""
        intents = {}
        for slot in self.slots:
            if slot.is_copy:
                intents[slot] = self._copy(slot, templates[slot])
            elif slot.entry:
                intents[slot] = self._deployment(slot.entry)
            else:
                clone = self._clone(slot, templates[slot])
                intents[slot] = _overlaid(clone, self._control_plane()) if slot == CONTROL_PLANE else clone
        return intents

    def health_check(self, entry: str) -> Json | None:
        of_class, own = (_health_definition(settings) for settings in self._settings(entry))
        has_machines = Slot(Role.MACHINE_TEMPLATE, entry) in self.blueprint.templates
        if (
            not has_machines
            or not (own or of_class)
            or self._settings(entry)[1].health_check.enabled is False
        ):
            return None
        name = self.names[Slot(Role.DEPLOYMENT, entry) if entry else CONTROL_PLANE]
        selected = {keys.OWNED: "", **({keys.ENTRY_NAME: entry} if entry else {keys.CONTROL_PLANE: ""})}
        spec = {
            "clusterName": self.cluster.metadata.name,
            "selector": {"matchLabels": selected},
            **(own or of_class),
        }
        return {
            "apiVersion": API_VERSION,
            "kind": "MachineHealthCheck",
            "metadata": self._metadata(name, entry, {}),
            "spec": spec,
        }

    def reference(self, slot: Slot) -> Json:
        gvk = self.blueprint.templates[slot].gvk
        kind = gvk.kind if slot.is_copy else gvk.kind.removesuffix("Template")
        return {"apiGroup": gvk.group, "kind": kind, "name": self.names[slot]}

    def _settings(self, entry: str) -> tuple[PartSettings, PartTopology]:
        """What the class and the topology say of the control plane, or of some workers."""
        for one in self.topology.workers.machine_deployments:
            if one.name == entry:
                return worker_class(self.blueprint.cluster_class, one), one
        return self.blueprint.cluster_class.spec.control_plane, self.topology.control_plane

    def _merged(self, entry: str) -> Json:
        of_class, own = (settings.to_dict() for settings in self._settings(entry))
        merged = _overlaid(of_class, own)
        return merged | {"rollout": of_class.get("rollout", {}) | own.get("rollout", {})}

    def _labels(self, entry: str) -> dict[str, str]:
        return {
            keys.CLUSTER_NAME: self.cluster.metadata.name,
            keys.OWNED: "",
            **({keys.ENTRY_NAME: entry} if entry else {}),
        }

    def _part_metadata(self, entry: str) -> Json:
        of_class, own = (settings.metadata for settings in self._settings(entry))
        labels = of_class.labels | own.labels | self._labels(entry)
        return pruned({"labels": labels, "annotations": _passed_on(of_class.annotations | own.annotations)})

    def _metadata(self, name: str, entry: str, given: Json, *, is_controlled: bool = False) -> Json:
        return pruned(
            {
                "name": name,
                "namespace": self.cluster.metadata.namespace,
                "labels": given.get("labels", {}) | self._labels(entry) | inherited_labels(self.cluster),
                "annotations": _passed_on(given.get("annotations", {})),
                "ownerReferences": [owner_reference(self.cluster, controller=is_controlled)],
            }
        )

    def _copy(self, slot: Slot, template: Unstructured) -> Json:
        given = {
            "labels": template.metadata.labels,
            "annotations": template.metadata.annotations | origin_of(template),
        }
        return template.to_dict() | {"metadata": self._metadata(self.names[slot], slot.entry, given)}

    def _clone(self, slot: Slot, template: Unstructured) -> Json:
        cluster = self.cluster.metadata
        clone = generate_template(template, namespace=cluster.namespace, cluster_name=cluster.name).to_dict()
        clone["metadata"] = self._metadata(self.names[slot], "", clone["metadata"], is_controlled=True)
        # An empty host or port would overwrite what the provider has filled in.
        endpoint = {
            key: value
            for key, value in (clone.get("spec", {}).pop("controlPlaneEndpoint", None) or {}).items()
            if value
        }
        return _overlaid(clone, pruned({"spec": {"controlPlaneEndpoint": endpoint}}))

    def _control_plane(self) -> Json:
        merged, slot = self._merged(""), Slot(Role.MACHINE_TEMPLATE)
        spec = {
            "version": self.versions.control_plane,
            "replicas": merged.get("replicas"),
            "rollout": merged["rollout"],
        }
        if template := self.blueprint.templates.get(slot):
            machine = {key: merged.get(key) for key in ("readinessGates", "taints")}
            timeouts = merged.get("deletion", {})
            if self.blueprint.contract == "v1beta2":
                machine = {
                    "spec": machine | {"infrastructureRef": self.reference(slot), "deletion": timeouts}
                }
            else:
                machine |= {key.removesuffix("Seconds"): f"{seconds}s" for key, seconds in timeouts.items()}
                machine["infrastructureRef"] = {
                    "apiVersion": template.gvk.api_version,
                    "kind": template.gvk.kind,
                    "name": self.names[slot],
                    "namespace": self.cluster.metadata.namespace,
                }
            spec["machineTemplate"] = machine | {"metadata": self._part_metadata("")}
        return pruned({"metadata": self._part_metadata(""), "spec": spec})

    def _deployment(self, entry: str) -> Json:
        merged, metadata, name = self._merged(entry), self._part_metadata(entry), self.cluster.metadata.name
        timeouts = dict(merged.get("deletion", {}))
        order = timeouts.pop("order", None)
        machine = {
            "clusterName": name,
            "version": self.versions.workers[entry],
            "bootstrap": {"configRef": self.reference(Slot(Role.BOOTSTRAP_TEMPLATE, entry))},
            "infrastructureRef": self.reference(Slot(Role.MACHINE_TEMPLATE, entry)),
            "deletion": timeouts,
            **{
                key: merged.get(key)
                for key in ("failureDomain", "minReadySeconds", "readinessGates", "taints")
            },
        }
        spec = {
            "clusterName": name,
            "replicas": merged.get("replicas"),
            "selector": {"matchLabels": self._labels(entry)},
            "rollout": merged["rollout"],
            "deletion": {"order": order},
            "remediation": {
                "maxInFlight": merged.get("healthCheck", {}).get("remediation", {}).get("maxInFlight")
            },
            "template": {"metadata": metadata, "spec": machine},
        }
        own = self._metadata(self.names[Slot(Role.DEPLOYMENT, entry)], entry, metadata)
        return pruned({"apiVersion": API_VERSION, "kind": "MachineDeployment", "metadata": own, "spec": spec})


def _health_definition(settings: PartSettings) -> Json:
    check = settings.health_check
    return pruned(
        {"checks": check.checks.to_dict(), "remediation": check.remediation.to_dict() | {"maxInFlight": None}}
    )


def _passed_on(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in annotations.items() if key not in _NOT_PASSED_ON}


def _overlaid(below: Any, above: Json) -> Json:
    below = below if isinstance(below, dict) else {}
    return {
        **below,
        **{
            key: _overlaid(below.get(key), one) if isinstance(one, dict) else one
            for key, one in above.items()
        },
    }
