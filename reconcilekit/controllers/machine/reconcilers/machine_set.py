"""Keeps a MachineSet's Machines at the wanted count, and replaces those that a health check has marked."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack
from weakref import WeakValueDictionary

from reconcilekit import (
    Client,
    Error,
    KindNotServedError,
    Manager,
    NotFoundError,
    ObjectKey,
    ObjectMeta,
    Reader,
    Request,
    Selector,
    Unstructured,
    controller_of,
    field_changed,
    is_condition_false,
    is_condition_true,
    remove_condition,
)
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDeployment, MachineSet, keys
from reconcilekit.controllers.machine.base.groups import (
    GroupLifecycle,
    is_orphan,
    references_of,
    selected_children,
)
from reconcilekit.controllers.machine.base.lifecycle import Scope
from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.watching import cluster_facts, find_controller, index_by_cluster
from reconcilekit.controllers.machine.providers.references import generate_template, get_object_reference
from reconcilekit.controllers.machine.remote import WorkloadClusters
from reconcilekit.controllers.machine.rules import deployments
from reconcilekit.controllers.machine.rules.admission import blocking_errors
from reconcilekit.controllers.machine.rules.amounts import scaled
from reconcilekit.controllers.machine.rules.conditions import count_into, is_marked, listing, of_group
from reconcilekit.controllers.machine.rules.contract import Provided
from reconcilekit.controllers.machine.rules.machine_choice import Situation, deletion_rank, within_promise
from reconcilekit.controllers.machine.rules.machine_intents import (
    identity_labels,
    machine_intent,
    metadata_intent,
)
from reconcilekit.controllers.machine.rules.names import label_value, name_from
from reconcilekit.controllers.machine.rules.preflight import preflight_failures
from reconcilekit.controllers.machine.rules.relations import controller_key
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Applier, Verdict

_DEFAULT_NAMING = "{{ .machineSet.name }}-{{ .random }}"
_OF_A_DEPLOYMENT = (keys.CLUSTER_NAME, keys.DEPLOYMENT_NAME)
_MACHINES_MANAGER, _CLONES_MANAGER = "capi-machineset", "capi-machineset-metadata"


class MachineSetReconciler(GroupLifecycle[MachineSet]):
    """Keeps a MachineSet's count, passes on what can change in place, and replaces Machines that are marked unhealthy.

    Deleting Machines count, so a replacement comes only once the old one is gone. It goes by the Machines'
    conditions: `tracker` is only kept for subclasses.
    """

    _kind, name, _finalizer = MachineSet, "machineset-controller", keys.SET_FINALIZER

    def __init__(
        self, client: Client, tracker: WorkloadClusters | None = None, **settings: Unpack[Settings]
    ) -> None:
        super().__init__(client, **settings)
        self.tracker = tracker
        self._untidy: set[ObjectKey] = set()
        self._turns = WeakValueDictionary[ObjectKey | None, asyncio.Lock]()

    async def machine_to_machine_sets(self, obj: Machine) -> list[Request]:
        """The MachineSets that select a Machine without a controller."""
        return await self._selecting(obj)

    def deletion_rank(self, machine_set: MachineSet, machine: Machine, /) -> Any:
        """A sort key: of surplus Machines, the lowest go first. By default the unhealthy, and then by `deletion.order`.

        The annotation `cluster.x-k8s.io/delete-machine` and a deployment's `maxUnavailable` come before it.
        """
        return deletion_rank(machine, machine_set.spec.deletion.order)

    def _builder(self, manager: Manager) -> Builder[Any]:
        async def of_machine(machine: Machine) -> Sequence[ObjectKey | Request]:
            key = controller_key(machine, MachineSet)
            return [key] if key else await self.machine_to_machine_sets(machine)

        def facts(deployment: MachineDeployment) -> object:
            return (
                deployment.metadata.generation,
                deployments.revision(deployment),
                deployment.status.available_replicas,
            )

        of_cluster = index_by_cluster(manager, MachineSet)
        return (
            self._pacer.controller(manager, MachineSet, self.name)
            .watches(Machine, self._pacer.handler(of_machine))
            .watches(
                MachineDeployment,
                lambda one: manager.client.list(MachineSet, owner=one),
                predicates=[field_changed(facts)],
            )
            .watches(
                Cluster, lambda cluster: of_cluster(cluster.key), predicates=[field_changed(cluster_facts)]
            )
        )

    async def _former_replicas(self, obj: MachineSet) -> int | None:
        if obj.spec.replicas is not None:
            return None
        machines = await self.api_reader.list(Machine, owner=obj)
        # Otherwise a deleting Machine is one that is about to be replaced.
        if is_condition_true(obj.status.conditions, "ScalingDown"):
            return sum(not machine.metadata.deletion_timestamp for machine in machines)
        return len(machines) if machines or obj.status.replicas is not None else None

    def _belongs_to_cluster(self, obj: MachineSet) -> bool:
        return keys.DEPLOYMENT_NAME not in obj.metadata.labels

    async def _advance(self, scope: Scope[MachineSet], cluster: Cluster) -> None:
        machine_set, obstacle = scope.obj, "its templates cannot be read"
        templates: dict[str, Provided] = {}
        await self._adopt(machine_set, Machine)
        with scope.deferring_errors():
            templates, obstacle = await self._templates(scope, cluster)
        machines = await self._machines(machine_set)
        await self._update_in_place(scope, machines)
        with scope.deferring_errors():
            situation = await self._assess(scope, cluster, obstacle)
            obstacle = situation.obstacle
            if situation.preflight and (len(machines) < situation.wanted or any(map(is_marked, machines))):
                scope.requeue(self.timers.preflight_retry)
            if situation.missing(machines) or situation.surplus(machines) or situation.remediable(machines):
                await self._act(scope, situation, templates)
                machines = await self._machines(machine_set)
            await self._explain_remediation(scope, situation, machines)
        with scope.deferring_errors():
            # After a failure, the cache may not show what was created.
            has_failed = machine_set.key in self._untidy
            await self._delete_stray_clones(
                machine_set, machines, self.api_reader if has_failed else self.client
            )
            self._untidy.discard(machine_set.key)
        machine_set.status.selector = str(Selector.of(machine_set.spec.selector))
        self._report(scope, machines, obstacle)

    async def _finalize(self, scope: Scope[MachineSet], cluster: Cluster | None) -> bool:
        machine_set = scope.obj
        if "orphan" in machine_set.metadata.finalizers:
            return True
        machines = await self._remaining(machine_set, Machine)
        scope.waits("Deleting", f"Waiting for the Machines {listing(one.metadata.name for one in machines)}")
        self._report(scope, machines, "")
        if not blocking_errors(machine_set):
            await self._update_in_place(scope, machines)
        await self._delete_children(machine_set, machines)
        if not machines:
            await self._delete_stray_clones(machine_set, [], self.api_reader)
            self._untidy.discard(machine_set.key)
        return not machines

    async def _machines(self, machine_set: MachineSet) -> list[Machine]:
        return await self.client.list(Machine, owner=machine_set, labels=machine_set.spec.selector)

    async def _assess(self, scope: Scope[MachineSet], cluster: Cluster, obstacle: str) -> Situation:
        machine_set, reference, preflight = scope.obj, cluster.spec.control_plane_ref, ""
        if reference:
            control_plane = await self._providers.find(reference, cluster.metadata.namespace)
            preflight = (
                preflight_failures(machine_set, cluster, control_plane)
                if control_plane
                else "the control plane does not exist"
            )
        if machine_set.metadata.annotations.get(keys.DISABLE_MACHINE_CREATE) == "true":
            obstacle = f"{keys.DISABLE_MACHINE_CREATE} is set"
        if cluster.metadata.deletion_timestamp:
            obstacle = "the cluster is being deleted"
        deployment = await find_controller(self.client, machine_set, MachineDeployment)
        is_outdated = deployment is not None and await self._is_outdated(scope, deployment)
        most_in_flight, fewest_available = None, 0
        if deployment and blocking_errors(deployment):
            most_in_flight = 0
        elif deployment:
            if (limit := deployment.spec.remediation.max_in_flight) is not None:
                most_in_flight = scaled(limit, deployment.spec.replicas or 0, round_up=True)
            if deployment.spec.rollout.strategy.type != "OnDelete":
                fewest_available = deployments.limits_of(deployment).fewest_available
        return Situation(
            wanted=machine_set.spec.replicas or 0,
            order=partial(self.deletion_rank, machine_set),
            is_outdated=is_outdated,
            fewest_available=fewest_available,
            may_hold_back=is_outdated and not (deployment and deployment.spec.paused),
            most_in_flight=most_in_flight,
            preflight=preflight,
            obstacle=" and ".join(filter(None, [obstacle, preflight])),
        )

    async def _is_outdated(self, scope: Scope[MachineSet], deployment: MachineDeployment) -> bool:
        if deployments.revision(scope.obj) < deployments.revision(deployment):
            return True
        if deployment.spec.paused:
            return False
        # A deployment stores its revision last, by when it may have lowered this set in favour of another.
        siblings = await self.client.list(MachineSet, owner=deployment)
        new = deployments.find_new_machine_set(deployment, siblings, scope.now)
        return new is not None and new.key != scope.obj.key

    async def _act(
        self, scope: Scope[MachineSet], situation: Situation, templates: dict[str, Provided]
    ) -> None:
        """Decide again on what the server has: a cache can lag, if only behind a write whose reply was lost."""
        machine_set = scope.obj
        machines = await selected_children(self.api_reader, machine_set, Machine)
        if any(map(is_orphan, machines)) or not await self._is_current(machine_set):
            return
        doomed = situation.remediable(machines)
        for machine in doomed:
            Verdict(False, "MachineDeleting", "It is being replaced").write_to(
                machine, "OwnerRemediated", scope.now
            )
            await self.client.patch_status(machine)
            await self._delete_children(machine_set, [machine])
        extra = situation.surplus([one for one in machines if one not in doomed])
        if extra and situation.fewest_available and situation.may_hold_back:
            await self._delete_within_promise(machine_set, extra, situation.fewest_available)
        else:
            await self._delete_children(machine_set, extra)
        for _ in range(situation.missing(machines)):
            known = await self.client.find(MachineSet, machine_set.key)
            if known is None or known.metadata.generation > machine_set.metadata.generation:
                return
            try:
                await self._create_machine(machine_set, templates)
            except Exception:
                self._untidy.add(machine_set.key)
                raise

    async def _delete_within_promise(
        self, machine_set: MachineSet, chosen: Sequence[Machine], fewest_available: int
    ) -> None:
        labels = {
            key: value for key, value in identity_labels(machine_set).items() if key in _OF_A_DEPLOYMENT
        }
        # A deployment's sets take turns, or each would count on the Machines that another is about to delete.
        async with self._turns.setdefault(controller_key(machine_set, MachineDeployment), asyncio.Lock()):
            everyone = await self.api_reader.list(
                Machine, namespace=machine_set.metadata.namespace, labels=labels
            )
            await self._delete_children(machine_set, within_promise(chosen, everyone, fewest_available))

    async def _create_machine(self, machine_set: MachineSet, templates: dict[str, Provided]) -> None:
        spec, namespace = machine_set.spec, machine_set.metadata.namespace
        values = {"machineSet": {"name": machine_set.metadata.name}, "cluster": {"name": spec.cluster_name}}
        name = name_from(spec.machine_naming.template or _DEFAULT_NAMING, values, self.random)
        machine = Machine.from_dict({"spec": spec.template.spec.to_dict()})
        machine.metadata = ObjectMeta(name=name, namespace=namespace, finalizers=[keys.MACHINE_FINALIZER])
        with self._recording(machine_set, "Create", f"Machine {name}"):
            if await self.client.find(Machine, machine.key):
                raise Error(f"the name {name} is taken")
            for role, template in templates.items():
                # The template's labels come by apply, so that one which it later loses can be taken off again.
                labels = identity_labels(machine_set)
                clone = generate_template(
                    template.obj,
                    namespace=namespace,
                    cluster_name=spec.cluster_name,
                    name=name,
                    owner=machine_set,
                    labels=labels,
                )
                await self._providers.follow(clone.gvk)
                await self.client.create(clone, field_manager=_MACHINES_MANAGER)
                await Applier(self.client, _CLONES_MANAGER).update(clone, metadata_intent(machine_set, clone))
                if role == "bootstrap":
                    machine.spec.bootstrap.config_ref = get_object_reference(clone)
                else:
                    machine.spec.infrastructure_ref = get_object_reference(clone)
            await Applier(self.client, _MACHINES_MANAGER).create(machine_intent(machine_set, machine))

    async def _update_in_place(self, scope: Scope[MachineSet], machines: Sequence[Machine]) -> None:
        machine_set = scope.obj
        for machine in machines:
            with scope.deferring_errors(), suppress(NotFoundError):
                await Applier(self.client, _MACHINES_MANAGER).update(
                    machine, machine_intent(machine_set, machine), optimistic_lock=True
                )
                for reference in (
                    () if machine.metadata.deletion_timestamp else references_of(machine).values()
                ):
                    if clone := await self._providers.find(reference, machine.metadata.namespace):
                        await Applier(self.client, _CLONES_MANAGER).update(
                            clone.obj, metadata_intent(machine_set, clone.obj)
                        )

    async def _explain_remediation(
        self, scope: Scope[MachineSet], situation: Situation, machines: Sequence[Machine]
    ) -> None:
        next_in_turn = [machine.key for machine in situation.remediable(machines)]
        for machine in machines:
            conditions = machine.status.conditions
            if machine.metadata.deletion_timestamp or not is_condition_false(conditions, "OwnerRemediated"):
                continue
            if is_condition_true(conditions, "HealthCheckSucceeded"):
                remove_condition(conditions, "OwnerRemediated")
            elif is_marked(machine) and machine.key not in next_in_turn:
                situation.why_not_remediated.write_to(machine, "OwnerRemediated", scope.now)
            await self.client.patch_status(machine)

    async def _delete_stray_clones(
        self, machine_set: MachineSet, machines: Sequence[Machine], reader: Reader
    ) -> None:
        """Delete what a failure or a crash has left of a Machine that never came to be."""
        namespace, strays = machine_set.metadata.namespace, list[Unstructured]()
        for reference in references_of(machine_set).values():
            with suppress(KindNotServedError):
                kind = await self._providers.kind(
                    reference.api_group, reference.kind.removesuffix("Template")
                )
                await self._providers.follow(kind.gvk)
                labels = {keys.SET_NAME: label_value(machine_set.metadata.name)}
                strays += _unused(
                    await reader.list(kind.gvk, namespace=namespace, labels=labels), machine_set, machines
                )
        if strays:
            for clone in _unused(
                strays, machine_set, await self.api_reader.list(Machine, namespace=namespace)
            ):
                await self.client.delete(clone, missing_ok=True)

    def _report(self, scope: Scope[MachineSet], machines: Sequence[Machine], obstacle: str) -> None:
        wanted = 0 if scope.is_deleting else scope.obj.spec.replicas or 0
        self._pacer.note(scope.obj.key, len(machines))
        count_into(scope.obj.status, machines=machines)
        scope.report(of_group(machines, actual=len(machines), wanted=wanted, obstacle=obstacle))


def _unused(
    clones: Sequence[Unstructured], machine_set: MachineSet, machines: Sequence[Machine]
) -> list[Unstructured]:
    used = {(one.kind, one.name) for machine in machines for one in references_of(machine).values()}
    return [
        clone
        for clone in clones
        if (clone.gvk.kind, clone.metadata.name) not in used
        and not clone.metadata.deletion_timestamp
        and not controller_of(clone)
        and any(owner.uid == machine_set.metadata.uid for owner in clone.metadata.owner_references)
    ]
