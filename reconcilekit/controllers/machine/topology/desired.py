"""The objects that a topology calls for, as intents to apply. Nothing here reads or writes a cluster."""

from collections.abc import Mapping
from random import Random
from typing import Any

import attrs

from reconcilekit import Unstructured
from reconcilekit.controllers.gotemplate.budget import TemplateError
from reconcilekit.controllers.machine.api import (
    Cluster,
    PartSettings,
    PartTopology,
    PoolClass,
    PoolTopology,
    Topology,
    keys,
)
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
    ENTRY_LABELS,
    INFRASTRUCTURE,
    Blueprint,
    Role,
    Slot,
    TopologyError,
    entries_of,
    worker_class,
)
from reconcilekit.controllers.machine.topology.upgrades import Versions
from reconcilekit.controllers.machine.topology.variables import values_of
from reconcilekit.model import Json

_NOT_PASSED_ON = (keys.DEFER_UPGRADE, keys.HOLD_UPGRADE_SEQUENCE, keys.UPGRADE_STEP, keys.LAST_APPLIED)
_BUILTINS = {Role.DEPLOYMENT: "machineDeployment", Role.POOL: "machinePool"}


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
        for part in self.versions.workers:
            slots += [part.infrastructure, part.bootstrap, part]
        return slots

    def fresh_name(self, slot: Slot, random: Random) -> str:
        name, cluster_class = self.cluster.metadata.name, self.blueprint.cluster_class
        prefix, values = f"{name}-{slot.entry}-" if slot.entry else f"{name}-", {"cluster": {"name": name}}
        if slot.role in _BUILTINS:
            naming = worker_class(cluster_class, self.topology, slot).naming
            values[_BUILTINS[slot.role]] = {"topologyName": slot.entry}
        elif slot in (INFRASTRUCTURE, CONTROL_PLANE):
            naming = (
                cluster_class.spec.control_plane
                if slot == CONTROL_PLANE
                else cluster_class.spec.infrastructure
            ).naming
        else:
            return with_suffix(prefix, random_suffix(random))
        try:
            return name_from(naming.template or f"{prefix}{{{{ .random }}}}", values, random)
        except TemplateError as error:
            raise TopologyError(f"the class's naming template for {slot} cannot be used: {error}") from None

    def class_name(self, slot: Slot) -> str:
        return entries_of(self.topology)[slot.part].class_ if slot.entry else ""

    def variables(self, slot: Slot) -> Json:
        """What patches see of the cluster, for the template of this slot."""
        metadata, network, part = self.cluster.metadata, self.cluster.spec.cluster_network, slot.part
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
        own = self._settings(part)[1]
        facts = {"name": self.names[part], "replicas": own.replicas, "metadata": self._part_metadata(part)}
        machines = {"infrastructureRef": {"name": self.names.get(part.infrastructure)}}
        if part.entry:
            builtin[_BUILTINS[part.role]] = {
                **facts,
                **machines,
                "topologyName": part.entry,
                "class": self.class_name(part),
                "version": self.versions.workers[part],
                "bootstrap": {"configRef": {"name": self.names[part.bootstrap]}},
            }
        else:
            builtin["controlPlane"] = facts | {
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
            elif slot.role == Role.DEPLOYMENT:
                intents[slot] = self._deployment(slot)
            elif slot.role == Role.POOL:
                intents[slot] = self._pool(slot)
            else:
                clone = self._clone(slot, templates[slot])
                intents[slot] = _overlaid(clone, self._control_plane()) if slot == CONTROL_PLANE else clone
        return intents

    def health_check(self, part: Slot) -> Json | None:
        of_class, own = self._settings(part)
        if isinstance(of_class, PoolClass) or isinstance(own, PoolTopology):
            return None
        definition = _health_definition(own) or _health_definition(of_class)
        if (
            part.infrastructure not in self.blueprint.templates
            or not definition
            or own.health_check.enabled is False
        ):
            return None
        selected = {
            keys.OWNED: "",
            **({keys.ENTRY_NAME: part.entry} if part.entry else {keys.CONTROL_PLANE: ""}),
        }
        spec = {
            "clusterName": self.cluster.metadata.name,
            "selector": {"matchLabels": selected},
            **definition,
        }
        return {
            "apiVersion": API_VERSION,
            "kind": "MachineHealthCheck",
            "metadata": self._metadata(part, {}),
            "spec": spec,
        }

    def reference(self, slot: Slot) -> Json:
        gvk = self.blueprint.templates[slot].gvk
        kind = gvk.kind if slot.is_copy else gvk.kind.removesuffix("Template")
        return {"apiGroup": gvk.group, "kind": kind, "name": self.names[slot]}

    def _settings(self, part: Slot) -> tuple[PartSettings | PoolClass, PartTopology | PoolTopology]:
        """What the class and the topology say of the control plane, or of some workers."""
        cluster_class, topology = self.blueprint.cluster_class, self.topology
        if part.entry:
            return worker_class(cluster_class, topology, part), entries_of(topology)[part]
        return cluster_class.spec.control_plane, topology.control_plane

    def _merged(self, part: Slot) -> Json:
        of_class, own = (settings.to_dict() for settings in self._settings(part))
        merged = _overlaid(of_class, own)
        return merged | {"rollout": of_class.get("rollout", {}) | own.get("rollout", {})}

    def _labels(self, part: Slot) -> dict[str, str]:
        return {
            keys.CLUSTER_NAME: self.cluster.metadata.name,
            keys.OWNED: "",
            **({ENTRY_LABELS[part.role]: part.entry} if part.entry else {}),
        }

    def _part_metadata(self, part: Slot) -> Json:
        of_class, own = (settings.metadata for settings in self._settings(part))
        labels = of_class.labels | own.labels | self._labels(part)
        return pruned({"labels": labels, "annotations": _passed_on(of_class.annotations | own.annotations)})

    def _metadata(self, slot: Slot, given: Json, *, is_controlled: bool = False) -> Json:
        return pruned(
            {
                "name": self.names[slot],
                "namespace": self.cluster.metadata.namespace,
                "labels": given.get("labels", {}) | self._labels(slot.part) | inherited_labels(self.cluster),
                "annotations": _passed_on(given.get("annotations", {})),
                "ownerReferences": [owner_reference(self.cluster, controller=is_controlled)],
            }
        )

    def _copy(self, slot: Slot, template: Unstructured) -> Json:
        given = {
            "labels": template.metadata.labels,
            "annotations": template.metadata.annotations | origin_of(template),
        }
        return template.to_dict() | {"metadata": self._metadata(slot, given)}

    def _clone(self, slot: Slot, template: Unstructured) -> Json:
        cluster = self.cluster.metadata
        clone = generate_template(template, namespace=cluster.namespace, cluster_name=cluster.name).to_dict()
        # A pool takes control of its own objects.
        clone["metadata"] = self._metadata(slot, clone["metadata"], is_controlled=not slot.entry)
        # An empty host or port would overwrite what the provider has filled in.
        endpoint = {
            key: value
            for key, value in (clone.get("spec", {}).pop("controlPlaneEndpoint", None) or {}).items()
            if value
        }
        return _overlaid(clone, pruned({"spec": {"controlPlaneEndpoint": endpoint}}))

    def _control_plane(self) -> Json:
        merged, slot = self._merged(CONTROL_PLANE), Slot(Role.MACHINE_TEMPLATE)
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
            spec["machineTemplate"] = machine | {"metadata": self._part_metadata(CONTROL_PLANE)}
        return pruned({"metadata": self._part_metadata(CONTROL_PLANE), "spec": spec})

    def _deployment(self, part: Slot) -> Json:
        merged = self._merged(part)
        spec = {
            "selector": {"matchLabels": self._labels(part)},
            "rollout": merged["rollout"],
            "deletion": {"order": merged.get("deletion", {}).get("order")},
            "remediation": {
                "maxInFlight": merged.get("healthCheck", {}).get("remediation", {}).get("maxInFlight")
            },
        }
        return self._workers(part, merged, spec)

    def _pool(self, part: Slot) -> Json:
        merged = self._merged(part)
        return self._workers(part, merged, {"failureDomains": merged.get("failureDomains")})

    def _workers(self, part: Slot, merged: Json, own_spec: Json) -> Json:
        metadata, name = self._part_metadata(part), self.cluster.metadata.name
        machine = {
            "clusterName": name,
            "version": self.versions.workers[part],
            "bootstrap": {"configRef": self.reference(part.bootstrap)},
            "infrastructureRef": self.reference(part.infrastructure),
            "deletion": merged.get("deletion", {}) | {"order": None},
            **{
                key: merged.get(key)
                for key in ("failureDomain", "minReadySeconds", "readinessGates", "taints")
            },
        }
        spec = {
            "clusterName": name,
            "replicas": merged.get("replicas"),
            "template": {"metadata": metadata, "spec": machine},
            **own_spec,
        }
        own = self._metadata(part, metadata)
        return pruned({"apiVersion": API_VERSION, "kind": part.role.value, "metadata": own, "spec": spec})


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
