"""Puts a ClusterResourceSet's manifests, such as a CNI, into the clusters that it selects."""

import asyncio
from contextlib import suppress
from typing import Any, Unpack
from weakref import WeakValueDictionary

from reconcilekit import (
    AlreadyExistsError,
    ApiError,
    Client,
    Error,
    GroupVersionKind,
    KindNotServedError,
    Manager,
    ObjectKey,
    ObjectMeta,
    Predicate,
    Request,
    Resource,
    Result,
    Selector,
    Unstructured,
    field_changed,
    metadata_only,
    public_message,
    set_owner_reference,
)
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterResourceSet,
    ClusterResourceSetBinding,
    ClusterResourceSetBindingSpec,
    ResourceBinding,
    ResourceSetBinding,
    keys,
)
from reconcilekit.controllers.machine.base.lifecycle import Scope, is_paused
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler, Settings
from reconcilekit.controllers.machine.remote import ClusterNotConnectedError, WorkloadClusters
from reconcilekit.controllers.machine.rules.conditions import listing, named
from reconcilekit.controllers.machine.rules.manifests import SECRET_TYPE, Manifests
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Verdict, with_finalizer

_SOURCES = {kind: GroupVersionKind("", "v1", kind) for kind in ("ConfigMap", "Secret")}
_DELETIONS = Predicate[Any](create=lambda event: False, update=lambda event: False)
_Sources = dict[tuple[str, str], Manifests]


