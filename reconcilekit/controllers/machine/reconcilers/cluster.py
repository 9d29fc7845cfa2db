"""Ties a Cluster to its providers, reports on all that belongs to it, and takes it apart in order."""

from typing import Any, Unpack

from reconcilekit import (
    Client,
    EnqueueOwner,
    Manager,
    ObjectKey,
    Reader,
    is_condition_true,
    is_controlled_by,
    set_controller_reference,
    set_owner_reference,
    step,
)
from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    ContractReference,
    Endpoint,
    Gate,
    Machine,
    MachineDeployment,
    MachinePool,
    MachineSet,
    keys,
)
from reconcilekit.controllers.machine.base.lifecycle import Lifecycle, Scope, TakenError
from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.watching import index_by_cluster, members_of, pools_of, to_cluster
from reconcilekit.controllers.machine.reconcilers.kubeconfig import (
    CertificateIssuer,
    KubeconfigIssuer,
    kubeconfig_secret,
    renewal_time,
)
from reconcilekit.controllers.machine.remote import WorkloadClusters
from reconcilekit.controllers.machine.remote.access import probe_verdict
from reconcilekit.controllers.machine.rules import cluster_status as status
from reconcilekit.controllers.machine.rules.cluster_status import Members
from reconcilekit.controllers.machine.rules.conditions import listing, named
from reconcilekit.controllers.machine.rules.contract import Provided, mirror
from reconcilekit.controllers.machine.rules.relations import Member, class_key, foreign_claim
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Verdict

_TO_CLUSTER = EnqueueOwner(Cluster, every_owner=True)
_NOT_YET_MADE = Verdict(False, "ObjectDoesNotExist", "Waiting for the topology to be reconciled")


