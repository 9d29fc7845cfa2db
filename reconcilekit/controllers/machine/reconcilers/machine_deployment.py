"""Carries out a MachineDeployment's plan."""

from collections import defaultdict
from typing import Any, Unpack

from reconcilekit import (
    Client,
    Manager,
    ObjectKey,
    Reader,
    Request,
    Selector,
    controller_of,
    field_changed,
    is_condition_false,
)
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDeployment, MachineSet, keys
from reconcilekit.controllers.machine.base.groups import GroupLifecycle, is_orphan, selected_children
from reconcilekit.controllers.machine.base.lifecycle import Scope
from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.watching import cluster_facts, find_controller, index_by_cluster
from reconcilekit.controllers.machine.rules import deployments
from reconcilekit.controllers.machine.rules.conditions import any_of, count_into, listing, named, of_group
from reconcilekit.controllers.machine.rules.names import random_suffix
from reconcilekit.controllers.machine.rules.relations import controller_key
from reconcilekit.controllers.machine.rules.rollout_plan import Family, Plan, plan_for
from reconcilekit.controllers.machine.rules.set_intents import new_set, set_intent
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Applier

_FIELD_MANAGER = "capi-machinedeployment"


class MachineDeploymentReconciler(GroupLifecycle[MachineDeployment]):
    """Replaces a MachineDeployment's Machines when its template changes, within `maxSurge` and `maxUnavailable`.

    After a rollout it keeps `revision_history_limit` empty MachineSets, by default none. A negative limit raises
    `ValueError`.
    """

    _kind, name, _finalizer = MachineDeployment, "machinedeployment-controller", keys.DEPLOYMENT_FINALIZER

    def __init__(
        self, client: Client, *, revision_history_limit: int = 0, **settings: Unpack[Settings]
    ) -> None:
        if revision_history_limit < 0:
            raise ValueError(f"revision_history_limit must be 0 or more, not {revision_history_limit}")
        super().__init__(client, **settings)
        self.revision_history_limit = revision_history_limit

    async def machine_set_to_deployments(self, obj: MachineSet) -> list[Request]:
        """The MachineDeployments that select a MachineSet without a controller."""
        return await self._selecting(obj)

    def _builder(self, manager: Manager) -> Builder[Any]:
        async def of_machine(machine: Machine) -> list[ObjectKey]:
            machine_set = await find_controller(manager.client, machine, MachineSet)
            key = machine_set and controller_key(machine_set, MachineDeployment)
            return [key] if key else []

        of_cluster = index_by_cluster(manager, MachineDeployment)
        return (
            self._pacer.controller(manager, MachineDeployment, self.name)
            .owns(MachineSet)
            .watches(MachineSet, self.machine_set_to_deployments)
            .watches(Machine, self._pacer.handler(of_machine))
            .watches(
                Cluster, lambda cluster: of_cluster(cluster.key), predicates=[field_changed(cluster_facts)]
            )
        )

    async def _former_replicas(self, obj: MachineDeployment) -> int | None:
        if obj.spec.replicas is not None:
            return None
        return deployments.last_desired_replicas(await self.api_reader.list(MachineSet, owner=obj))

    async def _advance(self, scope: Scope[MachineDeployment], cluster: Cluster) -> None:
        deployment, missing = scope.obj, "its templates cannot be read"
        scope.requeue(deployment.spec.rollout.after)
        await self._adopt(deployment, MachineSet)
        with scope.deferring_errors():
            _, missing = await self._templates(scope, cluster)
        family = await self._family(deployment, self.client)
        may_create = not missing and not cluster.metadata.deletion_timestamp
        with scope.deferring_errors():
            plan = plan_for(deployment, family, scope.now, may_create=may_create)
            if plan.changes(family):
                # A cache can lag, if only behind a write whose reply was lost. Servers depend on this decision.
                family = await self._family(deployment, self.api_reader)
                plan = plan_for(deployment, family, scope.now, may_create=may_create)
                selected = await selected_children(self.api_reader, deployment, MachineSet)
                if any(map(is_orphan, selected)) or not await self._is_current(deployment):
                    plan = Plan(plan.new, {})
            await self._carry_out(scope, family, plan)
        _report(scope, family, missing)
        if deployments.deployment_complete(deployment) and not scope.errors:
            await self._forget_history(scope, family)

    async def _finalize(self, scope: Scope[MachineDeployment], cluster: Cluster | None) -> bool:
        deployment = scope.obj
        if "orphan" in deployment.metadata.finalizers:
            return True
        family = await self._with_machines(
            deployment, await self._remaining(deployment, MachineSet), self.client
        )
        scope.waits(
            "Deleting", f"Waiting for the MachineSets {listing(one.metadata.name for one in family.sets)}"
        )
        await self._delete_children(deployment, family.sets)
        for machine_set in family.sets:
            # A deletion that is stuck can still be freed by giving it a timeout.
            timeouts = deployment.spec.template.spec.deletion
            if timeouts.to_dict():
                machine_set.spec.template.spec.deletion = timeouts
                await self.client.patch(machine_set, field_manager=_FIELD_MANAGER)
        _report(scope, family, "")
        return not family.sets

    async def _family(self, deployment: MachineDeployment, reader: Reader) -> Family:
        return await self._with_machines(deployment, await reader.list(MachineSet, owner=deployment), reader)

    async def _with_machines(
        self, deployment: MachineDeployment, sets: list[MachineSet], reader: Reader
    ) -> Family:
        sets = sorted(sets, key=deployments.age_rank)
        by_owner: dict[str, list[Machine]] = defaultdict(list)
        # From the server, all at once; from the cache, by its index of owners.
        if reader is self.client:
            machines = [machine for one in sets for machine in await reader.list(Machine, owner=one)]
        else:
            labels = {keys.CLUSTER_NAME: deployment.spec.cluster_name}
            machines = await reader.list(Machine, namespace=deployment.metadata.namespace, labels=labels)
        for machine in machines:
            if owner := controller_of(machine):
                by_owner[owner.uid].append(machine)
        family = Family(sets, {one.metadata.name: by_owner[one.metadata.uid] for one in sets})
        self._pacer.note(deployment.key, len(family.all_machines))
        return family

    async def _carry_out(self, scope: Scope[MachineDeployment], family: Family, plan: Plan) -> None:
        deployment, applier = scope.obj, Applier(self.client, _FIELD_MANAGER)
        intent: dict[str, Any]
        for machine_set in family.sets:
            if machine_set.metadata.deletion_timestamp:
                continue
            replicas = plan.replicas.get(machine_set.metadata.name)
            intent = set_intent(deployment, family, machine_set, replicas, is_new=machine_set is plan.new)
            if replicas in (None, machine_set.spec.replicas):
                await applier.update(machine_set, intent, optimistic_lock=True)
            else:
                change = (
                    f"MachineSet {machine_set.metadata.name} from {machine_set.spec.replicas} to {replicas}"
                )
                with self._recording(deployment, "Scale", change):
                    await applier.update(machine_set, intent, optimistic_lock=True)
            if machine_set is plan.new:
                _copy_revision(deployment, intent)
        if plan.first_replicas is not None:
            intent = new_set(deployment, family, plan.first_replicas, random_suffix(self.random), scope.now)
            name = intent["metadata"]["name"]
            with self._recording(deployment, "Create", f"MachineSet {name}"):
                await applier.create(intent)
            _copy_revision(deployment, intent)

    async def _forget_history(self, scope: Scope[MachineDeployment], family: Family) -> None:
        old = deployments.find_old_machine_sets(scope.obj, family.sets, scope.now)
        if len(old) < len(family.sets):
            empty = [
                one
                for one in old
                if family.size_of(one)[:2] == (0, 0) and not one.metadata.deletion_timestamp
            ]
            empty.sort(key=deployments.revision, reverse=True)
            await self._delete_children(scope.obj, empty[self.revision_history_limit :])


