"""A pool as the scheduler sees it: the empty node that it could launch, and what a filled one comes to."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from reconcilekit import ObjectKey
from reconcilekit.controllers.disruption import InstanceType, LabelScheme, Requirement
from reconcilekit.controllers.disruption.labels import INSTANCE_TYPE
from reconcilekit.controllers.nodes.keys import HOSTNAME, ONCE_INITIALIZED
from reconcilekit.controllers.nodes.rules.amounts import (
    Amounts,
    amounts_of,
    largest,
    less,
    quantities_of,
    total,
)
from reconcilekit.controllers.nodes.rules.pools import labels_of_pool
from reconcilekit.controllers.nodes.rules.taints import first_untolerated
from reconcilekit.controllers.nodes.scheduling.hosts import Choices, Host
from reconcilekit.controllers.nodes.scheduling.label_tests import (
    ABSENT,
    NODE_NAME,
    selectors_of,
    term_of,
    term_of_labels,
)
from reconcilekit.controllers.nodes.scheduling.needs import Needs
from reconcilekit.controllers.nodes.scheduling.options import Ladder, Options
from reconcilekit.controllers.nodes.scheduling.plan import NewNode, PoolOffer

MOST_TYPES = 600


class Daemon(NamedTuple):
    key: ObjectKey
    pod_labels: dict[str, str]
    needs: Needs

    def options_on(self, host: Host) -> int:
        """Those on which it would run."""
        options = 0
        if not first_untolerated(self.needs.tolerations, host.taints):
            for term in self.needs.terms:
                if narrowed := host.narrowed(host.choices, term):
                    options |= narrowed.options
        return options


def _labels_of_new_node(number: int) -> dict[str, str]:
    return ONCE_INITIALIZED | dict.fromkeys((HOSTNAME, NODE_NAME), f"<new {number}>")


class Template:
    def __init__(self, offer: PoolOffer, daemons: Sequence[Daemon], scheme: LabelScheme) -> None:
        self.pool, self._well_known = offer.pool, scheme.well_known
        spec = offer.pool.spec.template.spec
        term = term_of(spec.requirements, scheme.aliases)
        term += term_of_labels(labels_of_pool(offer.pool), scheme.aliases)
        self.options = Options(offer.instance_types, scheme.well_known | {test.key for test in term})
        self._blank = blank = Host(
            labels=_labels_of_new_node(0),
            taints=spec.taints or (),
            machines=self.options,
            room=Ladder(()),
            choices=Choices(self.options.all, {}),
            min_values={
                scheme.aliases.get(one.key, one.key): one.min_values
                for one in spec.requirements
                if one.min_values
            },
        )
        blank.choices = blank.narrowed(blank.choices, term) or Choices(0, {})
        self.daemons = [(options, daemon) for daemon in daemons if (options := daemon.options_on(blank))]
        self._overheads = self._split_by_daemons()
        blank.room = Ladder(
            (both, less(amounts_of(instance_type.allocatable), overhead))
            for of_type, instance_type in self.options.types
            for options, overhead in self._overheads
            if (both := of_type & options)
        )
        self._types: dict[int, list[InstanceType]] = {}

    def _split_by_daemons(self) -> list[tuple[int, Amounts]]:
        """Groups of options, each with what its DaemonSets request."""
        groups: list[tuple[int, Amounts]] = [(self._blank.choices.options, {})]
        for running, daemon in self.daemons:
            split = [
                part
                for options, sum_ in groups
                for part in (
                    (options & running, total(sum_, daemon.needs.requests)),
                    (options & ~running, sum_),
                )
            ]
            groups = [(options, sum_) for options, sum_ in split if options]
        return groups

    def new_host(self, number: int) -> Host:
        return attrs.evolve(self._blank, labels=_labels_of_new_node(number), ports=[], pods=[])

    def within(self, limits: Amounts, options: int) -> int:
        for name, left in limits.items():
            if name != "nodes":
                options &= ~self.options.capacity.with_at_least(name, left + 1) if left >= 0 else 0
        return options

    def new_node(self, host: Host) -> NewNode:
        choices, labels = host.choices, {}
        for key in host.choices.allowed:
            # No machine would get this label unless it is told which value to take.
            if key not in self._well_known or not choices.options & self.options.defining(key):
                value = host.possible_values(choices, key)[0]
                if value != ABSENT or key not in self._well_known:
                    choices = host.settled(choices, key, value) or choices
                if value != ABSENT and key not in self._well_known:
                    labels[key] = value
        if choices.options not in self._types:
            self._types[choices.options] = self.options.types_among(choices.options)[:MOST_TYPES]
        types = self._types[choices.options]
        tests = {
            **choices.allowed,
            INSTANCE_TYPE: Requirement(INSTANCE_TYPE, "In", (one.name for one in types)),
        }
        selectors = [selector for key in sorted(tests) for selector in selectors_of(tests[key])]
        for selector in selectors:
            if selector.key in host.min_values and selector.key not in labels:
                selector.min_values = host.min_values[selector.key]
        return NewNode(
            pool=self.pool,
            pods=host.pods,
            instance_types=types,
            requirements=selectors,
            labels=labels,
            requests=quantities_of(total(host.requests, self._least_overhead(choices.options))),
        )

    def _least_overhead(self, options: int) -> Amounts:
        """Each kept option has room for its own DaemonSets, and must not be ruled out by another's."""
        overheads = [sum_ for those, sum_ in self._overheads if those & options]
        return {name: min(one.get(name, 0) for one in overheads) for name in largest(*overheads)}
