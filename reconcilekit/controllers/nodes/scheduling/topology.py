"""Spread, affinity and anti-affinity: how many Pods of each kind are in each zone, host or other domain.

A new node's domain is settled as soon as it takes a Pod that is counted by it, so the counts are never a guess.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.nodes.keys import HOSTNAME
from reconcilekit.controllers.nodes.rules.taints import first_untolerated
from reconcilekit.controllers.nodes.scheduling.hosts import Choices, Host
from reconcilekit.controllers.nodes.scheduling.label_tests import ABSENT
from reconcilekit.controllers.nodes.scheduling.needs import Needs, Neighbours, PodSet, Spread


class Tally:
    """Counts the Pods that are in all of some sets, by the value that their node has for `key`."""

    def __init__(self, key: str, sets: Sequence[PodSet]) -> None:
        self.key, self.sets = key, sets
        self.pods = Counter[str]()
        self.avoiders = Counter[str]()
        """The Pods whose anti-affinity is against those."""

    def add(self, host: Host, domain: str, *, is_terminating: bool) -> None:
        self.pods[domain] += 1


class SpreadTally(Tally):
    """Whether a new node counts may still be open, so `pods` is an upper bound, and `certain` a lower one."""

    def __init__(self, spread: Spread, needs: Needs) -> None:
        super().__init__(spread.key, [spread.pods])
        self.spread, self._tolerations = spread, needs.tolerations
        self.certain = Counter[str]()
        self.domains: set[str] = set()
        self.has_endless_domains = False

    def find_domains(self, existing: Iterable[Host], launchable: Iterable[Host]) -> None:
        """A domain that a pool could launch into counts as an empty one."""
        fresh = [domain for host in launchable for domain in self._domains_of(host)]
        self.has_endless_domains = self.key == HOSTNAME and bool(fresh)
        if not self.has_endless_domains:
            self.domains = {*fresh, *(domain for host in existing for domain in self._domains_of(host))}

    def _domains_of(self, host: Host) -> list[str]:
        narrowed = (host.narrowed(host.choices, term) for term in self.spread.counted_terms)
        left = filter(None, narrowed) if self._tolerates(host) else ()
        return [value for choices in left for value in host.possible_values(choices, self.key)]

    def _tolerates(self, host: Host) -> bool:
        return not (self.spread.honours_taints and first_untolerated(self._tolerations, host.taints))

    def add(self, host: Host, domain: str, *, is_terminating: bool) -> None:
        terms = self.spread.counted_terms
        if not is_terminating and self._tolerates(host) and host.may_pass(host.choices, terms):
            self.pods[domain] += 1
            self.certain[domain] += host.must_pass(host.choices, terms)

    def fewest(self) -> int:
        if self.has_endless_domains or len(self.domains) < self.spread.min_domains:
            return 0
        return min(self.certain[domain] for domain in self.domains)


class Ties(NamedTuple):
    """A Pod's part in the tallies."""

    counted_in: tuple[Tally, ...]
    spreads: tuple[SpreadTally, ...]
    joins: tuple[Tally, ...]
    avoids: tuple[Tally, ...]

    @property
    def keys(self) -> list[str]:
        return sorted({tally.key for tallies in self for tally in tallies})

    @property
    def can_loosen(self) -> bool:
        """Whether a node that they rule out may do once other Pods are placed."""
        return bool(self.joins) or not all(tally.has_endless_domains for tally in self.spreads)

    def settle(self, host: Host, choices: Choices) -> Choices | str:
        """`choices` with a domain for each key, or else the key for which no domain will do."""
        return self._settle(host, choices, self.keys)

    def _settle(self, host: Host, choices: Choices, keys: Sequence[str]) -> Choices | str:
        if not keys:
            return choices
        key = obstacle = keys[0]
        crowding = self._crowding(key)
        for domain in sorted(host.possible_values(choices, key), key=crowding):
            if crowding(domain) < math.inf and (settled := host.settled(choices, key, domain)):
                outcome = self._settle(host, settled, keys[1:])
                if not isinstance(outcome, str):
                    return outcome
                obstacle = outcome
        return obstacle

    def _crowding(self, key: str) -> Callable[[str], float]:
        """Gives the number of the Pod's peers in a domain, which is infinite where it may not go."""
        most = [
            (tally, tally.fewest() + tally.spread.max_skew - (tally in self.counted_in))
            for tally in self.spreads
            if tally.key == key
        ]
        joins = [tally for tally in self.joins if tally.key == key]
        # The first of some Pods that want to be together may go anywhere.
        is_first = all(not tally.pods and tally in self.counted_in for tally in self.joins)

        def crowding(domain: str) -> float:
            if domain == ABSENT:
                return math.inf if most or joins else 0
            is_barred = (
                any(tally.pods[domain] > limit for tally, limit in most)
                or not (is_first or all(tally.pods[domain] for tally in joins))
                or any(tally.pods[domain] for tally in self.avoids if tally.key == key)
                or any(tally.avoiders[domain] for tally in self.counted_in if tally.key == key)
            )
            return math.inf if is_barred else sum(tally.pods[domain] for tally, _ in most)

        return crowding

    def record(self, host: Host, *, is_terminating: bool = False) -> None:
        for key in self.keys:
            domain = host.possible_values(host.choices, key)[0]
            for tally in self.counted_in if domain != ABSENT else ():
                if tally.key == key:
                    tally.add(host, domain, is_terminating=is_terminating)
            for tally in self.avoids if domain != ABSENT else ():
                if tally.key == key:
                    tally.avoiders[domain] += 1


