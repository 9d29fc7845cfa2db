"""hypothesis strategies for models, which follow the annotations and the limits given to `field()`."""

import enum
import math
import re
import types
from collections.abc import Hashable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin
from uuid import UUID

import msgspec

from reconcilekit.extras import needing_extra
from reconcilekit.model import Condition, Model, ObjectMeta, Quantity, Resource, definition_of
from reconcilekit.model.base import fields_of
from reconcilekit.model.hints import SEQUENCES

with needing_extra("testing"):
    from hypothesis import strategies as st

__all__ = ["instances", "names"]

M = TypeVar("M", bound=Model)
_Limits = Mapping[str, Any]

_DEEPEST_OPTIONAL = 4
_USUAL_ITEMS, _USUAL_LENGTH = 3, 12
_INT32 = 2**31
_CHARACTERS = st.characters(codec="utf-8")
_ASCII = st.characters(codec="ascii")


def names() -> st.SearchStrategy[str]:
    """Names that an object of any kind can have."""
    return st.from_regex(r"[a-z]([-a-z0-9]{0,10}[a-z0-9])?", fullmatch=True)


def instances(cls: type[M], /, **fields: st.SearchStrategy[Any]) -> st.SearchStrategy[M]:
    """Instances of a model that its CRD's schema accepts. CEL rules are not heeded.

    A keyword argument gives the strategy for the field of that name. A resource gets a name, the namespace
    `default` if it is namespaced, and no status.
    """
    if unknown := fields.keys() - {field.name for field in fields_of(cls)}:
        raise TypeError(f"{cls.__name__} has no field {min(unknown)!r}")
    return _models(cls, 0, fields)


def _models(cls: type[M], depth: int, given: Mapping[str, st.SearchStrategy[Any]]) -> st.SearchStrategy[M]:
    required, optional = dict(given), {}
    is_resource = issubclass(cls, Resource)
    if issubclass(cls, Resource) and "metadata" not in required:
        namespace = {"namespace": st.just("default")} if definition_of(cls).namespaced else {}
        required["metadata"] = st.builds(ObjectMeta, name=names(), **namespace)
    for field in fields_of(cls):
        if field.name in required:
            continue
        if not field.has_default or field.is_required:
            required[field.name] = _values(field.type, field.options.schema, depth + 1)
        elif depth < _DEEPEST_OPTIONAL and not (is_resource and field.name == "status"):
            optional[field.name] = _values(field.type, field.options.schema, depth + 1)
    return st.fixed_dictionaries(required, optional=optional).map(lambda values: cls(**values))


def _values(hint: Any, limits: _Limits, depth: int) -> st.SearchStrategy[Any]:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if "enum" in limits and origin in (str, int):
        return st.sampled_from(limits["enum"])
    if origin is Annotated:
        return _values(arguments[0], limits, depth)
    if origin in (Union, types.UnionType):
        return st.one_of([_values(each, limits, depth) for each in arguments if each is not type(None)])
    if origin is Literal:
        return st.sampled_from([value for value in arguments if value is not None])
    if origin in SEQUENCES:
        unique = {"x-kubernetes-list-type": "set"} if origin in (set, frozenset) else {}
        return _lists(arguments[0] if arguments else Any, {**limits, **unique}, depth).map(origin)
    if origin is dict:
        values = _values(arguments[1] if arguments else Any, limits.get("additionalProperties", {}), depth)
        return st.dictionaries(names(), values, **_sizes(limits, "Properties", _USUAL_ITEMS))
    if hint is ObjectMeta:
        return st.builds(ObjectMeta, labels=st.dictionaries(names(), names(), max_size=2))
    if isinstance(hint, type) and issubclass(hint, Model):
        return st.deferred(lambda: _models(hint, depth, {}))
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return st.sampled_from(hint)
    return _scalars(hint, limits)


def _lists(item: Any, limits: _Limits, depth: int) -> st.SearchStrategy[Any]:
    keys = limits.get("x-kubernetes-list-map-keys", ["type"] if item is Condition else [])
    items = _values(item, limits.get("items", {}), depth)
    if keys:
        key_fields = [field for field in fields_of(item) if field.wire_name in keys]
        items = _models(item, depth, {f.name: _values(f.type, f.options.schema, depth) for f in key_fields})

    def identity(value: Any) -> Hashable:
        wire = value.to_dict() if isinstance(value, Model) else value
        return msgspec.json.encode(
            [wire[key] for key in keys] if keys else wire, enc_hook=str, order="sorted"
        )

    is_unique = keys or limits.get("x-kubernetes-list-type") == "set"
    return st.lists(items, unique_by=identity if is_unique else None, **_sizes(limits, "Items", _USUAL_ITEMS))


def _scalars(hint: Any, limits: _Limits) -> st.SearchStrategy[Any]:
    if hint is str:
        return _strings(limits)
    if hint in (int, float):
        return _numbers(hint, limits)
    seconds = st.integers(0, 10**9).map(lambda count: timedelta(seconds=count))
    simple: dict[Any, st.SearchStrategy[Any]] = {
        bool: st.booleans(),
        # The API server does not take an empty string for base64.
        bytes: st.binary(min_size=1, max_size=_USUAL_LENGTH),
        timedelta: seconds,
        datetime: seconds.map(lambda since: datetime(2020, 1, 1, tzinfo=UTC) + since),
        date: st.dates(date(2020, 1, 1)),
        UUID: st.uuids(),
        Quantity: st.from_regex(r"[1-9][0-9]{0,3}(m|k|Mi|Gi)?", fullmatch=True).map(Quantity),
        Any: st.one_of(st.booleans(), st.integers(-_INT32, _INT32 - 1), names()),
    }
    if hint not in simple:
        raise TypeError(f"there is no strategy for {hint!r}; pass one for its field as a keyword argument")
    return simple[hint]


def _strings(limits: _Limits) -> st.SearchStrategy[str]:
    if "pattern" not in limits:
        return st.text(_CHARACTERS, **_sizes(limits, "Length", _USUAL_LENGTH))
    shortest, longest = limits.get("minLength", 0), limits.get("maxLength", math.inf)
    matching = st.from_regex(re.compile(limits["pattern"], re.ASCII), fullmatch=True, alphabet=_ASCII)
    return matching.filter(lambda text: shortest <= len(text) <= longest)


def _numbers(hint: type, limits: _Limits) -> st.SearchStrategy[float]:
    low, high = limits.get("minimum"), limits.get("maximum")
    low = min(-_INT32, (high or 0) - 1) if low is None else low
    high = max(_INT32 - 1, low + 1) if high is None else high
    numbers: st.SearchStrategy[float] = st.floats(low, high)
    if hint is int:
        step = int(limits.get("multipleOf", 1))
        numbers = st.integers(math.ceil(low / step), math.floor(high / step)).map(lambda count: count * step)
    excluded = [limits[name.lower()] for name in ("Minimum", "Maximum") if limits.get(f"exclusive{name}")]
    return numbers.filter(lambda number: number not in excluded)


def _sizes(limits: _Limits, unit: str, usual: int) -> dict[str, Any]:
    least = limits.get(f"min{unit}", 0)
    return {"min_size": least, "max_size": min(limits.get(f"max{unit}", math.inf), least + usual)}