class ClusterReconciler(Lifecycle[Cluster]):
    """Follows a Cluster's infrastructure and control plane, sums up its status, and deletes its parts in order.

    Without a `tracker`, it does not report on the connection to the workload cluster. `kubeconfig_issuer` serves a
    Cluster that has no control-plane provider; the default signs a one-year certificate with the Secret `<cluster>-ca`.
    It is asked again half-way through a certificate's life.
    """

    _kind, name, _finalizer = Cluster, "capi-cluster-controller", keys.CLUSTER_FINALIZER

    def __init__(
        self,
        client: Client,
        *,
        tracker: WorkloadClusters | None = None,
        kubeconfig_issuer: KubeconfigIssuer | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(client, **settings)
        self.tracker = tracker
        self.kubeconfig_issuer = kubeconfig_issuer or CertificateIssuer()

    def _builder(self, manager: Manager) -> Builder[Any]:
        async def itself(key: ObjectKey) -> list[ObjectKey]:
            return [key]

        builder = self._pacer.controller(manager, Cluster, self.name)
        for kind in (MachineDeployment, MachineSet, Machine):
            index_by_cluster(manager, kind)
            builder.watches(kind, self._pacer.handler(to_cluster))
        builder.watches(MachinePool, self._pacer.handler(to_cluster), optional=True)
        return builder.source(self.tracker.source(itself)) if self.tracker else builder

    async def _advance(self, scope: Scope[Cluster], cluster: Cluster) -> None:
        await self._sum_up(scope, await self._members(cluster, self.client))
        if (
            cluster.spec.control_plane_endpoint.is_valid
            and not cluster.spec.control_plane_ref
            and not cluster.spec.topology
        ):
            try:
                await self._keep_kubeconfig(scope)
            except ImportError as error:
                message = f"The module {error.name} is missing; install reconcilekit's `machine` extra"
                self.recorder.warning(cluster, "KubeconfigNotIssued", message)

    async def _describe_invalid(self, scope: Scope[Cluster]) -> None:
        # A typing mistake in the version of a running cluster must not freeze its status.
        if scope.obj.spec.topology and scope.obj.spec.infrastructure_ref:
            await self._observe(scope, await self._members(scope.obj, self.client))
        scope.obj.status.phase = status.phase_of(scope.obj)

    async def _finalize(self, scope: Scope[Cluster], cluster: Cluster | None) -> bool:
        members, is_finished = await self._members(scope.obj, self.client), False
        scope.waits("InternalError", "See the operator's log")
        with scope.deferring_errors():
            is_finished = await self._take_apart(scope, members)
        await self._observe(scope, members)
        if is_finished and not scope.errors:
            self.recorder.normal(scope.obj, "Deleted", "All of the cluster has been deleted")
        return is_finished

    async def _members(self, cluster: Cluster, reader: Reader) -> Members:
        indexed = self._controller is not None and reader is self.client
        members = Members(
            await members_of(reader, MachineDeployment, cluster.key, indexed=indexed),
            await members_of(reader, MachineSet, cluster.key, indexed=indexed),
            await pools_of(reader, cluster.key),
            await members_of(reader, Machine, cluster.key, indexed=indexed),
        )
        self._pacer.note(cluster.key, len(members.machines))
        return members

    @step("InfrastructureReady")
    async def follow_infrastructure(self, cluster: Cluster, /) -> None:
        """Claim the infrastructure cluster, and take its endpoint and failure domains."""
        with self._stepping("InfrastructureReady") as scope:
            verdict = _NOT_YET_MADE if _awaits_topology(cluster) else await self._follow_infrastructure(scope)
            scope.report({"InfrastructureReady": verdict})

    @step("ControlPlaneAvailable")
    async def follow_control_plane(self, cluster: Cluster, /) -> None:
        """Claim the control plane, and take its endpoint and counters."""
        with self._stepping("ControlPlaneAvailable") as scope:
            verdict = _NOT_YET_MADE
            if not _awaits_topology(cluster):
                verdict, scope.provided["control plane"] = await self._follow_control_plane(scope)
            scope.report({"ControlPlaneAvailable": verdict})

    async def _observe(self, scope: Scope[Cluster], members: Members) -> None:
        """For a Cluster that is invalid or being deleted, for which no subclass's step runs."""
        await ClusterReconciler.follow_infrastructure(self, scope.obj)
        await ClusterReconciler.follow_control_plane(self, scope.obj)
        await self._sum_up(scope, members)

    async def _sum_up(self, scope: Scope[Cluster], members: Members) -> None:
        cluster, control_plane = scope.obj, scope.provided.get("control plane")
        is_initialized = bool(cluster.status.initialization.control_plane_initialized)
        scope.report(
            {
                "ControlPlaneInitialized": named("Initialized", is_initialized),
                **status.of_members(members, control_plane),
            }
        )
        status.keep_older_condition(cluster)
        cluster.status.workers = status.worker_counters(members)
        if self.tracker and not (health := self.tracker.health(cluster.key)).is_untried:
            verdict, turns_at = probe_verdict(health, self.timers.connection_grace, scope.now)
            scope.report({"RemoteConnectionProbe": verdict})
            scope.requeue(turns_at)
        gates = cluster.spec.availability_gates or await self._gates_of_class(cluster)
        gates = [*gates, *(Gate(condition_type=one) for one in scope.steps)]
        scope.report({"Available": status.availability(cluster, gates, is_probed=self.tracker is not None)})
        if cluster.status.phase != (phase := status.phase_of(cluster)):
            cluster.status.phase = phase
            self.recorder.normal(cluster, phase, f"The cluster is {phase.lower()}")

    async def _gates_of_class(self, cluster: Cluster) -> list[Gate]:
        key = class_key(cluster)
        blueprint = await self.client.find(ClusterClass, key) if key else None
        return blueprint.spec.availability_gates if blueprint else []

    async def _follow_infrastructure(self, scope: Scope[Cluster]) -> Verdict:
        cluster = scope.obj
        reference, done = cluster.spec.infrastructure_ref, cluster.status.initialization
        provided = (
            await self._claim(scope, reference, latched=done.infrastructure_provisioned)
            if reference
            else None
        )
        if provided and provided.is_provisioned:
            _take_endpoint(cluster, provided)
            if domains := provided.failure_domains:
                cluster.status.failure_domains = domains
            else:
                del cluster.status.failure_domains
        if not done.infrastructure_provisioned and (
            reference is None or (provided and provided.is_provisioned)
        ):
            done.infrastructure_provisioned = True
            self.recorder.normal(cluster, "InfrastructureReady", "The infrastructure has been provisioned")
        if reference is None:
            return named("Ready", True)
        return mirror(provided, reference, "Ready", latched=done.infrastructure_provisioned)

    async def _follow_control_plane(self, scope: Scope[Cluster]) -> tuple[Verdict, Provided | None]:
        cluster = scope.obj
        reference, done = cluster.spec.control_plane_ref, cluster.status.initialization
        provided = (
            await self._claim(scope, reference, latched=done.control_plane_initialized) if reference else None
        )
        if reference is None:
            labels = f"{keys.CLUSTER_NAME}={cluster.metadata.name},{keys.CONTROL_PLANE}"
            machines = await self.client.list(Machine, namespace=cluster.metadata.namespace, labels=labels)
            is_up = any(machine.status.node_ref for machine in machines)
            cluster.status.control_plane = status.counters_of(machines)
        else:
            is_up = bool(provided and provided.is_initialized)
            cluster.status.control_plane = provided.counters if provided else None
        if provided and is_up:
            _take_endpoint(cluster, provided)
        is_up = is_up or is_condition_true(cluster.status.conditions, "ControlPlaneInitialized")
        if is_up and not done.control_plane_initialized:
            done.control_plane_initialized = True
            self.recorder.normal(cluster, "ControlPlaneInitialized", "The control plane is up")
        if reference is None:
            is_up = bool(done.control_plane_initialized)
            return named("Available", is_up, "" if is_up else "No control-plane Machine has a Node yet"), None
        return mirror(provided, reference, "Available", latched=done.control_plane_initialized), provided

    async def _claim(
        self, scope: Scope[Cluster], reference: ContractReference, *, latched: bool | None
    ) -> Provided | None:
        cluster = scope.obj
        provided = await self._providers.find(reference, cluster.metadata.namespace, handler=_TO_CLUSTER)
        if scope.is_deleting:
            return provided
        if provided is None:
            scope.misses(reference, latched=latched, retry=self.timers.external_retry)
            return None
        obj = provided.obj
        if claim := foreign_claim(obj, cluster):
            raise TakenError(claim)
        if cluster.spec.topology:
            set_controller_reference(obj, owner=cluster)
        elif not is_controlled_by(obj, owner=cluster):
            set_owner_reference(obj, owner=cluster)
        obj.metadata.labels[keys.CLUSTER_NAME] = cluster.metadata.name
        await self.client.patch(obj)
        provided.copy_failure(cluster.status.deprecated)
        return provided

    async def _keep_kubeconfig(self, scope: Scope[Cluster]) -> None:
        cluster = scope.obj
        name, namespace = cluster.metadata.name, cluster.metadata.namespace
        if present := await self.api_reader.find(Secret, f"{name}-kubeconfig", namespace=namespace):
            due = renewal_time(present, cluster)
            if due is None or scope.now < due:
                scope.requeue(due)
                return
        authority = await self.api_reader.find(Secret, f"{name}-ca", namespace=namespace)
        if authority is None:
            if present:
                message = f"The kubeconfig is due for renewal, but the Secret {name}-ca does not exist"
                self.recorder.warning(cluster, "KubeconfigNotIssued", message)
            scope.requeue(self.timers.external_retry)
            return
        secret = await kubeconfig_secret(cluster, authority, self.kubeconfig_issuer, scope.now)
        if present:
            present.data.update(secret.data)
            await self.client.patch(present, optimistic_lock=True)
            self.recorder.normal(cluster, "KubeconfigRenewed", f"Secret {name}-kubeconfig has been renewed")
        else:
            await self.client.create(secret)
        scope.requeue(renewal_time(present or secret, cluster))

    async def _take_apart(self, scope: Scope[Cluster], members: Members) -> bool:
        cluster = scope.obj
        # The cache may lack a Machine that was just created, and its server must not outlive the network.
        workers = _first_to_go(cluster, members) or _first_to_go(
            cluster, await self._members(cluster, self.api_reader)
        )
        for obj in workers:
            is_owned = any(owner.uid == cluster.metadata.uid for owner in obj.metadata.owner_references)
            if is_owned and not obj.metadata.deletion_timestamp:
                await self.client.delete(obj, missing_ok=True)
        if workers:
            scope.waits(
                "WaitingForWorkersDeletion", listing(f"{obj.gvk.kind} {obj.metadata.name}" for obj in workers)
            )
            scope.requeue(self.timers.delete_retry)
            return False
        for reason, reference in (
            ("WaitingForControlPlaneDeletion", cluster.spec.control_plane_ref),
            ("WaitingForInfrastructureDeletion", cluster.spec.infrastructure_ref),
        ):
            if reference and not await self._remove(cluster, reference):
                scope.waits(reason, f"Waiting for {reference.kind} {reference.name} to go")
                return False
        return True

    async def _remove(self, cluster: Cluster, reference: ContractReference) -> bool:
        """Delete a provider's object, and say whether it is gone, or was never this Cluster's."""
        provided = await self._providers.find(reference, cluster.metadata.namespace, handler=_TO_CLUSTER)
        if provided and foreign_claim(provided.obj, cluster):
            return True
        if provided:
            # Only as its owner do we hear of its end.
            await self._add_owner(provided.obj, cluster)
            if not provided.is_deleting:
                await self.client.delete(provided.obj, missing_ok=True)
        return provided is None


def _awaits_topology(cluster: Cluster) -> bool:
    return bool(cluster.spec.topology) and not (
        cluster.spec.infrastructure_ref and cluster.spec.control_plane_ref
    )


def _first_to_go(cluster: Cluster, members: Members) -> list[Member]:
    workers: list[Member] = [*members.deployments, *members.sets, *members.pools, *members.workers]
    return workers + ([] if cluster.spec.control_plane_ref else [*members.control_plane_machines])


def _take_endpoint(cluster: Cluster, provided: Provided) -> None:
    offered = Endpoint.from_dict(provided.obj.get("spec", "controlPlaneEndpoint", default={}))
    if offered.is_valid and not cluster.spec.control_plane_endpoint.is_valid:
        cluster.spec.control_plane_endpoint = Endpoint(host=offered.host, port=offered.port)