def _copy_revision(deployment: MachineDeployment, intent: dict[str, Any]) -> None:
    deployment.metadata.annotations[keys.REVISION] = intent["metadata"]["annotations"][keys.REVISION]


def _report(scope: Scope[MachineDeployment], family: Family, obstacle: str) -> None:
    deployment, status, machines = scope.obj, scope.obj.status, family.all_machines
    count_into(status, groups=[one.status for one in family.sets])
    actual, wanted = status.replicas or 0, 0 if scope.is_deleting else deployment.spec.replicas or 0
    status.phase = "ScalingUp" if actual < wanted else "ScalingDown" if actual > wanted else "Running"
    outdated = (
        one.metadata.name for one in machines if is_condition_false(one.status.conditions, "UpToDate")
    )
    scope.report(of_group(machines, actual=actual, wanted=wanted, obstacle=obstacle))
    scope.report({"RollingOut": any_of("RollingOut", outdated)})
    if scope.is_deleting:
        scope.report({"Available": named("Available", False, "It is being deleted")})
        return
    status.selector = str(Selector.of(deployment.spec.selector))
    available, needed = status.available_replicas or 0, deployments.limits_of(deployment).fewest_available
    shortage = f"{available} Machines are available, and {needed} are needed" if available < needed else ""
    scope.report({"Available": scope.with_steps("Available", named("Available", not shortage, shortage))})
