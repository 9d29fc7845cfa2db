"""What a Pod asks of a node, read once into values that are cheap to compare."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from reconcilekit import LabelSelector, ObjectKey, Selector
from reconcilekit.api.core.v1 import (
    Namespace,
    NodeSelector,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodAffinityTerm,
    PodSpec,
    Toleration,
)
from reconcilekit.api.storage.v1 import StorageClass
from reconcilekit.controllers.disruption.labels import REGION, ZONE
from reconcilekit.controllers.nodes.rules.amounts import Amounts, requests_of
from reconcilekit.controllers.nodes.scheduling.label_tests import Term, label_test, term_of, term_of_labels
from reconcilekit.toolkit.drain import volume_claims_of

_MOST_TERMS = 256


class Port(NamedTuple):
    number: int
    protocol: str
    address: str | None
    """None for all of the node's addresses."""

    def clashes_with(self, others: Iterable["Port"]) -> bool:
        return any(
            one[:2] == self[:2] and (one.address == self.address or not (one.address and self.address))
            for one in others
        )


class PodSet(NamedTuple):
    """The Pods that a rule is about."""

    namespaces: frozenset[str] | None
    selector: Selector

    def has(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return (self.namespaces is None or namespace in self.namespaces) and self.selector.matches(labels)


class Neighbours(NamedTuple):
    """Pods to be with, or to avoid, in the domains of a label."""

    key: str
    pods: PodSet


class Spread(NamedTuple):
    key: str
    pods: PodSet
    max_skew: int
    min_domains: int
    counted_terms: tuple[Term, ...]
    """Only the nodes that pass one of these count."""
    honours_taints: bool


@attrs.frozen(cache_hash=True)
class Needs:
    """Pods with equal needs fit in the same places."""

    requests: Amounts = attrs.field(eq=lambda amounts: frozenset(amounts.items()))
    tolerations: Sequence[Toleration] = attrs.field(
        eq=lambda all_: tuple((one.key, one.operator, one.value, one.effect) for one in all_)
    )
    ports: tuple[Port, ...]
    terms: tuple[Term, ...]
    """The node must pass one of them."""
    spreads: tuple[Spread, ...] = ()
    affinity: tuple[Neighbours, ...] = ()
    anti_affinity: tuple[Neighbours, ...] = ()


_NO_PODS = PodSet(frozenset(), Selector())


def ports_of(spec: PodSpec) -> tuple[Port, ...]:
    sidecars = [one for one in spec.init_containers if one.restart_policy == "Always"]
    return tuple(
        Port(number, port.protocol, None if port.host_ip in ("", "0.0.0.0") else port.host_ip)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (spec.host_network and port.container_port))
    )


def _each_with_each(*alternatives: Sequence[Term]) -> tuple[Term, ...]:
    combined = list(itertools.islice(itertools.product(*alternatives), _MOST_TERMS))
    return tuple(tuple(itertools.chain(*terms)) for terms in combined)


