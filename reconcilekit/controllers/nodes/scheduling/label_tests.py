"""Tests of a node's labels as sets of values, in which an absent label is one more value.

Karpenter's own algebra takes "no value fits" for "the label is absent". kube-scheduler does not, and a plan must
agree with kube-scheduler. With `ABSENT`, two tests can both pass exactly if their intersection is not empty.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Protocol, TypeAlias

from reconcilekit.controllers.disruption import Requirement
from reconcilekit.controllers.disruption.api import NodeSelectorRequirement

ABSENT = "<none>"
NODE_NAME = "metadata.name"
"""Stands for a node's name, which `matchFields` can test."""

Term: TypeAlias = tuple[Requirement, ...]
"""Tests that must all pass."""


class _Selector(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def operator(self) -> str: ...
    @property
    def values(self) -> Iterable[str]: ...


@functools.lru_cache(maxsize=4096)
def equal_to(key: str, value: str) -> Requirement:
    return Requirement(key, "In", [value])


def label_test(key: str, operator: str, values: Iterable[str] = ()) -> Requirement:
    if operator in ("Exists", "DoesNotExist"):
        return Requirement(key, "NotIn" if operator == "Exists" else "In", [ABSENT])
    return Requirement(key, operator, values)


def term_of(selectors: Iterable[_Selector], aliases: Mapping[str, str]) -> Term:
    return tuple(label_test(aliases.get(one.key, one.key), one.operator, one.values) for one in selectors)


def term_of_labels(labels: Mapping[str, str], aliases: Mapping[str, str]) -> Term:
    return tuple(equal_to(aliases.get(key, key), value) for key, value in labels.items())


def as_test(requirement: Requirement) -> Requirement:
    """From a provider's requirement."""
    if requirement.operator == "DoesNotExist":
        return equal_to(requirement.key, ABSENT)
    return requirement


def is_impossible(test: Requirement) -> bool:
    return test.operator == "DoesNotExist"


def some_value(test: Requirement) -> str:
    """A value that passes, which is no label at all if that will do."""
    if test.has(ABSENT):
        return ABSENT
    if test.operator == "In":
        return min(test.values)
    bounds = [int(one.values[0]) for one in test.selectors() if one.operator == "Gte"]
    numbers = itertools.islice(itertools.count(max(0, *bounds, 0)), len(test.values) + 1)
    return next(filter(test.has, map(str, numbers)), ABSENT)


def selectors_of(test: Requirement) -> list[NodeSelectorRequirement]:
    """The test as a claim's spec has it."""
    if test.operator == "In" and ABSENT in test.values:
        return Requirement(test.key, "DoesNotExist").selectors()
    if ABSENT not in test.values:
        return test.selectors()
    others = Requirement(test.key, "NotIn", test.values - {ABSENT})
    return Requirement(test.key, "Exists").selectors() + (others.selectors() if others.values else [])


def describe(test: Requirement) -> str:
    return " and ".join(
        f"{one.key} {one.operator} {', '.join(one.values[:5])}".strip() for one in selectors_of(test)
    )