class ClusterResourceSetReconciler(BaseReconciler):
    """Applies a set's ConfigMaps and Secrets to each Cluster that it selects, and records that in a binding.

    It never deletes anything in a workload cluster.
    """

    name = "clusterresourceset-controller"
    _events_api = None
    _runs_steps = True

    def __init__(self, client: Client, tracker: WorkloadClusters, **settings: Unpack[Settings]) -> None:
        super().__init__(client, **settings)
        self.tracker = tracker
        self._locks = WeakValueDictionary[ObjectKey, asyncio.Lock]()

    def _builder(self, manager: Manager) -> Builder[Any]:
        async def beside(key: ObjectKey) -> list[ObjectKey]:
            return [one.key for one in await self.client.list(ClusterResourceSet, namespace=key.namespace)]

        async def naming(source: Resource) -> list[ClusterResourceSet]:
            sets = await self.client.list(ClusterResourceSet, namespace=source.metadata.namespace)
            return [one for one in sets if (source.gvk.kind, source.metadata.name) in _named_by(one)]

        def facts(cluster: Cluster) -> object:
            metadata = cluster.metadata
            return metadata.uid, metadata.labels, metadata.deletion_timestamp, is_paused(cluster, cluster)

        builder = manager.controller(ClusterResourceSet, name=self.name)
        for gvk in _SOURCES.values():
            builder.watches(metadata_only(gvk), naming)
        builder.watches(Cluster, lambda cluster: beside(cluster.key), predicates=[field_changed(facts)])
        builder.watches(
            ClusterResourceSetBinding, lambda binding: beside(binding.key), predicates=[_DELETIONS]
        )
        return builder.source(self.tracker.source(beside))

    def _permit(self, manager: Manager) -> None:
        manager.permit(ClusterResourceSet, "patch")
        manager.permit(ClusterResourceSetBinding, "get", "create", "patch", "delete")
        manager.permit(Cluster, "get")
        for kind in _SOURCES.values():
            manager.permit(kind, "get")

    async def reconcile(self, request: Request, /) -> Result:
        """Reconcile the ClusterResourceSet of `request.key`."""
        resource_set = await self.client.find(ClusterResourceSet, request.key)
        if resource_set is None or not self._is_mine(resource_set):
            return Result()
        if is_paused(resource_set, None):
            scope = Scope(resource_set, self.clock.now())
            scope.report({"Paused": named("Paused", True)})
            return await scope.finish(self.client)
        return await with_finalizer(
            self.client,
            resource_set,
            keys.RESOURCE_SET_FINALIZER,
            reconcile=self._keep,
            finalize=self._tidy_bindings,
        )

    async def _keep(self, resource_set: ClusterResourceSet) -> Result:
        await self._tidy_bindings(resource_set)
        scope = Scope(resource_set, self.clock.now())
        await scope.run_steps(self)
        verdict = Verdict(False, "InternalError", "See the operator's log")
        with scope.deferring_errors():
            verdict = await self._apply_everywhere(scope)
        scope.report(
            {"ResourcesApplied": scope.with_steps("Applied", verdict), "Paused": named("Paused", False)}
        )
        resource_set.status.observed_generation = resource_set.metadata.generation
        return await scope.finish(self.client)

    async def _apply_everywhere(self, scope: Scope[ClusterResourceSet]) -> Verdict:
        resource_set, namespace = scope.obj, scope.obj.metadata.namespace
        try:
            selector = Selector.of(resource_set.spec.cluster_selector)
        except ValueError as error:
            return Verdict(False, "NotApplied", f"spec.clusterSelector is malformed: {error}")
        if not selector:
            return Verdict(False, "NotApplied", "spec.clusterSelector is empty, which selects no Cluster")
        sources: _Sources = {}
        reason, problems = "NotApplied", []
        for kind, name in _named_by(resource_set):
            source = await self.api_reader.find(_SOURCES[kind], name, namespace=namespace)
            if source is None:
                problems.append(f"{kind} {name} does not exist")
            elif kind == "Secret" and source.get("type") != SECRET_TYPE:
                reason = "WrongSecretType"
                problems.append(f"Secret {name} must have the type {SECRET_TYPE}")
            else:
                sources[kind, name] = Manifests.of(source)
        for cluster in await self.client.list(Cluster, namespace=namespace, labels=selector):
            if cluster.metadata.deletion_timestamp or is_paused(cluster, cluster):
                continue
            try:
                # Sets share a Cluster's binding, and a conflict on it would have manifests applied twice.
                async with self._locks.setdefault(cluster.key, asyncio.Lock()):
                    await self._apply_to(scope, cluster, sources)
            except Exception as error:
                problems.append(f"Cluster {cluster.metadata.name}: {public_message(error)}")
                if not isinstance(
                    error, ClusterNotConnectedError
                ):  # The tracker wakes us when it has connected.
                    scope.errors.append(error)
        return Verdict(False, reason, listing(problems, "; ")) if problems else Verdict(True, "Applied")

    async def _apply_to(self, scope: Scope[ClusterResourceSet], cluster: Cluster, sources: _Sources) -> None:
        resource_set = scope.obj
        if not _due(resource_set, await self.client.find(ClusterResourceSetBinding, cluster.key), sources):
            return
        workload = await self.tracker.get_client(cluster.key)
        binding = await self.api_reader.find(
            ClusterResourceSetBinding, cluster.key
        ) or ClusterResourceSetBinding(
            metadata=ObjectMeta(name=cluster.metadata.name, namespace=cluster.metadata.namespace),
            spec=ClusterResourceSetBindingSpec(cluster_name=cluster.metadata.name),
        )
        set_owner_reference(binding, owner=resource_set)
        if (entry := _entry_of(resource_set, binding)) is None:
            entry = ResourceSetBinding(cluster_resource_set_name=resource_set.metadata.name)
            binding.spec.bindings.append(entry)
        records, failures = {(one.kind, one.name): one for one in entry.resources}, []
        for (kind, name), manifests in _due(resource_set, binding, sources).items():
            refused = await self._send(workload, manifests, resource_set, is_secret=kind == "Secret")
            failures += [f"{kind} {name}: {problem}" for problem in refused]
            former = records.get((kind, name))
            if not refused or former is None or (former.applied, former.hash) != (False, manifests.hash):
                records[kind, name] = ResourceBinding(
                    kind=kind,
                    name=name,
                    applied=not refused,
                    hash=manifests.hash,
                    last_applied_time=scope.now,
                )
        entry.resources = list(records.values())
        await (
            self.client.patch(binding, optimistic_lock=True)
            if binding.metadata.uid
            else self.client.create(binding)
        )
        if failures:
            raise Error(listing(failures, "; "))

    async def _send(
        self, workload: Client, manifests: Manifests, resource_set: ClusterResourceSet, *, is_secret: bool
    ) -> list[str]:
        """Returns what was refused. One object that is holds up no other."""
        try:
            objects = manifests.objects()
        except ValueError as error:
            return [str(error)]
        refused = []
        for obj in objects:
            try:
                await self._put(workload, obj, resource_set)
            except (ApiError, KindNotServedError, ValueError) as error:
                # The server's message may quote a value.
                said = type(error).__name__ if is_secret else public_message(error)
                refused.append(f"{obj.gvk.kind} {obj.metadata.name} was refused ({said})")
        return refused

    async def _put(self, workload: Client, obj: Unstructured, resource_set: ClusterResourceSet) -> None:
        if resource_set.spec.strategy == "Reconcile":
            await workload.apply(obj, force=True, field_manager=self.name)
        else:
            with suppress(AlreadyExistsError):
                await workload.create(obj, field_manager=self.name)

    async def _tidy_bindings(self, resource_set: ClusterResourceSet) -> None:
        """A Cluster that is made again under its name must get everything again, and so must a set's successor."""
        is_deleting = resource_set.metadata.deletion_timestamp is not None
        reader = self.api_reader if is_deleting else self.client
        for binding in await reader.list(
            ClusterResourceSetBinding, namespace=resource_set.metadata.namespace
        ):
            if (entry := _entry_of(resource_set, binding)) is None:
                continue
            if is_deleting:
                binding.spec.bindings.remove(entry)
                owners = binding.metadata.owner_references
                owners[:] = [owner for owner in owners if owner.uid != resource_set.metadata.uid]
            cluster = await self.client.find(Cluster, binding.key) or await self.api_reader.find(
                Cluster, binding.key
            )
            if cluster is None or cluster.metadata.deletion_timestamp or not binding.spec.bindings:
                await self.client.delete(binding, missing_ok=True)
            else:
                await self.client.patch(binding, optimistic_lock=True)


def _named_by(resource_set: ClusterResourceSet) -> list[tuple[str, str]]:
    return [(one.kind, one.name) for one in resource_set.spec.resources]


def _entry_of(
    resource_set: ClusterResourceSet, binding: ClusterResourceSetBinding | None
) -> ResourceSetBinding | None:
    entries = binding.spec.bindings if binding else []
    return next((one for one in entries if one.cluster_resource_set_name == resource_set.metadata.name), None)


def _due(
    resource_set: ClusterResourceSet, binding: ClusterResourceSetBinding | None, sources: _Sources
) -> _Sources:
    entry = _entry_of(resource_set, binding)
    applied = {(one.kind, one.name): one.hash for one in (entry.resources if entry else ()) if one.applied}
    return {
        key: manifests
        for key, manifests in sources.items()
        if key not in applied
        or (resource_set.spec.strategy == "Reconcile" and applied[key] != manifests.hash)
    }
