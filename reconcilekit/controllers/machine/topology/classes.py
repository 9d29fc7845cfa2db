"""Keeps a ClusterClass's templates with it, and publishes its variables."""

from typing import Any

from reconcilekit import KindNotServedError, Manager, Request, Result
from reconcilekit.controllers.machine.api import ClusterClass, TemplateReference
from reconcilekit.controllers.machine.conditions import Verdict, listing, named, report
from reconcilekit.controllers.machine.lifecycle import is_paused
from reconcilekit.controllers.machine.settings import Configured
from reconcilekit.controllers.machine.topology.reading import find_template
from reconcilekit.controllers.machine.topology.state import TopologyError, template_references
from reconcilekit.controllers.machine.topology.variables import schemas_of
from reconcilekit.runtime import Builder


class ClusterClassReconciler(Configured):
    """Makes a ClusterClass an owner of its templates, and checks and publishes its variables.

    Clusters wait until it has seen their class's latest change.
    """

    name = "clusterclass-controller"

    def _wire(self, manager: Manager) -> Builder[Any]:
        return manager.controller(ClusterClass, name=self.name)

    async def reconcile(self, request: Request, /) -> Result:
        """Make one pass over the ClusterClass of `request.key`."""
        cluster_class = await self.client.find(ClusterClass, request.key)
        if (
            cluster_class is None
            or not self._is_mine(cluster_class)
            or cluster_class.metadata.deletion_timestamp
        ):
            return Result()
        paused, is_complete = is_paused(cluster_class, None), True
        verdicts = {"Paused": named("Paused", paused)}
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
            cluster_class.status.observed_generation = cluster_class.metadata.generation
        for type_, verdict in verdicts.items():
            report(cluster_class, type_, verdict, self.clock.now())
        await self.client.patch_status(cluster_class)
        return Result(requeue_after=None if is_complete else self.timers.external_retry)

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
