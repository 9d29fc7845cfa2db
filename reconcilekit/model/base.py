"""Models: attrs classes that keep the JSON they were read from, and convert a field when it is first used.

`_data` is that JSON. It is never changed in place, so models, their copies and their baselines can share it.
A converted or assigned value lives in the instance's `__dict__`, where it hides its descriptor. The wire form
is `_data` with whatever in `__dict__` was assigned or has changed. `_open` lists where to look for that.
"""

import copy
import difflib
import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import attrs

from reconcilekit.model.codecs import Codec, codec_for, copy_json
from reconcilekit.model.condition_types import Conditions, is_condition_class
from reconcilekit.model.factories import is_built_in, is_constant
from reconcilekit.model.fields import Rule, camel_case, options_of
from reconcilekit.model.hints import literal_values, members, simplified
from reconcilekit.model.location import FieldError, Location, Root, field_error, root_of
from reconcilekit.model.merge_patch import Json, containers_in, same_json
from reconcilekit.model.model_codecs import ConditionsCodec, ModelCodec

_FREE_FORM_OBJECT = codec_for(dict[str, Any])
_IMMUTABLE = frozenset({type(None), str, int, bool})


class ModelField:
    """One declared field, and the descriptor that converts it."""

    def __init__(self, owner: type["Model"], attribute: "attrs.Attribute[Any]") -> None:
        self.owner = owner
        self.attribute = attribute
        self.name = attribute.name
        self.options = options_of(attribute)
        self.wire_name = self.options.name or camel_case(attribute.name)
        self.has_default = attribute.default is not attrs.NOTHING
        self.has_plain_default = type(attribute.default) in _IMMUTABLE
        self.factory: Callable[[], Any] | None = getattr(attribute.default, "factory", None)

    @functools.cached_property
    def varies(self) -> bool:
        """Whether the default may differ from one object to the next, so that each must carry its own."""
        return not (self.factory is None or is_built_in(self.owner) or is_constant(self.factory))

    @functools.cached_property
    def type(self) -> Any:
        """The annotation, resolved on first use so that it can name what is defined or imported later."""
        holder = type("holder", (), {"__annotations__": {"it": self.attribute.type}})
        holder.__module__ = self.owner.__module__
        names = {self.owner.__name__: self.owner}
        return simplified(typing.get_type_hints(holder, localns=names, include_extras=True)["it"])

    @functools.cached_property
    def is_required(self) -> bool:
        """Whether the CRD demands it."""
        if self.options.required is not None:
            return self.options.required
        return not self.has_default and type(None) not in members(self.type)

    @functools.cached_property
    def tags(self) -> list[Any]:
        """The values of a `Literal` field, by which the members of a union are told apart."""
        return literal_values(self.type)

    @functools.cached_property
    def condition_class(self) -> Any:
        """The class of its items, if this is a list of conditions."""
        item = typing.get_args(self.type) if typing.get_origin(self.type) is list else ()
        return item[0] if item and is_condition_class(item[0]) else None

    @functools.cached_property
    def codec(self) -> Codec:
        try:
            return ConditionsCodec(self.condition_class) if self.condition_class else codec_for(self.type)
        except (TypeError, NameError) as error:
            raise TypeError(f"{self.owner.__name__}.{self.name}: {error}") from None

    def default(self) -> Any:
        """A fresh copy of what the field reads as when it is absent."""
        if self.factory:
            return self.factory()
        return self.attribute.default if self.has_plain_default else copy.deepcopy(self.attribute.default)

    def read(self, raw: Any, location: Location) -> Any:
        """The Python value of `raw`, where None stands for absent."""
        if raw is not None:
            return self.codec.decode(raw, location)
        if not self.has_default:
            if type(None) in members(self.type):
                return None
            raise field_error(location, "is required, but missing")
        value = self.default()
        if isinstance(value, Model):
            value.__dict__["_location"] = location
        elif self.condition_class and value is not None:
            value = Conditions(value)
            value.item_class = self.condition_class
        return value

    def write(self, value: Any, raw: Any, location: Location, assigned: bool) -> Any:
        """The wire form of a value that was assigned, or read from `raw`; `raw` itself if it is unchanged."""
        codec = self.codec
        if assigned:
            now = value if value is None or type(value) in codec.as_is else codec.encode(value, location)
            return raw if now == raw and same_json(now, raw) else now
        if isinstance(value, Model):
            now = value._wire(location)
            if raw is not None:
                return raw if now is raw or same_json(now, raw) else now
            if not now and self.factory is type(value):
                return None
        elif raw is None and not value and self.factory in (list, dict):
            return None
        now = codec.encode(value, location)
        if same_json(now, raw):
            return raw
        # Converting may normalise, and defaults are not sent, so compare with a fresh conversion.
        if same_json(now, codec.encode(self.read(raw, location), location)):
            return raw
        is_stored = raw is None and "uid" in (root_of(location).metadata or ())
        return _completed(value, now, location) if is_stored and isinstance(value, Model) else now

    def __get__(self, instance: "Model | None", owner: Any = None) -> Any:
        if instance is None:
            return self
        state, value = instance.__dict__, instance._data.get(self.wire_name)
        if value is None and self.has_plain_default:
            value = self.attribute.default
        elif type(value) not in self.codec.as_is:
            is_drawn = value is None and self.varies
            value = self.read(value, (instance._location or instance._become_root(), self.wire_name))
            state[self.name] = value
            if is_drawn:
                state["_assigned"] = instance._assigned | {self.name}
            if is_drawn or isinstance(value, EDITABLE):
                state["_open"] = (*instance._open, self)
            return value
        state[self.name] = value
        return value


