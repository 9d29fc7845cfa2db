"""Sets of label values, and whether two descriptions of a node can both be true.

Verdicts equal Karpenter's, oddities included: otherwise the two would disagree about which nodes to replace.
"""

import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Literal, Protocol, Self

import attrs

from reconcilekit.controllers.disruption.api import NodeSelectorRequirement
from reconcilekit.controllers.disruption.labels import ALIASES

_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Gte", "Lt", "Lte")


def _integer(text: str) -> int | None:
    """The number as Go reads it, which is stricter than `int`."""
    match = _INTEGER.fullmatch(text)
    if match and -(2**63) <= (number := int(match[1] + match[2])) < 2**63:
        return number
    return None


@attrs.frozen
class _Values:
    """The `listed` values or, if `open`, all others that are within the inclusive bounds."""

    open: bool
    listed: frozenset[str] = frozenset()
    lowest: float = -math.inf
    highest: float = math.inf

    def within_bounds(self, value: str) -> bool:
        if self.lowest == -math.inf and self.highest == math.inf:
            return True
        number = _integer(value)
        return number is not None and self.lowest <= number <= self.highest

    def has(self, value: str) -> bool:
        return (value in self.listed) != self.open and self.within_bounds(value)

    def __and__(self, other: "_Values") -> "_Values":
        if not (self.open and other.open):
            finite, rest = (other, self) if self.open else (self, other)
            return _Values(False, frozenset(filter(rest.has, finite.listed)))
        both = _Values(True, lowest=max(self.lowest, other.lowest), highest=min(self.highest, other.highest))
        if both.lowest > both.highest:
            return _Values(False)
        return attrs.evolve(both, listed=frozenset(filter(both.within_bounds, self.listed | other.listed)))


def _values_of(key: str, operator: str, values: list[str]) -> _Values:
    if operator in ("In", "NotIn"):
        return _Values(operator == "NotIn", frozenset(values))
    if operator in ("Exists", "DoesNotExist"):
        return _Values(operator == "Exists")
    if operator not in _OPERATORS:
        raise ValueError(f"the requirement on {key} has operator {operator!r}; use {', '.join(_OPERATORS)}")
    bound = _integer(values[0]) if len(values) == 1 else None
    if bound is None:
        raise ValueError(f"the requirement {key} {operator} takes exactly one integer, not {values}")
    step = 0 if operator.endswith("e") else 1
    if operator == "Gt" and bound == 2**63 - 1:
        return _Values(False)  # Karpenter avoids the overflow so, which lets an absent label pass.
    if operator.startswith("G"):
        return _Values(True, lowest=bound + step)
    return _Values(True, highest=bound - step)


@attrs.frozen(init=False)
class Requirement:
    """The values that one label may take, as in `Requirement("kubernetes.io/arch", "In", ["arm64"])`.

    The operators are `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt`, `Gte`, `Lt` and `Lte`.
    """

    key: str
    _values: _Values

    def __init__(self, key: str, operator: str, values: Iterable[str] = ()) -> None:
        if isinstance(values, str):
            raise TypeError(f"the values of a requirement are a list: write [{values!r}]")
        self.__attrs_init__(key, _values_of(key, operator, list(values)))

    @property
    def operator(self) -> Literal["In", "NotIn", "Exists", "DoesNotExist"]:
        """What the set of values amounts to, whichever operators made it. Bounds alone count as `Exists`."""
        if self._values.open:
            return "NotIn" if self._values.listed else "Exists"
        return "In" if self._values.listed else "DoesNotExist"

    @property
    def values(self) -> frozenset[str]:
        """Those that `In` allows, or that `NotIn` forbids."""
        return self._values.listed

    def selectors(self) -> list[NodeSelectorRequirement]:
        """The same as a claim's spec has it. Bounds take a selector each."""
        bounds = [("Gte", self._values.lowest), ("Lte", self._values.highest)]
        tests = [(operator, [str(bound)]) for operator, bound in bounds if math.isfinite(bound)]
        if self.values or not tests:
            tests.append((self.operator, sorted(self.values)))
        return [NodeSelectorRequirement(key=self.key, operator=one, values=values) for one, values in tests]

    def has(self, value: str, /) -> bool:
        """Whether the label may have this value."""
        return self._values.has(value)

    def intersection(self, other: "Requirement", /) -> "Requirement":
        """The values that both allow, under this one's key."""
        return _requirement(self.key, self._values & other._values)

    @property
    def _is_negative(self) -> bool:
        return self.operator in ("NotIn", "DoesNotExist")

    def _agrees_with(self, other: "Requirement") -> bool:
        shared = self._values & other._values
        return shared.open or bool(shared.listed) or (self._is_negative and other._is_negative)


def _requirement(key: str, values: _Values) -> Requirement:
    made = Requirement.__new__(Requirement)
    made.__attrs_init__(key, values)
    return made


class _Selector(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def operator(self) -> str: ...
    @property
    def values(self) -> Iterable[str]: ...


class Requirements(Mapping[str, Requirement]):
    """A requirement for each of some keys. Keys are renamed by `aliases`, and those of one key intersected."""

    def __init__(
        self, requirements: Iterable[Requirement] = (), /, *, aliases: Mapping[str, str] = ALIASES
    ) -> None:
        self._by_key: dict[str, Requirement] = {}
        for given in requirements:
            key = aliases.get(given.key, given.key)
            if key in self._by_key:
                self._by_key[key] = self._by_key[key].intersection(given)
            else:
                self._by_key[key] = given if key == given.key else _requirement(key, given._values)

    @classmethod
    def from_labels(cls, labels: Mapping[str, str], /, *, aliases: Mapping[str, str] = ALIASES) -> Self:
        """Each label as the requirement that allows only its value."""
        return cls((Requirement(key, "In", [value]) for key, value in labels.items()), aliases=aliases)

    @classmethod
    def from_selectors(
        cls, selectors: Iterable[_Selector], /, *, aliases: Mapping[str, str] = ALIASES
    ) -> Self:
        """From objects with `key`, `operator` and `values`, such as a pool's requirements."""
        return cls((Requirement(one.key, one.operator, one.values) for one in selectors), aliases=aliases)

    def compatible(self, other: "Requirements", /, allow_undefined: Container[str] = ()) -> bool:
        """Whether these satisfy every requirement of `other`.

        A key that these lack satisfies `NotIn` and `DoesNotExist`, and anything if it is in `allow_undefined`.
        """
        return all(
            self._by_key[key]._agrees_with(wanted)
            if key in self._by_key
            else key in allow_undefined or wanted._is_negative
            for key, wanted in other._by_key.items()
        )

    def selectors(self) -> list[NodeSelectorRequirement]:
        """The way back from `from_selectors`, in the order of the keys."""
        return [selector for key in sorted(self) for selector in self[key].selectors()]

    def __getitem__(self, key: str) -> Requirement:
        return self._by_key[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    def __repr__(self) -> str:
        return f"Requirements({list(self._by_key.values())})"
