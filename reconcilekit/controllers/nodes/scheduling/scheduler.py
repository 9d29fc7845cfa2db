"""Packs Pods onto the nodes that exist, and onto as few new ones as it can."""

import functools
import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reconcilekit import ObjectKey
from reconcilekit.api.apps.v1 import DaemonSet
from reconcilekit.api.core.v1 import Namespace, PersistentVolume, PersistentVolumeClaim, Pod
from reconcilekit.api.storage.v1 import StorageClass
from reconcilekit.controllers.disruption import LabelScheme
from reconcilekit.controllers.nodes.keys import HOSTNAME
from reconcilekit.controllers.nodes.rules import taints
from reconcilekit.controllers.nodes.rules.amounts import ONE, Amounts, amounts_of, less, quantities_of, total
from reconcilekit.controllers.nodes.rules.pods import scratch
from reconcilekit.controllers.nodes.scheduling.hosts import Choices, Host, OneMachine
from reconcilekit.controllers.nodes.scheduling.label_tests import NODE_NAME, Term, describe, term_of
from reconcilekit.controllers.nodes.scheduling.needs import Needs, NeedsReader, ports_of
from reconcilekit.controllers.nodes.scheduling.plan import ExistingNode, Plan, PoolOffer
from reconcilekit.controllers.nodes.scheduling.templates import Daemon, Template
from reconcilekit.controllers.nodes.scheduling.topology import Ties, Topology
from reconcilekit.toolkit.drain import daemon_set_of


class Scheduler:
    """Plans without I/O. It is given the objects that Pods refer to, and is good for as long as those are."""

    def __init__(
        self,
        *,
        labels: LabelScheme | None = None,
        daemon_sets: Iterable[DaemonSet] = (),
        volume_claims: Iterable[PersistentVolumeClaim] = (),
        volumes: Iterable[PersistentVolume] = (),
        storage_classes: Iterable[StorageClass] = (),
        namespaces: Iterable[Namespace] = (),
    ) -> None:
        self.labels = labels or LabelScheme()
        self._reader = NeedsReader(self.labels.aliases, volume_claims, volumes, storage_classes, namespaces)
        self._daemons = list(self._read_daemons(daemon_sets))
        self._templates: dict[PoolOffer, Template] = {}

    def solve(self, pods: Iterable[Pod], nodes: Iterable[ExistingNode], pools: Iterable[PoolOffer]) -> Plan:
        """Find a place for each Pod. A bound one is planned as if it had left, so give its node no room."""
        failures: dict[ObjectKey, str] = {}
        topology, wanted, moving = Topology(), [], set()
        shapes: dict[Needs, _Shape] = {}
        for pod in pods:
            moving.add(pod.key)
            try:
                needs = self._reader.of_pod(scratch(pod))
            except ValueError as error:
                failures[pod.key] = str(error)
                continue
            if needs not in shapes:
                shapes[needs] = _Shape(needs, topology.watch(needs))
            wanted.append((pod, shapes[needs]))
        wanted.sort(key=lambda entry: _largest_first(entry[0], entry[1].needs))

        ordered = sorted(nodes, key=lambda node: (not node.is_initialized, node.name))
        existing = {node: self._host_of(node) for node in ordered} if wanted else {}
        offers = sorted(pools, key=_by_weight, reverse=True) if wanted else []
        supplies = [_Supply(self._template_of(offer), _limits_left(offer)) for offer in offers]
        self._count_bound_pods(topology, existing, moving)
        topology.find_domains(list(existing.values()), [one.template.new_host(0) for one in supplies])

        packing = _Packing([host for node, host in existing.items() if node.has_room], supplies)
        counted = functools.cache(
            lambda shape, tallies: _Shape(shape.needs, shape.ties._replace(counted_in=tallies))
        )
        waiting = [(pod, counted(shape, topology.counting(pod))) for pod, shape in wanted]
        failures |= packing.place_all(waiting)
        return Plan(
            new_nodes=[template.new_node(host) for host, template in packing.launched.items()],
            on_existing={node.name: host.pods for node, host in existing.items() if host.pods},
            failures=failures,
            order=packing.order,
        )

    def _read_daemons(self, daemon_sets: Iterable[DaemonSet]) -> Iterable[Daemon]:
        for one in daemon_sets:
            template = one.spec.template
            try:
                yield Daemon(one.key, template.metadata.labels, self._reader.of_template(template.spec))
            except ValueError:
                continue  # Kubernetes cannot read its affinity either, and runs it nowhere.

    def _template_of(self, offer: PoolOffer) -> Template:
        if offer not in self._templates:
            self._templates[offer] = Template(offer, self._daemons, self.labels)
        return self._templates[offer]

    def _host_of(self, node: ExistingNode) -> Host:
        aliases = self.labels.aliases
        labels = {aliases[key]: value for key, value in node.labels.items() if key in aliases}
        labels |= {HOSTNAME: node.name, **node.labels, NODE_NAME: node.name}
        term = term_of(node.requirements or (), aliases)
        free_keys = frozenset(test.key for test in term)
        if node.requirements is not None:
            free_keys |= self.labels.well_known
        machine = OneMachine({}, free_keys)
        host = Host(labels=labels, taints=node.taints, machines=machine, room=machine, choices=Choices(1, {}))
        host.choices = host.narrowed(host.choices, term) or host.choices
        if node.has_room:
            running = {daemon_set_of(pod) for pod in node._live_pods}
            # One that is not launched is as large as its requests, and must still hold the Pods that made those.
            daemons = self._daemons if node.requirements is None else ()
            coming = [one.needs for one in daemons if one.key not in running and one.options_on(host)]
            taken = total(node._requests, *(one.requests for one in coming))
            host.room = OneMachine(less(amounts_of(node.allocatable), taken))
            host.ports = [port for pod in node._live_pods for port in ports_of(pod.spec)]
            host.ports += [port for one in coming for port in one.ports]
        return host

    def _count_bound_pods(
        self, topology: Topology, hosts: dict[ExistingNode, Host], moving: set[ObjectKey]
    ) -> None:
        staying = [
            (pod, host, topology.watch_avoided(self._reader.avoided_by_bound(pod)))
            for node, host in hosts.items()
            for pod in node._live_pods
            if pod.key not in moving
        ]
        for pod, host, avoids in staying if topology else ():
            ties = Ties(topology.counting(pod), (), (), avoids)
            ties.record(host, is_terminating=pod.metadata.deletion_timestamp is not None)