class NeedsReader:
    """Reads Pods, with the objects that they refer to. What cannot be planned for raises `ValueError`."""

    def __init__(
        self,
        aliases: Mapping[str, str],
        volume_claims: Iterable[PersistentVolumeClaim],
        volumes: Iterable[PersistentVolume],
        storage_classes: Iterable[StorageClass],
        namespaces: Iterable[Namespace],
    ) -> None:
        self._aliases = aliases
        self._volume_claims = {one.key: one for one in volume_claims}
        self._volumes = {one.metadata.name: one for one in volumes}
        self._storage_classes = {one.metadata.name: one for one in storage_classes}
        self._namespaces = list(namespaces)

    def of_template(self, spec: PodSpec) -> Needs:
        return Needs(requests_of(spec), spec.tolerations, ports_of(spec), self._node_terms(spec))

    def of_pod(self, pod: Pod) -> Needs:
        spec = pod.spec
        if spec.resource_claims:
            raise ValueError("it has resourceClaims, and dynamic resource allocation is not supported")
        own = self._node_terms(spec)
        together = spec.affinity.pod_affinity if spec.affinity else None
        terms = together.required_during_scheduling_ignored_during_execution if together else ()
        return Needs(
            requests_of(spec),
            spec.tolerations,
            ports_of(spec),
            _each_with_each(own, *map(self._volume_terms, volume_claims_of(pod))),
            self._spreads(pod, own),
            tuple(self._neighbours(pod, term) for term in terms),
            self.anti_affinity(pod),
        )

    def anti_affinity(self, pod: Pod) -> tuple[Neighbours, ...]:
        apart = pod.spec.affinity.pod_anti_affinity if pod.spec.affinity else None
        terms = apart.required_during_scheduling_ignored_during_execution if apart else ()
        return tuple(self._neighbours(pod, term) for term in terms)

    def avoided_by_bound(self, pod: Pod) -> tuple[Neighbours, ...]:
        """kube-scheduler too ignores the terms of a bound Pod that it cannot read."""
        try:
            return self.anti_affinity(pod)
        except ValueError:
            return ()

    def _node_terms(self, spec: PodSpec) -> tuple[Term, ...]:
        affinity = spec.affinity.node_affinity if spec.affinity else None
        required = affinity.required_during_scheduling_ignored_during_execution if affinity else None
        return _each_with_each([term_of_labels(spec.node_selector, self._aliases)], self._terms(required))

    def _terms(self, selector: NodeSelector | None) -> list[Term]:
        if selector is None:
            return [()]
        terms = [[*one.match_expressions, *one.match_fields] for one in selector.node_selector_terms]
        return [term_of(term, self._aliases) for term in terms if term]  # An empty term matches no node.

    def _volume_terms(self, key: ObjectKey) -> Sequence[Term]:
        claim = self._volume_claims.get(key)
        if claim is None or claim.metadata.deletion_timestamp:
            raise ValueError(f"its PersistentVolumeClaim {key.name} does not exist, or is being deleted")
        if claim.spec.volume_name:
            volume = self._volumes.get(claim.spec.volume_name)
            if volume is None:
                raise ValueError(f"its PersistentVolume {claim.spec.volume_name} does not exist")
            by_labels = tuple(
                label_test(label, "In", value.split("__"))
                for old, value in volume.metadata.labels.items()
                if (label := self._aliases.get(old, old)) in (ZONE, REGION)
            )
            affinity = volume.spec.node_affinity
            return _each_with_each([by_labels], self._terms(affinity.required if affinity else None))
        storage = self._storage_classes.get(claim.spec.storage_class_name or "")
        if storage is None or storage.volume_binding_mode != "WaitForFirstConsumer":
            raise ValueError(
                f"its PersistentVolumeClaim {key.name} is not bound, and does not wait for a node"
            )
        if storage.provisioner == "kubernetes.io/no-provisioner":
            raise ValueError(f"its StorageClass {storage.metadata.name} cannot make a volume for a new node")
        return [
            tuple(
                label_test(self._aliases.get(one.key, one.key), "In", one.values)
                for one in topology.match_label_expressions
            )
            for topology in storage.allowed_topologies
        ] or [()]

    def _spreads(self, pod: Pod, own_terms: tuple[Term, ...]) -> tuple[Spread, ...]:
        binding = [
            one for one in pod.spec.topology_spread_constraints if one.when_unsatisfiable == "DoNotSchedule"
        ]
        keys = [self._aliases.get(one.topology_key, one.topology_key) for one in binding]
        has_every_key = [tuple(label_test(key, "Exists") for key in keys)]
        return tuple(
            Spread(
                key,
                _spread_pods(pod, one.label_selector, one.match_label_keys),
                one.max_skew,
                one.min_domains or 1,
                _each_with_each(has_every_key, [()] if one.node_affinity_policy == "Ignore" else own_terms),
                one.node_taints_policy == "Honor",
            )
            for key, one in zip(keys, binding, strict=True)
        )

    def _neighbours(self, pod: Pod, term: PodAffinityTerm) -> Neighbours:
        key = self._aliases.get(term.topology_key, term.topology_key)
        if term.label_selector is None:
            return Neighbours(key, _NO_PODS)
        # The API server has merged `matchLabelKeys` into this selector.
        selector, names = Selector.of(term.label_selector), set(term.namespaces)
        if term.namespace_selector is None:
            return Neighbours(key, PodSet(frozenset(names or {pod.metadata.namespace}), selector))
        if not (chooser := Selector.of(term.namespace_selector)):
            return Neighbours(key, PodSet(None, selector))
        names |= {one.metadata.name for one in self._namespaces if chooser.matches(one.metadata.labels)}
        return Neighbours(key, PodSet(frozenset(names), selector))


def _spread_pods(pod: Pod, given: LabelSelector | None, label_keys: Sequence[str]) -> PodSet:
    if given is None:
        return _NO_PODS
    own = {key: value for key, value in pod.metadata.labels.items() if key in label_keys}
    selector = Selector((*Selector.of(given).requirements, *Selector.of(own).requirements))
    # Unlike everywhere else, an empty selector counts no Pod here.
    return PodSet(frozenset({pod.metadata.namespace}), selector) if selector else _NO_PODS
