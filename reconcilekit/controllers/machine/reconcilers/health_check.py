"""Marks unhealthy Machines for their owner, or for an outside remediator. It never deletes one."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, Unpack

from cachetools import LRUCache

from reconcilekit import (
    Client,
    ConflictError,
    GroupVersionKind,
    KindNotServedError,
    Manager,
    NotFoundError,
    ObjectKey,
    Selector,
    field_changed,
    find_condition,
    is_condition_false,
    remove_condition,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineHealthCheck, TemplateReference, keys
from reconcilekit.controllers.machine.base.lifecycle import Lifecycle, Scope
from reconcilekit.controllers.machine.base.reconciler import Settings
from reconcilekit.controllers.machine.base.watching import (
    NODE_CHANGES,
    cluster_facts,
    index_by_cluster,
    index_by_node,
    members_of,
)
from reconcilekit.controllers.machine.providers.references import generate_template
from reconcilekit.controllers.machine.reconcilers.node_lookup import node_of, nodes_of
from reconcilekit.controllers.machine.remote import ClusterNotConnectedError, WorkloadClusters
from reconcilekit.controllers.machine.remote.access import ReadsPastItsCache
from reconcilekit.controllers.machine.rules.health import Judgement, Timeout, judge, remediations_allowed
from reconcilekit.controllers.machine.rules.names import inherited_labels
from reconcilekit.controllers.machine.rules.relations import cluster_key
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import Verdict

EVENT_DETECTED_UNHEALTHY = "DetectedUnhealthy"
"""On a Machine, when a condition's timeout starts."""
EVENT_MACHINE_MARKED_UNHEALTHY = "MachineMarkedUnhealthy"
"""On a Machine, when its remediation is asked for."""
EVENT_REMEDIATION_RESTRICTED = "RemediationRestricted"
"""On a MachineHealthCheck, when too many of its Machines are unhealthy."""

_WAITING = Verdict(False, "WaitingForRemediation", "Waiting for remediation")