class Topology:
    """All the tallies of one plan. Every Pod's rules must be `watch`ed before any Pod is asked about."""

    def __init__(self) -> None:
        self._tallies: dict[object, Tally] = {}
        # By one label that their Pods must have, so that a Pod is not tried against every selector.
        self._by_label: defaultdict[tuple[str, str] | None, list[Tally]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._tallies)

    def watch(self, needs: Needs) -> Ties:
        spreads = []
        for spread in needs.spreads:
            identity = (spread, needs) if spread.honours_taints else spread
            tally = self._tallies.get(identity) or self._add(identity, SpreadTally(spread, needs))
            assert isinstance(tally, SpreadTally)
            spreads.append(tally)
        # kube-scheduler counts a Pod for affinity only if it matches all of the terms.
        every = tuple(term.pods for term in needs.affinity)
        joins = tuple(self._tally(term.key, every) for term in needs.affinity)
        return Ties((), tuple(spreads), joins, self.watch_avoided(needs.anti_affinity))

    def watch_avoided(self, terms: Iterable[Neighbours]) -> tuple[Tally, ...]:
        return tuple(self._tally(term.key, (term.pods,)) for term in terms)

    def find_domains(self, existing: Sequence[Host], launchable: Sequence[Host]) -> None:
        for tally in self._tallies.values():
            if isinstance(tally, SpreadTally):
                tally.find_domains(existing, launchable)

    def counting(self, pod: Pod) -> tuple[Tally, ...]:
        if not self._tallies:
            return ()
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        return tuple(
            tally
            for label in (None, *labels.items())
            for tally in self._by_label.get(label, ())
            if all(one.has(namespace, labels) for one in tally.sets)
        )

    def _tally(self, key: str, sets: tuple[PodSet, ...]) -> Tally:
        return self._tallies.get((key, sets)) or self._add((key, sets), Tally(key, sets))

    def _add(self, identity: object, tally: Tally) -> Tally:
        self._tallies[identity] = tally
        self._by_label[next(iter(_exact_labels(tally.sets[0]).items()), None)].append(tally)
        return tally


def _exact_labels(pods: PodSet) -> Mapping[str, str]:
    tests = pods.selector.requirements
    return {one.key: one.values[0] for one in tests if one.operator in ("In", "=") and len(one.values) == 1}
