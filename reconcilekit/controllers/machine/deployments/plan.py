"""What a MachineDeployment's sets should be like, from what they and their Machines are like."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import attrs

from reconcilekit import find_condition
from reconcilekit.controllers.machine import keys, mdutil
from reconcilekit.controllers.machine.api import Machine, MachineDeployment, MachineSet
from reconcilekit.controllers.machine.applying import Json, owner_reference, pruned
from reconcilekit.controllers.machine.deployments import arithmetic
from reconcilekit.controllers.machine.deployments.arithmetic import Size
from reconcilekit.controllers.machine.names import inherited_labels, with_suffix
from reconcilekit.controllers.machine.sets.machines import in_place_fields, is_available

_OF_EACH_SET = (
    keys.REVISION,
    keys.REVISION_HISTORY,
    keys.DESIRED_REPLICAS,
    keys.MAX_REPLICAS,
    keys.CREATED_FOR_ROLLOUT,
)
_LONGEST_HISTORY = 100


@attrs.frozen
class Family:
    """A deployment's sets, oldest first, and the Machines of each by its name."""

    sets: Sequence[MachineSet]
    machines: Mapping[str, Sequence[Machine]]

    @property
    def all_machines(self) -> list[Machine]:
        return [machine for machines in self.machines.values() for machine in machines]

    def size_of(self, machine_set: MachineSet) -> Size:
        """A set's status lags behind its Machines, so each count is the more careful of the two."""
        size, machines = mdutil.size_of(machine_set), self.machines[machine_set.metadata.name]
        available = sum(map(is_available, machines))
        size = size._replace(actual=max(size.actual, len(machines)), available=min(size.available, available))
        return size._replace(wanted=0, available=0) if machine_set.metadata.deletion_timestamp else size


@attrs.frozen
class Plan:
    new: MachineSet | None
    replicas: dict[str, int]
    """By set; empty if no scaling may be decided now."""
    first_replicas: int | None = None
    """If a set is to be created, its count."""

    def changes(self, family: Family) -> bool:
        wanted = {one.metadata.name: one.spec.replicas for one in family.sets}
        return self.first_replicas is not None or not self.replicas.items() <= wanted.items()


def plan_for(deployment: MachineDeployment, family: Family, now: datetime, *, may_create: bool) -> Plan:
    sets, limits = family.sets, mdutil.limits_of(deployment)
    new = mdutil.find_new_machine_set(deployment, sets, now)
    old = [one for one in sets if one is not new]
    # A set that has not finished with its last change may be creating or deleting by the count before it.
    if old and not all(map(_has_caught_up, sets)):
        return Plan(new, {})
    is_rolling = deployment.spec.rollout.strategy.type != "OnDelete"
    if deployment.spec.paused:
        living = [one for one in sets if not one.metadata.deletion_timestamp]
        index = next((index for index, one in enumerate(living) if one is new), None)
        counts = arithmetic.while_paused(
            limits, list(map(family.size_of, living)), index, in_proportion=is_rolling
        )
        return Plan(new, _by_name(living, counts))
    if new is None and not may_create:
        counts = arithmetic.without_new_set(limits, list(map(family.size_of, old)))
        is_lowered = counts != [family.size_of(one).wanted for one in old]
        return Plan(None, _by_name(old, counts) if is_lowered else {})
    step = arithmetic.rolling_update if is_rolling else arithmetic.on_delete
    count, counts = step(limits, family.size_of(new) if new else Size(), list(map(family.size_of, old)))
    return Plan(new, _by_name([new, *old], [count, *counts])) if new else Plan(None, {}, count)


def _by_name(sets: Sequence[MachineSet], counts: Sequence[int]) -> dict[str, int]:
    pairs = zip(sets, counts, strict=True)
    return {one.metadata.name: count for one, count in pairs if not one.metadata.deletion_timestamp}


def _has_caught_up(machine_set: MachineSet) -> bool:
    # Unlike the status's own, this condition's generation advances even if the pass failed.
    paused = find_condition(machine_set.status.conditions, "Paused")
    seen = (machine_set.status.observed_generation, paused and paused.observed_generation)
    return machine_set.metadata.generation in seen


def new_set(deployment: MachineDeployment, family: Family, replicas: int, suffix: str, now: datetime) -> Json:
    spec = deployment.spec
    hashed = {keys.TEMPLATE_HASH: f"{mdutil.compute_hash(spec.template)}-{suffix}"}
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
        limits = mdutil.limits_of(deployment)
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
                        **mdutil.replacing_fields(own.template),
                        **in_place_fields(spec.template),
                    },
                },
            },
        }
    )


def _revision_annotations(new: MachineSet, family: Family) -> dict[str, str]:
    own, next_free = (
        mdutil.revision(new),
        mdutil.max_revision(one for one in family.sets if one is not new) + 1,
    )
    if own >= next_free:
        return {}
    history = [*filter(None, new.metadata.annotations.get(keys.REVISION_HISTORY, "").split(",")), str(own)]
    return {keys.REVISION: str(next_free)} | (
        {keys.REVISION_HISTORY: ",".join(history[-_LONGEST_HISTORY:])} if own else {}
    )
