"""A node during one plan, existing or new: what it may still turn out to be, and what it holds."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.disruption import Requirement
from reconcilekit.controllers.nodes.rules.amounts import Amounts
from reconcilekit.controllers.nodes.rules.taints import AnyTaint
from reconcilekit.controllers.nodes.scheduling.label_tests import (
    ABSENT,
    Term,
    equal_to,
    is_impossible,
    some_value,
)
from reconcilekit.controllers.nodes.scheduling.needs import Port
from reconcilekit.controllers.nodes.scheduling.options import Ladder, Options, cheapest_bit


class Choices(NamedTuple):
    """What is still open about a node. Each Pod that it takes can only narrow this."""

    options: int
    allowed: Mapping[str, Requirement]


class OneMachine:
    """Stands in for `Options` and a `Ladder` where the machine is known."""

    def __init__(self, free: Amounts, free_keys: frozenset[str] = frozenset()) -> None:
        self._free, self.free_keys = free, free_keys

    def can_vary(self, key: str) -> bool:
        return key in self.free_keys

    def defining(self, key: str) -> int:
        return 0

    def passing(self, test: Requirement) -> int:
        return 1

    def values(self, key: str, options: int) -> Iterable[tuple[str, int]]:
        return ()

    def most(self, name: str, options: int) -> int:
        return self._free.get(name, 0)

    def holding(self, wanted: Amounts, options: int) -> int:
        fits = all(amount <= self._free.get(name, 0) for name, amount in wanted.items() if amount > 0)
        return options if fits else 0


@attrs.define(kw_only=True, eq=False)
class Host:
    labels: Mapping[str, str]
    """Those that are settled from the start."""
    taints: Sequence[AnyTaint]
    machines: Options | OneMachine
    room: Ladder | OneMachine
    choices: Choices
    min_values: Mapping[str, int] = attrs.Factory(dict)
    ports: list[Port] = attrs.Factory(list)
    requests: Amounts = attrs.Factory(dict)
    """Of the Pods that this plan gave it."""
    pods: list[Pod] = attrs.Factory(list)

    def spare(self, name: str) -> int:
        """The most of a resource that it could still give."""
        return max(0, self.room.most(name, self.choices.options) - self.requests.get(name, 0))

    def narrowed(self, choices: Choices, term: Term) -> Choices | None:
        """What is left of `choices` if the node must pass these tests."""
        options, allowed = choices
        for test in term:
            key = test.key
            if key in self.labels or not self.machines.can_vary(key):
                if not test.has(self.labels.get(key, ABSENT)):
                    return None
                continue
            both = allowed[key].intersection(test) if key in allowed else test
            if is_impossible(both) or not (options := options & self.machines.passing(both)):
                return None
            allowed = {**allowed, key: both}
        return Choices(options, allowed)

    def possible_values(self, choices: Choices, key: str) -> list[str]:
        """Those that a label could get, the cheapest first."""
        if key in self.labels or not self.machines.can_vary(key):
            return [self.labels.get(key, ABSENT)]
        test = choices.allowed.get(key)
        stated = sorted(self.machines.values(key, choices.options), key=lambda one: cheapest_bit(one[1]))
        values = [value for value, _ in stated if test is None or test.has(value)]
        if choices.options & ~self.machines.defining(key):
            if test is None or key not in self.machines.free_keys:
                values.append(ABSENT)
            else:
                values += sorted(test.values) if test.operator == "In" else [some_value(test)]
        return list(dict.fromkeys(values))

    def settled(self, choices: Choices, key: str, value: str) -> Choices | None:
        return self.narrowed(choices, (equal_to(key, value),))

    def may_pass(self, choices: Choices, terms: Iterable[Term]) -> bool:
        return any(self.narrowed(choices, term) for term in terms)

    def must_pass(self, choices: Choices, terms: Iterable[Term]) -> bool:
        return any(
            all(all(map(test.has, self.possible_values(choices, test.key))) for test in term)
            for term in terms
        )

    def lacks_variety(self, choices: Choices) -> str | None:
        """A key that has fewer values left than its `minValues`."""
        for key, least in self.min_values.items():
            test = choices.allowed[key]
            stated = (value for value, _ in self.machines.values(key, choices.options) if test.has(value))
            is_varied = len(list(itertools.islice(stated, least))) == least
            if not is_varied and len(self.possible_values(choices, key)) < least:
                return key
        return None