class MachineHealthCheckReconciler(Lifecycle[MachineHealthCheck]):
    """Marks unhealthy Machines for their owner, or asks an outside remediator. It never deletes one.

    Nodes are read through `tracker`. While its probes of a cluster fail, none of that cluster's Machines is judged.
    """

    _kind, name = MachineHealthCheck, "machinehealthcheck-controller"
    _reaches_workloads = True

    def __init__(self, client: Client, tracker: WorkloadClusters, **settings: Unpack[Settings]) -> None:
        super().__init__(client, **settings)
        self.tracker = tracker
        self._announced: LRUCache[tuple[str, Timeout], None] = LRUCache(10_000)

    def find_fault(self, machine: Machine, node: Node, /) -> str | None:
        """Override it to say why a Machine is unhealthy beyond what its check names. The check's limits still hold."""
        return None

    def _builder(self, manager: Manager) -> Builder[Any]:
        of_cluster, self._of_node = index_by_cluster(manager, MachineHealthCheck), index_by_node(manager)
        return (
            self._pacer.controller(manager, MachineHealthCheck, self.name)
            .watches(Machine, self._pacer.handler(self._checks_of))
            .watches(
                Cluster, lambda cluster: of_cluster(cluster.key), predicates=[field_changed(cluster_facts)]
            )
            .source(self.tracker.source(of_cluster))
        )

    async def _checks_of(self, machine: Machine) -> list[ObjectKey]:
        found = []
        for check in await members_of(
            self.client, MachineHealthCheck, cluster_key(machine), indexed=bool(self._controller)
        ):
            with suppress(ValueError):
                if Selector.of(check.spec.selector).matches(machine.metadata.labels):
                    found.append(check.key)
        return found

    async def _watch_nodes(self, cluster: ObjectKey) -> None:
        async def of_node(node: Node) -> list[ObjectKey]:
            return [key for machine in self._of_node(cluster, node) for key in await self._checks_of(machine)]

        if self._controller:
            handler = self._pacer.handler(of_node)
            await self.tracker.watch(cluster, self.name, self._controller, Node, handler, [NODE_CHANGES])

    async def _advance(self, scope: Scope[MachineHealthCheck], cluster: Cluster) -> None:
        check, status = scope.obj, scope.obj.status
        await self._watch_nodes(cluster.key)
        judged = await self._judge_targets(scope, cluster)
        if judged is None:
            return
        before = status.to_dict()
        if judged:
            status.targets = [machine.metadata.name for machine, _ in judged]
        else:
            del status.targets
        status.expected_machines = expected = len(judged)
        status.current_healthy = healthy = sum(judgement.is_healthy for _, judgement in judged)
        allowed = remediations_allowed(check.spec.remediation.trigger_if, expected=expected, healthy=healthy)
        status.remediations_allowed = allowed or 0
        refusal = Verdict(
            False, "TooManyUnhealthy", f"{expected - healthy} of {expected} Machines are not healthy"
        )
        scope.report(
            {"RemediationAllowed": refusal if allowed is None else Verdict(True, "RemediationAllowed")}
        )
        is_news = status.to_dict() != before
        for machine, judgement in judged:
            # The change that a write conflicts with brings the next reconcile.
            with scope.deferring_errors(), suppress(NotFoundError, ConflictError):
                is_news |= await self._record(scope, machine, judgement, may_remediate=allowed is not None)
        if allowed is None and is_news and any(judgement.is_unhealthy for _, judgement in judged):
            self.recorder.warning(check, EVENT_REMEDIATION_RESTRICTED, refusal.message)

    async def _judge_targets(
        self, scope: Scope[MachineHealthCheck], cluster: Cluster
    ) -> list[tuple[Machine, Judgement]] | None:
        """None if the Nodes that it would take cannot be seen."""
        check = scope.obj
        selected = await self.client.list(
            Machine, namespace=check.metadata.namespace, labels=check.spec.selector
        )
        targets = [
            machine
            for machine in sorted(selected, key=lambda machine: machine.key)
            if cluster_key(machine) == cluster.key
            and not {keys.PAUSED, keys.SKIP_REMEDIATION} & machine.metadata.annotations.keys()
        ]
        self._pacer.note(check.key, len(targets))
        workload = await self._view_of(cluster.key)
        if workload is None and (
            cluster.status.initialization.control_plane_initialized
            or any(one.status.node_ref for one in targets)
        ):
            return None
        judged = []
        for machine in targets:
            node = await node_of(workload, machine) if workload else None
            judged.append(await self._judge(scope, cluster, machine, node))
        if workload and isinstance(self.tracker, ReadsPastItsCache) and _has_consequences(check, judged):
            # A watch can lag, most of all just after an outage, and a server depends on this.
            nodes = await (await self.tracker.get_api_reader(cluster.key)).list(Node)
            pairs = zip(targets, nodes_of(targets, nodes), strict=True)
            return [await self._judge(scope, cluster, *pair) for pair in pairs]
        return judged

    async def _judge(
        self, scope: Scope[MachineHealthCheck], cluster: Cluster, machine: Machine, node: Node | None
    ) -> tuple[Machine, Judgement]:
        judgement = judge(machine, node, cluster, scope.obj.spec.checks, scope.now)
        is_judged = judgement.is_healthy or judgement.running
        if node and is_judged and (fault := self.find_fault(machine, node)):
            return machine, Judgement(Verdict(False, "UnhealthyNode", fault))
        is_late = judgement.verdict and judgement.verdict.reason == "NodeStartupTimeout"
        return machine, Judgement() if is_late and await self._has_unnoticed_server(machine) else judgement

    async def _has_unnoticed_server(self, machine: Machine) -> bool:
        """So it is after downtime or a pause. Once the Machine has taken note, its timeout starts afresh."""
        if machine.status.initialization.infrastructure_provisioned or machine.metadata.deletion_timestamp:
            return False
        with suppress(KindNotServedError):
            server = await self._providers.find(machine.spec.infrastructure_ref, machine.metadata.namespace)
            return bool(server and server.is_provisioned and server.obj.get("spec", "providerID"))
        return False

    async def _view_of(self, cluster: ObjectKey) -> Client | None:
        # A connection outlasts a few failed probes, but its cache may not hear that a Node has recovered.
        if self.tracker.health(cluster).failing_since:
            return None
        try:
            return await self.tracker.get_client(cluster)
        except ClusterNotConnectedError:
            return None

    async def _record(
        self, scope: Scope[MachineHealthCheck], machine: Machine, judgement: Judgement, *, may_remediate: bool
    ) -> bool:
        """Write a judgement to its Machine, and say whether it is new."""
        check, verdict = scope.obj, judgement.verdict
        for timeout in judgement.running:
            scope.requeue(timeout.end + timedelta(seconds=1))
            if (
                timeout.reason != "NodeStartupTimeout"
                and (machine.metadata.uid, timeout) not in self._announced
            ):
                self._announced[machine.metadata.uid, timeout] = None
                self.recorder.normal(machine, EVENT_DETECTED_UNHEALTHY, timeout.message)
        if verdict is None:
            return False
        if judgement.is_unhealthy:
            verdict = verdict._replace(message=f"{check.metadata.name}: {verdict.message}")
        is_foreign = await self._is_failed_by_another(check, machine)
        is_changed = is_new = not is_foreign and verdict.write_to(machine, "HealthCheckSucceeded", scope.now)
        template, is_marking = check.spec.remediation.template_ref, False
        if judgement.is_healthy and template and may_remediate and not is_foreign:
            is_changed |= await self._withdraw_request(machine, template)
        elif judgement.is_unhealthy and may_remediate and not machine.metadata.deletion_timestamp:
            if template:
                outcome = await self._request_remediation(scope, machine, template)
                is_changed |= (is_reported := outcome.write_to(machine, "ExternallyRemediated", scope.now))
                is_marking = is_reported and outcome == _WAITING
            elif not is_condition_false(machine.status.conditions, "OwnerRemediated"):
                is_changed = is_marking = _WAITING.write_to(machine, "OwnerRemediated", scope.now)
        if is_changed:
            await self.client.patch_status(machine)
        if is_marking:
            self.recorder.normal(machine, EVENT_MACHINE_MARKED_UNHEALTHY, verdict.message)
        return is_new

    async def _is_failed_by_another(self, check: MachineHealthCheck, machine: Machine) -> bool:
        """Two checks of one Machine would otherwise overwrite each other for ever. The first to fail it wins."""
        condition = find_condition(machine.status.conditions, "HealthCheckSucceeded")
        if condition is None or condition.status != "False":
            return False
        author = ObjectKey(namespace=check.metadata.namespace, name=condition.message.partition(":")[0])
        return author != check.key and author in await self._checks_of(machine)

    async def _request_remediation(
        self, scope: Scope[MachineHealthCheck], machine: Machine, reference: TemplateReference
    ) -> Verdict:
        namespace, template = machine.metadata.namespace, None
        with suppress(KindNotServedError):
            if await self._providers.find_as(_request_kind(reference), machine.key):
                return _WAITING
            gvk = GroupVersionKind.parse(reference.api_version, reference.kind)
            template = await self.api_reader.find(gvk, reference.name, namespace=namespace)
        if template is None:
            scope.requeue(self.timers.external_retry)
            return Verdict(
                False, "RemediationTemplateNotFound", f"{reference.kind} {reference.name} does not exist"
            )
        with scope.deferring_errors():
            request = generate_template(
                template,
                namespace=namespace,
                cluster_name=machine.spec.cluster_name,
                name=machine.metadata.name,
                owner=machine,
                labels=inherited_labels(scope.obj),
            )
            await self.client.create(request)
            return _WAITING
        return Verdict(False, "RemediationRequestCreationFailed", "See the operator's log")

    async def _withdraw_request(self, machine: Machine, reference: TemplateReference) -> bool:
        with suppress(KindNotServedError):
            await self._providers.follow(kind := _request_kind(reference))
            request = await self.client.find(kind, machine.key)
            if request and not request.metadata.deletion_timestamp:
                await self.client.delete(request, missing_ok=True)
        return remove_condition(machine.status.conditions, "ExternallyRemediated")


def _has_consequences(check: MachineHealthCheck, judged: list[tuple[Machine, Judgement]]) -> bool:
    """Whether a Machine is about to be failed, or its remediation to be asked for."""
    remediation, healthy = check.spec.remediation, sum(judgement.is_healthy for _, judgement in judged)
    types = ["HealthCheckSucceeded"]
    if remediations_allowed(remediation.trigger_if, expected=len(judged), healthy=healthy) is not None:
        types.append("ExternallyRemediated" if remediation.template_ref else "OwnerRemediated")
    return any(
        not is_condition_false(machine.status.conditions, type_)
        for machine, judgement in judged
        if judgement.is_unhealthy and not machine.metadata.deletion_timestamp
        for type_ in types
    )


def _request_kind(template: TemplateReference) -> GroupVersionKind:
    return GroupVersionKind.parse(template.api_version, template.kind.removesuffix("Template"))
