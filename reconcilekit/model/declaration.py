"""`@model`, which turns the annotations of a class into fields."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, dataclass_transform, overload

import attrs

from reconcilekit.model.base import EDITABLE, Model, ModelField
from reconcilekit.model.fields import Rule, field
from reconcilekit.model.location import field_error

M = TypeVar("M", bound=Model)


class _HookedField(ModelField):
    """One with an attrs validator or converter. The others pay nothing for these."""

    def accepted(self, instance: Model, value: Any) -> Any:
        convert: Any = self.attribute.converter
        if isinstance(convert, attrs.Converter):
            hook: Any = convert
            return hook.converter(value, *[instance] * hook.takes_self, *[self.attribute] * hook.takes_field)
        return convert(value) if convert else value

    def validate(self, instance: Model, value: Any) -> None:
        if self.attribute.validator and not attrs.validators.get_disabled():
            self.attribute.validator(instance, self.attribute, value)

    def __get__(self, instance: Model | None, owner: Any = None) -> Any:
        value = super().__get__(instance, owner)
        if instance is None:
            return value
        try:
            value = instance.__dict__[self.name] = self.accepted(instance, value)
            self.validate(instance, value)
            if isinstance(value, EDITABLE) and self not in instance._open:
                instance._open += (self,)
        except (TypeError, ValueError):
            instance._forget(self.name)
            # The original error would quote the value, which may be a secret.
            location = (instance._location or instance._become_root(), self.wire_name)
            raise field_error(location, "is refused by its validator or converter") from None
        return value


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


def _refuse_what_cannot_run(cls: type, attributes: list["attrs.Attribute[Any]"]) -> None:
    hooks = [name for name in ("__attrs_pre_init__", "__attrs_post_init__") if hasattr(cls, name)]
    hooks += [f"the on_setattr of {a.name}" for a in attributes if a.on_setattr is not None]
    hooks += [
        f"a default of {a.name} that takes self" for a in attributes if getattr(a.default, "takes_self", 0)
    ]
    if hooks:
        raise TypeError(
            f"{cls.__name__}: {hooks[0]} would never run, as a model converts each field on first use; "
            "use a validator, a converter or a property"
        )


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
    # It is never called, and holds a copy of the module's globals: for many classes, a quadratic cost.
    delattr(cls, "__attrs_init__")
    attributes = [a for a in attrs.fields(cls)[:-1] if not a.inherited]  # type: ignore[arg-type]
    _refuse_what_cannot_run(cls, attributes)
    own = {a.name: (_HookedField if a.validator or a.converter else ModelField)(cls, a) for a in attributes}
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
    cls._hooked = {name: each for name, each in cls._fields.items() if isinstance(each, _HookedField)}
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
