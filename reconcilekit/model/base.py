"""Models: attrs classes that keep the JSON they were read from, and convert a field when it is first used.

`_data` is that JSON. It is never changed in place, so models, their copies and their baselines can share it.
A converted or assigned value lives in the instance's `__dict__`, where it hides its descriptor. The wire form
is `_data` with whatever in `__dict__` was assigned or has changed.
"""

import copy
import difflib
import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform, overload

import attrs

from reconcilekit.model.codecs import Codec, codec_for, copy_json
from reconcilekit.model.factories import is_built_in, is_constant
from reconcilekit.model.fields import Rule, camel_case, field, options_of
from reconcilekit.model.location import FieldError, Location, Root, field_error
from reconcilekit.model.merge_patch import Json, containers_in, same_json

__all__ = ["Model", "ModelField", "fields_of", "model", "undeclared"]

M = TypeVar("M", bound="Model")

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
        return typing.get_type_hints(holder, localns=names, include_extras=True)["it"]

    @functools.cached_property
    def codec(self) -> Codec:
        try:
            return codec_for(self.type)
        except (TypeError, NameError) as error:
            raise TypeError(f"{self.owner.__name__}.{self.name}: {error}") from None

    def default(self) -> Any:
        """A fresh copy of what the field reads as when it is absent."""
        default: Any = self.attribute.default
        if type(default) in _IMMUTABLE:
            return default
        return self.factory() if self.factory else copy.deepcopy(default)

    def read(self, raw: Any, location: Location) -> Any:
        """The Python value of `raw`, where None stands for absent."""
        if raw is not None:
            return self.codec.decode(raw, location)
        if not self.has_default:
            raise field_error(location, "is required, but missing")
        value = self.default()
        if isinstance(value, Model):
            value.__dict__["_location"] = location
        return value

    def write(self, value: Any, raw: Any, location: Location, *, assigned: bool) -> Any:
        """The wire form of a value that was assigned, or read from `raw`; `raw` itself if it is unchanged."""
        codec = self.codec
        if assigned:
            return value if value is None or type(value) in codec.as_is else codec.encode(value, location)
        if isinstance(value, Model) and raw is not None:
            now = value._wire(location)
            return raw if now is raw or same_json(now, raw) else now
        now = codec.encode(value, location)
        if same_json(now, raw):
            return raw
        # Converting may normalise, and defaults are not sent, so compare with a fresh conversion.
        return raw if same_json(now, codec.encode(self.read(raw, location), location)) else now

    def __get__(self, instance: "Model | None", owner: Any = None) -> Any:
        if instance is None:
            return self
        value = instance._data.get(self.wire_name)
        if type(value) not in self.codec.as_is:
            if value is None and self.varies:
                instance._assigned |= {self.name}
            value = self.read(value, (instance._location or instance._become_root(), self.wire_name))
        instance.__dict__[self.name] = value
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
    _rules: ClassVar[tuple[Rule, ...]] = ()
    _remembered: ClassVar[tuple[str, ...]] = ()

    _data: Json = {}  # noqa: RUF012 - never changed in place
    _assigned: frozenset[str] = frozenset()
    _assigned_keys: tuple[str, ...] = ()  # The same, of undeclared fields.
    _location: Location | None = None

    def __init__(self, **values: Any) -> None:
        if snapshot := values.pop("_snapshot", None):
            self.__dict__.update(snapshot.memory, _data=snapshot.wire)
        else:
            values |= {each.name: each.default() for each in _varying(type(self)) if each.name not in values}
        for name in values:
            if name not in self._fields:
                raise TypeError(self._no_such_field(name))
        self.__dict__.update(values, _assigned=frozenset(values))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], /) -> Self:
        """An instance with this wire form, as `json.loads` or a YAML loader gives it."""
        instance = cls._wrap(_FREE_FORM_OBJECT.encode(dict(data), (None, Root(cls.__name__))))
        return cls._wrap(instance._wire()) if _draw_defaults(instance) else cls._wrap(instance._data)

    def to_dict(self) -> dict[str, Any]:
        """The wire form, as a private copy."""
        wire: Json = copy_json(self._wire())
        return wire

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fields:
            self.__dict__[name] = value
            self.__dict__["_assigned"] = self._assigned | {name}
        elif name.startswith("_") or isinstance(getattr(type(self), name, None), property):
            super().__setattr__(name, value)
        else:
            raise AttributeError(self._no_such_field(name))

    def __delattr__(self, name: str) -> None:
        if name not in self._fields:
            raise AttributeError(self._no_such_field(name))
        self.__dict__.pop(name, None)
        self._assigned -= {name}
        self._data = {key: raw for key, raw in self._data.items() if key != self._fields[name].wire_name}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or type(other) is not type(self):
            return NotImplemented
        return same_json(self._wire(), other._wire())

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
        return _ModelCodec(cls)

    def _root(self) -> Root:
        return Root(type(self).__name__)

    def _become_root(self) -> Location:
        location = self.__dict__["_location"] = (None, self._root())
        return location

    def _wire(self, location: Location | None = None) -> Json:
        """The wire form, which shares with `_data` whatever is unchanged and so must not be edited."""
        wire, state, assigned = self._data, self.__dict__, self._assigned
        if "_undeclared" in state:
            others = _FREE_FORM_OBJECT.encode(state["_undeclared"], location or (None, self._root()))
            wire = {key: raw for key, raw in wire.items() if self._declares(key)} | others
        fields = self._fields
        for name, value in state.items():
            if name in fields and (name in assigned or isinstance(value, _EDITABLE)):
                declared = fields[name]
                location, key = location or (None, self._root()), declared.wire_name
                raw = self._data.get(key)
                now = declared.write(value, raw, (location, key), assigned=name in assigned)
                if now is not raw or (now is None and name in assigned):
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
        if not present and text == repr(declared.default()):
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


