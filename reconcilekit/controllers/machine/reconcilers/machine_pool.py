"""Ties a MachinePool to its providers, and to the Nodes of the servers that they run."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, Unpack

import attrs

from reconcilekit import (
    ApiError,
    Client,
    ConflictError,
    EnqueueOwner,
    Error,
    Manager,
    NotFoundError,
    ObjectKey,
    Resource,
    TransportError,
    controller_of,
    field_changed,
    is_controlled_by,
    public_message,
    set_controller_reference,
    step,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Cluster, ContractReference, Machine, MachinePool, keys
from reconcilekit.controllers.machine.base.groups import references_of
from reconcilekit.controllers.machine.base.lifecycle import Lifecycle, Scope
from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.watching import NODE_CHANGES, cluster_facts, pools_of
from reconcilekit.controllers.machine.providers.references import is_ready
from reconcilekit.controllers.machine.reconcilers.node_lookup import NodeNotFoundError, node_with
from reconcilekit.controllers.machine.remote import ClusterNotConnectedError, WorkloadClusters
from reconcilekit.controllers.machine.rules import pools
from reconcilekit.controllers.machine.rules.conditions import listing, named
from reconcilekit.controllers.machine.rules.contract import Provided, mirror
from reconcilekit.controllers.machine.rules.node_sync import stamp_for_pool
from reconcilekit.controllers.machine.rules.relations import cluster_key, controller_key
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Applier, Verdict

_TO_POOL = EnqueueOwner(MachinePool)


class MachinePoolReconciler(Lifecycle[MachinePool]):
    """Follows a pool's bootstrap data, servers and Nodes, and deletes the Nodes of servers that have gone.

    If the provider has an object for each server, each gets a Machine. It idles while MachinePools have no CRD.
    """

    _kind, name, _finalizer = MachinePool, "machinepool-controller", keys.POOL_FINALIZER
    _reaches_workloads = True

    def __init__(self, client: Client, tracker: WorkloadClusters, **settings: Unpack[Settings]) -> None:
        super().__init__(client, **settings)
        self.tracker = tracker

    def _builder(self, manager: Manager) -> Builder[Any]:
        async def of_cluster(cluster: ObjectKey) -> list[ObjectKey]:
            return [pool.key for pool in await pools_of(self.client, cluster)]

        async def of_machine(machine: Machine) -> list[ObjectKey]:
            return list(filter(None, [controller_key(machine, MachinePool)]))

        return (
            manager.controller(name=self.name)
            .watches(MachinePool, optional=True)
            .watches(
                Cluster, lambda cluster: of_cluster(cluster.key), predicates=[field_changed(cluster_facts)]
            )
            .watches(Machine, self._pacer.handler(of_machine))
            .source(self.tracker.source(of_cluster))
        )

    async def _former_replicas(self, obj: MachinePool) -> int | None:
        return obj.status.replicas

    async def _advance(self, scope: Scope[MachinePool], cluster: Cluster) -> None:
        pool, infrastructure = scope.obj, scope.provided.get("infrastructure")
        if infrastructure:
            server_kind = infrastructure.obj.get("status", "infrastructureMachineKind")
            with scope.deferring_errors(), suppress(ClusterNotConnectedError):
                await self._follow_nodes(scope, cluster, has_machines=bool(server_kind))
            if server_kind and not infrastructure.is_deleting:
                with scope.deferring_errors():
                    await self._keep_machines(scope, infrastructure, server_kind)
        self._pacer.note(pool.key, len(pool.spec.provider_id_list))
        pool.status.phase = pools.phase_of(pool)
        scope.report({"Available": scope.with_steps("Available", self._availability(scope, cluster))})

    @step("BootstrapConfigReady")
    async def follow_bootstrap(self, pool: MachinePool, /) -> None:
        """Claim the bootstrap object, and take the name of its data."""
        with self._stepping("BootstrapConfigReady") as scope:
            scope.report({"BootstrapConfigReady": await self._follow_bootstrap(scope)})

    @step("InfrastructureReady")
    async def follow_infrastructure(self, pool: MachinePool, /) -> None:
        """Claim the infrastructure machine pool, and take its provider IDs."""
        with self._stepping("InfrastructureReady") as scope:
            verdict, scope.provided["infrastructure"] = await self._follow_infrastructure(scope)
            scope.report({"InfrastructureReady": verdict})

    def _availability(self, scope: Scope[MachinePool], cluster: Cluster) -> Verdict:
        health = self.tracker.health(cluster.key)
        if since := not health.is_connected and (health.last_success or health.failing_since):
            if scope.now >= (end := since + self.timers.conditions_grace):
                return Verdict(None, "ConnectionDown", "The workload cluster cannot be reached")
            scope.requeue(end)
        return pools.availability(scope.obj)

    async def _claim(
        self, scope: Scope[MachinePool], reference: ContractReference, *, latched: bool | None
    ) -> Provided | None:
        pool = scope.obj
        provided = await self._providers.find(reference, pool.metadata.namespace, handler=_TO_POOL)
        if provided is None:
            scope.misses(reference, latched=latched, retry=self.timers.external_retry)
            return None
        set_controller_reference(provided.obj, owner=pool)
        provided.obj.metadata.labels[keys.CLUSTER_NAME] = pool.spec.cluster_name
        await self.client.patch(provided.obj)
        provided.copy_failure(pool.status.deprecated)
        return provided

    async def _follow_bootstrap(self, scope: Scope[MachinePool]) -> Verdict:
        spec, done = scope.obj.spec.template.spec.bootstrap, scope.obj.status.initialization
        if spec.config_ref is None:
            done.bootstrap_data_secret_created = True
            return Verdict(True, "DataSecretProvided")
        provided = await self._claim(scope, spec.config_ref, latched=done.bootstrap_data_secret_created)
        # Unlike a Machine's it can change, since the pool goes on making servers.
        if (
            provided
            and provided.has_bootstrap_data
            and (name := provided.obj.get("status", "dataSecretName"))
        ):
            spec.data_secret_name, done.bootstrap_data_secret_created = name, True
        return mirror(provided, spec.config_ref, "Ready", latched=done.bootstrap_data_secret_created)

    async def _follow_infrastructure(self, scope: Scope[MachinePool]) -> tuple[Verdict, Provided | None]:
        pool, done = scope.obj, scope.obj.status.initialization
        reference = pool.spec.template.spec.infrastructure_ref
        provided = await self._claim(scope, reference, latched=done.infrastructure_provisioned)
        if provided and is_ready(provided.obj) and not provided.is_deleting:
            done.infrastructure_provisioned = True
            ids = provided.obj.get("spec", "providerIDList", default=[])
            pool.status.replicas = provided.obj.get("status", "replicas", default=len(ids))
            # Servers without IDs are a list that is yet to be filled in, and not Nodes to delete.
            if ids or not pool.status.replicas:
                pool.spec.provider_id_list[:] = ids
        return mirror(provided, reference, "Ready", latched=done.infrastructure_provisioned), provided

    async def _follow_nodes(self, scope: Scope[MachinePool], cluster: Cluster, *, has_machines: bool) -> None:
        pool, nodes = scope.obj, []
        await self._watch_nodes(cluster.key)
        workload = await self.tracker.get_client(cluster.key)
        await _delete_nodes(workload, pool, sparing={*pool.spec.provider_id_list})
        for provider_id in filter(None, pool.spec.provider_id_list):
            with scope.deferring_errors(), suppress(NodeNotFoundError, NotFoundError):
                nodes.append(node := await node_with(workload, provider_id))
                if not has_machines:
                    stamp_for_pool(node, pool)
                    await workload.patch(node)
        scope.requeue(pools.note_nodes(pool, nodes, scope.now))

    async def _watch_nodes(self, cluster: ObjectKey) -> None:
        async def of_node(node: Node) -> list[ObjectKey]:
            found = await pools_of(self.client, cluster)
            return [pool.key for pool in found if node.spec.provider_id in pool.spec.provider_id_list]

        if self._controller:
            handler = self._pacer.handler(of_node)
            await self.tracker.watch(cluster, self.name, self._controller, Node, handler, [NODE_CHANGES])

    async def _keep_machines(self, scope: Scope[MachinePool], infrastructure: Provided, kind: str) -> None:
        pool, gvk = scope.obj, attrs.evolve(infrastructure.obj.gvk, kind=kind)
        applier, namespace = Applier(self.client, self.name), pool.metadata.namespace
        await self._providers.follow(gvk, self._pacer.handler(self._of_server))
        machines = {
            one.spec.infrastructure_ref.name: one for one in await self.client.list(Machine, owner=pool)
        }
        for server in await self.client.list(gvk, namespace=namespace, labels=pools.identity_labels(pool)):
            with scope.deferring_errors(), suppress(NotFoundError, ConflictError):
                if machine := machines.get(server.metadata.name):
                    if not machine.metadata.deletion_timestamp:
                        version = machine.status.node_info.get("kubeletVersion", "")
                        await applier.update(machine, pools.machine_intent(pool, server, version))
                    continue
                # A cache may still show a server whose Machine has just taken it along.
                live = await self.api_reader.get(gvk, server.key)
                if not live.metadata.deletion_timestamp and not controller_of(live):
                    await self._create_machine(pool, pools.machine_intent(pool, server, ""))
        for machine in await self.client.list(Machine, owner=pool):
            if named("UpToDate", not machine.metadata.deletion_timestamp).write_to(
                machine, "UpToDate", scope.now
            ):
                with suppress(NotFoundError, ConflictError):
                    await self.client.patch_status(machine)

    async def _create_machine(self, pool: MachinePool, intent: dict[str, Any]) -> None:
        name = intent["metadata"]["name"]
        other = await self.api_reader.find(Machine, name, namespace=pool.metadata.namespace)
        if other and not is_controlled_by(other, owner=pool):
            raise Error(f"the name {name} is taken by a Machine that is not the pool's")
        await Applier(self.client, self.name).create(intent)

    async def _of_server(self, server: Resource) -> list[ObjectKey]:
        labels = server.metadata.labels
        cluster = ObjectKey(namespace=server.metadata.namespace, name=labels.get(keys.CLUSTER_NAME, ""))
        found = await pools_of(self.client, cluster) if keys.POOL_NAME in labels else []
        return [pool.key for pool in found if pools.identity_labels(pool).items() <= labels.items()]

    async def _finalize(self, scope: Scope[MachinePool], cluster: Cluster | None) -> bool:
        pool, left = scope.obj, list[Resource]()
        pool.status.phase = "Deleting"
        scope.report({"Available": named("Available", False, "It is being deleted")})
        if "orphan" in pool.metadata.finalizers:
            return True
        for reference in references_of(pool).values():
            provided = await self._providers.find(reference, pool.metadata.namespace, handler=_TO_POOL)
            holder = controller_of(provided.obj) if provided else None
            if provided and (holder is None or holder.uid == pool.metadata.uid):
                set_controller_reference(provided.obj, owner=pool)  # Only so do we hear of its end.
                left.append(await self.client.patch(provided.obj))
        # Only then the Machines, or the provider would replace their servers.
        left = left or [*await self.api_reader.list(Machine, owner=pool)]
        for obj in left:
            if not obj.metadata.deletion_timestamp:
                await self.client.delete(obj, missing_ok=True)
        if left:
            scope.waits(
                "Deleting", f"Waiting for {listing(f'{one.gvk.kind} {one.metadata.name}' for one in left)}"
            )
            return False
        is_needless = cluster is None or cluster.metadata.deletion_timestamp or not pool.status.node_refs
        return bool(is_needless) or await self._delete_all_nodes(scope)

    async def _delete_all_nodes(self, scope: Scope[MachinePool]) -> bool:
        pool = scope.obj
        try:
            await _delete_nodes(await self.tracker.get_client(cluster_key(pool)), pool, sparing=set())
        except (ClusterNotConnectedError, ApiError, TransportError) as error:
            seconds = pool.spec.template.spec.deletion.node_deletion_timeout_seconds
            is_late = scope.now - (pool.metadata.deletion_timestamp or scope.now) >= timedelta(
                seconds=seconds or 0
            )
            if not seconds or not is_late or self.tracker.health(cluster_key(pool)).is_untried:
                scope.waits("DeletingNodes", public_message(error))
                scope.requeue(self.timers.delete_retry)
                return False
            self.recorder.warning(pool, "FailedDeleteNode", public_message(error))
        return True


async def _delete_nodes(workload: Client, pool: MachinePool, *, sparing: set[str]) -> None:
    for reference in pool.status.node_refs:
        node = await workload.find(Node, reference["name"])
        # Where names are reused, a Node of this name may be another server's by now.
        if node and node.metadata.uid == reference.get("uid") and node.spec.provider_id not in sparing:
            await workload.delete(node, missing_ok=True)