class _Verbatim:
    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


class _Snapshot(NamedTuple):
    """All that a copy needs: the wire form, and what a whole object remembers of the server."""

    wire: Json
    memory: dict[str, Any]


class Model:
    """The base of every part of an object. Declare a subclass with `@model`.

    Fields that the class does not declare survive every round trip. Reading never changes what is sent, and
    what was assigned is always sent; assigning None removes a field. A value that does not fit its type
    raises `FieldError` when it is read or sent.
    """

    _fields: ClassVar[dict[str, ModelField]] = {}
    _varying_fields: ClassVar[list[ModelField]]
    _hooked: ClassVar[dict[str, Any]] = {}  # The fields with a validator or a converter.
    _rules: ClassVar[tuple[Rule, ...]] = ()
    _remembered: ClassVar[tuple[str, ...]] = ()

    _data: Json = {}  # noqa: RUF012 - never changed in place
    _open: tuple[
        ModelField, ...
    ] = ()  # The fields that were assigned, or whose value can be edited in place.
    _assigned: frozenset[str] = frozenset()
    _assigned_keys: tuple[str, ...] = ()  # The same, of undeclared fields.
    _location: Location | None = None

    def __init__(self, **values: Any) -> None:
        if snapshot := values.pop("_snapshot", None):
            self.__dict__.update(snapshot.memory, _data=snapshot.wire)
        elif varying := _varying(type(self)):
            values |= {each.name: each.default() for each in varying if each.name not in values}
        if not values:
            return
        for name in values:
            if name not in self._fields:
                raise TypeError(self._no_such_field(name))
        self.__dict__.update(values, _assigned=frozenset(values), _open=tuple(map(self._fields.get, values)))
        if self._hooked:
            given = [(each, name) for name, each in self._hooked.items() if name in values]
            self.__dict__.update({name: each.accepted(self, values[name]) for each, name in given})
            for each, name in given:
                each.validate(self, self.__dict__[name])

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], /) -> Self:
        """An instance with this wire form, as `json.loads` or a YAML loader gives it."""
        instance = cls._wrap(_FREE_FORM_OBJECT.encode(dict(data), (None, Root(cls.__name__))))
        return cls._wrap(instance._wire()) if _draw_defaults(instance) else cls._wrap(instance._data)

    def to_dict(self) -> dict[str, Any]:
        """The wire form, as a private copy."""
        wire: Json = copy_json(self._wire())
        return wire

    # Type checkers would otherwise allow an assignment to any name.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if declared := self._fields.get(name):
                if name in self._hooked:
                    value = declared.accepted(self, value)
                    declared.validate(self, value)
                state = self.__dict__
                state[name], state["_assigned"] = value, self._assigned | {name}
                if declared not in self._open:
                    state["_open"] = (*self._open, declared)
            elif name.startswith("_") or isinstance(getattr(type(self), name, None), property):
                super().__setattr__(name, value)
            else:
                raise AttributeError(self._no_such_field(name))

    def __delattr__(self, name: str) -> None:
        if name not in self._fields:
            raise AttributeError(self._no_such_field(name))
        self._forget(name)
        self._assigned -= {name}
        self._data = {key: raw for key, raw in self._data.items() if key != self._fields[name].wire_name}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or type(other) is not type(self):
            return NotImplemented
        return ModelCodec(type(self)).same(self._wire(), other._wire())

    def __repr__(self) -> str:
        shown = (f"{name}={text}" for name in self._fields if (text := self._show(name)))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __rich_repr__(self) -> list[tuple[str, "_Verbatim"]]:
        """Left to itself, rich would read every attrs field, and show what `repr` hides."""
        return [(name, _Verbatim(text)) for name in self._fields if (text := self._show(name))]

    def __replace__(self, **changes: Any) -> Self:
        return type(self)(_snapshot=self._snapshot, **changes)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__replace__()

    __copy__ = __replace__

    def __getstate__(self) -> dict[str, Any]:
        wire, memory = self._snapshot
        return {"_data": wire, **memory}

    @property
    def _snapshot(self) -> _Snapshot:
        return _Snapshot(self._wire(), {name: getattr(self, name) for name in self._remembered})

    @classmethod
    def _wrap(cls, data: Json, location: Location | None = None) -> Self:
        """An instance over `data`, which nobody may change afterwards."""
        instance = cls.__new__(cls)
        state = instance.__dict__
        state["_data"], state["_location"] = data, location
        return instance

    @classmethod
    def _codec(cls) -> Codec:
        return ModelCodec(cls)

    def _forget(self, name: str) -> None:
        """Have the field read again from `_data`."""
        self.__dict__.pop(name, None)
        self._open = tuple(each for each in self._open if each.name != name)

    def _root(self) -> Root:
        return Root(type(self).__name__)

    def _become_root(self) -> Location:
        location = self.__dict__["_location"] = (None, self._root())
        return location

    def _wire(self, location: Location | None = None) -> Json:
        """The wire form, which shares with `_data` whatever is unchanged and so must not be edited."""
        wire = data = self._data
        state, assigned = self.__dict__, self._assigned
        if "_undeclared" in state:
            others = _FREE_FORM_OBJECT.encode(state["_undeclared"], location or (None, self._root()))
            wire = {key: raw for key, raw in wire.items() if self._declares(key)} | others
        for declared in self._open:
            value, key, is_assigned = state[declared.name], declared.wire_name, declared.name in assigned
            raw = data.get(key)
            # The usual part has only been read, which shows without a look at its fields.
            is_as_read = isinstance(value, Model) and value._data is raw and not value._open
            if is_as_read and not is_assigned and "_undeclared" not in value.__dict__:
                continue
            location = location or (None, self._root())
            now = declared.write(value, raw, (location, key), is_assigned)
            if now is not raw or (now is None and is_assigned):
                wire = wire | {key: now}
                if now is None:
                    del wire[key]
        return wire

    @classmethod
    def _declares(cls, wire_name: str) -> bool:
        return any(declared.wire_name == wire_name for declared in cls._fields.values())

    def _undeclared_data(self) -> Json:
        others: Json = copy_json({key: raw for key, raw in self._data.items() if not self._declares(key)})
        return others

    def _show(self, name: str) -> str | None:
        """A field for `repr`, or None if it is absent."""
        declared = self._fields[name]
        present = name in self._assigned or self._data.get(declared.wire_name) is not None
        if not present and name not in self.__dict__:
            return None
        try:
            text = repr(getattr(self, name))
        except FieldError:
            return "<invalid>"
        if not present and text == repr(declared.default() if declared.has_default else None):
            return None
        return text if declared.attribute.repr else "<hidden>"

    @classmethod
    def _no_such_field(cls, name: str) -> str:
        if name in getattr(cls, "__annotations__", ()) and "_fields" not in vars(cls):
            return f"{cls.__name__} declares {name!r} but is not decorated; add @model or @resource to it"
        hint = "".join(
            f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, cls._fields, 1)
        )
        return f"{cls.__name__} has no field {name!r}{hint}"


