"""Follows a Machine from its bootstrap data over its server to its Node, and back when it is deleted."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Unpack

from reconcilekit import (
    Client,
    EnqueueOwner,
    Manager,
    ObjectKey,
    controller_of,
    field_changed,
    find_condition,
    is_condition_true,
    remove_condition,
    set_controller_reference,
    step,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import (
    Cluster,
    ContractReference,
    Machine,
    MachineDeployment,
    MachineSet,
    NodeReference,
    keys,
)
from reconcilekit.controllers.machine.base.lifecycle import Lifecycle, Scope
from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.watching import (
    NODE_CHANGES,
    cluster_facts,
    find_controller,
    index_by_cluster,
    index_by_node,
)
from reconcilekit.controllers.machine.reconcilers.machine_deletion import Deletion
from reconcilekit.controllers.machine.reconcilers.node_lookup import (
    AmbiguousNodeError,
    NodeNotFoundError,
    node_with,
)
from reconcilekit.controllers.machine.remote import ClusterNotConnectedError, WorkloadClusters
from reconcilekit.controllers.machine.rules import deployments
from reconcilekit.controllers.machine.rules import machine_status as status
from reconcilekit.controllers.machine.rules.contract import Provided, mirror
from reconcilekit.controllers.machine.rules.node_sync import info_of, of_node, stamp, without_node
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Verdict

MACHINE_CONTROLLER_NAME = "machine-controller"
"""The Machine controller's name, in metrics and on its Events."""

_TO_MACHINE = EnqueueOwner(Machine)
_PART_OF_A_GROUP = (keys.SET_NAME, keys.CONTROL_PLANE_NAME, keys.POOL_NAME)


