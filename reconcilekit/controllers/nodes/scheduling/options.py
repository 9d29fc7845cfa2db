"""The machines that a node could still turn out to be, as the bits of an integer.

A pool has an option for each available offering of each type, the cheapest at bit 0. Narrowing thousands of them
by a label or a request is then one `&`.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from reconcilekit.controllers.disruption import InstanceType, Requirement
from reconcilekit.controllers.disruption.labels import INSTANCE_TYPE
from reconcilekit.controllers.nodes.rules.amounts import Amounts, amounts_of
from reconcilekit.controllers.nodes.scheduling.label_tests import ABSENT, as_test, equal_to, is_impossible


def cheapest_bit(options: int) -> int:
    return (options & -options).bit_length()


class Ladder:
    """Options by how much of each resource they have."""

    def __init__(self, groups: Iterable[tuple[int, Amounts]]) -> None:
        groups = list(groups)
        self._rungs: dict[str, tuple[list[int], list[int]]] = {}
        for name in {name for _, amounts in groups for name in amounts}:
            by_amount: defaultdict[int, int] = defaultdict(int)
            for options, amounts in groups:
                by_amount[amounts.get(name, 0)] |= options
            steps, at_least = sorted(by_amount), [0]
            for step in reversed(steps):
                at_least.append(at_least[-1] | by_amount[step])
            self._rungs[name] = (steps, at_least[::-1])

    def with_at_least(self, name: str, amount: int) -> int:
        steps, at_least = self._rungs.get(name, ([], [0]))
        return at_least[bisect.bisect_left(steps, amount)]

    def holding(self, wanted: Amounts, options: int) -> int:
        for name, amount in wanted.items():
            if amount > 0 and not (options := options & self.with_at_least(name, amount)):
                break
        return options

    def most(self, name: str, options: int) -> int:
        steps, at_least = self._rungs.get(name, ([], []))
        return next((steps[at] for at in reversed(range(len(steps))) if at_least[at] & options), 0)


class Options:
    """Those of some instance types. An option that lacks one of `free_keys` can have any value for it."""

    def __init__(self, instance_types: Sequence[InstanceType], free_keys: Collection[str]) -> None:
        self.free_keys = free_keys
        offered = [
            (math.inf if offering.price is None else offering.price, index, offering)
            for index, instance_type in enumerate(instance_types)
            for offering in instance_type.offerings
            if offering.available
        ]
        offered.sort(key=lambda entry: entry[:2])
        self.all = (1 << len(offered)) - 1
        of_type: defaultdict[int, int] = defaultdict(int)
        stated: defaultdict[Requirement, int] = defaultdict(int)
        for bit, (_, index, offering) in enumerate(offered):
            of_type[index] |= 1 << bit
            for requirement in offering.requirements.values():
                stated[requirement] |= 1 << bit
        self.types = [(options, instance_types[index]) for index, options in of_type.items()]
        for options, instance_type in self.types:
            stated[equal_to(INSTANCE_TYPE, instance_type.name)] |= options
            for requirement in instance_type.requirements.values():
                stated[requirement] |= options
        self._stated: dict[str, list[tuple[Requirement, int]]] = {}
        self._defining: defaultdict[str, int] = defaultdict(int)
        for requirement, options in stated.items():
            self._stated.setdefault(requirement.key, []).append((as_test(requirement), options))
            self._defining[requirement.key] |= options
        self.capacity = Ladder((options, amounts_of(one.capacity)) for options, one in self.types)
        self._passing: dict[Requirement, int] = {}
        self._by_value: dict[str, dict[str, int]] = {}

    def can_vary(self, key: str) -> bool:
        return key in self.free_keys or key in self._stated

    def defining(self, key: str) -> int:
        return self._defining.get(key, 0)

    def passing(self, test: Requirement) -> int:
        if (options := self._passing.get(test)) is None:
            options = self.all if test.key in self.free_keys or test.has(ABSENT) else self.defining(test.key)
            for stated, those in self._stated.get(test.key, ()):
                if is_impossible(stated.intersection(test)):
                    options &= ~those
            self._passing[test] = options
        return options

    def values(self, key: str, options: int) -> Iterator[tuple[str, int]]:
        """Each value that some of these options state for a label, with those options."""
        if key not in self._by_value:
            by_value: defaultdict[str, int] = defaultdict(int)
            excluding: list[tuple[Requirement, int]] = []
            for stated, those in self._stated.get(key, ()):
                for value in sorted(stated.values) if stated.operator == "In" else ():
                    by_value[value] |= those
                if len(stated.values) > 1:
                    excluding.append((stated, those))
            # A type may list all of its zones, and each offering one of them.
            self._by_value[key] = {
                value: those & self.passing(equal_to(key, value)) if excluding else those
                for value, those in by_value.items()
            }
        return ((value, both) for value, those in self._by_value[key].items() if (both := those & options))

    def types_among(self, options: int) -> list[InstanceType]:
        """The cheapest first."""
        kept = [(cheapest_bit(both), one) for those, one in self.types if (both := those & options)]
        return [one for _, one in sorted(kept, key=lambda entry: entry[0])]
