"""Makes a Cluster's objects match its topology. Everything is worked out and checked before anything is written."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Unpack

from reconcilekit import (
    ApiError,
    Client,
    ConflictError,
    Error,
    Manager,
    ObjectKey,
    Request,
    Resource,
    Result,
    TerminalError,
    field_changed,
    public_message,
)
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    ContractReference,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    keys,
)
from reconcilekit.controllers.machine.base.lifecycle import Scope, is_paused
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler, Settings
from reconcilekit.controllers.machine.base.watching import to_cluster
from reconcilekit.controllers.machine.rules.admission import blocking_errors, fill_defaults
from reconcilekit.controllers.machine.rules.relations import class_key
from reconcilekit.controllers.machine.rules.versions import kubelets_differ
from reconcilekit.controllers.machine.topology.cleanup import delete_unused_copies
from reconcilekit.controllers.machine.topology.desired import Design
from reconcilekit.controllers.machine.topology.patches import PatchGenerator, refuse_other_extensions
from reconcilekit.controllers.machine.topology.planning import FIELD_MANAGER, Plan, Planner
from reconcilekit.controllers.machine.topology.reading import owned_labels, read_blueprint
from reconcilekit.controllers.machine.topology.state import (
    CONTROL_PLANE,
    INFRASTRUCTURE,
    Blueprint,
    TopologyError,
    UnwatchedError,
    Workers,
    template_references,
)
from reconcilekit.controllers.machine.topology.variables import complete_variables
from reconcilekit.model import Json
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Applier, Verdict

_BY_CLASS = "machine/class"


class ClusterReconciler(BaseReconciler):
    """Makes a Cluster's objects match its topology, orders upgrades, and reports in `TopologyReconciled`.

    `patch_generators` serve the patches that a class declares as `external`, by their `generatePatchesExtension`.
    By default there are none, and such a patch fails.
    """

    name = "topology-cluster-controller"
    _runs_steps = True

    def __init__(
        self,
        client: Client,
        *,
        patch_generators: Mapping[str, PatchGenerator] | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(client, **settings)
        self.patch_generators = dict(patch_generators or {})
        self._untidy: set[ObjectKey] = set()

    def _builder(self, manager: Manager) -> Builder[Any]:
        def is_owned(obj: Resource) -> bool:
            return keys.OWNED in obj.metadata.labels

        def version(machine: Machine) -> object:
            return machine.spec.version, machine.status.node_info.get("kubeletVersion", machine.spec.version)

        def progress(pool: MachinePool) -> object:
            return _shape(pool), kubelets_differ(pool)

        manager.cache.index(Cluster, _BY_CLASS, lambda one: str(key) if (key := class_key(one)) else None)
        return (
            manager.controller(Cluster, name=self.name, predicates=[field_changed(_shape)])
            .watches(ClusterClass, self._clusters_of)
            .watches(MachineDeployment, to_cluster, predicates=[field_changed(_shape)])
            .watches(MachineHealthCheck, to_cluster, predicates=[field_changed(_shape)])
            .watches(Machine, self._pacer.handler(to_cluster), predicates=[is_owned, field_changed(version)])
            .watches(MachinePool, to_cluster, predicates=[field_changed(progress)], optional=True)
        )

    async def _clusters_of(self, cluster_class: ClusterClass) -> list[Cluster]:
        return await self.client.list(Cluster, fields={_BY_CLASS: str(cluster_class.key)})

    async def _users_of(self, template: Resource) -> list[ObjectKey]:
        """The Clusters whose class has this template."""
        namespace = template.metadata.namespace
        return [
            cluster.key
            for cluster_class in await self.client.list(ClusterClass, namespace=namespace)
            if (template.gvk.kind, template.metadata.name)
            in {(one.kind, one.name) for one in template_references(cluster_class).values()}
            for cluster in await self._clusters_of(cluster_class)
        ]

    async def reconcile(self, request: Request, /) -> Result:
        """Reconcile the topology of the Cluster of `request.key`."""
        cluster = await self.client.find(Cluster, request.key)
        if cluster is None or cluster.spec.topology is None or not self._is_mine(cluster):
            self._pacer.note(request.key, 0)
            self._untidy.discard(request.key)
            return Result()
        scope = Scope(cluster, self.clock.now())
        try:
            verdict = await self._work(scope)
        except ConflictError:
            raise
        except Exception as error:
            verdict = Verdict(False, "ReconcileFailed", public_message(error))
            if isinstance(error, UnwatchedError):
                scope.requeue(self.timers.external_retry)
            else:
                scope.errors.append(TerminalError(error) if isinstance(error, TopologyError) else error)
        if verdict is None:
            return Result()
        scope.report({"TopologyReconciled": verdict})
        return await scope.finish(self.client)

    async def _work(self, scope: Scope[Cluster]) -> Verdict | None:
        """None if the Cluster or its class has changed meanwhile, in which case an event is on its way."""
        if is_paused(scope.obj, scope.obj):
            return Verdict(False, "Paused")
        if scope.is_deleting:
            return Verdict(False, "Deleting")
        cluster = copy.copy(scope.obj)
        fill_defaults(cluster)
        topology, key = cluster.spec.topology, class_key(cluster)
        if errors := blocking_errors(cluster):
            raise TopologyError(f"{errors[0].path} {errors[0].problem}")
        cluster_class = await self.client.find(ClusterClass, key) if key else None
        if topology is None or cluster_class is None:
            raise TopologyError(f"ClusterClass {key} does not exist")
        if cluster_class.status.observed_generation != cluster_class.metadata.generation:
            return Verdict(
                False, "ClusterClassNotReconciled", f"Waiting for ClusterClass {key} to be reconciled"
            )
        refuse_other_extensions(cluster_class.spec.patches)
        complete_variables(topology, cluster_class)
        cluster.metadata.labels.update(owned_labels(cluster))
        blueprint = await read_blueprint(self._providers, cluster_class, cluster, self._users_of)
        plan = await self._plan(cluster, blueprint, known=(scope.obj, cluster_class))
        if plan is None:
            return None
        self._pacer.note(cluster.key, len(plan.current.machines))
        await self._store_decisions(cluster, plan.design)
        scope.obj = cluster
        try:
            await self._carry_out(plan)
        except Exception:
            self._untidy.add(cluster.key)
            raise
        finally:
            reader = self.api_reader if cluster.key in self._untidy else self.client
            for obj in await delete_unused_copies(self.client, reader, self.api_reader, cluster, blueprint):
                self.recorder.normal(cluster, "TopologyDelete", f"{obj.gvk.kind} {obj.metadata.name}")
        self._untidy.discard(cluster.key)
        await scope.run_steps(self)
        return scope.with_steps("Reconciled", plan.design.versions.verdict)

    async def _plan(
        self, cluster: Cluster, blueprint: Blueprint, *, known: Iterable[Resource]
    ) -> Plan | None:
        """The cache is believed only if it calls for no change. It can lag, if only behind a lost reply."""
        planner = Planner(
            providers=self._providers,
            client=self.client,
            generators=self.patch_generators,
            random=self.random,
        )
        with suppress(TopologyError):
            plan = await planner.plan(cluster, blueprint, self.client)
            if await planner.is_carried_out(plan):
                return plan
        plan = await planner.plan(cluster, blueprint, self.api_reader)
        for obj in known:
            live = await self.api_reader.find(obj.gvk, obj.key)
            if live is None or _shape(live) != _shape(obj):
                return None
        return plan

    async def _store_decisions(self, cluster: Cluster, design: Design) -> None:
        """Names are stored before their objects exist, so that no crash can lead to a second one."""
        cluster.spec.infrastructure_ref = ContractReference.from_dict(design.reference(INFRASTRUCTURE))
        cluster.spec.control_plane_ref = ContractReference.from_dict(design.reference(CONTROL_PLANE))
        if design.versions.verdict.status:
            cluster.metadata.annotations.pop(keys.UPGRADE_STEP, None)
        else:
            cluster.metadata.annotations[keys.UPGRADE_STEP] = design.versions.control_plane
        await self.client.patch(cluster, optimistic_lock=True)

    async def _carry_out(self, plan: Plan) -> None:
        cluster, applier = plan.design.cluster, Applier(self.client, FIELD_MANAGER)
        for slot, intent in plan.intents.items():
            obj, name = plan.current.objects.get(slot), intent["metadata"]["name"]
            try:
                if obj is None:
                    await applier.create(intent)
                    self.recorder.normal(cluster, "TopologyCreate", f"{intent['kind']} {name}")
                    continue
                if isinstance(obj, Workers):
                    await self._keep_replicas(obj, intent)
                if await applier.update(obj, intent):
                    self.recorder.normal(cluster, "TopologyUpdate", f"{intent['kind']} {name}")
            except ConflictError:
                raise
            except ApiError as error:
                # A name that is drawn afresh for each attempt would change the condition each time.
                raise Error(f"{slot} was refused: {_reasons(error).replace(name, '...')}") from error
        for obj in plan.unwanted:
            await self.client.delete(obj, missing_ok=True)
            self.recorder.normal(cluster, "TopologyDelete", f"{obj.gvk.kind} {obj.metadata.name}")

    async def _keep_replicas(self, workers: Workers, intent: Json) -> None:
        """A count that the topology lets go of would fall to the default, unless someone else holds it first."""
        if "replicas" in intent["spec"] or await Applier(self.client, FIELD_MANAGER).is_settled(
            workers, intent
        ):
            return
        live = await self.api_reader.get(workers.gvk, workers.key)
        if (replicas := live.get("spec", "replicas")) is not None:
            metadata = {key: intent["metadata"][key] for key in ("name", "namespace")}
            held = {
                "metadata": metadata | {"resourceVersion": live.metadata.resource_version},
                "spec": {"replicas": replicas},
            }
            await self.client.apply(type(workers).from_dict(held), field_manager=f"{FIELD_MANAGER}-replicas")


def _reasons(error: ApiError) -> str:
    """The server lists them in another order each time."""
    causes = sorted(f"{one.field}: {one.message}" for one in error.causes if one.field)
    return "; ".join(causes) if len(causes) > 1 else error.message


def _shape(obj: Resource) -> object:
    return obj.metadata.uid, obj.metadata.generation, obj.metadata.labels, obj.metadata.annotations
