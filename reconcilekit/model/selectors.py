"""Label and field selectors: parsed, written back as text, and matched locally as the server would."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs

from reconcilekit.model.meta import LabelSelector

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_WORD = r"[^\s!=<>(),]"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\)|\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*))?)"
    r"\s*(?:,(?!\s*$)|$)"
)
_INTEGER = re.compile(r"[0-9]{1,19}")
_OPERATORS = {"in": "In", "=": "In", "==": "In", "notin": "NotIn", "!=": "NotIn", ">": "Gt", "<": "Lt"}


@attrs.frozen
class Requirement:
    """One test of one label. Keys and values are checked, so that none can smuggle in another test."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        if not _KEY.fullmatch(self.key):
            raise ValueError(f"{self.key!r} is not a label key; write one like app or example.com/tier")
        for value in self.values:
            if not isinstance(value, str) or not _VALUE.fullmatch(value):
                raise ValueError(
                    f"{value!r} is not a value for label {self.key}; "
                    "use a string of at most 63 letters, digits, '-', '_' and '.'"
                )
        match self.operator, self.values:
            case ("In" | "NotIn", (_, *_)) | ("Exists" | "DoesNotExist", ()):
                pass
            case ("Gt" | "Lt", (bound,)) if _INTEGER.fullmatch(bound):
                pass
            case _:
                raise ValueError(
                    f"label {self.key} cannot be tested with {self.operator!r} and {list(self.values)}; "
                    "In and NotIn need values, Exists and DoesNotExist take none, Gt and Lt take an integer"
                )

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether these labels pass this test."""
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def __str__(self) -> str:
        match self.operator, self.values:
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case operator, (value,):
                return self.key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[operator] + value
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@attrs.frozen
class Selector:
    """Tests that an object's labels must all pass. An empty selector is false, and matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: "Labels", /) -> "Selector":
        """From text as kubectl takes it, exact labels or a `LabelSelector`. Raises `ValueError`."""
        if labels is None:
            # In Kubernetes an absent selector matches nothing, and taking it for an empty one would match everything.
            raise TypeError(
                "the label selector is None; handle an absent one first, or leave `labels` out for all"
            )
        if isinstance(labels, Selector):
            return labels
        if isinstance(labels, str):
            return cls._parse(labels)
        if isinstance(labels, LabelSelector):
            tests = (Requirement(e.key, e.operator, tuple(e.values)) for e in labels.match_expressions)
            return cls((*cls.of(labels.match_labels).requirements, *tests))
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))

    @classmethod
    def _parse(cls, text: str) -> "Selector":
        requirements, position, text = [], 0, text.strip()
        while position < len(text):
            term = _TERM.match(text, position)
            if not term:
                raise ValueError(
                    f"label selector {text[:200]!r} cannot be read from character {position + 1}; "
                    "write one like 'app=web,tier in (a,b),!legacy'"
                )
            if operator := term["set"] or term["sign"]:
                values = term["values"].split(",") if term["set"] else [term["value"]]
                requirement = Requirement(term["key"], _OPERATORS[operator], tuple(map(str.strip, values)))
            else:
                requirement = Requirement(
                    term["key"] or term["absent"], "Exists" if term["key"] else "DoesNotExist"
                )
            requirements.append(requirement)
            position = term.end()
        return cls(tuple(requirements))

    def matches(self, labels: Mapping[str, str], /) -> bool:
        """Whether these labels pass every test."""
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


_FIELD_TERM = re.compile(r"(?P<path>[^=!,\\]+)(?P<sign>!=|==|=)(?P<value>(?:[^\\,=]|\\[\\,=])*)(?:,+|$)")


@attrs.frozen
class FieldTerm:
    """One field that must, or must not, have a value."""

    path: str
    value: str
    equal: bool = True

    def __attrs_post_init__(self) -> None:
        if not self.path or set(self.path) & set("=!,\\"):
            raise ValueError(f"{self.path!r} is not the name of a field; write one like spec.nodeName")

    def matches(self, wire: Mapping[str, Any]) -> bool:
        """Whether an object's wire form passes this test."""
        found: Any = wire
        for step in self.path.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        # The wire form leaves out zero values, which the server selects on all the same.
        texts = (
            ("", "false", "0")
            if found is None
            else (str(found).lower() if isinstance(found, bool) else str(found),)
        )
        return (self.value in texts) == self.equal

    def __str__(self) -> str:
        return self.path + ("=" if self.equal else "!=") + re.sub(r"[\\,=]", r"\\\g<0>", self.value)


@attrs.frozen
class FieldSelector:
    """Tests that an object's fields must all pass. An empty selector is false, and matches everything."""

    terms: tuple[FieldTerm, ...] = ()

    @classmethod
    def of(cls, fields: "Fields | None", /) -> "FieldSelector":
        """From text as kubectl takes it, or exact values by path. Raises `ValueError`."""
        if isinstance(fields, FieldSelector):
            return fields
        if not isinstance(fields, str):
            return cls(tuple(FieldTerm(path, value) for path, value in (fields or {}).items()))
        terms, position = [], 0
        while position < len(fields):
            term = _FIELD_TERM.match(fields, position)
            if not term:
                raise ValueError(
                    f"field selector {fields[:200]!r} cannot be read from character {position + 1}; "
                    "write one like 'spec.nodeName=a,status.phase!=Failed'"
                )
            value = re.sub(r"\\(.)", r"\1", term["value"])
            terms.append(FieldTerm(term["path"].strip(), value, term["sign"] != "!="))
            position = term.end()
        return cls(tuple(terms))

    def matches(self, wire: Mapping[str, Any], /) -> bool:
        """Whether an object's wire form passes every test."""
        return all(term.matches(wire) for term in self.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return ",".join(map(str, self.terms))


Labels: TypeAlias = Selector | LabelSelector | Mapping[str, str] | str
"""A label selector: labels that must all be equal, kubectl's text, or a selector object."""
Fields: TypeAlias = FieldSelector | Mapping[str, str] | str
"""A field selector: fields that must all be equal, kubectl's text, or a selector object."""
