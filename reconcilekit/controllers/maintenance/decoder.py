"""Turns a part of the file into a typed object, coercing as SAP's controller does and reporting by path."""

import functools
import inspect
import math
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import Annotated, Any, NamedTuple

from reconcilekit.controllers.maintenance.problems import Report, Substituted, nearest
from reconcilekit.controllers.maintenance.substitution import Expansion, Variables, scalar_text
from reconcilekit.kube_yaml import Bare, parse_number
from reconcilekit.model import parse_duration

_BOOLEANS = dict.fromkeys(["1", "t", "T", "true", "True", "TRUE"], True)
_BOOLEANS |= dict.fromkeys(["0", "f", "F", "false", "False", "FALSE"], False)
_DURATION = "must be a duration such as 90s or 1h30m (the units are ns, us, ms, s, m and h)"


class _Field(NamedTuple):
    name: str
    kind: Any
    required: bool


class Decoder:
    """If `lenient`, a value that is bad or missing becomes None, so that its neighbours can still be checked."""

    def __init__(self, report: Report, variables: Variables, *, lenient: bool = False) -> None:
        self.report, self._variables, self._lenient = report, variables, lenient

    def struct(self, struct: Any, raw: Any, path: str, *, exact: bool = False) -> Any:
        if isinstance(raw, struct):
            return raw
        if not isinstance(raw, Mapping):
            self.report.error(
                path, "must be a mapping; write each 'key: value' with a plain space after the colon"
            )
            return None
        fields, prefix, before = _fields_of(struct), f"{path}." if path else "", len(self.report.errors)
        self._check_keys(raw, fields, path, exact)
        values = {}
        for key, field in fields.items():
            known = len(self.report.errors)
            value = self._value(field.kind, raw.get(key), prefix + key, exact)
            is_blank = value in ("", 0, timedelta(0), (), []) and field.kind is not bool
            if field.required and len(self.report.errors) == known:
                if value is None:
                    self.report.error(prefix + key, "is required")
                elif is_blank and typing.get_origin(field.kind) is not Annotated:
                    self.report.error(prefix + key, "is required, and cannot be empty or zero")
            if value is not None or field.required:
                values[field.name] = value
        return struct(**values) if self._lenient or len(self.report.errors) == before else None

    def _check_keys(self, raw: Mapping[str, Any], fields: Collection[str], path: str, exact: bool) -> None:
        """Files hold keys that nothing reads. But one that looks like a slip may have been meant as a guard."""
        report, prefix, parent = self.report, f"{path}." if path else "", path.rpartition(".")[0]
        absent = [key for key in fields if key not in raw]
        for key in absent:
            if parent and f"{parent}.{key}" in report.ignored:
                report.ignored.remove(f"{parent}.{key}")
                report.error(f"{parent}.{key}", f"belongs under {path.rpartition('.')[2]}; indent it")
        for key in (_without_a_value(str(key)) for key in raw if key not in fields):
            if path:
                meant = nearest(key, fields, likeness=0.8) or nearest(key, absent, likeness=0.65)
            else:  # The top level also holds the file's variables.
                meant = nearest(key, absent, likeness=0.8)
            if exact or meant:
                report.unknown(prefix + key, "key", key, [meant] if meant else fields)
            else:
                report.ignored.add(prefix + key)
                report.warn(prefix + key, "unknown key, ignored" + report.suggestion(key, fields))

    def _value(self, kind: Any, raw: Any, path: str, exact: bool = False) -> Any:
        """None if it is absent, or has been reported."""
        if kind is Any or raw is None:
            return raw
        if typing.get_origin(kind) in (typing.Union, types.UnionType):
            kind = next(one for one in typing.get_args(kind) if one is not type(None))
        try:
            if isinstance(raw, Bare):
                raw = self._as_written(raw, path) if _is_text(_item_kind(kind)) and not exact else raw.value
            elif isinstance(raw, str) and not isinstance(raw, Substituted):
                raw = self._variables.substitute(raw)
            if isinstance(raw, Expansion):
                raw = self._retyped(kind, raw, path)
            return None if raw is None else self._convert(kind, raw, path, exact)
        except ValueError as error:
            self.report.error(path, str(error))
            return None

    def _retyped(self, kind: Any, expansion: Expansion, path: str) -> Any:
        wants_text = _is_text(kind)
        try:
            value = expansion.typed()
        except ValueError:
            if not wants_text:
                raise
            value = []
        if wants_text and isinstance(value, list):
            self.report.blocks_switching_back(path, "after substitution this reads as a list or a mapping")
            return Substituted(expansion.text)
        if isinstance(value, list):
            return [self._substituted(_item_kind(kind), item, path) for item in value]
        return self._substituted(_item_kind(kind), value, path)

    def _substituted(self, kind: Any, value: str | None, path: str) -> Any:
        if isinstance(value, Bare):
            if _is_text(kind):
                return Substituted(self._as_written(value, path))
            if kind is not timedelta or value.value is None:
                return value.value
        return None if value is None else Substituted(value)

    def _as_written(self, scalar: Bare, path: str) -> str:
        if scalar.value is None or scalar_text(scalar.value) != scalar:
            self.report.differs_from_sap(path, "would not take this text as it is written; put it in quotes")
        return str(scalar)

    def _convert(self, kind: Any, raw: Any, path: str, exact: bool) -> Any:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin is Annotated:
            return _parsed(arguments[1], _string(raw))
        if origin in (list, tuple):
            if isinstance(raw, Mapping):
                if raw:
                    raise ValueError("is a mapping, but must be a list; start each item with '- '")
                raw = []
            if not isinstance(raw, list | tuple):
                return origin([] if raw == "" else [self._convert(arguments[0], raw, f"{path}[0]", exact)])
            items = (self._value(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(raw))
            return origin(item for item in items if item is not None or self._lenient)
        if kind not in _SCALARS:
            return self.struct(kind, raw, path, exact=exact)
        if exact and kind in (str, bool) and not isinstance(raw, kind):
            raise ValueError(
                "must be text; put it in quotes" if kind is str else "must be a bare true or false"
            )
        value = _SCALARS[kind](raw)
        # Plugins get plain text. Names keep their mark until they have been looked up.
        return str(value) if kind is str and not self._lenient else value


@functools.cache
def _fields_of(struct: Any) -> dict[str, _Field]:
    """By key. `Annotated[T, "some-key"]` sets another key."""
    kinds, fields = typing.get_type_hints(struct, include_extras=True), {}
    for name, parameter in inspect.signature(struct).parameters.items():
        first, *rest = name.split("_")
        kind, key = kinds[name], first + "".join(word.capitalize() for word in rest)
        if typing.get_origin(kind) is Annotated and isinstance(typing.get_args(kind)[1], str):
            kind, key = typing.get_args(kind)
        fields[key] = _Field(name, kind, parameter.default is parameter.empty)
    return fields


def _is_text(kind: Any) -> bool:
    return kind is str or typing.get_origin(kind) is Annotated


def _item_kind(kind: Any) -> Any:
    return typing.get_args(kind)[0] if typing.get_origin(kind) in (list, tuple) else kind


def _without_a_value(key: str) -> str:
    """YAML reads `{password:secret}`, which lacks a space, as one key."""
    return re.sub(r"(?s)([:=\s]).+", r"\1...", key[:80])


def _parsed(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(str(text)) if text else None
    except ValueError:
        if isinstance(text, Substituted):
            raise ValueError("is not valid after substitution; write the value out to see why") from None
        raise


def _string(raw: Any) -> str:
    if not isinstance(raw, str | int | float):
        raise ValueError("must be text; put it in quotes if it starts with '{' or '['")
    return raw if isinstance(raw, str) else scalar_text(raw)


def _number(raw: Any) -> float:
    number = parse_number(raw) if isinstance(raw, str) else raw
    if isinstance(number, bool) or not isinstance(number, int | float) or not -math.inf < number < math.inf:
        raise ValueError("must be a number")
    return number


def _integer(raw: Any) -> int:
    number = _number(raw)
    if isinstance(raw, str) and isinstance(number, float):
        raise ValueError("must be a whole number")
    if not -(2**63) <= number < 2**63:
        raise ValueError("is too large a number")
    return int(number)


def _boolean(raw: Any) -> bool:
    value = _BOOLEANS.get(raw) if isinstance(raw, str) else raw
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _duration(raw: Any) -> timedelta:
    if isinstance(raw, timedelta):
        return raw
    try:
        return parse_duration(raw if isinstance(raw, str) else f"{_number(raw):.9f}s")
    except (ValueError, OverflowError):
        raise ValueError(_DURATION) from None


_SCALARS: dict[Any, Callable[[Any], Any]] = {
    str: _string,
    int: _integer,
    float: lambda raw: float(_number(raw)),
    bool: _boolean,
    timedelta: _duration,
}
