"""Converts one field between its JSON and its Python type, and says so when it does not fit."""

import base64
import enum
import math
import types
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, Union, get_args, get_origin
from uuid import UUID

import msgspec

from reconcilekit.model.duration import format_duration, parse_duration
from reconcilekit.model.hints import SEQUENCES, literal_values
from reconcilekit.model.location import FieldError, Location, field_error
from reconcilekit.model.merge_patch import same_json
from reconcilekit.model.quantity import Quantity

MicroTime: TypeAlias = Annotated[datetime, "microseconds"]
"""A time that is written with six decimals, as in a Lease. A plain `datetime` is written in whole seconds."""

_CONVERSION_ERRORS = (ValueError, TypeError, AttributeError, OverflowError)
_is_text = str.__instancecheck__
_JSON_NAMES: dict[type, str] = {
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


def copy_json(value: Any) -> Any:
    """A deep copy of decoded JSON."""
    return msgspec.to_builtins(value)


class Misfit(NamedTuple):
    """How badly some JSON suits a type, worst first. A union is read as the member with the least."""

    wrong_tags: int = 0
    errors: int = 0
    undeclared: int = 0

    @classmethod
    def total(cls, parts: Iterable["Misfit"]) -> "Misfit":
        return cls(*map(sum, zip(*parts, strict=True)))


class Codec:
    """Decoded JSON is never changed in place, so `decode` copies whatever its caller could change."""

    expected = "any JSON"
    as_is: tuple[type, ...] = ()
    """The JSON types that are the Python value already."""

    def decode(self, raw: Any, location: Location) -> Any:
        raise NotImplementedError

    def encode(self, value: Any, location: Location) -> Any:
        raise NotImplementedError

    def encode_as_member(self, value: Any, location: Location) -> Any:
        """As `encode`, with what it takes to tell this type from the others of a union."""
        return self.encode(value, location)

    def misfit(self, raw: Any, location: Location) -> Misfit:
        try:
            self.decode(raw, location)
        except FieldError:
            return Misfit(errors=1)
        return Misfit()

    def is_respelling(self, one: Any, other: Any) -> bool:
        """Whether two JSON values that differ still mean the same, as `1000m` and `1` do."""
        return False

    def same(self, one: Any, other: Any) -> bool:
        return same_json(one, other) or self.is_respelling(one, other)

    def mismatch(self, value: Any, location: Location) -> FieldError:
        found = _JSON_NAMES.get(type(value), f"a {type(value).__name__}")
        return field_error(location, f"must be {self.expected}, but is {found} that does not fit")


class _Scalar(Codec):
    """A value that JSON and Python hold alike."""

    def __init__(self, expected: str, fits: Callable[[Any], bool], *as_is: type) -> None:
        self.expected, self._fits, self.as_is = expected, fits, as_is

    def decode(self, raw: Any, location: Location) -> Any:
        if not self._fits(raw):
            raise self.mismatch(raw, location)
        return raw

    def encode(self, value: Any, location: Location) -> Any:
        return self.decode(value.value if isinstance(value, enum.Enum) else value, location)


class _Converted(Codec):
    """An immutable value that JSON holds as a string or a number."""

    def __init__(self, expected: str, read: Callable[[Any], Any], write: Callable[[Any], Any]) -> None:
        self.expected, self._read, self._write = expected, read, write

    def decode(self, raw: Any, location: Location) -> Any:
        return self._convert(self._read, raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        return self._convert(self._write, value, location)

    def is_respelling(self, one: Any, other: Any) -> bool:
        with suppress(*_CONVERSION_ERRORS):
            return bool(self._read(one) == self._read(other))
        return False

    def _convert(self, convert: Callable[[Any], Any], value: Any, location: Location) -> Any:
        try:
            return convert(value)
        except _CONVERSION_ERRORS:
            # The original error would quote the value, which may be a secret.
            raise self.mismatch(value, location) from None


class _FreeForm(Codec):
    def decode(self, raw: Any, location: Location) -> Any:
        return copy_json(raw)

    def encode(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return _Map(self).encode(value, location)
        if isinstance(value, SEQUENCES):
            return ListCodec(self).encode(value, location)
        if value is None:
            return None
        for cls in type(value).__mro__:
            if cls in _SIMPLE or hasattr(cls, "_codec"):
                return codec_for(cls).encode(value, location)
        raise self.mismatch(value, location)

    def misfit(self, raw: Any, location: Location) -> Misfit:
        return Misfit(undeclared=1)


class ListCodec(Codec):
    expected = "a list"

    def __init__(self, item: Codec) -> None:
        self._item = item

    def decode(self, raw: Any, location: Location) -> Any:
        if not isinstance(raw, list):
            raise self.mismatch(raw, location)
        return [self._item.decode(item, (location, index)) for index, item in enumerate(raw)]

    def encode(self, value: Any, location: Location) -> Any:
        if not isinstance(value, SEQUENCES):
            raise self.mismatch(value, location)
        items = [self._item.encode(item, (location, index)) for index, item in enumerate(value)]
        # A set's order differs from one process to the next, which would look like a change.
        return items if isinstance(value, (list, tuple)) else sorted(items, key=msgspec.json.encode)

    def misfit(self, raw: Any, location: Location) -> Misfit:
        if not isinstance(raw, list):
            return Misfit(errors=1)
        return Misfit.total(self._item.misfit(item, location) for item in raw)

    def is_respelling(self, one: Any, other: Any) -> bool:
        are_alike = isinstance(one, list) and isinstance(other, list) and len(one) == len(other)
        return are_alike and all(map(self._item.same, one, other))


class _Collected(ListCodec):
    """A list that Python holds as a tuple or a set."""

    def __init__(self, item: Codec, collect: Callable[[list[Any]], Any]) -> None:
        super().__init__(item)
        self._collect = collect

    def decode(self, raw: Any, location: Location) -> Any:
        items = super().decode(raw, location)
        try:
            return self._collect(items)
        except TypeError:
            raise self.mismatch(raw, location) from None


class _Map(Codec):
    expected = "an object with string keys"

    def __init__(self, item: Codec) -> None:
        self._item = item

    def decode(self, raw: Any, location: Location) -> Any:
        if not isinstance(raw, dict):
            raise self.mismatch(raw, location)
        decode, as_is = self._item.decode, self._item.as_is
        return {
            key: item if type(item) in as_is else decode(item, (location, key)) for key, item in raw.items()
        }

    def encode(self, value: Any, location: Location) -> Any:
        if not isinstance(value, (dict, Mapping)) or not all(map(_is_text, value)):
            raise self.mismatch(value, location)
        encode, as_is = self._item.encode, self._item.as_is
        return {
            key: item if type(item) in as_is else encode(item, (location, key)) for key, item in value.items()
        }

    def misfit(self, raw: Any, location: Location) -> Misfit:
        if not isinstance(raw, dict):
            return Misfit(errors=1)
        return Misfit.total(self._item.misfit(item, location) for item in raw.values())

    def is_respelling(self, one: Any, other: Any) -> bool:
        are_alike = isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys()
        return are_alike and all(self._item.same(item, other[key]) for key, item in one.items())


class _Optional(Codec):
    def __init__(self, inner: Codec) -> None:
        self._inner, self.expected, self.as_is = inner, inner.expected, inner.as_is

    def decode(self, raw: Any, location: Location) -> Any:
        return None if raw is None else self._inner.decode(raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        return None if value is None else self._inner.encode(value, location)

    def misfit(self, raw: Any, location: Location) -> Misfit:
        return Misfit() if raw is None else self._inner.misfit(raw, location)

    def is_respelling(self, one: Any, other: Any) -> bool:
        return self._inner.is_respelling(one, other)


class _OneOf(Codec):
    """The type that fits best, and of equals the first."""

    def __init__(self, choices: list[Codec]) -> None:
        self._choices = choices
        self.expected = " or ".join(choice.expected for choice in choices)
        self.as_is = choices[0].as_is

    def decode(self, raw: Any, location: Location) -> Any:
        choices = self._choices
        if isinstance(raw, (dict, list)) and len(choices := self._readers(raw, location)) > 1:
            ranked = sorted((choice.misfit(raw, location), index) for index, choice in enumerate(choices))
            choices = [choices[index] for misfit, index in ranked if not misfit.wrong_tags]
        for choice in choices:
            with suppress(FieldError):
                return choice.decode(raw, location)
        raise self.mismatch(raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        for choice in self._choices:
            with suppress(FieldError):
                return choice.encode_as_member(value, location)
        raise self.mismatch(value, location)

    def misfit(self, raw: Any, location: Location) -> Misfit:
        # Trying every member of a union inside every member of another would take exponential time.
        return Misfit()

    def _readers(self, raw: Any, location: Location) -> list[Codec]:
        return [choice for choice in self._choices if not Codec.misfit(choice, raw, location).errors]


def _in_utc(moment: datetime) -> datetime:
    if moment.utcoffset() is None:
        raise ValueError("no time zone")
    return moment.astimezone(UTC)


def _time(precision: str) -> Codec:
    return _Converted(
        "a time with a time zone",
        lambda raw: _in_utc(datetime.fromisoformat(raw)),
        lambda value: _in_utc(value).isoformat(timespec=precision).replace("+00:00", "Z"),
    )


def _day(value: date) -> str:
    if isinstance(value, datetime):
        raise TypeError("a date would lose its time")
    return date.isoformat(value)


_SIMPLE: dict[Any, Codec] = {
    Any: _FreeForm(),
    str: _Scalar("a string", lambda value: isinstance(value, str), str),
    bool: _Scalar("a boolean", lambda value: isinstance(value, bool), bool),
    int: _Scalar("an integer", lambda value: type(value) is int, int),
    float: _Scalar(
        "a number", lambda value: type(value) is int or (isinstance(value, float) and math.isfinite(value))
    ),
    bytes: _Converted(
        "bytes (base64 in JSON)",
        lambda raw: base64.b64decode(raw, validate=True),
        lambda value: base64.b64encode(value).decode(),
    ),
    datetime: _time("seconds"),
    date: _Converted("a date", date.fromisoformat, _day),
    UUID: _Converted("a UUID", UUID, lambda value: str(UUID(str(value)))),
    timedelta: _Converted("a duration", parse_duration, format_duration),
    Quantity: _Converted("a quantity", Quantity, lambda value: str(Quantity(value))),
}


def _literal(hint: Any) -> Codec:
    allowed = list(zip(literal_values(hint), get_args(hint), strict=True))

    def read(raw: Any) -> Any:
        for wire, value in allowed:
            if raw == wire and type(raw) is type(wire):
                return value
        raise ValueError

    def write(value: Any) -> Any:
        read(wire := value.value if isinstance(value, enum.Enum) else value)
        return wire

    return _Converted("one of " + ", ".join(repr(wire) for wire, _ in allowed), read, write)


def codec_for(hint: Any) -> Codec:
    """The codec for a simplified annotation. Raises `TypeError` for a type that JSON cannot hold."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return _time("microseconds") if hint == MicroTime else codec_for(arguments[0])
    if origin in (Union, types.UnionType):
        choices = [codec_for(argument) for argument in arguments if argument is not type(None)]
        inner = choices[0] if len(choices) == 1 else _OneOf(choices)
        return _Optional(inner) if len(choices) < len(arguments) else inner
    if origin is Literal:
        return _literal(hint)
    if origin in SEQUENCES and (origin is not tuple or arguments[1:] == (...,) or not arguments):
        item = arguments[0] if arguments else Any
        if origin in (set, frozenset) and getattr(item, "__hash__", id) is None:
            raise TypeError(f"a set cannot hold a {item.__name__}; use a list, with field(list_type='set')")
        return ListCodec(codec_for(item)) if origin is list else _Collected(codec_for(item), origin)
    if origin is dict and arguments[:1] in ((), (str,)):
        return _Map(codec_for(arguments[1] if arguments else Any))
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        expected = "one of " + ", ".join(repr(member.value) for member in hint)
        return _Converted(expected, hint, lambda value: hint(value).value)
    if hasattr(hint, "_codec"):
        codec: Codec = hint._codec()
        return codec
    raise TypeError(f"{hint!r} has no JSON form; use a Model, a list, a dict with str keys or a simple type")