EDITABLE = (Model, list, dict, set, tuple)


def _completed(part: Model, wire: Json, location: Location) -> Json:
    """A part that the stored object lacks is refused unless it comes with its required fields, if only empty."""
    missing = {}
    for each in part._fields.values():
        is_due = each.is_required and each.has_default and each.wire_name not in wire
        if is_due and (value := each.default()) is not None:
            at = (location, each.wire_name)
            empty = each.codec.encode(value, at)
            missing[each.wire_name] = _completed(value, empty, at) if isinstance(value, Model) else empty
    return wire | missing


def _varying(cls: type[Model]) -> list[ModelField]:
    if "_varying_fields" not in vars(cls):
        cls._varying_fields = [each for each in cls._fields.values() if each.varies]
    return cls._varying_fields


def _draw_defaults(value: Any) -> bool:
    """Fill in the absent fields whose default varies, at any depth, and say whether there were any."""
    if isinstance(value, list | dict):
        return any(list(map(_draw_defaults, value.values() if isinstance(value, dict) else value)))
    if not isinstance(value, Model) or is_built_in(type(value)):
        return False
    drawn = False
    for each in value._fields.values():
        raw = value._data.get(each.wire_name)
        if isinstance(raw, list | dict) or (raw is None and each.varies):
            with suppress(FieldError):
                drawn |= _draw_defaults(getattr(value, each.name)) or raw is None
    return drawn


def fields_of(cls: type[Model], /) -> Sequence[ModelField]:
    """The fields that a class declares, inherited ones first."""
    return list(cls._fields.values())


def undeclared(instance: Model, /) -> dict[str, Any]:
    """The JSON fields of `instance` that its class does not declare. Edits to the result are sent."""
    if "_undeclared" not in instance.__dict__:
        fresh = instance._undeclared_data()
        instance.__dict__.update(_undeclared=fresh, _own_json=containers_in(fresh))
    others: Json = instance.__dict__["_undeclared"]
    return others