class MachineReconciler(Lifecycle[Machine]):
    """Follows a Machine's bootstrap data, server and Node. On deletion it drains the Node and removes all three.

    Nodes are reached through `tracker`. Being disconnected holds up no provisioning, but does hold up a drain.
    """

    _kind, name, _finalizer = Machine, MACHINE_CONTROLLER_NAME, keys.MACHINE_FINALIZER
    _reaches_workloads = True

    def __init__(self, client: Client, tracker: WorkloadClusters, **settings: Unpack[Settings]) -> None:
        super().__init__(client, **settings)
        self.tracker = tracker

    def _builder(self, manager: Manager) -> Builder[Any]:
        async def of_set(machine_set: MachineSet) -> list[Machine]:
            return await manager.client.list(Machine, owner=machine_set)

        async def of_deployment(deployment: MachineDeployment) -> list[Machine]:
            sets = await manager.client.list(MachineSet, owner=deployment)
            return [machine for machine_set in sets for machine in await of_set(machine_set)]

        of_cluster, self._of_node = index_by_cluster(manager, Machine), index_by_node(manager)
        return (
            manager.controller(Machine, name=self.name)
            .watches(
                Cluster, lambda cluster: of_cluster(cluster.key), predicates=[field_changed(cluster_facts)]
            )
            .watches(MachineSet, of_set, predicates=[field_changed(_rollout_facts)])
            .watches(MachineDeployment, of_deployment, predicates=[field_changed(_rollout_facts)])
            .source(self.tracker.source(of_cluster))
        )

    def _belongs_to_cluster(self, obj: Machine) -> bool:
        return not controller_of(obj) and not any(label in obj.metadata.labels for label in _PART_OF_A_GROUP)

    async def _advance(self, scope: Scope[Machine], cluster: Cluster) -> None:
        machine, infrastructure = scope.obj, scope.provided.get("infrastructure")
        is_outdated = await self._compare_with_deployment(scope)
        # After a failed read, the Node would lose what the provider's object calls for.
        if not scope.has_failed_to_read:
            with scope.deferring_errors():
                if scope.node:
                    workload, node = scope.node
                    is_interruptible = bool(
                        infrastructure and infrastructure.obj.get("status", "interruptible")
                    )
                    stamp(node, machine, is_interruptible=is_interruptible, is_outdated=is_outdated)
                    await workload.patch(node)
            if keys.CONTROL_PLANE in machine.metadata.labels:
                with scope.deferring_errors():
                    machine.status.certificates_expiry_date = _certificates_expiry(
                        machine, scope.provided.get("bootstrap")
                    )
        _conclude(scope)

    async def _finalize(self, scope: Scope[Machine], cluster: Cluster | None) -> bool:
        if not is_condition_true(scope.obj.status.conditions, "Deleting"):
            scope.waits("Deleting", "")
        # Not a subclass's, since the deletion goes by what they read.
        for follow in (
            MachineReconciler.follow_bootstrap,
            MachineReconciler.follow_infrastructure,
            MachineReconciler.follow_node,
        ):
            await follow(self, scope.obj)
        await self._compare_with_deployment(scope)
        deletion = Deletion(
            scope=scope,
            bootstrap=scope.provided.get("bootstrap"),
            infrastructure=scope.provided.get("infrastructure"),
            client=self.client,
            live=self.api_reader,
            providers=self._providers,
            tracker=self.tracker,
            recorder=self.recorder,
            timers=self.timers,
        )
        try:
            # After a failed read, a provider's object would pass for gone.
            return not scope.errors and await deletion.advance(cluster)
        finally:
            _conclude(scope)

    @step("BootstrapConfigReady")
    async def follow_bootstrap(self, machine: Machine, /) -> None:
        """Claim the bootstrap object, and take the name of its data."""
        with self._stepping("BootstrapConfigReady") as scope:
            verdict, scope.provided["bootstrap"] = await self._follow_bootstrap(scope)
            scope.report({"BootstrapConfigReady": verdict})

    @step("InfrastructureReady")
    async def follow_infrastructure(self, machine: Machine, /) -> None:
        """Claim the infrastructure machine, and take its provider ID and addresses."""
        with self._stepping("InfrastructureReady") as scope:
            verdict, scope.provided["infrastructure"] = await self._follow_infrastructure(scope)
            scope.report({"InfrastructureReady": verdict})

    @step("NodeHealthy")
    async def follow_node(self, machine: Machine, /) -> None:
        """Find the Node, and report on it."""
        with self._stepping(None) as scope:
            scope.node = await self._follow_node(scope, scope.cluster) if scope.cluster else None

    async def _follow_bootstrap(self, scope: Scope[Machine]) -> tuple[Verdict, Provided | None]:
        spec, done = scope.obj.spec.bootstrap, scope.obj.status.initialization
        reference, was_done = spec.config_ref, done.bootstrap_data_secret_created
        provided = await self._claim(scope, reference, latched=was_done) if reference else None
        if (
            spec.data_secret_name is None
            and provided
            and provided.has_bootstrap_data
            and not scope.is_deleting
        ):
            spec.data_secret_name = provided.obj.get("status", "dataSecretName") or None
            if spec.data_secret_name is None:
                scope.errors.append(
                    ValueError(
                        f"{provided.obj.gvk.kind} {provided.obj.key} is done, but has no status.dataSecretName"
                    )
                )
        if spec.data_secret_name is not None:
            done.bootstrap_data_secret_created = True
        if reference is None:
            return Verdict(True, "DataSecretProvided"), None
        return mirror(provided, reference, "Ready", latched=done.bootstrap_data_secret_created), provided

    async def _follow_infrastructure(self, scope: Scope[Machine]) -> tuple[Verdict, Provided | None]:
        machine, done = scope.obj, scope.obj.status.initialization
        reference = machine.spec.infrastructure_ref
        provided = await self._claim(scope, reference, latched=done.infrastructure_provisioned)
        provider_id = provided.obj.get("spec", "providerID") if provided else None
        if provider_id and scope.is_deleting:
            # Its Node may join yet, and must be found when the infrastructure is gone.
            machine.spec.provider_id = machine.spec.provider_id or provider_id
        elif provider_id and provided and (provided.is_provisioned or done.infrastructure_provisioned):
            machine.spec.provider_id, done.infrastructure_provisioned = provider_id, True
            if addresses := provided.obj.get("status", "addresses"):
                machine.status.addresses = [
                    {key: one.get(key, "") for key in ("type", "address")} for one in addresses
                ]
            if domain := provided.obj.get("status", "failureDomain"):
                machine.status.failure_domain = domain
            if domain := provided.obj.get("spec", "failureDomain"):
                machine.spec.failure_domain = domain
        return mirror(provided, reference, "Ready", latched=done.infrastructure_provisioned), provided

    async def _claim(
        self, scope: Scope[Machine], reference: ContractReference, *, latched: bool | None
    ) -> Provided | None:
        machine = scope.obj
        provided = await self._providers.find(reference, machine.metadata.namespace, handler=_TO_MACHINE)
        if provided is None:
            if not scope.is_deleting:
                scope.misses(reference, latched=latched, retry=self.timers.external_retry)
            return None
        obj, group = provided.obj, controller_of(machine)
        # The creator owned the object only so that it would not be lost before the Machine existed.
        obj.metadata.owner_references[:] = [
            owner
            for owner in obj.metadata.owner_references
            if owner.kind != "MachineSet"
            and not owner.api_version.startswith("controlplane.cluster.x-k8s.io/")
            and not (group and owner.uid == group.uid)
        ]
        holder = controller_of(obj)
        if scope.is_deleting and holder and (holder.kind, holder.name) != ("Machine", machine.metadata.name):
            return None  # It is someone else's, and so not ours to delete.
        set_controller_reference(obj, owner=machine)
        obj.metadata.labels[keys.CLUSTER_NAME] = machine.spec.cluster_name
        await self.client.patch(obj)
        provided.copy_failure(machine.status.deprecated)
        return provided

    async def _compare_with_deployment(self, scope: Scope[Machine]) -> bool:
        """Report UpToDate, and say whether the Machine is of a former revision."""
        machine = scope.obj
        machine_set = await find_controller(self.client, machine, MachineSet)
        deployment = machine_set and await find_controller(self.client, machine_set, MachineDeployment)
        if machine_set and deployment:
            scope.report({"UpToDate": status.currency(machine, machine_set, deployment, scope.now)})
            scope.requeue(deployment.spec.rollout.after)
            return deployments.revision(machine_set) < deployments.revision(deployment)
        if machine_set and not controller_of(machine_set):
            remove_condition(machine.status.conditions, "UpToDate")
        return False

    async def _follow_node(self, scope: Scope[Machine], cluster: Cluster) -> tuple[Client, Node] | None:
        machine, key = scope.obj, cluster.key
        await self._watch_nodes(key)
        workload = node = None
        try:
            workload = await self.tracker.get_client(key)
            if machine.spec.provider_id:
                node = await node_with(workload, machine.spec.provider_id)
        except (ClusterNotConnectedError, NodeNotFoundError):
            pass
        except AmbiguousNodeError as error:
            scope.report(without_node(None, "InternalError", str(error)))
            if not scope.is_deleting:
                raise
            return None
        if node:
            machine.status.node_info = info_of(node)
            if not machine.status.node_ref:
                machine.status.node_ref = NodeReference(name=node.metadata.name)
                self.recorder.normal(machine, "SuccessfulSetNodeRef", node.metadata.name)
        if not cluster.status.initialization.control_plane_initialized:
            scope.report(without_node(None, "InspectionFailed", "Waiting for the control plane"))
        elif workload is None:
            self._report_disconnection(scope, key)
        elif node:
            scope.report(of_node(node))
        elif machine.status.node_ref:
            scope.report(
                without_node(False, "NodeDeleted", f"Node {machine.status.node_ref.name} has been deleted")
            )
        else:
            scope.report(without_node(None, "InspectionFailed", "Waiting for the Node to join"))
        return (workload, node) if workload and node else None

    def _report_disconnection(self, scope: Scope[Machine], cluster: ObjectKey) -> None:
        health = self.tracker.health(cluster)
        end = (health.last_success or health.failing_since or scope.now) + self.timers.conditions_grace
        if scope.now >= end:
            scope.report(without_node(None, "ConnectionDown", "The workload cluster cannot be reached"))
            return
        scope.requeue(end)
        if not find_condition(scope.obj.status.conditions, "NodeReady"):
            scope.report(
                without_node(None, "InspectionFailed", "Waiting for the connection to the workload cluster")
            )

    async def _watch_nodes(self, cluster: ObjectKey) -> None:
        if self._controller:
            await self.tracker.watch(
                cluster,
                self.name,
                self._controller,
                Node,
                lambda node: self._of_node(cluster, node),
                [NODE_CHANGES],
            )


def _conclude(scope: Scope[Machine]) -> None:
    machine = scope.obj
    scope.report({"Ready": status.readiness(machine, scope.steps)})
    available, turns_at = status.availability(machine, scope.now)
    scope.report({"Available": available})
    scope.requeue(turns_at)
    if machine.status.phase != (phase := status.phase_of(machine)):
        machine.status.phase, machine.status.last_updated = phase, scope.now


def _certificates_expiry(machine: Machine, bootstrap: Provided | None) -> datetime | None:
    annotations = {
        **(bootstrap.obj.metadata.annotations if bootstrap else {}),
        **machine.metadata.annotations,
    }
    if (text := annotations.get(keys.CERTIFICATES_EXPIRY)) is None:
        return None
    with suppress(ValueError):
        if (expiry := datetime.fromisoformat(text)).tzinfo:
            return expiry
    raise ValueError(f"the annotation {keys.CERTIFICATES_EXPIRY} must be a time like 2030-01-31T12:00:00Z")


def _rollout_facts(group: MachineSet | MachineDeployment) -> object:
    after = group.spec.rollout.after if isinstance(group, MachineDeployment) else controller_of(group)
    return deployments.revision(group), deployments.compute_hash(group.spec.template), after
