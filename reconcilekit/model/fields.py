"""How a model declares a field: its default, its name on the wire, and what its CRD says about it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs

_OPTIONS = "reconcilekit"


@attrs.frozen
class Rule:
    """A CEL expression that the API server checks, such as `Rule("self.min <= self.max")`."""

    rule: str
    message: str | None = attrs.field(default=None, kw_only=True)
    message_expression: str | None = attrs.field(default=None, kw_only=True)
    reason: str | None = attrs.field(default=None, kw_only=True)
    field_path: str | None = attrs.field(default=None, kw_only=True)
    optional_old_self: bool | None = attrs.field(default=None, kw_only=True)


@attrs.frozen(kw_only=True)
class FieldOptions:
    """What `field()` was told. `schema` holds OpenAPI keywords under their wire names."""

    name: str | None = None
    required: bool | None = None
    rules: tuple[Rule, ...] = ()
    schema: dict[str, Any] = attrs.field(factory=dict)


_NO_OPTIONS = FieldOptions()


def options_of(attribute: "attrs.Attribute[Any]") -> FieldOptions:
    options: FieldOptions = attribute.metadata.get(_OPTIONS, _NO_OPTIONS)
    return options


def camel_case(name: str) -> str:
    """The default wire name. A trailing underscore, as in `from_`, is dropped."""
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


def field(
    *,
    default: Any = attrs.NOTHING,
    factory: Callable[..., Any] | None = None,
    name: str | None = None,
    repr: bool = True,
    required: bool | None = None,
    description: str | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    pattern: str | None = None,
    format: str | None = None,
    min_items: int | None = None,
    max_items: int | None = None,
    list_type: Literal["atomic", "set", "map"] | None = None,
    list_map_keys: Sequence[str] = (),
    rules: Sequence[Rule] = (),
    schema: dict[str, Any] | None = None,
) -> Any:
    """Declare a field of a model.

    `default` or `factory` gives what an absent field reads as; it is not sent unless it is assigned or
    changed. A factory that is not constant, such as a clock, is the exception: its value is sent with each
    object. A model class as the factory gives an empty instance. `name` is the key on the wire, camelCase of
    the Python name by default. `repr=False` keeps a secret out of `repr`.

    The rest only shapes the CRD, so it is the API server that enforces it. A field is `required` there if it
    has no default. `list_map_keys` are wire names, and `schema` takes any further OpenAPI keywords.
    """
    keywords = {
        "description": description,
        "minimum": minimum,
        "maximum": maximum,
        "minLength": min_length,
        "maxLength": max_length,
        "pattern": pattern,
        "format": format,
        "minItems": min_items,
        "maxItems": max_items,
        "x-kubernetes-list-type": list_type or ("map" if list_map_keys else None),
        "x-kubernetes-list-map-keys": list(list_map_keys) or None,
    }
    options = FieldOptions(
        name=name,
        required=required,
        rules=tuple(rules),
        schema={key: value for key, value in keywords.items() if value is not None} | (schema or {}),
    )
    return attrs.field(default=default, factory=factory, repr=repr, metadata={_OPTIONS: options})