_EDITABLE = (Model, list, dict)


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


class _ModelCodec(Codec):
    def __init__(self, cls: type[Model]) -> None:
        self._cls = cls
        self.expected = f"an object ({cls.__name__})"

    def decode(self, raw: Any, location: Location) -> Any:
        if not isinstance(raw, dict):
            raise self.mismatch(raw, location)
        return self._cls._wrap(raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        if not isinstance(value, self._cls):
            raise field_error(location, f"must be a {self._cls.__name__}, but is a {type(value).__name__}")
        return value._wire(location)


def _route_evolve(cls: type, attributes: list["attrs.Attribute[Any]"]) -> list["attrs.Attribute[Any]"]:
    """Make `attrs.evolve` lossless.

    It passes every `init` attribute to the constructor, which would turn defaults into assignments and drop
    undeclared fields. So the only such attribute is the snapshot.
    """
    declared = [a.evolve(init=False) for a in attributes if a.name != "_snapshot"]
    return [*declared, attrs.fields(_Evolvable)[0]]


@attrs.define(kw_only=True)
class _Evolvable:
    _snapshot: Any = attrs.field(alias="_snapshot", default=None, repr=False, eq=False)


def declare(cls: type[M], rules: Sequence[Rule]) -> type[M]:
    """Turn the annotations of `cls` into fields."""
    if not issubclass(cls, Model):
        raise TypeError(f"{cls.__name__} must be a subclass of Model or Resource")
    attrs.define(
        cls,
        slots=False,
        init=False,
        repr=False,
        eq=False,
        kw_only=True,
        auto_attribs=True,
        match_args=False,
        on_setattr=attrs.setters.NO_OP,
        field_transformer=_route_evolve,
    )
    own = {a.name: ModelField(cls, a) for a in attrs.fields(cls)[:-1] if not a.inherited}  # type: ignore[arg-type]
    inherited: dict[str, ModelField] = {}
    for base in reversed(cls.__mro__[1:]):
        inherited |= vars(base).get("_fields", {})
    for name, declared in own.items():
        if name.startswith("_") or (name not in inherited and hasattr(super(cls, cls), name)):
            raise TypeError(
                f"{cls.__name__}.{name} cannot be a field under that name; "
                f"call it {name.strip('_')}_ and pass field(name={declared.wire_name!r})"
            )
        setattr(cls, name, declared)
    cls._fields = inherited | own
    cls._rules = (*cls._rules, *rules)
    if len({declared.wire_name for declared in cls._fields.values()}) < len(cls._fields):
        raise TypeError(f"two fields of {cls.__name__} have the same name on the wire; set field(name=...)")
    return cls


@overload
def model(cls: type[M], /) -> type[M]: ...
@overload
def model(*, rules: Sequence[Rule] = ()) -> Callable[[type[M]], type[M]]: ...
@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def model(cls: type[M] | None = None, /, *, rules: Sequence[Rule] = ()) -> Any:
    """Declare a subclass of `Model`. `rules` go into the CRD wherever the model is used."""
    return functools.partial(declare, rules=rules) if cls is None else declare(cls, rules)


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
