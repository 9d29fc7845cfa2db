"""Keeps a ClusterClass's templates with it, and publishes its variables."""

from collections.abc import Sequence
from typing import Any

from reconcilekit import (
    KindNotServedError,
    Manager,
    ObjectKey,
    Request,
    Result,
    field_changed,
)
from reconcilekit.controllers.machine.api import Cluster, ClusterClass, TemplateReference, keys
from reconcilekit.controllers.machine.base.lifecycle import Scope, is_paused
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler
from reconcilekit.controllers.machine.rules.conditions import listing, named
from reconcilekit.controllers.machine.rules.relations import class_key
from reconcilekit.controllers.machine.topology.reading import find_template
from reconcilekit.controllers.machine.topology.state import TopologyError, template_references
from reconcilekit.controllers.machine.topology.variables import schemas_of
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Verdict, with_finalizer


class ClusterClassReconciler(BaseReconciler):
    """Makes a ClusterClass an owner of its templates, and checks and publishes its variables.

    Clusters wait until it has seen their class's latest change. A deleted class stays while a Cluster uses it.
    """

    name = "clusterclass-controller"
    _runs_steps = True

    def _builder(self, manager: Manager) -> Builder[Any]:
        return manager.controller(ClusterClass, name=self.name).watches(
            Cluster, class_key, predicates=[field_changed(class_key)]
        )

    async def reconcile(self, request: Request, /) -> Result:
        """Reconcile the ClusterClass of `request.key`."""
        cluster_class = await self.client.find(ClusterClass, request.key)
        if cluster_class is None or not self._is_mine(cluster_class):
            return Result()
        return await with_finalizer(
            self.client,
            cluster_class,
            keys.CLASS_FINALIZER,
            reconcile=self._keep,
            finalize=self._keep_if_used,
        )

    async def _keep_if_used(self, cluster_class: ClusterClass) -> Result | None:
        users = await self._users(cluster_class.key)
        return await self._keep(cluster_class, users) if users else None

    async def _keep(self, cluster_class: ClusterClass, users: Sequence[str] = ()) -> Result:
        paused, is_complete = is_paused(cluster_class, None), True
        scope = Scope(cluster_class, self.clock.now())
        verdicts = {"Paused": named("Paused", paused)}
        if users:
            verdicts["Deleting"] = Verdict(True, "InUse", f"Waiting for the Clusters {listing(users)}")
        if not paused:
            outdated = set()
            for reference in template_references(cluster_class).values():
                if template := await find_template(
                    self._providers, reference, cluster_class.metadata.namespace
                ):
                    await self._add_owner(template, cluster_class)
                is_complete &= template is not None
                if not await self._is_up_to_date(reference):
                    outdated.add(f"{reference.kind} {reference.name}")
            message = (
                f"Not in the version of their CRD's contract label: {listing(outdated)}" if outdated else ""
            )
            verdicts["RefVersionsUpToDate"] = named("UpToDate", not outdated, message, prefix="RefVersions")
            verdicts["VariablesReady"] = _publish_variables(cluster_class)
            await scope.run_steps(self)
            cluster_class.status.observed_generation = cluster_class.metadata.generation
        scope.report(verdicts)
        scope.requeue(None if is_complete and not users else self.timers.external_retry)
        return await scope.finish(self.client)

    async def _users(self, key: ObjectKey) -> list[str]:
        def among(clusters: list[Cluster]) -> list[str]:
            return [str(cluster.key) for cluster in clusters if class_key(cluster) == key]

        # The cache may lack a Cluster that was just created.
        return among(await self.client.list(Cluster)) or among(
            await self.api_reader.list(Cluster, namespace=key.namespace)
        )

    async def _is_up_to_date(self, reference: TemplateReference) -> bool:
        try:
            kind = await self._providers.kind(reference.api_version.rpartition("/")[0], reference.kind)
        except KindNotServedError:
            return False
        return kind.gvk.api_version == reference.api_version


def _publish_variables(cluster_class: ClusterClass) -> Verdict:
    try:
        schemas_of(cluster_class)
    except TopologyError as error:
        return Verdict(False, "VariableDiscoveryFailed", str(error))
    definitions = sorted(
        (one.to_dict() for one in cluster_class.spec.variables), key=lambda one: str(one["name"])
    )
    cluster_class.status.variables[:] = [
        {"name": one.pop("name"), "definitionsConflict": False, "definitions": [{"from": "inline", **one}]}
        for one in definitions
    ]
    return Verdict(True, "VariablesReady")