def _largest_first(pod: Pod, needs: Needs) -> tuple[int, int, float, str]:
    created = pod.metadata.creation_timestamp
    size = (-needs.requests.get("cpu", 0), -needs.requests.get("memory", 0))
    return *size, created.timestamp() if created else 0, pod.metadata.uid


def _by_weight(offer: PoolOffer) -> tuple[int, str]:
    return offer.pool.spec.weight or 0, offer.pool.metadata.name


def _limits_left(offer: PoolOffer) -> Amounts:
    in_use = amounts_of(offer.in_use)
    return {name: most - in_use.get(name, 0) for name, most in amounts_of(offer.pool.spec.limits).items()}


class _Shape(NamedTuple):
    """All that matters about a Pod. The replicas of a workload share one."""

    needs: Needs
    ties: Ties


class _Supply(NamedTuple):
    template: Template
    limits_left: Amounts


class _Refusal(NamedTuple):
    """The text is made only if it is shown, since most refusals just lead to the next node."""

    kind: str
    detail: object = None

    def explain(self, host: Host, needs: Needs) -> str:
        match self.kind:
            case "room":
                wanted = ", ".join(
                    f"{name} {amount}" for name, amount in quantities_of(needs.requests).items()
                )
                return f"no instance type that it allows has room for {wanted} beside the DaemonSets"
            case "labels":
                return "no available offering has " + " or ".join(_unmet(host, term) for term in needs.terms)
            case "topology":
                return f"its spread or Pod affinity over {self.detail} cannot hold"
            case "variety":
                return f"too few values of {self.detail} would be left for minValues"
        return str(self.detail)


def _unmet(host: Host, term: Term) -> str:
    alone = [test for test in term if not host.narrowed(host.choices, (test,))]
    return " and ".join(map(describe, alone or term))


class _Packing:
    """The state of one plan."""

    def __init__(self, existing: list[Host], supplies: Sequence[_Supply]) -> None:
        self._hosts, self._existing_count, self._supplies = existing, len(existing), supplies
        self.launched: dict[Host, Template] = {}
        self.order: list[ObjectKey] = []
        # Most nodes are too full for most Pods, and this tells so without a look at the node.
        self._spare = {host: (host.spare("cpu"), host.spare("memory")) for host in existing}
        # For each shape, the nodes that have not refused it for good, and how many it has been shown.
        self._queues: dict[_Shape, tuple[list[tuple[int, int]], int]] = {}

    def place_all(self, waiting: list[tuple[Pod, _Shape]]) -> dict[ObjectKey, str]:
        """A Pod that waits for another, as by affinity, is tried again for as long as that helps."""
        failures: dict[ObjectKey, str] = {}
        while waiting:
            placed_before, again = len(self.order), []
            stuck: dict[_Shape, str] = {}
            last_of = {shape: pod for pod, shape in waiting}
            for pod, shape in waiting:
                if why := stuck.get(shape) or self._place(pod, shape):
                    failures[pod.key] = stuck[shape] = why
                    again += [(pod, shape)] if shape.ties.can_loosen else []
                else:
                    failures.pop(pod.key, None)
                if pod is last_of[shape]:
                    self._queues.pop(shape, None)
            waiting = again if len(self.order) > placed_before else []
        return failures

    def _place(self, pod: Pod, shape: _Shape) -> str | None:
        if self._place_on_known_host(pod, shape):
            return None
        reasons = []
        for supply in self._supplies:
            if not (why := self._launch_for(pod, shape, supply)):
                return None
            reasons.append(f"NodePool {supply.template.pool.metadata.name}: {why}")
        return "; ".join(reasons) or "it fits on no node, and no NodePool can launch one"

    def _rank(self, index: int) -> tuple[int, int]:
        return (0 if index < self._existing_count else len(self._hosts[index].pods)), index

    def _place_on_known_host(self, pod: Pod, shape: _Shape) -> bool:
        queue, shown = self._queues.get(shape, ([], 0))
        cpu, memory = (shape.needs.requests.get(name, 0) for name in ("cpu", "memory"))
        for index, host in enumerate(self._hosts[shown:], shown):
            if (spare := self._spare[host])[0] >= cpu and spare[1] >= memory:
                heapq.heappush(queue, self._rank(index))
        self._queues[shape] = (queue, len(self._hosts))
        kept, is_placed = [], False
        while queue and not is_placed:
            rank = heapq.heappop(queue)
            if rank != (current := self._rank(rank[1])):
                heapq.heappush(queue, current)
                continue
            host = self._hosts[rank[1]]
            outcome = self._fit(host, shape, self.launched.get(host))
            if isinstance(outcome, Choices):
                is_placed = True
                self._take(host, pod, shape, outcome)
            if isinstance(outcome, Choices) or (outcome.kind == "topology" and shape.ties.can_loosen):
                kept.append(rank[1])
        for index in kept:
            heapq.heappush(queue, self._rank(index))
        return is_placed

    def _launch_for(self, pod: Pod, shape: _Shape, supply: _Supply) -> str | None:
        template, left = supply
        host = template.new_host(len(self._hosts))
        if not host.choices.options:
            return "no available offering meets its requirements"
        if isinstance(outcome := self._fit(host, shape, template), _Refusal):
            return outcome.explain(host, shape.needs)
        if left:
            host.choices = host.choices._replace(options=template.within(left, host.choices.options))
            if left.get("nodes", ONE) < ONE or isinstance(
                outcome := self._fit(host, shape, template), _Refusal
            ):
                return "a node for it would exceed the limits"
            for name in left:
                left[name] -= (
                    ONE if name == "nodes" else template.options.capacity.most(name, outcome.options)
                )
        self._hosts.append(host)
        self.launched[host] = template
        self._take(host, pod, shape, outcome)
        return None

    def _fit(self, host: Host, shape: _Shape, template: Template | None) -> Choices | _Refusal:
        needs = shape.needs
        options = host.room.holding(total(host.requests, needs.requests), host.choices.options)
        if not options:
            return _Refusal("room")
        if taint := taints.first_untolerated(needs.tolerations, host.taints):
            return _Refusal("taint", f"it does not tolerate {taints.describe(taint)}")
        if any(port.clashes_with(host.ports) for port in needs.ports):
            return _Refusal("ports")
        for running, daemon in template.daemons if template and (needs.ports or needs.anti_affinity) else ():
            if _excludes(needs, daemon) and not (options := options & ~running):
                return _Refusal("daemon", f"it cannot share a node with DaemonSet {daemon.key}")
        refusal = None
        for term in needs.terms:
            narrowed = host.narrowed(Choices(options, host.choices.allowed), term)
            outcome = narrowed and shape.ties.settle(host, narrowed)
            if isinstance(outcome, str):
                refusal = _Refusal("topology", outcome)
            elif outcome and (key := host.lacks_variety(outcome)):
                refusal = refusal or _Refusal("variety", key)
            elif outcome:
                return outcome
        if not needs.terms:
            return _Refusal("terms", "its node affinity, or a volume's, matches no node")
        return refusal or _Refusal("room" if host.may_pass(host.choices, needs.terms) else "labels")

    def _take(self, host: Host, pod: Pod, shape: _Shape, choices: Choices) -> None:
        host.choices, host.requests = choices, total(host.requests, shape.needs.requests)
        host.ports += shape.needs.ports
        host.pods.append(pod)
        self._spare[host] = (host.spare("cpu"), host.spare("memory"))
        shape.ties.record(host)
        self.order.append(pod.key)


def _excludes(needs: Needs, daemon: Daemon) -> bool:
    return any(port.clashes_with(daemon.needs.ports) for port in needs.ports) or any(
        term.pods.has(daemon.key.namespace, daemon.pod_labels) for term in needs.anti_affinity
    )
